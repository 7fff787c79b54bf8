//! Urgent messages hold up no other's retry or delay, and each keeps its priority.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen, soon};

const WAIT: Duration = Duration::from_millis(1024);

/// Sends 20 ordinary messages among urgent ones, which keep coming until those have all arrived.
async fn with_a_trickle_of_urgent_ones(delay: Duration, last_attempt: u32) {
    let (fx, seen) = (Fixture::isolated().await, Seen::default());
    let (queue, noted) = (fx.name("q"), seen.clone());
    let listener = Listener::new(move |sent: u8, envelope: Envelope| {
        let is_last = envelope.attempt() == last_attempt;
        if is_last {
            noted.push((sent, envelope.message().priority()));
        }
        async move { if is_last { Ok(()) } else { Err("not yet") } }
    });
    let listener = listener
        .queue(&queue)
        .max_priority(9)
        .retry("1s")
        .breaker("off");
    let app = fx.app().register(listener).start().await.unwrap();
    let send = |priority: u8| {
        let send = app.rabbit().convert_and_send(&queue, &priority);
        send.priority(priority).delay(delay)
    };
    let count = |wanted: u8| {
        seen.now()
            .iter()
            .filter(|(sent, _)| *sent == wanted)
            .count()
    };
    send(9).await.unwrap();
    for _ in 0..20 {
        send(1).await.unwrap();
    }
    let trickle = async {
        while count(1) < 20 {
            tokio::time::sleep(WAIT / 2).await;
            send(9).await.unwrap();
        }
    };
    soon("the ordinary messages", trickle).await;
    // In one queue, two urgent ones leave for each of the others.
    assert!((1..20).contains(&count(9)), "{:?}", seen.now());
    assert!(seen.now().iter().all(|(sent, got)| Some(*sent) == *got));
}

#[tokio::test]
async fn retries_are_not_starved() {
    with_a_trickle_of_urgent_ones(Duration::ZERO, 2).await;
}

#[tokio::test]
async fn delays_are_not_starved() {
    with_a_trickle_of_urgent_ones(WAIT, 1).await;
}

#[tokio::test]
async fn where_declaring_is_off_an_urgent_message_waits_with_the_others() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let service = || {
        fx.app()
            .register(crate::failing().queue(&queue).retry("20ms"))
    };
    service().start().await.unwrap().shutdown().await.unwrap();
    let app = service().set("rmq.declare", false).start().await.unwrap();
    app.rabbit()
        .convert_and_send(&queue, &1)
        .priority(9)
        .await
        .unwrap();
    assert_eq!(fx.take_dead(&queue).await.properties.priority(), &Some(9));
}
