//! The test kit itself: settling, time, views and faults.

use std::time::Duration;

use futures_util::FutureExt;
use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Gate, Seen};

use crate::retry::flaky;
use crate::{Order, failing, sorted};

struct Db(bool);

impl Db {
    fn down() -> Self {
        Self(false)
    }

    async fn save(&self, _: &Order) -> std::io::Result<()> {
        if self.0 {
            Ok(())
        } else {
            Err(std::io::Error::other("the database is down"))
        }
    }
}

#[scheduled(fixed_rate = 500)]
async fn place_order(tick: Tick, rabbit: RabbitTemplate) -> HandlerResult {
    rabbit
        .convert_and_send(("x.shop", "order.created"), &Order { id: tick.count() })
        .await?;
    Ok(())
}

#[listener(
    queue = "q.orders",
    exchange = "x.shop",
    key = "order.*",
    concurrency = 3
)]
async fn ship(order: Order, db: State<Db>) -> HandlerResult {
    db.save(&order).await?;
    Ok(())
}

#[tokio::test]
async fn an_order_that_keeps_failing_is_parked() {
    let app = TestApp::start(App::new().state(Db::down()).register(ship)).await;
    app.rabbit()
        .convert_and_send("q.orders", &Order { id: 7 })
        .await
        .unwrap();
    app.advance(Duration::from_secs(71)).await;
    assert_eq!(app.dead_letters("q.orders").await[0].attempts(), 4);
}

#[tokio::test]
async fn time_stops_where_it_is_told_to() {
    let app =
        TestApp::start(App::new().register(failing().id("l").queue("q").retry("1h, 2h"))).await;
    app.rabbit()
        .convert_and_send("q", &Order { id: 7 })
        .await
        .unwrap();
    app.advance(Duration::from_secs(2 * 3600)).await;
    assert_eq!(app.queued::<Order>("q.wait.2h").await, [Order { id: 7 }]);
    assert!(app.dead_letters("q").await.is_empty());

    app.advance(Duration::from_secs(3600)).await;
    let [dead] = &app.dead_letters("q").await[..] else {
        panic!("not one dead letter")
    };
    assert_eq!(
        (dead.reason(), dead.error(), dead.listener()),
        ("exhausted", "out of stock", "l")
    );
    assert_eq!(
        (dead.exchange(), dead.routing_key(), dead.payload()),
        ("", "q", Ok(Order { id: 7 }))
    );
    assert!(dead.failed_at().is_some());
}

#[tokio::test]
async fn jobs_run_only_when_asked_and_state_can_be_replaced() {
    let service = App::new().state(Db::down()).register(components!());
    let app = TestApp::start(service.state(Db(true)).set("rmq.url", "not even a url")).await;
    app.advance(Duration::from_secs(60)).await;
    assert!(app.all_published().await.is_empty());

    app.run_job(place_order).await.unwrap();
    app.run_job("place_order").await.unwrap();
    assert_eq!(
        app.published::<Order>(("x.shop", "order.created")).await,
        [Order { id: 1 }, Order { id: 2 }]
    );
    assert!(
        app.state::<Db>().save(&Order { id: 0 }).await.is_ok()
            && app.queued::<Order>("q.orders.wait.1s").await.is_empty()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn settling_follows_a_message_through_every_hop() {
    let seen = Seen::<u32>::default();
    let hop = Listener::new(|n: u32, rabbit: RabbitTemplate| async move {
        tokio::task::yield_now().await;
        rabbit
            .convert_and_send(if n < 50 { "q.hop" } else { "q.end" }, &(n + 1))
            .await
    });
    let app = App::new()
        .register(hop.queue("q.hop").concurrency(4))
        .register(seen.listener().queue("q.end"));
    let app = TestApp::start(app).await;
    app.rabbit()
        .convert_and_send_all("q.hop", [0, 25, 50])
        .await
        .unwrap();
    app.settle().await;
    assert_eq!(seen.now(), [51; 3]);
}

async fn panic_of(wait: impl Future) -> String {
    let panic = std::panic::AssertUnwindSafe(wait)
        .catch_unwind()
        .await
        .err()
        .expect("it did not fail");
    *panic.downcast().unwrap()
}

#[tokio::test]
async fn a_wait_that_cannot_end_fails_with_a_picture() {
    let seen = Seen::default();
    let stuck = crate::listening::gated(&seen, &Gate::default(), 9)
        .queue("q")
        .prefetch(2);
    let app = TestApp::start(App::new().register(stuck))
        .await
        .wait_limit(Duration::from_millis(50));
    app.rabbit().convert_and_send_all("q", 0..5).await.unwrap();
    seen.count(1).await;
    let picture = panic_of(app.settle()).await;
    assert!(
        picture.contains("q: 3 ready, 2 unacknowledged, 1 consumers"),
        "{picture}"
    );
    assert!(
        picture.contains("`gated` at") && picture.contains("consuming, 1 running"),
        "{picture}"
    );
}

#[tokio::test]
async fn asking_for_a_dead_queue_that_does_not_exist_fails() {
    let app = TestApp::start(App::new().register(failing().queue("q"))).await;
    assert!(
        panic_of(app.dead_letters("typo"))
            .await
            .contains("no queue \"typo.dead\"")
    );
}

#[tokio::test]
async fn waiting_and_parked_messages_survive_a_restart_and_transient_ones_do_not() {
    let app = App::new()
        .register(failing().queue("q").retry("1m"))
        .register(Queue::new("q.idle"));
    let app = TestApp::start(app).await;
    app.rabbit().convert_and_send("q", &1).await.unwrap();
    app.advance(Duration::from_secs(60)).await;
    app.rabbit()
        .convert_and_send("q", &2)
        .transient()
        .await
        .unwrap();
    app.rabbit().convert_and_send("q.idle", &3).await.unwrap();
    app.rabbit()
        .convert_and_send("q.idle", &4)
        .transient()
        .await
        .unwrap();
    app.settle().await;

    app.broker().restart();
    app.advance(Duration::from_secs(60)).await;
    assert_eq!(app.queued::<u32>("q.dead").await, [1, 2]);
    assert_eq!(app.queued::<u32>("q.idle").await, [3]);
}

#[tokio::test]
async fn a_nack_refuses_a_send_and_only_delays_a_copy() {
    let (seen, gate) = (Seen::<u32>::default(), Gate::default());
    let listener = Listener::new(
        |n: u32, seen: State<Seen<u32>>, gate: State<Gate>| async move {
            seen.push(n);
            gate.pass().await;
            Err::<(), _>(HandlerError::fatal("no"))
        },
    );
    let app = App::new()
        .state(seen.clone())
        .state(gate.clone())
        .register(listener.queue("q"));
    let app = TestApp::start(app).await;
    app.broker().nack_next_confirms(1);
    assert!(matches!(
        app.rabbit().convert_and_send("q", &1).await,
        Err(SendError::Refused(_))
    ));

    app.rabbit().convert_and_send("q", &2).await.unwrap();
    app.broker().nack_next_confirms(2);
    gate.open();
    assert_eq!(
        (app.queued::<u32>("q.dead").await, seen.now()),
        (vec![2], vec![2u32])
    );
}

#[tokio::test]
async fn a_lost_confirm_is_an_unknown_outcome_for_that_message_alone() {
    let app = App::new()
        .set("rmq.template.send-timeout", "3s")
        .register(Queue::new("q"));
    let app = TestApp::start(app).await;
    app.broker().lose_next_confirms(1);
    let send = |n: u32| app.rabbit().convert_and_send("q", &n);
    let (lost, next) = tokio::join!(biased; send(1), send(2).timeout(Duration::from_secs(60)));
    assert!(
        matches!((&lost, &next), (Err(SendError::OutcomeUnknown(_)), Ok(()))),
        "{lost:?} {next:?}"
    );
    assert_eq!(app.queued::<u32>("q").await, [1, 2]);
}

#[tokio::test]
async fn a_message_in_flight_at_a_cut_is_sent_again_under_the_same_id() {
    let app = TestApp::start(App::new().register(Queue::new("q"))).await;
    app.broker().lose_next_confirms(1);
    let send = tokio::spawn(app.rabbit().convert_and_send("q", &1));
    rmq_tests::eventually("the first copy", async || {
        app.broker().published().len() == 1
    })
    .await;
    app.broker().cut_connections();
    send.await.unwrap().unwrap();
    let [first, second] = &app.queued::<Message>("q").await[..] else {
        panic!("not two copies")
    };
    assert_eq!(first.message_id(), second.message_id());
}

#[tokio::test]
async fn while_publishers_are_blocked_sends_time_out_truthfully_and_consumers_drain() {
    let seen = Seen::default();
    let app = App::new().register(
        flaky(&seen, 0)
            .id("l")
            .queue("q")
            .prefetch(2)
            .auto_start(false),
    );
    let app = TestApp::start(app.register(Queue::new("q.out"))).await;
    app.rabbit().convert_and_send_all("q", 0..20).await.unwrap();
    app.broker().block_publishers(true);

    let send = |n: u32| {
        app.rabbit()
            .convert_and_send("q.out", &n)
            .timeout(Duration::from_millis(100))
    };
    let mut uncertain = Vec::new();
    let why = loop {
        match send(uncertain.len() as u32).await {
            Err(SendError::OutcomeUnknown(_)) => uncertain.push(uncertain.len() as u32),
            Err(SendError::NotSent(why)) if why.contains("blocked") => break why,
            other => assert!(matches!(other, Err(SendError::NotSent(_))), "{other:?}"),
        }
    };
    assert!(
        !uncertain.is_empty(),
        "the broker tells only a connection that has published: {why}"
    );
    app.listeners().start("l").await.unwrap();
    seen.count(20).await;

    app.broker().block_publishers(false);
    app.rabbit().convert_and_send("q.out", &99).await.unwrap();
    uncertain.push(99);
    assert_eq!(sorted(app.queued::<u32>("q.out").await), uncertain);
}

#[tokio::test]
async fn shutdown_while_blocked_leaves_a_failed_message_on_the_broker() {
    let (seen, gate) = (Seen::<u32>::default(), Gate::default());
    let listener = Listener::new(
        |n: u32, seen: State<Seen<u32>>, gate: State<Gate>| async move {
            seen.push(n);
            gate.pass().await;
            Err::<(), _>("no")
        },
    );
    let app = App::new()
        .state(seen.clone())
        .state(gate.clone())
        .register(listener.queue("q"));
    let app = TestApp::start(app).await;
    app.rabbit().convert_and_send("q", &1u32).await.unwrap();
    assert_eq!(seen.count(1).await, [1u32]);
    app.broker().block_publishers(true);
    gate.open();
    assert_eq!(app.shutdown().await.peek("q").unwrap().len(), 1);
}

#[tokio::test]
async fn connections_carry_the_name_of_the_service() {
    let app = TestApp::start(
        App::new()
            .set("rmq.name", "shop")
            .register(failing().queue("q")),
    )
    .await;
    let names = app
        .broker()
        .connections()
        .into_iter()
        .filter_map(|connection| connection.name);
    assert_eq!(
        sorted(names.collect()),
        ["shop (consume)", "shop (publish)"]
    );
}

#[tokio::test]
async fn a_blocked_connection_that_then_falls_silent_or_is_cut_is_replaced() {
    for cut in [false, true] {
        let app = App::new()
            .set("rmq.heartbeat", "1s")
            .set("rmq.connect-timeout", "1s");
        let app = TestApp::start(app.register(Queue::new("q"))).await;
        let (broker, send) = (app.broker(), |n: u32| {
            app.rabbit().convert_and_send("q", &n)
        });
        let is_not_sent = async |why: &str| {
            let outcome = send(0).timeout(Duration::from_millis(20)).await;
            matches!(outcome, Err(SendError::NotSent(text)) if text.contains(why))
        };
        broker.block_publishers(true);
        let patient = tokio::spawn(send(1));
        rmq_tests::eventually("the block", async || is_not_sent("blocked").await).await;
        broker.black_hole(true);
        if cut {
            broker.cut_connections();
        }
        rmq_tests::eventually("the loss", async || is_not_sent("connect").await).await;
        broker.block_publishers(false);
        broker.black_hole(false);
        patient.await.unwrap().unwrap();
        assert!(app.queued::<u32>("q").await.contains(&1));
    }
}

#[tokio::test]
async fn messages_whose_acks_were_lost_come_again_in_order() {
    let seen = rmq_tests::Seen::<u32>::default();
    let app = TestApp::start(App::new().register(seen.listener().queue("q"))).await;
    for n in 1..=3 {
        app.broker().lose_acks(n > 1);
        app.rabbit().convert_and_send("q", &n).await.unwrap();
        app.settle().await;
    }
    app.broker().lose_acks(false);
    app.broker().cut_connections();
    assert_eq!(seen.count(5).await, [1, 2, 3, 2, 3]);
}
