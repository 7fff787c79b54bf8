//! Publish, get and purge, compared with RabbitMQ's.

use rmq_broker::Broker;
use serde_json::{Value, json};

use super::http::serve;
use super::pair::Pair;

const PUBLISH: &str = "POST exchanges/$/amq.default/publish";
const GET: &str = "POST queues/$/q/get";

fn with(mut body: Value, changes: Value) -> Value {
    body.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    body
}

fn message(changes: Value) -> Value {
    with(
        json!({ "routing_key": "q", "properties": {}, "payload": "한글", "payload_encoding": "string" }),
        changes,
    )
}

fn get(changes: Value) -> Value {
    with(
        json!({ "count": "9", "ackmode": "ack_requeue_true", "encoding": "auto" }),
        changes,
    )
}

#[tokio::test]
async fn a_message_comes_back_with_its_payload_and_properties() {
    let pair = Pair::start().await;
    pair.same("PUT queues/$/q", "", 201).await;
    let properties = json!({
        "content_type": "a", "content_encoding": "b", "delivery_mode": 2, "priority": 3,
        "correlation_id": "c", "reply_to": "d", "expiration": "600000", "message_id": "e",
        "timestamp": 1_700_000_000, "type": "f", "user_id": "guest", "app_id": "g",
        "headers": { "list": [-1, 1.5, true, { "b": "c" }], "empty": {} },
    });
    for changes in [
        json!({ "properties": properties }),
        json!({ "payload": "//8A", "payload_encoding": "base64", "properties": { "unknown": 1 } }),
        json!({ "payload": "", "routing_key": "nowhere", "properties": { "headers": { "BCC": ["q"] } } }),
    ] {
        assert_eq!(
            pair.same(PUBLISH, message(changes), 200).await["routed"],
            true
        );
    }
    let lost = message(json!({ "routing_key": "nowhere" }));
    assert_eq!(
        pair.same("POST exchanges/$//publish", lost, 200).await["routed"],
        false
    );

    let got = pair.same(GET, get(json!({})), 200).await;
    assert_eq!(
        (&got[0]["payload"], &got[0]["properties"]),
        (&json!("한글"), &properties)
    );
    assert_eq!(got[1]["payload"], "//8A");
    for changes in [
        json!({ "truncate": 1 }),
        json!({ "encoding": "base64", "ackmode": "reject_requeue_true" }),
        json!({ "count": 0 }),
        json!({ "count": 1, "ackmode": "ack_requeue_false" }),
    ] {
        pair.same(GET, get(changes), 200).await;
    }
    assert_eq!(
        pair.same(GET, get(json!({})), 200)
            .await
            .as_array()
            .unwrap()
            .len(),
        2
    );
    pair.same("DELETE queues/$/q?if-empty=true", "", 400).await;
    pair.same("DELETE queues/$/q/contents", "", 204).await;
    assert_eq!(pair.same(GET, get(json!({})), 200).await, json!([]));
}

#[tokio::test]
async fn a_get_that_rejects_dead_letters_the_message() {
    for api in Pair::start().await.each() {
        let arguments =
            json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" });
        api.ok("PUT queues/$/q", json!({ "arguments": arguments }))
            .await;
        api.ok("PUT queues/$/dead", "").await;
        api.ok(PUBLISH, message(json!({}))).await;
        api.ok(GET, get(json!({ "ackmode": "reject_requeue_false" })))
            .await;
        rmq_tests::eventually("the dead letter", async || {
            let dead = api.ok("POST queues/$/dead/get", get(json!({}))).await;
            dead[0]["properties"]["headers"]["x-death"][0]["reason"] == "rejected"
        })
        .await;
    }
}

#[tokio::test]
async fn a_bad_publish_or_get_is_refused() {
    let pair = Pair::start().await;
    let full = json!({ "arguments": { "x-max-length": 0, "x-overflow": "reject-publish" } });
    pair.same("PUT queues/$/q", full, 201).await;
    for changes in [
        json!({}),
        json!({ "payload": 1 }),
        json!({ "payload_encoding": "hex" }),
        json!({ "payload_encoding": "base64", "payload": "!" }),
        json!({ "properties": { "user_id": "ada" } }),
        json!({ "properties": { "priority": "high" } }),
        json!({ "properties": { "expiration": 5 } }),
        json!({ "properties": { "expiration": "soon" } }),
    ] {
        pair.same(PUBLISH, message(changes), 400).await;
    }
    for changes in [
        json!({ "ackmode": "z" }),
        json!({ "encoding": "z" }),
        json!({ "count": "z" }),
    ] {
        pair.same(GET, get(changes), 400).await;
    }
    for (request, body, status) in [
        (PUBLISH, json!({}), 400),
        (PUBLISH, json!({ "routing_key": "q", "payload": "" }), 400),
        (
            "POST exchanges/$/amq.rabbitmq.trace/publish",
            message(json!({})),
            400,
        ),
        ("POST exchanges/$/absent/publish", message(json!({})), 404),
        (
            "POST exchanges/$-2/amq.topic/publish",
            message(json!({})),
            404,
        ),
        (GET, json!({}), 400),
        ("POST queues/$/absent/get", get(json!({})), 404),
        ("POST queues/$-2/q/get", get(json!({})), 404),
    ] {
        pair.same(request, body, status).await;
    }
}

#[tokio::test]
async fn what_no_client_could_be_sent_is_refused_and_so_is_a_publish_during_an_alarm() {
    let (broker, api) = serve(Broker::builder(), "/").await;
    api.ok("PUT queues/$/q", "").await;
    for (changes, cause) in [
        (json!({ "routing_key": "k".repeat(256) }), "255"),
        (
            json!({ "properties": { "headers": { "h": "v".repeat(131_072) } } }),
            "at most",
        ),
        (
            json!({ "payload": "p".repeat((16 << 20) + 1) }),
            "larger than",
        ),
    ] {
        let refused = api.call(PUBLISH, message(changes)).await;
        assert!(
            refused.status == 400 && refused.text.contains(cause),
            "{refused:?}"
        );
    }
    assert_eq!(api.call(PUBLISH, "[".repeat(100_000)).await.status, 400);
    assert_eq!(
        api.call(PUBLISH, " ".repeat((24 << 20) + 1)).await.status,
        413
    );
    broker.block_publishers(true);
    assert_eq!(api.call(PUBLISH, message(json!({}))).await.status, 503);
    assert_eq!(api.call("GET health/checks/alarms", "").await.status, 503);
    assert_eq!(
        (
            broker.queues()[0].ready,
            broker.connections().len(),
            broker.memory_used()
        ),
        (0, 0, 0)
    );
}
