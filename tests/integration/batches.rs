//! Listeners that take many messages in one call.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen, header};

type Calls = Seen<Vec<u32>>;

#[listener(
    queue = "${t}.q",
    batch = 10,
    batch_wait = "${wait}",
    retry = "none",
    auto_start = false
)]
async fn store(numbers: Vec<u32>, envelopes: Vec<Envelope>, calls: State<Calls>) -> HandlerResult {
    assert_eq!(numbers.len(), envelopes.len());
    calls.push(numbers.clone());
    if numbers.contains(&13) {
        Err("unlucky".into())
    } else {
        Ok(())
    }
}

async fn start(fx: &Fixture, wait: &str) -> (RunningApp, Calls) {
    let calls = Calls::default();
    (
        fx.app()
            .set("wait", wait)
            .state(calls.clone())
            .register(store)
            .start()
            .await
            .unwrap(),
        calls,
    )
}

#[tokio::test]
async fn a_full_batch_does_not_wait_and_a_partial_one_is_given_back_at_shutdown() {
    let fx = Fixture::new().await;
    let (queue, (app, calls)) = (fx.name("q"), start(&fx, "10m").await);
    app.listeners().start("store").await.unwrap();
    app.rabbit()
        .convert_and_send_all(&queue, 20..43)
        .await
        .unwrap();
    assert_eq!(
        calls.count(2).await,
        [Vec::from_iter(20..30), Vec::from_iter(30..40)]
    );
    app.shutdown().await.unwrap();
    fx.until_ready(&queue, 3).await;
}

#[tokio::test]
async fn a_partial_batch_is_handled_when_its_wait_is_over() {
    let fx = Fixture::new().await;
    let (queue, (app, calls)) = (fx.name("q"), start(&fx, "50ms").await);
    app.listeners().start("store").await.unwrap();
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();
    assert_eq!(calls.count(1).await, [[1]]);
}

#[tokio::test]
async fn a_bad_message_does_not_take_its_batch_to_the_dead_queue() {
    let fx = Fixture::new().await;
    let (queue, (app, calls)) = (fx.name("q"), start(&fx, "10m").await);
    app.rabbit()
        .convert_and_send_all(&queue, 10..19)
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send(&queue, "not a number")
        .await
        .unwrap();
    app.listeners().start("store").await.unwrap();

    let alone = (10..19).map(|n| vec![n]);
    assert_eq!(
        calls.count(10).await,
        Vec::from_iter([Vec::from_iter(10..19)].into_iter().chain(alone))
    );
    app.shutdown().await.unwrap();
    let parked = [fx.take_dead(&queue).await, fx.take_dead(&queue).await];
    let parked = parked.map(|dead| (header(&dead, "x-rmq-reason").unwrap(), dead.data));
    assert_eq!(
        parked,
        [
            ("exhausted".into(), b"13".into()),
            ("undecodable".into(), b"\"not a number\"".into())
        ]
    );
    assert_eq!(
        (
            fx.inspect(&queue).await,
            fx.inspect(&format!("{queue}.dead")).await
        ),
        (Some((0, 0)), Some((0, 0)))
    );
}

struct SkipOdd;

#[async_trait]
impl Interceptor for SkipOdd {
    async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult {
        if envelope.message().body()[0] % 2 == 1 {
            Ok(())
        } else {
            next.run().await
        }
    }
}

#[tokio::test]
async fn interceptors_see_each_message_and_settling_flushes_a_partial_batch() {
    let calls = Calls::default();
    let listener = Listener::batch(100, |numbers: Vec<u32>, calls: State<Calls>| async move {
        calls.push(numbers)
    });
    let listener = listener.queue("q").batch_wait(Duration::from_secs(600));
    let app = TestApp::start(
        App::new()
            .state(calls.clone())
            .interceptor(SkipOdd)
            .register(listener),
    )
    .await;
    app.rabbit().convert_and_send_all("q", 0..7).await.unwrap();
    app.settle().await;
    assert_eq!(calls.now(), [[0, 2, 4, 6]]);
}
