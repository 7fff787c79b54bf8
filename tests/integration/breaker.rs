//! The breaker: an outage costs no attempts, and a bad message is still parked.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen, eventually};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Database {
    up: AtomicBool,
    futile: AtomicU32,
    saved: Seen<(i32, bool)>,
}

/// A negative number is a bad message.
async fn save(n: i32, envelope: Envelope, database: State<Database>) -> HandlerResult {
    if n < 0 || !database.up.load(SeqCst) {
        database.futile.fetch_add(1, SeqCst);
        return Err("cannot save".into());
    }
    database.saved.push((n, envelope.redelivered()));
    Ok(())
}

async fn start(options: impl FnOnce(Listener) -> Listener) -> (TestApp, State<Database>) {
    let listener = options(Listener::new(save).id("l").queue("q"));
    let app = TestApp::start(App::new().state(Database::default()).register(listener)).await;
    let database = app.state();
    (app, database)
}

#[tokio::test]
async fn an_outage_of_an_hour_parks_nothing_and_spends_no_deliveries() {
    let (app, database) = start(|listener| listener.concurrency(8).queue_type("quorum")).await;
    // A wide window first, which the outage must not hold into the consumer timeout.
    database.up.store(true, SeqCst);
    app.rabbit()
        .convert_and_send_all("q", 0..3000)
        .await
        .unwrap();
    app.settle().await;
    database.up.store(false, SeqCst);
    app.rabbit()
        .convert_and_send_all("q", 3000..8000)
        .await
        .unwrap();
    app.advance(180 * SECOND).await;
    assert!((500..1000).contains(&database.futile.load(SeqCst)));
    let status = app.listeners().status("l").unwrap();
    assert_eq!(status, ListenerStatus::Probing("cannot save".into()));

    app.advance(57 * 60 * SECOND).await;
    database.up.store(true, SeqCst);
    app.advance(6 * SECOND).await;
    let saved = database.saved.now();
    assert_eq!((saved.len(), app.dead_letters("q").await.len()), (8000, 0));
    assert!(saved.iter().all(|(_, redelivered)| !redelivered));
    assert_eq!(
        app.listeners().status("l").unwrap(),
        ListenerStatus::Consuming
    );
}

#[tokio::test]
async fn a_run_of_bad_messages_delays_the_good_a_little_and_is_parked() {
    let (app, database) = start(|listener| listener).await;
    database.up.store(true, SeqCst);
    app.rabbit()
        .convert_and_send_all("q", -500..100)
        .await
        .unwrap();
    app.advance(100 * SECOND).await;
    assert_eq!(database.saved.now().len(), 100);
    app.advance(72 * SECOND).await;
    let letters = app.dead_letters("q").await;
    assert!(letters.len() == 500 && letters.iter().all(|letter| letter.attempts() == 4));
}

#[tokio::test]
async fn it_can_be_turned_off_and_is_off_without_retries() {
    let options: [fn(Listener) -> Listener; 2] = [|l| l.breaker("off"), |l| l.retry("none")];
    for options in options {
        let (app, _) = start(options).await;
        app.rabbit()
            .convert_and_send_all("q", 0..100)
            .await
            .unwrap();
        app.advance(71 * SECOND).await;
        assert_eq!(app.dead_letters("q").await.len(), 100);
    }
}

#[tokio::test]
async fn a_full_queue_that_refuses_the_probes_copies_does_not_keep_it_open() {
    let fx = Fixture::new().await;
    let (queue, database) = (fx.name("q"), std::sync::Arc::<Database>::default());
    let full = Queue::new(&queue)
        .argument("x-max-length", 5)
        .argument("x-overflow", "reject-publish");
    let listener = Listener::new(save).id("l").queue(&queue).breaker(1);
    let app = fx
        .app()
        .state(database.clone())
        .register(full)
        .register(listener);
    let app = app.start().await.unwrap();
    let mut sent = 0;
    let has_probed = async || {
        sent += usize::from(app.rabbit().convert_and_send(&queue, &1).await.is_ok());
        database.futile.load(SeqCst) > 8
    };
    eventually("some probes", has_probed).await;
    database.up.store(true, SeqCst);
    database.saved.count(sent).await;
    assert_eq!(fx.inspect(&format!("{queue}.dead")).await, Some((0, 0)));
}
