//! What a message may hold, and what a quorum queue does with one that keeps coming back.

use rmq_broker::Broker;

use crate::client::{Client, Value, dead_letters_to, method, publish, queue, quorum_queue, table};
use crate::target::{on_each_broker, ours};

#[tokio::test]
async fn a_body_of_16_mib_passes_and_one_byte_more_closes_the_channel() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("q")).await;
        let body = "0123456789abcdef".repeat(1 << 20);
        client.confirm(publish("q", &body)).await;
        assert!(client.get("q").await.body == body.as_bytes());

        client.send(1, &publish("q", &(body + "!"))).await;
        let text = "PRECONDITION_FAILED - message size 16777217 is larger than configured max size 16777216";
        client.expect(1, "channel.close").await.assert_closed(406, text);
        client.call_on(2, method("channel.open")).await;
    })
    .await;
}

#[tokio::test]
async fn bytes_that_are_not_utf8_and_deep_arrays_reach_the_consumer() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("q")).await;
        client
            .call(method("queue.bind").with("exchange", "amq.fanout"))
            .await;
        let odd = || Value::Text(vec![0xFF, 0xFE]);
        let deep = (0..100).fold(odd(), |inner, _| Value::Array(vec![inner]));
        let sent = method("basic.publish")
            .with("exchange", "amq.fanout")
            .with("key", odd())
            .with("message-id", odd())
            .with("headers", table([("deep", deep)]));
        client.confirm(sent.clone()).await;
        let got = client.get("q").await;
        for name in ["key", "message-id", "headers"] {
            assert_eq!(got[name], sent[name]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_quorum_queue_gives_up_after_twenty_returns() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("dead")).await;
        client
            .call(dead_letters_to(quorum_queue("q"), "dead"))
            .await;
        client.confirm(publish("q", "poison")).await;
        client.consume("dead").await;
        client.consume("q").await;
        for returns in 0..=20 {
            let delivery = client.delivery().await;
            let count = delivery
                .values
                .get("headers")
                .and_then(|h| h.get("x-delivery-count"));
            assert_eq!(count.map_or(0, Value::number), returns);
            client
                .send(
                    1,
                    &method("basic.nack").with("tag", returns + 1).set("requeue"),
                )
                .await;
        }
        let dead = client.delivery().await;
        assert_eq!(
            dead["headers"].get("x-first-death-reason"),
            Some(&"delivery_limit".into())
        );
    })
    .await;
}

#[tokio::test]
async fn a_reply_text_is_cut_to_fit() {
    on_each_broker(async |login| {
        let mut client = Client::connect(login).await;
        client
            .send(1, &queue(&"q".repeat(255)).set("passive"))
            .await;
        let text = client.expect(1, "channel.close").await["text"].text();
        assert_eq!(
            text,
            format!("NOT_FOUND - no queue '{}...", "q".repeat(230))
        );
    })
    .await;
}

#[tokio::test]
async fn a_stream_is_refused_by_name() {
    let (_broker, login) = ours(Broker::builder()).await;
    let mut client = Client::connect(&login).await;
    client
        .send(1, &queue("q").argument("x-queue-type", "stream"))
        .await;
    let text = "NOT_IMPLEMENTED - rmq-broker has no queue type 'stream'";
    client
        .expect(0, "connection.close")
        .await
        .assert_closed(540, text);
}

#[tokio::test]
async fn peeking_shows_the_order_of_delivery_and_changes_nothing() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::confirming(&login).await;
    client.call(queue("q").argument("x-max-priority", 5)).await;
    client.confirm(publish("q", "low")).await;
    client
        .confirm(publish("q", "high").with("priority", 5))
        .await;
    client.get("q").await;
    client.call(method("basic.recover").set("requeue")).await;

    let peeked = broker.peek("q").unwrap();
    let seen: Vec<_> = peeked
        .iter()
        .map(|m| (&m.body[..], m.redelivered, &m.properties[..]))
        .collect();
    assert_eq!(
        seen,
        [
            (&b"high"[..], true, &[0x08, 0, 5][..]),
            (b"low", false, &[0, 0])
        ]
    );
    assert_eq!(
        (broker.peek("missing"), broker.published()),
        (None, Vec::new())
    );
    assert_eq!(client.drain("q").await, ["high", "low"]);
}

#[tokio::test]
async fn the_record_of_publishes_forgets_the_oldest() {
    let (broker, login) = ours(Broker::builder().record_published()).await;
    let mut client = Client::connect(&login).await;
    client.send(1, &publish("nowhere", "oldest")).await;
    client
        .write(&publish("nowhere", "later").frames(1, 8192).repeat(100_000))
        .await;
    client.round_trip().await;
    let published = broker.published();
    assert_eq!(
        (published.len(), &published[0].body[..]),
        (100_000, &b"later"[..])
    );
}
