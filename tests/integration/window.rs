//! `prefetch = "auto"`.

use std::time::Duration;

use futures_util::future::join_all;
use lapin::types::AMQPValue;
use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Gate, Seen, eventually};

use crate::listening::gated;

/// Each number that is not followed by the next, and the one that follows it.
fn jumps(numbers: &[u32]) -> Vec<[u32; 2]> {
    let pairs = numbers.array_windows().copied();
    pairs.filter(|[one, next]| one + 1 != *next).collect()
}

/// Passes 20,000 messages and then holds one, to see how many the listener has taken beyond it.
async fn widens_in_order(fx: &Fixture, queue: &str, options: impl Fn(Listener) -> Listener) {
    let (seen, gate) = (Seen::<u32>::default(), Gate::default());
    let hold_one = |n: u32, seen: State<Seen<u32>>, gate: State<Gate>| async move {
        seen.push(n);
        if n == 20_000 {
            gate.pass().await;
        }
    };
    let listener = options(
        Listener::new(hold_one)
            .id("l")
            .queue(queue)
            .auto_start(false),
    );
    let app = fx
        .app()
        .state(seen.clone())
        .state(gate.clone())
        .register(listener);
    let app = app.start().await.unwrap();
    fx.fill(queue, 0..30_000).await;
    app.listeners().start("l").await.unwrap();
    seen.count(20_001).await;
    let is_wide = async || fx.inspect(queue).await.unwrap().0 < 9_990;
    eventually("more than a few to be prefetched", is_wide).await;
    gate.open();
    assert_eq!(jumps(&seen.count(30_000).await), [[0; 2]; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_window_widens_for_a_quick_function_and_keeps_queue_order() {
    for queue_type in ["classic", "quorum"] {
        let fx = Fixture::new().await;
        widens_in_order(&fx, &fx.name("q"), |listener| {
            listener.queue_type(queue_type)
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn so_it_does_on_a_queue_that_it_found_even_with_a_single_active_consumer() {
    let single = ("x-single-active-consumer", AMQPValue::Boolean(true));
    let quorum = ("x-queue-type", AMQPValue::LongString("quorum".into()));
    for arguments in [
        vec![quorum.clone()],
        vec![single.clone()],
        vec![quorum, single],
    ] {
        let fx = Fixture::new().await;
        let queue = fx.name("q");
        fx.declare(&queue, &arguments).await;
        widens_in_order(&fx, &queue, |listener| listener).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pauses_keep_queue_order_on_a_quorum_queue() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<u32>::default());
    let listener = seen.listener().id("l").queue(&queue).queue_type("quorum");
    let app = fx
        .app()
        .register(listener.auto_start(false))
        .start()
        .await
        .unwrap();
    fx.fill(&queue, 0..20_000).await;
    for round in 1..=20 {
        app.listeners().start("l").await.unwrap();
        seen.count(round * 1000).await;
        app.listeners().stop("l").await.unwrap();
    }
    assert_eq!(jumps(&seen.now()), [[0; 2]; 0]);
}

#[tokio::test]
async fn replicas_that_join_a_slow_backlog_get_their_share() {
    let fx = Fixture::new().await;
    let (queue, shares) = (fx.name("q"), Seen::<usize>::default());
    let start = async |replica: usize| {
        let shares = shares.clone();
        let slow = Listener::new(move |_: u32| {
            shares.push(replica);
            tokio::time::sleep(Duration::from_secs(1))
        });
        let slow = slow.id("l").queue(&queue).auto_start(replica == 0);
        fx.app().register(slow).start().await.unwrap()
    };
    let replicas = join_all((0..4).map(start)).await;
    fx.fill(&queue, 0..49).await;
    shares.count(2).await;
    let join = async |late: &RunningApp| late.listeners().start("l").await.unwrap();
    join_all(replicas[1..].iter().map(join)).await;
    let shares = shares.count(49).await;
    for replica in 0..4 {
        let share = shares[1..]
            .iter()
            .filter(|taker| **taker == replica)
            .count();
        assert!((10..=14).contains(&share), "{shares:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn large_bodies_after_small_ones_narrow_the_window_and_keep_their_order() {
    for ordered in [false, true] {
        let fx = Fixture::new().await;
        let (queue, seen, gate) = (fx.name("q"), Seen::<usize>::default(), Gate::default());
        let measure = |body: Message, seen: State<Seen<usize>>, gate: State<Gate>| async move {
            seen.push(body.body().len());
            if body.body().len() == (4 << 20) + 20 {
                gate.pass().await;
            }
        };
        let listener = Listener::new(measure)
            .id("l")
            .queue(&queue)
            .ordered(ordered);
        let app = fx.app().state(seen.clone()).state(gate.clone());
        let app = app
            .register(listener.auto_start(false))
            .start()
            .await
            .unwrap();
        fx.fill(&queue, [0; 3000]).await;
        let sizes = (0..60).map(|n| (4 << 20) + n);
        for size in sizes.clone() {
            app.rabbit()
                .send(&queue, Message::bytes(vec![0; size]))
                .await
                .unwrap();
        }
        app.listeners().start("l").await.unwrap();
        seen.count(3021).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        gate.open();
        assert!(seen.count(3060).await.into_iter().skip(3000).eq(sizes));
    }
}

#[tokio::test]
async fn manual_acks_may_be_250_and_no_more() {
    let listener = Listener::new(
        |_: u32, ack: Ack, held: State<std::sync::Mutex<Vec<Ack>>>| async move {
            held.lock().unwrap().push(ack);
        },
    );
    let app = App::new().state(std::sync::Mutex::<Vec<Ack>>::default());
    let app = TestApp::start(app.register(listener.queue("q").ack("manual"))).await;
    app.rabbit()
        .convert_and_send_all("q", 0..1000)
        .await
        .unwrap();
    app.settle().await;
    assert_eq!(
        app.state::<std::sync::Mutex<Vec<Ack>>>()
            .lock()
            .unwrap()
            .len(),
        250
    );
}

#[tokio::test]
async fn failed_messages_that_an_alarm_holds_do_not_stop_those_behind_them() {
    let seen = Seen::<u32>::default();
    let listener = Listener::new(|n: u32, seen: State<Seen<u32>>| async move {
        n.is_multiple_of(2).then(|| seen.push(n)).ok_or("odd")
    });
    let listener = listener.id("l").queue("q").auto_start(false);
    let app = TestApp::start(App::new().state(seen.clone()).register(listener)).await;
    app.rabbit()
        .convert_and_send_all("q", 0..2000)
        .await
        .unwrap();
    app.broker().block_publishers(true);
    app.listeners().start("l").await.unwrap();
    seen.count(1000).await;
    app.broker().block_publishers(false);
    app.advance(Duration::from_secs(71)).await;
    assert_eq!(app.dead_letters("q").await.len(), 1000);
}

#[tokio::test]
async fn a_slow_function_holds_only_what_it_is_working_on() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::default());
    let listener = gated(&seen, &Gate::default(), 99)
        .queue(&queue)
        .concurrency(3);
    let _app = fx.app().register(listener).start().await.unwrap();
    fx.fill(&queue, 0..10).await;
    seen.count(3).await;
    fx.until_ready(&queue, 7).await;
}
