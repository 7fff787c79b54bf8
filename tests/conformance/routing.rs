//! Where messages go, and what a publisher hears of it.

use crate::client::{Client, Method, method, publish, queue, table};
use crate::target::on_each_broker;

fn bind(queue: &str, exchange: &str, key: &str) -> Method {
    method("queue.bind")
        .with("queue", queue)
        .with("exchange", exchange)
        .with("key", key)
}

#[tokio::test]
async fn a_hash_in_a_topic_pattern_matches_any_number_of_words() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("q")).await;
        client.call(bind("q", "amq.topic", "a.#")).await;
        for key in ["a", "a.b", "a.b.c", "b"] {
            client
                .confirm(publish(key, key).with("exchange", "amq.topic"))
                .await;
        }
        assert_eq!(client.drain("q").await, ["a", "a.b", "a.b.c"]);
    })
    .await;
}

#[tokio::test]
async fn each_standard_exchange_type_routes_by_its_own_rule() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        for (kind, expected) in [
            ("direct", &["a.*"][..]),
            ("fanout", &["a.*", "a.b", "c"]),
            ("topic", &["a.*", "a.b"]),
            ("headers", &["c"]),
        ] {
            client
                .call(
                    method("exchange.declare")
                        .with("exchange", kind)
                        .with("type", kind),
                )
                .await;
            client.call(queue(kind)).await;
            client
                .call(bind(kind, kind, "a.*").argument("key", "c"))
                .await;
            for key in ["a.*", "a.b", "c"] {
                let headers = table([("key", key.into())]);
                client
                    .confirm(
                        publish(key, key)
                            .with("exchange", kind)
                            .with("headers", headers),
                    )
                    .await;
            }
            assert_eq!(client.drain(kind).await, expected, "{kind}");
        }
    })
    .await;
}

#[tokio::test]
async fn an_unroutable_mandatory_message_is_returned_and_then_confirmed() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client
            .send(1, &publish("nowhere", "lost").set("mandatory"))
            .await;
        let returned = client.expect(1, "basic.return").await;
        assert_eq!(
            (returned["code"].number(), returned["text"].text()),
            (312, "NO_ROUTE".into())
        );
        assert_eq!(returned.body, b"lost");
        assert_eq!(client.expect(1, "basic.ack").await["tag"], 1.into());
    })
    .await;
}

#[tokio::test]
async fn exchanges_bound_in_a_ring_deliver_a_message_once() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("q")).await;
        for (from, to) in [("amq.fanout", "amq.topic"), ("amq.topic", "amq.fanout")] {
            client
                .call(
                    method("exchange.bind")
                        .with("exchange", from)
                        .with("destination", to),
                )
                .await;
            client.call(bind("q", from, "")).await;
        }
        client
            .confirm(publish("", "once").with("exchange", "amq.fanout"))
            .await;
        assert_eq!(client.drain("q").await, ["once"]);
    })
    .await;
}

#[tokio::test]
async fn a_direct_reply_reaches_the_channel_that_asked() {
    on_each_broker(async |login| {
        const REPLY_TO: &str = "amq.rabbitmq.reply-to";
        let (mut requester, mut responder) = (
            Client::connect(login).await,
            Client::confirming(login).await,
        );
        responder.call(queue("requests")).await;
        responder.consume("requests").await;
        requester
            .call(
                method("basic.consume")
                    .with("queue", REPLY_TO)
                    .set("no-ack"),
            )
            .await;
        requester
            .send(1, &publish("requests", "ping").with("reply-to", REPLY_TO))
            .await;

        let address = responder.delivery().await["reply-to"].text();
        responder
            .confirm(publish(&address, "pong").set("mandatory"))
            .await;
        assert_eq!(requester.delivery().await.body, b"pong");

        // The reply to a requester that has left is not returned; declaring tells the truth.
        requester.call(method("channel.close")).await;
        responder
            .confirm(publish(&address, "late").set("mandatory"))
            .await;
        responder.send(1, &queue(&address)).await;
        responder
            .expect(1, "channel.close")
            .await
            .assert_closed(404, "NOT_FOUND - no queue");
    })
    .await;
}

#[tokio::test]
async fn a_commit_to_a_deleted_queue_fails_and_undoes_its_acks() {
    on_each_broker(async |login| {
        let (mut client, mut other) = (
            Client::connect(login).await,
            Client::confirming(login).await,
        );
        other.call(queue("in")).await;
        other.call(queue("out")).await;
        other.confirm(publish("in", "kept")).await;
        client.call(method("tx.select")).await;
        client.get("in").await;
        client.send(1, &method("basic.ack").with("tag", 1)).await;
        client.send(1, &publish("out", "lost")).await;
        client.round_trip().await;
        other
            .call(method("queue.delete").with("queue", "out"))
            .await;

        client.send(1, &method("tx.commit")).await;
        client
            .expect(0, "connection.close")
            .await
            .assert_closed(506, "RESOURCE_ERROR - failed to deliver");
        other.consume("in").await;
        assert_eq!(other.delivery().await.body, b"kept");
    })
    .await;
}

#[tokio::test]
async fn every_publish_of_a_burst_is_confirmed_and_arrives_in_order() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("q")).await;
        let route = |n: i64| if n % 7 == 0 { "nowhere" } else { "q" };
        let burst = (1..=500).flat_map(|n| publish(route(n), &n.to_string()).frames(1, 8192));
        client.write(&burst.collect::<Vec<_>>()).await;

        let mut unconfirmed: Vec<_> = (1..=500).collect();
        while !unconfirmed.is_empty() {
            let ack = client.expect(1, "basic.ack").await;
            let tag = ack["tag"].number();
            assert!(
                unconfirmed.contains(&tag),
                "{ack:?} confirms what was confirmed"
            );
            unconfirmed.retain(|n| *n > tag || *n < tag && !ack.is_set("multiple"));
        }
        let routed: Vec<_> = (1..=500)
            .filter(|n| route(*n) == "q")
            .map(|n| n.to_string())
            .collect();
        assert_eq!(client.drain("q").await, routed);
    })
    .await;
}
