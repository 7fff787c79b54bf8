//! Order on a RabbitMQ with a plugin, or with a short consumer timeout.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Node, Seen, header};

fn sharded(url: &str, seen: &Seen<(String, u32, u32)>) -> App {
    let app = App::new().set("rmq.url", url).state(seen.clone());
    (0..3u32).fold(app, |app, shard| {
        let note = move |n: u32, envelope: Envelope, seen: State<Seen<_>>| async move {
            seen.push((envelope.routing_key().to_owned(), shard, n));
        };
        let listener = Listener::new(note)
            .queue(format!("q.{shard}"))
            .ordered_by("routing_key");
        app.register(
            listener
                .exchange("x")
                .exchange_type("x-consistent-hash")
                .key(1),
        )
    })
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_consistent_hash_exchange_spreads_keys_over_queues_on_both_brokers() {
    let (node, broker) = (
        Node::new(25370, "").await,
        rmq_broker::Broker::start().await.unwrap(),
    );
    let refusal = sharded(&node.url(), &Seen::default())
        .start()
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("enable its plugin"),
        "{refusal}"
    );
    node.enable("rabbitmq_consistent_hash_exchange").await;
    for url in [node.url(), broker.url()] {
        let seen = Seen::default();
        let app = sharded(&url, &seen).start().await.unwrap();
        for key in 0..30 {
            let send = app
                .rabbit()
                .convert_and_send_all(("x", key.to_string()), 0..5);
            send.await.unwrap();
        }
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (key, shard, n) in seen.count(150).await {
            by_key.entry((key, shard)).or_default().push(n);
        }
        assert!(by_key.values().all(|numbers| *numbers == [0, 1, 2, 3, 4]));
        assert_eq!(
            BTreeSet::from_iter(by_key.keys().map(|(_, shard)| shard)).len(),
            3
        );
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_consumer_timeout_fails_a_call_that_hangs_and_not_a_key_that_is_held() {
    let node = Node::new(25380, "consumer_timeout = 1000").await;
    node.ctl(&[
        "eval",
        "application:set_env(rabbit, channel_tick_interval, 200).",
    ])
    .await;
    let (attempts, booked) = (Seen::<bool>::default(), Seen::<u32>::default());
    let mended = std::sync::Arc::new(AtomicBool::new(false));
    let hang = Listener::new(|_: u32| async { Gate::default().pass().await });
    let book = |n: u32,
                e: Envelope,
                mended: State<AtomicBool>,
                a: State<Seen<bool>>,
                b: State<Seen<u32>>| async move {
        a.push(e.redelivered());
        mended
            .load(Ordering::SeqCst)
            .then(|| b.push(n))
            .ok_or("locked")
    };
    let book = Listener::new(book)
        .queue("q.held")
        .queue_type("quorum")
        .ordered(true);
    let app = (App::new().set("rmq.url", node.url()))
        .state(mended.clone())
        .state(attempts.clone())
        .state(booked.clone())
        .register(hang.queue("q.hangs").retry("20ms"))
        .register(book.retry("100ms").on_exhausted("hold"));
    let app = app.start().await.unwrap();
    app.rabbit().convert_and_send("q.hangs", &1).await.unwrap();
    app.rabbit()
        .convert_and_send_all("q.held", 0..50)
        .await
        .unwrap();

    let letter = Fixture::at(&node.url()).await.take_dead("q.hangs").await;
    assert_eq!(header(&letter, "retry-count").unwrap(), "1");
    assert!(
        header(&letter, "x-exception-message")
            .unwrap()
            .contains("consumer timeout")
    );
    attempts
        .until(|all| all.iter().filter(|redelivered| **redelivered).count() > 25)
        .await;
    mended.store(true, Ordering::SeqCst);
    // A timeout may still come between a booking and its ack.
    let (mut booked, mut seen) = (booked.until(|all| all.contains(&49)).await, BTreeSet::new());
    booked.retain(|n| seen.insert(*n));
    assert_eq!(booked, Vec::from_iter(0..50));
}
