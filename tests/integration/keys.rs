//! `ordered_by` and `on_exhausted = "hold"`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Gate, Seen, header};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Event {
    customer: u32,
    number: u32,
}

fn events(customers: u32, each: u32) -> impl Iterator<Item = Event> + Send {
    (0..customers * each).map(move |n| Event {
        customer: n % customers,
        number: n / customers,
    })
}

#[derive(Default)]
struct Ledger {
    /// Until then, the second event of customer 0 fails.
    mended: AtomicBool,
    booked: Seen<Event>,
}

impl Ledger {
    fn of(&self, customer: u32) -> Vec<u32> {
        let own = self
            .booked
            .now()
            .into_iter()
            .filter(|event| event.customer == customer);
        own.map(|event| event.number).collect()
    }
}

async fn book(event: Event, ledger: State<Ledger>) -> HandlerResult {
    if (event.customer, event.number) == (0, 1) && !ledger.mended.load(SeqCst) {
        return Err("the account is locked".into());
    }
    tokio::task::yield_now().await;
    ledger.booked.push(event);
    Ok(())
}

fn by_customer(queue: &str) -> Listener {
    Listener::new(book)
        .queue(queue)
        .ordered_by("/customer")
        .concurrency(8)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_key_holds_up_only_itself_however_many_wait_behind_it() {
    for queue_type in ["classic", "quorum"] {
        let fx = Fixture::new().await;
        let (queue, ledger) = (fx.name("q"), std::sync::Arc::<Ledger>::default());
        let listener = by_customer(&queue)
            .queue_type(queue_type)
            .retry("50ms")
            .on_exhausted("hold");
        let _app = fx
            .app()
            .state(ledger.clone())
            .register(listener)
            .start()
            .await
            .unwrap();
        // More of them than the first window holds.
        fx.fill(&queue, events(3, 5000)).await;
        ledger.booked.count(10_001).await;
        assert_eq!(ledger.of(0), [0]);
        ledger.mended.store(true, SeqCst);
        ledger.booked.count(15_000).await;
        for customer in 0..3 {
            assert!(ledger.of(customer).into_iter().eq(0..5000), "{queue_type}");
        }
    }
}

#[tokio::test]
async fn a_key_goes_on_once_its_message_is_parked() {
    let app = TestApp::start(
        App::new()
            .state(Ledger::default())
            .register(by_customer("q")),
    )
    .await;
    app.rabbit()
        .convert_and_send_all("q", events(2, 3))
        .await
        .unwrap();
    app.advance(Duration::from_secs(50)).await;
    let ledger = app.state::<Ledger>();
    assert_eq!((ledger.of(0), ledger.of(1)), (vec![0], vec![0, 1, 2]));
    app.advance(Duration::from_secs(21)).await;
    assert_eq!(ledger.of(0), [0, 2]);
    assert_eq!(app.dead_letters("q").await[0].attempts(), 4);
}

#[tokio::test]
async fn a_key_is_held_for_longer_than_the_consumer_timeout_and_the_delivery_limit_allow() {
    let listener = by_customer("q")
        .queue_type("quorum")
        .retry("1s, 20m")
        .on_exhausted("hold");
    let app = TestApp::start(App::new().state(Ledger::default()).register(listener)).await;
    app.rabbit()
        .convert_and_send_all("q", events(2, 3))
        .await
        .unwrap();
    app.advance(Duration::from_hours(12)).await;
    let ledger = app.state::<Ledger>();
    assert_eq!((ledger.of(0), ledger.of(1)), (vec![0], vec![0, 1, 2]));
    ledger.mended.store(true, SeqCst);
    app.advance(Duration::from_mins(20)).await;
    assert_eq!(
        (ledger.of(0), app.dead_letters("q").await.len()),
        (vec![0, 1, 2], 0)
    );
}

#[tokio::test]
async fn keys_run_in_parallel_and_come_from_the_route_a_header_or_the_body() {
    for key in ["routing_key", "header:tenant", "/a~1b/0"] {
        let fx = Fixture::new().await;
        let (queue, exchange, seen) = (fx.name("q"), fx.name("x"), Seen::<String>::default());
        let hold = |_: Message, envelope: Envelope, seen: State<Seen<String>>| async move {
            seen.push(envelope.routing_key().into());
            Gate::default().pass().await;
        };
        let listener = Listener::new(hold)
            .queue(&queue)
            .exchange(&exchange)
            .ordered_by(key);
        let app = fx
            .app()
            .state(seen.clone())
            .register(listener.concurrency(3));
        let app = app.start().await.unwrap();
        for tenant in ["a", "a", "b", "a", "c"] {
            let body = serde_json::json!({ "a/b": [tenant] });
            let send = app.rabbit().convert_and_send((&exchange, tenant), &body);
            send.header("tenant", tenant).await.unwrap();
        }
        assert_eq!(seen.count(3).await, ["a", "b", "c"], "{key}");
    }
}

#[tokio::test]
async fn a_message_without_the_key_is_parked_and_says_so() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let app = fx
        .app()
        .state(Ledger::default())
        .register(by_customer(&queue).on_exhausted("hold"));
    let _app = app.start().await.unwrap();
    for body in [
        &br#"{"number": 1}"#[..],
        br#"{"customer": null}"#,
        b"not JSON",
    ] {
        fx.publish(&queue, body, Default::default()).await;
        let error = header(&fx.take_dead(&queue).await, "x-exception-message").unwrap();
        assert!(
            error.contains(r#"no key for `ordered_by = "/customer"`"#),
            "{error}"
        );
    }
}
