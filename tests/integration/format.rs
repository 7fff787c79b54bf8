//! The queues and messages that release 0.1 left, written out here as it made them, carry on.

use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::ExchangeDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, ExchangeKind};
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen, header, soon};

use crate::sorted;

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

fn table(entries: &[(&str, AMQPValue)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert((*name).into(), value.clone());
    }
    table
}

fn with_headers(headers: &[(&str, AMQPValue)]) -> BasicProperties {
    (BasicProperties::default().with_delivery_mode(2)).with_headers(table(headers))
}

fn holding(millis: i64, exchange: &str) -> Vec<(&'static str, AMQPValue)> {
    vec![
        ("x-message-ttl", AMQPValue::LongLongInt(millis)),
        ("x-dead-letter-exchange", text(exchange)),
        ("x-dead-letter-strategy", text("at-least-once")),
        ("x-overflow", text("reject-publish")),
    ]
}

const NO_LIMIT: (&str, AMQPValue) = ("x-delivery-limit", AMQPValue::LongInt(i32::MAX));

#[tokio::test]
async fn wait_and_dead_queues_carry_on() {
    let (fx, seen) = (Fixture::new().await, Seen::default());
    let queue = fx.name("q");
    let (wait, dead) = (format!("{queue}.wait.1s"), format!("{queue}.dead"));
    fx.declare(&queue, &[]).await;
    let back = vec![("x-dead-letter-routing-key", text(&queue))];
    fx.declare_quorum(&wait, &[holding(1000, ""), back].concat())
        .await;
    fx.declare_quorum(&dead, &[NO_LIMIT]).await;
    let failed = with_headers(&[
        ("retry-count", AMQPValue::LongLongInt(1)),
        ("x-original-exchange", text("x.shop")),
        ("x-original-routingKey", text("order")),
    ]);
    fx.publish(&dead, b"0", failed.clone()).await;
    fx.publish(&wait, b"1", failed.with_priority(9)).await;

    let noted = seen.clone();
    let listener = Listener::new(move |n: u32, envelope: Envelope| {
        noted.push((n, envelope.attempt(), envelope.exchange().to_owned()));
        async { Err::<(), _>("no") }
    });
    let app = fx.app().register(listener.queue(&queue).retry("1s"));
    let app = app.start().await.unwrap();
    app.rabbit().convert_and_send(&queue, &2).await.unwrap();
    let calls = [
        (1, 2, "x.shop".into()),
        (2, 1, "".into()),
        (2, 2, "".into()),
    ];
    assert_eq!(sorted(seen.count(3).await), calls);
    let mut letters = Vec::new();
    for _ in 0..3 {
        let letter = fx.take(&dead).await;
        letters.push((header(&letter, "retry-count").unwrap(), letter.data));
    }
    assert_eq!(
        sorted(letters),
        [b"0", b"1", b"2"].map(|body| ("1".into(), body.into()))
    );
}

#[tokio::test]
async fn delayed_messages_carry_on_beside_new_ones() {
    let (fx, seen) = (Fixture::isolated().await, Seen::<u32>::default());
    let (queue, exchange, channel) = (fx.name("q"), fx.name("x"), fx.channel().await);
    // No other test has a delay of this level.
    let (level, last) = ("rmq.delay.2048ms", format!("rmq.delay.due.{exchange}"));
    let mut below = "rmq.delay.due".to_owned();
    let durable = ExchangeDeclareOptions {
        durable: true,
        ..Default::default()
    };
    let declare = |name: &str, arguments| {
        channel.exchange_declare(name.into(), ExchangeKind::Headers, durable, arguments)
    };
    declare(&below, table(&[])).await.unwrap();
    for name in (0..=11).map(|n| format!("rmq.delay.{}ms", 1 << n)) {
        declare(&name, table(&[("alternate-exchange", text(&below))]))
            .await
            .unwrap();
        below = name;
    }
    fx.delete(level).await;
    fx.declare_quorum(level, &holding(2048, "rmq.delay.1024ms"))
        .await;
    fx.declare_quorum(&last, &holding(0, &exchange)).await;
    let steering = [
        ("rmq-delay-11", AMQPValue::Boolean(true)),
        ("rmq-delay-to", text(&exchange)),
    ];
    for (queue, source, header) in [
        (level, level, &steering[0]),
        (&last, "rmq.delay.due", &steering[1]),
    ] {
        let (key, options) = ("".into(), Default::default());
        let matching = table(&[("x-match", text("all")), header.clone()]);
        channel
            .queue_bind(queue.into(), source.into(), key, options, matching)
            .await
            .unwrap();
    }
    let (options, properties) = (Default::default(), with_headers(&steering));
    channel
        .basic_publish(level.into(), "k".into(), options, b"1", properties)
        .await
        .unwrap();

    let listener = seen.listener().queue(&queue).exchange(&exchange).key("k");
    let app = fx.app().register(listener).start().await.unwrap();
    for (n, millis) in [(2, 2048), (3, 2048 + 256)] {
        let send = app.rabbit().convert_and_send((&exchange, "k"), &n);
        send.delay(Duration::from_millis(millis)).await.unwrap();
    }
    assert_eq!(
        sorted(seen.until(|all| all.contains(&1) && all.contains(&3)).await),
        [1, 2, 3]
    );
    fx.delete(&last).await;
}

#[tokio::test]
async fn a_singleton_counts_on() {
    let (fx, seen) = (Fixture::new().await, Seen::<u64>::default());
    let (id, single) = (
        fx.name("job"),
        ("x-single-active-consumer", AMQPValue::Boolean(true)),
    );
    let log = format!("rmq.singleton.{id}");
    fx.declare_quorum(&log, &[NO_LIMIT, single]).await;
    let due = chrono::Utc::now().timestamp_micros();
    let claim = format!(r#"{{"tick":41,"due":{due},"replica":"old"}}"#);
    fx.publish(&log, claim.as_bytes(), with_headers(&[])).await;
    let job = Job::new(|tick: Tick, seen: State<Seen<u64>>| async move { seen.push(tick.count()) });
    let job = job
        .id(&id)
        .singleton(true)
        .fixed_rate(Duration::from_millis(50));
    let app = fx
        .app()
        .state(seen.clone())
        .register(job)
        .start()
        .await
        .unwrap();
    assert_eq!(seen.count(2).await[..2], [42, 43]);
    drop(app);
    fx.delete(&log).await;
}

#[tokio::test]
async fn of_two_claims_to_a_tick_the_first_stays_in_the_log() {
    let fx = Fixture::new().await;
    let (id, single) = (fx.name("job"), ("x-single-active-consumer", true.into()));
    let log = format!("rmq.singleton.{id}");
    fx.declare_quorum(&log, &[NO_LIMIT, single]).await;
    let due = chrono::Utc::now().timestamp_micros();
    let claim = |replica| format!(r#"{{"tick":5,"due":{due},"replica":"{replica}"}}"#);
    let job = Job::new(|| async {}).id(&id).singleton(true);
    let job = job.fixed_rate(Duration::from_hours(1));
    fx.publish(&log, claim("winner").as_bytes(), with_headers(&[]))
        .await;
    let app = fx.app().register(job).start().await.unwrap();
    fx.until_ready(&log, 0).await;
    for _ in 0..20 {
        fx.publish(&log, claim("loser").as_bytes(), with_headers(&[]))
            .await;
    }
    fx.until_ready(&log, 0).await;
    app.shutdown().await.unwrap();
    let channel = fx.channel().await;
    let left = channel.basic_consume(
        log.as_str().into(),
        "".into(),
        Default::default(),
        Default::default(),
    );
    let first = soon("a claim", left.await.unwrap().next()).await;
    assert_eq!(first.unwrap().unwrap().data, claim("winner").as_bytes());
    fx.delete(&log).await;
}
