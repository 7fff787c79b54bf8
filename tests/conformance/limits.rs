//! A client that misbehaves costs its own connection, and a bounded amount of memory.

use std::time::Duration;

use rmq_broker::Broker;

use crate::client::{Client, FRAME_MAX, Value, frame, header_frame, method, publish, queue, table};
use crate::target::{on_each_broker, ours, until};

fn publish_method(channel: u16) -> Vec<u8> {
    frame(1, channel, &publish("q", "").payload())
}

#[tokio::test]
async fn a_malformed_frame_closes_its_connection_and_no_other() {
    let not_a_number = table([("n", Value::Raw(b'd', f64::NAN.to_be_bytes().into()))]);
    let not_utf8 = queue("").with("queue", Value::Text(vec![0xFF]));
    let cases = [
        (
            vec![1, 0, 1, 0x7F, 0xFF, 0xFF, 0xFF],
            501,
            "FRAME_ERROR - type 1, all octets = <<>>: {frame_too_large,",
        ),
        (
            vec![8, 0, 0, 0, 0, 0, 0, 0xAA],
            501,
            "FRAME_ERROR - type 8, ",
        ),
        (frame(9, 1, &[]), 501, "FRAME_ERROR - type 9, "),
        (
            frame(1, 1, &queue("q").payload()[..7]),
            501,
            "FRAME_ERROR - cannot decode",
        ),
        (
            not_utf8.frames(1, FRAME_MAX),
            501,
            "FRAME_ERROR - Malformed UTF-8 in shortstr",
        ),
        (frame(8, 1, &[]), 505, "UNEXPECTED_FRAME - type 8, "),
        (
            frame(3, 1, b"body"),
            505,
            "UNEXPECTED_FRAME - expected method frame",
        ),
        (
            publish_method(1).repeat(2),
            505,
            "UNEXPECTED_FRAME - expected content header for class 60",
        ),
        (
            [
                publish_method(1),
                header_frame(1, 5, &[0, 0]),
                publish_method(1),
            ]
            .concat(),
            505,
            "UNEXPECTED_FRAME - expected content body",
        ),
        (
            queue("q").frames(7, FRAME_MAX),
            504,
            "CHANNEL_ERROR - expected 'channel.open'",
        ),
        (
            queue("q").frames(0, FRAME_MAX),
            504,
            "CHANNEL_ERROR - unexpected method in connection state running",
        ),
        (
            [publish_method(1), header_frame(1, 0, &[0x80, 0, 9])].concat(),
            541,
            "INTERNAL_ERROR",
        ),
        (
            publish("q", "")
                .with("headers", not_a_number)
                .frames(1, FRAME_MAX),
            541,
            "INTERNAL_ERROR",
        ),
    ];
    on_each_broker(async |login| {
        let mut bystander = Client::connect(login).await;
        for (bytes, code, text) in &cases {
            let mut client = Client::connect(login).await;
            client.write(bytes).await;
            client
                .expect(0, "connection.close")
                .await
                .assert_closed(*code, text);
        }
        bystander.round_trip().await;
    })
    .await;
}

#[tokio::test]
async fn tables_nested_too_deeply_close_the_connection() {
    let (_broker, login) = ours(Broker::builder()).await;
    let depth = 20_000u32;
    let levels = (0..depth)
        .rev()
        .flat_map(|below| [&(below * 5).to_be_bytes()[..], b"A"].concat());
    let deep = table([(
        "deep",
        Value::Raw(b'A', levels.take(depth as usize * 5 - 1).collect()),
    )]);
    for sent in [
        publish("q", "").with("headers", deep.clone()),
        queue("q").with("arguments", deep),
    ] {
        let mut client = Client::connect(&login).await;
        client.send(1, &sent).await;
        let text = "INTERNAL_ERROR - tables and arrays nest too deeply";
        client
            .expect(0, "connection.close")
            .await
            .assert_closed(541, text);
    }
}

#[tokio::test]
async fn an_absurd_body_size_is_refused_before_the_body() {
    let (_broker, login) = ours(Broker::builder()).await;
    let mut client = Client::connect(&login).await;
    client
        .write(&[publish_method(1), header_frame(1, u64::MAX, &[0, 0])].concat())
        .await;
    client
        .expect(1, "channel.close")
        .await
        .assert_closed(406, "PRECONDITION_FAILED - message size");
}

#[tokio::test]
async fn messages_begun_on_many_channels_and_never_finished_close_the_connection() {
    let (_broker, login) = ours(Broker::builder()).await;
    let mut client = Client::connect(&login).await;
    for channel in 2..=19 {
        client.send(channel, &method("channel.open")).await;
        client
            .write(
                &[
                    publish_method(channel),
                    header_frame(channel, 16 << 20, &[0, 0]),
                ]
                .concat(),
            )
            .await;
        client
            .write(&frame(3, channel, &vec![0; 128_000]).repeat(120))
            .await;
    }
    client
        .expect(0, "connection.close")
        .await
        .assert_closed(506, "RESOURCE_ERROR - unfinished");
}

#[tokio::test]
async fn a_peer_that_does_not_finish_its_handshake_is_dropped() {
    let (_broker, login) =
        ours(Broker::builder().handshake_timeout(Duration::from_millis(200))).await;
    let (mut silent, mut halting) = (Client::dial(&login).await, Client::dial(&login).await);
    halting.write(b"AMQP\x00\x00\x09\x01").await;
    assert_eq!(silent.read_to_end().await, b"");
    assert!(
        halting.read_to_end().await.len() < 1000,
        "at most the greeting comes"
    );
}

#[tokio::test]
async fn a_client_that_ignores_a_close_is_dropped() {
    let (_broker, login) = ours(Broker::builder()).await;
    let mut client = Client::connect(&login).await;
    client.send(1, &method("channel.open")).await;
    client.expect(0, "connection.close").await;
    assert_eq!(client.read_to_end().await, b"");
}

#[tokio::test]
async fn a_consumer_that_stops_reading_is_sent_little_and_then_dropped() {
    let (broker, login) = ours(Broker::builder().stall_timeout(Duration::from_millis(300))).await;
    let (mut publisher, mut stalled) =
        (Client::connect(&login).await, Client::connect(&login).await);
    publisher.call(queue("q")).await;
    publisher
        .write(
            &publish("q", &"x".repeat(100_000))
                .frames(1, FRAME_MAX)
                .repeat(1000),
        )
        .await;
    publisher.round_trip().await;

    stalled
        .send(1, &method("basic.consume").with("queue", "q").set("no-ack"))
        .await;
    until(|| broker.connections().len() == 1).await;
    // What is missing lay in the broker's bounded output and in the kernel's buffers.
    assert!(broker.queues()[0].ready > 500, "{:?}", broker.queues());
    publisher.round_trip().await;
}

#[tokio::test]
async fn a_client_that_asks_without_reading_is_no_longer_read() {
    let (broker, login) = ours(Broker::builder().stall_timeout(Duration::from_millis(300))).await;
    let mut client = Client::confirming(&login).await;
    client.call(queue("q")).await;
    client.confirm(publish("q", &"x".repeat(1 << 20))).await;
    let browse = [
        method("basic.get").with("queue", "q"),
        method("basic.recover").set("requeue"),
    ];
    let greedy = browse
        .map(|method| method.frames(1, FRAME_MAX))
        .concat()
        .repeat(200);
    client
        .write(&[greedy, queue("never").frames(1, FRAME_MAX)].concat())
        .await;
    until(|| broker.connections().is_empty()).await;
    assert_eq!(broker.peek("never"), None);
}

#[tokio::test]
async fn a_consumer_that_falls_behind_gets_everything_once_it_reads() {
    on_each_broker(async |login| {
        let (mut publisher, mut slow) =
            (Client::connect(login).await, Client::connect(login).await);
        slow.call(queue("q")).await;
        slow.consume("q").await;
        publisher
            .write(
                &publish("q", &"x".repeat(100_000))
                    .frames(1, FRAME_MAX)
                    .repeat(200),
            )
            .await;
        for tag in 1..=200 {
            assert_eq!(slow.delivery().await["tag"], tag.into());
        }
    })
    .await;
}

#[tokio::test]
async fn past_the_memory_limit_publishers_wait_for_consumers() {
    let (broker, login) = ours(Broker::builder().memory_limit(50_000)).await;
    let (mut publisher, mut consumer) =
        (Client::connect(&login).await, Client::connect(&login).await);
    publisher.call(queue("q")).await;
    publisher
        .write(
            &publish("q", &"x".repeat(10_000))
                .frames(1, FRAME_MAX)
                .repeat(7),
        )
        .await;
    publisher.expect(0, "connection.blocked").await;
    assert_eq!(broker.queues()[0].ready, 5);

    // An unacknowledged message still occupies memory.
    consumer.consume("q").await;
    assert!(broker.connections()[0].blocked);
    consumer
        .send(1, &method("basic.ack").with("tag", 5).set("multiple"))
        .await;
    publisher.expect(0, "connection.unblocked").await;
    until(|| broker.queues()[0].unacked == 2).await;
}

#[tokio::test]
async fn queues_that_all_dead_letter_into_one_fanout_come_to_rest() {
    for limit in ["x-max-length", "x-message-ttl"] {
        let (broker, login) = ours(Broker::builder()).await;
        let mut client = Client::confirming(&login).await;
        let bind = |name: &str| {
            let bind = method("queue.bind").with("queue", name);
            bind.with("exchange", "amq.fanout")
        };
        for name in (0..30).map(|number| format!("q{number}")) {
            let declare = queue(&name).argument("x-dead-letter-exchange", "amq.fanout");
            let value = i64::from(limit == "x-message-ttl");
            client.call(declare.argument(limit, value)).await;
            client.call(bind(&name)).await;
        }
        client.call(queue("witness")).await;
        client.call(bind("witness")).await;
        client.confirm(publish("q0", "once")).await;
        broker.advance(Duration::from_secs(1));

        let queues = broker.queues();
        let (witness, others) = queues.split_last().unwrap();
        assert!((30..10_000).contains(&witness.ready), "{witness:?}");
        assert!(others.iter().all(|queue| queue.ready == 0));
    }
}
