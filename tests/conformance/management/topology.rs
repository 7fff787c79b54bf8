//! Virtual hosts, exchanges, queues and bindings, compared with RabbitMQ's.

use serde_json::{Value, json};

use super::http::escape;
use super::pair::{Pair, within};

#[tokio::test]
async fn virtual_hosts_are_created_described_and_deleted() {
    let pair = Pair::start().await;
    pair.same("GET vhosts/$-2", "", 404).await;
    pair.same("PUT vhosts/$-2", "{", 400).await;
    pair.same("PUT vhosts/$-2", "", 201).await;
    pair.same(
        "PUT vhosts/$-2",
        json!({ "description": "shop", "tags": "a,b" }),
        204,
    )
    .await;
    let shown = pair
        .same("GET vhosts/$-2?columns=name,tags,metadata", "", 200)
        .await;
    assert_eq!(shown["tags"], json!(["a", "b"]));
    pair.same("PUT queues/$-2/q", "", 201).await;
    pair.same("POST bindings/$-2/e/amq.topic/q/q", "", 201)
        .await;
    pair.same("DELETE vhosts/$-2", "", 204).await;
    pair.same("DELETE vhosts/$-2", "", 404).await;
    for list in ["queues", "exchanges", "bindings", "consumers", "policies"] {
        pair.same(&format!("GET {list}/$-2"), "", 404).await;
    }
    assert_eq!(pair.ours.ok("GET bindings", "").await, json!([]));
}

#[tokio::test]
async fn exchanges_are_declared_listed_and_deleted() {
    let pair = Pair::start().await;
    let news =
        json!({ "type": "topic", "durable": "true", "arguments": { "alternate-exchange": "x" } });
    for (request, body, status) in [
        ("PUT exchanges/$/news", news.clone(), 201),
        ("PUT exchanges/$/news", news, 204),
        ("PUT exchanges/$/news", json!({ "type": "direct" }), 400),
        ("PUT exchanges/$/bare", json!({}), 201),
        (
            "PUT exchanges/$/a%2Fb%20%ED%95%9C",
            json!({ "internal": true, "arguments": [] }),
            201,
        ),
        ("PUT exchanges/$/bad", json!([]), 400),
        ("PUT exchanges/$/bad", json!({ "type": "magic" }), 400),
        ("PUT exchanges/$/bad", json!({ "durable": "maybe" }), 400),
        ("PUT exchanges/$/amq.mine", json!({}), 401),
        ("PUT exchanges/$/amq.default", json!({}), 401),
        ("PUT exchanges/$-2/news", json!({}), 404),
        ("POST bindings/$/e/news/e/bare", json!({}), 201),
    ] {
        pair.same(request, body, status).await;
    }
    assert_eq!(
        pair.same("GET exchanges/$/news", "", 200).await["type"],
        "topic"
    );
    pair.compare(
        ["GET exchanges"; 2],
        "",
        200,
        within(&pair.ours.login.vhost),
    )
    .await;
    for (request, status) in [
        ("GET exchanges/$", 200),
        ("GET exchanges/$/", 200),
        ("GET exchanges/$/amq.default", 200),
        ("GET exchanges/$/bad", 404),
        ("DELETE exchanges/$/news?if-unused=true", 400),
        ("DELETE exchanges/$/amq.topic", 401),
        ("DELETE exchanges/$/amq.default", 401),
        ("DELETE exchanges/$/news", 204),
        ("DELETE exchanges/$/news", 404),
        ("POST exchanges/$/bare", 405),
        ("GET nothing", 404),
    ] {
        pair.same(request, "", status).await;
    }
}

#[tokio::test]
async fn queues_are_declared_sorted_paged_and_deleted() {
    let pair = Pair::start().await;
    let quorum = json!({ "x-queue-type": "quorum" });
    for (request, body, status) in [
        ("PUT queues/$/qa", json!({}), 201),
        (
            "PUT queues/$/qa",
            json!({ "durable": "false", "node_hint": 1 }),
            204,
        ),
        ("PUT queues/$/qa", json!({ "durable": true }), 400),
        (
            "PUT queues/$/qb",
            json!({ "arguments": { "x-message-ttl": 5, "list": [1.5, "a"] } }),
            201,
        ),
        (
            "PUT queues/$/other",
            json!({ "durable": true, "arguments": quorum }),
            201,
        ),
        ("PUT queues/$/bad", json!({ "arguments": quorum }), 400),
        (
            "PUT queues/$/bad",
            json!({ "arguments": { "x-message-ttl": "5" } }),
            400,
        ),
        (
            "PUT queues/$/bad",
            json!({ "arguments": { "a": null } }),
            400,
        ),
        ("PUT queues/$/amq.mine", json!({}), 401),
        ("PUT queues/$-2/qa", json!({}), 404),
    ] {
        pair.same(request, body, status).await;
    }
    let page = "GET queues/$?page=1&page_size=1&name=Q&sort=name&sort_reverse=true&columns=name";
    assert_eq!(
        pair.same(page, "", 200).await["items"],
        json!([{ "name": "qb" }])
    );
    for (request, status) in [
        (
            "GET queues/$?columns=name,type,durable,auto_delete,arguments",
            200,
        ),
        ("GET queues/$?page=9", 400),
        ("GET queues/$?page=x", 400),
        ("GET queues/$/bad", 404),
        ("DELETE queues/$/other?if-unused=true", 400),
        ("DELETE queues/$/qa?if-empty=true", 204),
        ("DELETE queues/$/qa", 404),
        ("DELETE queues/$/qa/contents", 404),
    ] {
        pair.same(request, "", status).await;
    }
}

#[tokio::test]
async fn bindings_are_made_found_from_either_end_and_removed() {
    let pair = Pair::start().await;
    pair.same("PUT queues/$/q", "", 201).await;
    let odd = json!({ "routing_key": "a.* ~_-/#한" });
    for (request, body, status) in [
        ("POST bindings/$/e/amq.topic/q/q", odd, 201),
        ("POST bindings/$/e/amq.topic/q/q", json!({}), 201),
        (
            "POST bindings/$/e/amq.topic/e/amq.match",
            json!({ "routing_key": "k" }),
            201,
        ),
        (
            "POST bindings/$/e/amq.match/q/q",
            json!({ "arguments": { "x-match": "some" } }),
            400,
        ),
        ("POST bindings/$/e/absent/q/q", json!({}), 404),
        ("POST bindings/$/e/amq.topic/q/absent", json!({}), 404),
        ("POST bindings/$-2/e/amq.topic/q/q", json!({}), 404),
        ("POST bindings/$/e/amq.default/q/q", json!({}), 401),
    ] {
        pair.same(request, body, status).await;
    }
    for (list, length) in [
        ("bindings", 4),
        ("bindings/$", 4),
        ("queues/$/q/bindings", 3),
        ("exchanges/$/amq.topic/bindings/source", 3),
        ("exchanges/$/amq.default/bindings/source", 1),
        ("exchanges/$/amq.match/bindings/destination", 1),
        ("bindings/$/e/amq.topic/q/q", 2),
        ("bindings/$/e/amq.topic/e/amq.match", 1),
        ("bindings/$/e/absent/q/q", 0),
    ] {
        let request = format!("GET {list}");
        let found = pair
            .compare(
                [&request; 2].map(String::as_str),
                "",
                200,
                within(&pair.ours.login.vhost),
            )
            .await;
        assert_eq!(found.as_array().unwrap().len(), length, "{list}");
    }
    let odd = escape("a.%2A+%7E_-%2F%23%ED%95%9C");
    for binding in ["q/q/~", "e/amq.match/k", &format!("q/q/{odd}")] {
        for (method, status) in [("GET", 200), ("DELETE", 204), ("GET", 404), ("DELETE", 404)] {
            pair.same(
                &format!("{method} bindings/$/e/amq.topic/{binding}"),
                "",
                status,
            )
            .await;
        }
    }
    pair.same("DELETE bindings/$/e/amq.default/q/q/q", "", 401)
        .await;
}

#[tokio::test]
async fn a_binding_with_arguments_is_found_at_its_location() {
    for api in Pair::start().await.each() {
        api.ok("PUT queues/$/q", "").await;
        let bind = async |region: &str| {
            let body = json!({ "routing_key": "a b*", "arguments": { "region": region } });
            let made = api.call("POST bindings/$/e/amq.match/q/q", body).await;
            format!(
                "bindings/$/e/amq.match/q/{}",
                made.header("location").unwrap()
            )
        };
        let (eu, us) = (bind("eu").await, bind("us").await);
        assert_eq!(api.ok(&format!("DELETE {eu}"), "").await, Value::Null);
        assert_eq!(api.call(&format!("GET {eu}"), "").await.status, 404);
        assert_eq!(
            api.ok(&format!("GET {us}"), "").await["arguments"],
            json!({ "region": "us" })
        );
    }
}

#[tokio::test]
async fn a_page_of_queues_is_that_part_of_the_whole_list() {
    let (_broker, api) = super::http::serve(rmq_broker::Broker::builder(), "b").await;
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..40 {
        let (vhost, name) = (
            random.choice(["%2f", "b"]).unwrap(),
            format!("q{}", number / 2),
        );
        api.call(
            &format!("PUT queues/{vhost}/{name}"),
            json!({ "durable": random.bool() }),
        )
        .await;
        let message = json!({ "routing_key": name, "payload": "", "payload_encoding": "string", "properties": {} });
        for _ in 0..random.u8(..3) {
            api.ok(
                &format!("POST exchanges/{vhost}/amq.default/publish"),
                &message,
            )
            .await;
        }
    }
    for order in [
        "",
        "sort=name",
        "sort=messages&sort_reverse=true",
        "sort=durable",
        "sort=state",
    ] {
        let (whole, mut paged) = (api.ok(&format!("GET queues?{order}"), "").await, Vec::new());
        for page in 1..=whole.as_array().unwrap().len().div_ceil(7) {
            let page = api
                .ok(&format!("GET queues?{order}&page={page}&page_size=7"), "")
                .await;
            paged.extend(page["items"].as_array().unwrap().clone());
        }
        assert_eq!(json!(paged), whole, "{order}");
    }
}
