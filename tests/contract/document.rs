//! What the document and the definitions say.

use rmq_core::prelude::*;
use serde_json::{Value, json};

use crate::shop;

/// Follows references on the way to a value.
fn at(document: &Value, path: &str) -> Value {
    let mut value = document;
    for step in path.split(' ') {
        value = step
            .parse::<usize>()
            .map_or(&value[step], |index| &value[index]);
        while let Some(target) = value["$ref"].as_str() {
            value = document.pointer(&target[1..]).expect(target);
        }
    }
    value.clone()
}

#[test]
fn it_has_the_topology_the_types_the_comments_and_the_retries() {
    let document = shop().asyncapi().unwrap();
    let retry = json!({
        "attempts": 4,
        "waits": ["5s", "1m"],
        "waitQueues": ["q.orders.wait.5s", "q.orders.wait.1m"],
        "deadQueue": "q.orders.dead",
        "onExhausted": "park",
    });
    for (path, expected) in [
        ("info", json!({ "title": "shop", "version": "1.4" })),
        ("servers default protocol", json!("amqps")),
        (
            "operations ship summary",
            json!("Ships an order, or tries to."),
        ),
        ("operations ship x-rmq-retry", retry),
        (
            "operations ship channel bindings amqp queue name",
            json!("q.orders"),
        ),
        (
            "operations ship channel bindings amqp queue vhost",
            json!("shop"),
        ),
        (
            "operations ship messages 0 payload description",
            json!("Something to ship."),
        ),
        (
            "operations ship messages 0 headers properties __TypeId__ enum",
            json!(["com.example.Order"]),
        ),
        ("operations ship reply messages 0 name", json!("Receipt")),
        ("operations ship reply channel address", Value::Null),
        (
            "operations cancel messages 0 headers properties __TypeId__ enum",
            json!(["cancel", "void"]),
        ),
        ("operations cancel messages 0 payload", Value::Null),
        (
            "operations cancel reply channel address",
            json!("cancelled"),
        ),
        ("operations count summary", json!("Counts.")),
        ("operations count x-rmq-ordered-by", json!("/id")),
        ("operations count x-rmq-retry attempts", Value::Null),
        (
            "operations evict channel bindings amqp queue exclusive",
            json!(true),
        ),
        (
            "operations weigh messages 0 contentType",
            json!("application/x-protobuf"),
        ),
        (
            "operations weigh channel bindings amqp queue vhost",
            json!("eu"),
        ),
        (
            "operations sendOrder channel address",
            json!("order.{word}.{word_2}"),
        ),
        (
            "operations sendOrder channel bindings amqp exchange name",
            json!("x.audit"),
        ),
        (
            "operations sendValue reply messages 0 payload maxItems",
            json!(2),
        ),
        ("channels x.shop_refund address", json!("refund.{words}")),
        (
            "channels x.shop_refund bindings amqp exchange type",
            json!("topic"),
        ),
        (
            "channels x.shop_refund x-rmq-routes-to",
            json!([{ "queue": "q.orders" }]),
        ),
        ("channels x.shop_refund messages Order name", json!("Order")),
        (
            "channels x.files x-rmq-routes-to 0 arguments format",
            json!("pdf"),
        ),
    ] {
        assert_eq!(at(&document, path), expected, "{path} in {document:#}");
    }
    let text = document.to_string();
    assert!(!text.contains("hunter2") && !text.contains("clerk"));
}

#[test]
fn a_type_that_is_written_otherwise_than_it_is_read_has_two_schemas() {
    let document = shop().asyncapi().unwrap();
    for (operation, has_card) in [("ship", true), ("sendOrder", false)] {
        let path =
            format!("operations {operation} messages 0 payload properties parts items properties");
        let fields = at(&document, &path);
        assert_eq!(
            (fields["id"].is_object(), fields["card"].is_object()),
            (true, has_card)
        );
    }
}

#[test]
fn a_mistake_is_an_error_even_where_nothing_is_declared() {
    let clash = [Exchange::fanout("x"), Exchange::topic("x")].into_iter();
    let app = clash.fold(App::new().set("rmq.declare", false), App::register);
    for described in [app.asyncapi(), app.definitions()] {
        assert!(
            described
                .unwrap_err()
                .to_string()
                .contains("stated both as")
        );
    }
}

#[tokio::test]
async fn the_definitions_are_what_the_application_would_declare() {
    let ship = Listener::new(async |_: u32| {})
        .queue("q")
        .exchange("x")
        .retry("1s");
    let app = App::new().register(ship).register(Queue::new("q.other"));
    let imported = rmq_broker::Broker::start().await.unwrap();
    let definitions = app.definitions().unwrap().to_string();
    assert!(imported.import_definitions(definitions).unwrap().is_empty());
    let names = || Vec::from_iter(imported.queues().into_iter().map(|queue| queue.name));
    assert_eq!(
        names(),
        ["q", "q.dead", "q.other", "q.quarantine", "q.wait.1s"]
    );
    let running = app.set("rmq.url", imported.url()).start().await.unwrap();
    running.shutdown().await.unwrap();
    assert_eq!(
        shop().definitions_on("eu").unwrap()["queues"][0]["vhost"],
        "eu"
    );
}
