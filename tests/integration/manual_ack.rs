//! Settling through an `Ack`.

use std::sync::{Arc, Mutex};

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen, eventually, header};

#[derive(Default)]
struct Held(Mutex<Vec<Ack>>);

#[listener(queue = "${t:}.q", ack = "manual", retry = "none")]
async fn hold(_: u32, ack: Ack, held: State<Held>) {
    held.0.lock().unwrap().push(ack);
}

#[tokio::test]
async fn a_handle_is_settled_later_in_any_order_and_dropping_it_is_a_failure() {
    let fx = Fixture::new().await;
    let (queue, held) = (fx.name("q"), Arc::<Held>::default());
    let app = fx
        .app()
        .state(held.clone())
        .register(hold)
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send_all(&queue, 0..4)
        .await
        .unwrap();
    eventually("four handles", async || held.0.lock().unwrap().len() == 4).await;
    let next = || held.0.lock().unwrap().pop().unwrap();

    next().ack();
    next().fail("rejected by hand");
    let dead = fx.take_dead(&queue).await;
    assert_eq!(
        (
            &dead.data[..],
            header(&dead, "x-exception-message").unwrap()
        ),
        (&b"2"[..], "rejected by hand".into())
    );
    drop(next());
    let dead = fx.take_dead(&queue).await;
    assert!(
        dead.data == b"1"
            && header(&dead, "x-exception-message")
                .unwrap()
                .contains("dropped")
    );

    drop(app);
    assert_eq!(
        fx.take(&queue).await.data,
        b"0",
        "an unsettled message stays on the broker"
    );
}

#[tokio::test]
async fn an_ack_counts_at_once_and_stands_if_the_function_then_fails() {
    let seen = Seen::<u32>::default();
    let listener = Listener::new(|n: u32, ack: Ack, seen: State<Seen<u32>>| async move {
        ack.ack();
        seen.push(n);
        if n == 1 {
            Err("too late")
        } else {
            std::future::pending::<Result<(), _>>().await
        }
    });
    let app = TestApp::start(
        App::new()
            .state(seen.clone())
            .register(listener.queue("q").ack("manual")),
    )
    .await;
    app.rabbit()
        .convert_and_send_all("q", [1, 2])
        .await
        .unwrap();
    seen.count(2).await;
    let is_empty = async || {
        app.broker()
            .queues()
            .iter()
            .all(|queue| queue.ready + queue.unacked == 0)
    };
    eventually("every queue to be empty", is_empty).await;
}

#[tokio::test]
async fn settling_does_not_wait_for_a_handle_but_follows_it_once_used() {
    let app = TestApp::start(App::new().state(Held::default()).register(hold)).await;
    app.rabbit().convert_and_send(".q", &1).await.unwrap();
    assert!(app.dead_letters(".q").await.is_empty());
    app.state::<Held>().0.lock().unwrap().clear();
    assert_eq!(app.dead_letters(".q").await.len(), 1);
}
