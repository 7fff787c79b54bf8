//! No code of a user's ends a listener or a job, and no call repeats for ever.

use std::fmt;
use std::time::{Duration, Instant};

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Gate, Seen, eventually};

use crate::listening::gated;

#[derive(Debug)]
struct Spiteful;

impl fmt::Display for Spiteful {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        panic!("no words")
    }
}

impl std::error::Error for Spiteful {}

impl Drop for Spiteful {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            panic!("not even this")
        }
    }
}

async fn misbehave(how: u32) -> HandlerResult {
    match how {
        0 => Err(Spiteful.into()),
        1 => std::panic::panic_any(Spiteful),
        2 => {
            let _dropped_by_the_timeout = Spiteful;
            std::future::pending().await
        }
        _ => Ok(()),
    }
}

#[tokio::test]
async fn a_listener_outlives_panics_in_display_and_in_drop() {
    let one = Listener::new(misbehave);
    let batch = Listener::batch(1, |all: Vec<u32>| misbehave(all[0]));
    let manual = Listener::new(|how: u32, ack: Ack| async move {
        match misbehave(how).await {
            Ok(()) => ack.ack(),
            Err(error) => ack.fail(error),
        }
    });
    for listener in [one, batch, manual.ack("manual")] {
        let listener = listener
            .queue("q")
            .retry("none")
            .timeout(Duration::from_millis(50));
        let app = TestApp::start(App::new().register(listener)).await;
        app.rabbit().convert_and_send_all("q", 0..4).await.unwrap();
        let letters = app.dead_letters("q").await;
        assert_eq!(letters.len(), 3);
        assert_eq!(
            letters[0].error(),
            "an error whose `Display` panicked: no words"
        );
        assert!(app.queued::<u32>("q").await.is_empty());
    }
}

#[tokio::test]
async fn so_does_a_job() {
    let (fx, seen) = (Fixture::new().await, Seen::<u64>::default());
    let job = Job::new(|tick: Tick, seen: State<Seen<u64>>| async move {
        seen.push(tick.count());
        misbehave(tick.count() as u32 % 2).await
    });
    let app = fx
        .app()
        .state(seen.clone())
        .register(job.fixed_rate(Duration::from_millis(5)));
    let _app = app.start().await.unwrap();
    seen.count(5).await;
}

#[tokio::test]
async fn a_call_that_the_consumer_timeout_overtakes_is_a_failed_attempt_and_those_behind_it_are_not()
 {
    for ordered in [false, true] {
        let seen = Seen::default();
        let listener = gated(&seen, &Gate::default(), 1).queue("q").prefetch(10);
        let listener = listener.retry("20ms").ordered(ordered);
        let app = TestApp::start(App::new().register(listener)).await;
        let mut since = Instant::now();
        app.rabbit().convert_and_send_all("q", 0..3).await.unwrap();
        for calls in 1..=2 {
            seen.until(|seen| seen.iter().filter(|n| **n == 0).count() == calls)
                .await;
            // The rule compares the call's age with that of the oldest delivery, in real time.
            tokio::time::sleep(since.elapsed() + Duration::from_millis(200)).await;
            since = Instant::now();
            app.broker().advance(Duration::from_mins(31));
        }
        eventually("the others", async || seen.now().len() == 4).await;
        let letters = app.dead_letters("q").await;
        let [letter] = &letters[..] else {
            panic!("{letters:?}")
        };
        assert_eq!((letter.payload(), letter.attempts()), (Ok(0), 2));
        assert!(letter.error().contains("consumer timeout"));
    }
}

#[tokio::test]
async fn a_hung_call_whose_connection_was_lost_is_overtaken_too() {
    let seen = Seen::default();
    let listener = gated(&seen, &Gate::default(), 1).queue("q").retry("none");
    let app = TestApp::start(App::new().register(listener)).await;
    app.rabbit().convert_and_send_all("q", 0..3).await.unwrap();
    seen.count(1).await;
    app.broker().cut_connections();
    let has_moved_on = async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        app.broker().advance(Duration::from_mins(31));
        seen.now().len() == 3
    };
    eventually("the others", has_moved_on).await;
    let letters = app.dead_letters("q").await;
    assert!(letters[0].error().contains("consumer timeout"));
    assert_eq!(seen.now(), [0, 1, 2]);
}
