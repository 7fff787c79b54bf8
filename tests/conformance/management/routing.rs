//! The routing tester.

use rmq_broker::Broker;
use serde_json::{Value, json};

use super::http::serve;

#[tokio::test]
async fn the_tester_names_the_bindings_and_queues_that_a_publish_then_takes() {
    let (broker, api) = serve(Broker::builder(), "/").await;
    let bind = |source: &str, kind: &str, destination: &str, key: &str, arguments: Value| json!({ "source": source, "destination_type": kind, "destination": destination, "routing_key": key, "arguments": arguments });
    let definitions = json!({
        "queues": [{ "name": "all" }, { "name": "eu" }, { "name": "rest" }],
        "exchanges": [
            { "name": "shop", "type": "topic" },
            { "name": "region", "type": "headers", "arguments": { "alternate-exchange": "amq.fanout" } },
        ],
        "bindings": [
            bind("shop", "queue", "all", "order.#", json!({})),
            bind("shop", "queue", "all", "refund.*", json!({})),
            bind("shop", "exchange", "region", "order.*", json!({})),
            bind("region", "queue", "eu", "", json!({ "region": "eu" })),
            bind("amq.fanout", "queue", "rest", "", json!({})),
            bind("amq.fanout", "exchange", "shop", "", json!({})),
        ],
    });
    broker.import_definitions(definitions.to_string()).unwrap();

    for (exchange, key, region, queues, way) in [
        (
            "shop",
            "order.new",
            "eu",
            &["all", "eu"][..],
            "shop order.# all, shop order.* region, region  eu",
        ),
        (
            "shop",
            "order.new",
            "us",
            &["all", "rest"],
            "shop order.# all, shop order.* region, region else amq.fanout, amq.fanout  rest, amq.fanout  shop",
        ),
        ("shop", "other", "eu", &[], ""),
        ("amq.default", "eu", "us", &["eu"], " eu eu"),
    ] {
        let message = json!({ "routing_key": key, "properties": { "headers": { "region": region } }, "payload": "", "payload_encoding": "string" });
        let answer = api
            .ok(&format!("POST exchanges/$/{exchange}/route"), &message)
            .await;
        assert_eq!(
            (&answer["queues"], taken(&answer).as_str()),
            (&json!(queues), way)
        );
        assert_eq!(broker.memory_used(), 0, "a test enqueues nothing");

        api.ok(&format!("POST exchanges/$/{exchange}/publish"), &message)
            .await;
        let filled = broker.queues().into_iter().filter(|queue| queue.ready == 1);
        assert_eq!(filled.map(|queue| queue.name).collect::<Vec<_>>(), queues);
        for queue in queues {
            api.ok(&format!("DELETE queues/$/{queue}/contents"), "")
                .await;
        }
    }
    assert_eq!(
        api.call("POST exchanges/$/absent/route", "").await.status,
        404
    );
}

fn taken(answer: &Value) -> String {
    let mut steps = Vec::new();
    for exchange in answer["exchanges"].as_array().unwrap() {
        for binding in exchange["bindings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|b| b["matches"] == true)
        {
            steps.push(
                ["source", "routing_key", "destination"]
                    .map(|field| binding[field].as_str().unwrap())
                    .join(" "),
            );
        }
        if let Some(alternate) = exchange["alternate"].as_str() {
            steps.push(format!(
                "{} else {alternate}",
                exchange["name"].as_str().unwrap()
            ));
        }
    }
    steps.join(", ")
}
