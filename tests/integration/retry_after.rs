//! Waits that the function chooses.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen, header};

/// Asks for a wait of as many milliseconds as the message says, on every attempt.
fn throttled(seen: &Seen<(u64, u32, String)>) -> Listener {
    let seen = seen.clone();
    Listener::new(move |millis: u64, envelope: Envelope| {
        seen.push((millis, envelope.attempt(), envelope.routing_key().into()));
        async move {
            Err::<(), _>(HandlerError::retry_after(
                Duration::from_millis(millis),
                "429",
            ))
        }
    })
}

#[tokio::test]
async fn retry_after_counts_as_an_attempt_and_keeps_the_route() {
    let fx = Fixture::isolated().await;
    let (queue, exchange, seen) = (fx.name("q"), fx.name("x"), Seen::default());
    let listener = throttled(&seen).queue(&queue).exchange(&exchange);
    let app = fx
        .app()
        .register(listener.retry("1m, 1m"))
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send((&exchange, "pay"), &37)
        .await
        .unwrap();
    assert_eq!(
        header(&fx.take_dead(&queue).await, "retry-count").unwrap(),
        "2"
    );
    assert_eq!(seen.now(), [1, 2, 3].map(|n| (37, n, "pay".to_owned())));
}

#[tokio::test]
async fn retry_after_waits_as_long_as_it_is_asked_to_in_a_bounded_number_of_queues() {
    let seen = Seen::default();
    let app =
        TestApp::start(App::new().register(throttled(&seen).queue("q").retry("1s").breaker("off")))
            .await;
    let waits = (1..=100u64).map(|n| n * 60_007);
    app.rabbit()
        .convert_and_send_all("q", waits.clone())
        .await
        .unwrap();
    app.advance(Duration::from_secs(50 * 60 + 30)).await;
    let again = seen.now().into_iter().skip(100).map(|(millis, ..)| millis);
    assert!(again.eq(waits.take(50)));
    assert!(app.broker().queues().len() <= 3 + 23 + 3);
}

#[tokio::test]
async fn retry_after_takes_the_nearest_wait_queue_where_declaring_is_off() {
    let seen = Seen::default();
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let listener = || throttled(&seen).queue(&queue).retry("20ms, 1m, 30s");
    drop(
        fx.app()
            .register(listener().auto_start(false))
            .start()
            .await
            .unwrap(),
    );
    let app = fx
        .app()
        .register(listener().declare(false))
        .start()
        .await
        .unwrap();
    app.rabbit().convert_and_send(&queue, &5000).await.unwrap();
    fx.until_ready(&format!("{queue}.wait.30s"), 1).await;
}
