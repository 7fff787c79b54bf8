//! `ordered = true`: order across failures and replicas.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Gate, Seen, eventually};

use crate::listening::gated;
use crate::retry::flaky;

#[tokio::test]
async fn failures_are_retried_in_place_on_one_replica() {
    let fx = Fixture::new().await;
    let (queue, active, standby) = (fx.name("q"), Seen::default(), Seen::default());
    let start = |seen| {
        fx.app()
            .register(flaky(seen, 1).queue(&queue).ordered(true).retry("20ms"))
            .start()
    };
    let (app, _other) = (
        start(&active).await.unwrap(),
        start(&standby).await.unwrap(),
    );
    app.rabbit()
        .convert_and_send_all(&queue, 0..5)
        .await
        .unwrap();
    assert_eq!(
        active.count(10).await,
        Vec::from_iter((0..5).flat_map(|n| [(n, 1), (n, 2)]))
    );
    assert_eq!(
        (
            standby.now(),
            fx.inspect(&format!("{queue}.wait.20ms")).await
        ),
        (vec![], None)
    );
}

#[tokio::test]
async fn the_next_replica_goes_on_exactly_where_one_that_stops_left_off() {
    for queue_type in ["classic", "quorum"] {
        let fx = Fixture::new().await;
        let (queue, seen, gate) = (fx.name("q"), Seen::default(), Gate::default());
        let listener = || {
            gated(&seen, &gate, 1)
                .id("l")
                .queue(&queue)
                .queue_type(queue_type)
                .ordered(true)
                .prefetch(10)
        };
        let first = fx.app().register(listener()).start().await.unwrap();
        let second = fx.app().register(listener()).start().await.unwrap();
        second
            .rabbit()
            .convert_and_send_all(&queue, 0..30)
            .await
            .unwrap();
        fx.until_ready(&queue, 20).await;
        seen.count(1).await;

        first.listeners().stop("l").await.unwrap();
        // The standby has not been woken yet.
        fx.until_ready(&queue, 20).await;
        gate.open();
        assert_eq!(seen.count(30).await, Vec::from_iter(0..30), "{queue_type}");
    }
}

#[tokio::test]
async fn a_message_that_is_parked_lets_the_next_one_through() {
    let seen = Seen::default();
    let app = TestApp::start(App::new().register(flaky(&seen, 9).queue("q").ordered(true))).await;
    app.rabbit()
        .convert_and_send_all("q", [1, 2])
        .await
        .unwrap();
    app.advance(Duration::from_secs(71)).await;
    assert_eq!(seen.now(), [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1)]);
    assert_eq!(app.dead_letters("q").await[0].attempts(), 4);

    let broker = app.shutdown().await;
    eventually("the second to be back", async || {
        broker.peek("q").unwrap().len() == 1
    })
    .await;
}
