//! `rate`. The chaos suite times it over replicas that come and go.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen};
use tokio::time::Instant;

#[listener(queue = "q", rate = "6/m", concurrency = 16)]
async fn call(n: u32, seen: State<Seen<u32>>) {
    seen.push(n);
}

#[tokio::test]
async fn calls_are_spaced_and_those_that_must_wait_stay_on_the_broker() {
    let seen = Seen::<u32>::default();
    let app = TestApp::start(App::new().state(seen.clone()).register(call)).await;
    app.rabbit()
        .convert_and_send_all("q", 0..100)
        .await
        .unwrap();
    app.advance(Duration::from_secs(125)).await;
    assert_eq!(seen.now(), Vec::from_iter(0..13));
    assert!(app.queued::<u32>("q").await.len() >= 85);
}

#[tokio::test]
async fn the_calls_that_single_out_a_failure_in_a_batch_count_too() {
    let fx = Fixture::new().await;
    let (queue, times) = (fx.name("q"), Seen::<Instant>::default());
    let listener = Listener::batch(4, |all: Vec<u32>, times: State<Seen<Instant>>| async move {
        times.push(Instant::now());
        (all.len() == 1).then_some(()).ok_or("too many")
    });
    let listener = listener
        .queue(&queue)
        .rate("10/s")
        .batch_wait(Duration::from_mins(1));
    let _app = fx
        .app()
        .state(times.clone())
        .register(listener)
        .start()
        .await
        .unwrap();
    let start = Instant::now();
    fx.fill(&queue, 0..4).await;
    assert!(times.count(5).await[4] >= start + Duration::from_millis(380));
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_share_one_rate() {
    for queue_type in ["classic", "quorum"] {
        let fx = Fixture::new().await;
        let (queue, seen) = (fx.name("q"), Seen::<u32>::default());
        let listener = || {
            seen.listener()
                .queue(&queue)
                .queue_type(queue_type)
                .rate("50/s")
        };
        let mut replicas = Vec::new();
        for _ in 0..3 {
            replicas.push(fx.app().register(listener()).start().await.unwrap());
        }
        let start = Instant::now();
        fx.fill(&queue, 0..103).await;
        seen.count(103).await;
        assert!(
            start.elapsed() >= Duration::from_millis(1980),
            "{queue_type}"
        );
    }
}
