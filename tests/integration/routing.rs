//! Bindings from attributes and from values, through every type of exchange.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen};

use crate::sorted;

type Log = State<Seen<String>>;

#[listener(queue = "${t}.direct", exchange = "${t}.x.direct", exchange_type = "direct", key = ["a", "b.*"])]
async fn direct(text: String, log: Log) {
    log.push(format!("direct {text}"));
}

#[listener(queue = "${t}.both", exchange = "${t}.x.topic", key = "뉴스.#")]
#[listener(
    queue = "${t}.both",
    exchange = "${t}.x.fanout",
    exchange_type = "fanout"
)]
async fn both(text: String, log: Log) {
    log.push(format!("both {text}"));
}

#[listener(queue = "${t}.all", exchange = "${t}.x.headers", headers(format = "${format:pdf}", "page-count" = 2))]
async fn all(text: String, log: Log) {
    log.push(format!("all {text}"));
}

#[listener(queue = "${t}.any", exchange = "${t}.x.headers", headers(format = "pdf", "page-count" = 2, match = "any"))]
async fn any(text: String, log: Log) {
    log.push(format!("any {text}"));
}

#[tokio::test]
async fn each_type_of_exchange_routes_as_the_attributes_say() {
    let fx = Fixture::new().await;
    let [direct, topic, fanout, headers, front] =
        ["direct", "topic", "fanout", "headers", "front"].map(|name| fx.name(&format!("x.{name}")));
    let queues = ["direct", "both", "all", "any"].map(|name| fx.name(name));
    let log = Seen::<String>::default();
    let app = fx
        .app()
        .set("rmq.listener.retry", "none")
        .state(log.clone())
        .register(components!());
    let app = app
        .register(Exchange::topic(&front))
        .register(Binding::exchange(&direct).to(&front).key("a"));
    let app = app.start().await.unwrap();
    let send = |exchange: &str, key: &str, text: &str| {
        app.rabbit().convert_and_send((exchange, key), text)
    };

    for (exchange, key) in [
        (&direct, "a"),
        (&direct, "b.*"),
        (&topic, "뉴스"),
        (&topic, "뉴스.a.b"),
        (&fanout, "f"),
    ] {
        send(exchange, key, key).await.unwrap();
    }
    send(&front, "a", "via front").await.unwrap();
    send("", &queues[0], "by name").await.unwrap();
    send(&headers, "", "one")
        .header("format", "pdf")
        .await
        .unwrap();
    send(&headers, "", "two")
        .header("format", "pdf")
        .header("page-count", 2)
        .await
        .unwrap();
    for (exchange, key) in [
        (&direct, "b.c"),
        (&topic, "news"),
        (&headers, ""),
        (&front, "b.*"),
    ] {
        assert!(matches!(
            send(exchange, key, "stray").await,
            Err(SendError::Unroutable(_))
        ));
    }
    let expected = "all two|any one|any two|both f|both 뉴스|both 뉴스.a.b|direct a|direct b.*|direct by name|direct via front";
    assert_eq!(sorted(log.count(10).await).join("|"), expected);
}

#[tokio::test]
async fn a_priority_queue_gives_the_highest_first() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<u8>::default());
    let listener = seen
        .listener()
        .id("l")
        .queue(&queue)
        .max_priority(5)
        .auto_start(false);
    let app = fx.app().register(listener).start().await.unwrap();
    for priority in [1, 5, 3] {
        app.rabbit()
            .convert_and_send(&queue, &priority)
            .priority(priority)
            .await
            .unwrap();
    }
    app.listeners().start("l").await.unwrap();
    assert_eq!(seen.count(3).await, [5, 3, 1]);
}

#[tokio::test]
async fn an_expired_message_goes_to_the_dead_letter_exchange() {
    let fx = Fixture::new().await;
    let (queue, exchange, seen) = (fx.name("q"), fx.name("x"), Seen::<u8>::default());
    let expiring = Queue::new(&queue)
        .ttl(Duration::from_millis(10))
        .dead_letter_exchange(&exchange);
    let listener = seen
        .listener()
        .queue(fx.name("expired"))
        .exchange(&exchange)
        .key("late");
    let app = fx
        .app()
        .register(expiring.dead_letter_key("late"))
        .register(listener)
        .start()
        .await
        .unwrap();
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();
    assert_eq!(seen.count(1).await, [1]);
}
