//! What the API shows of a busy broker, compared with RabbitMQ. It is one test, because RabbitMQ's
//! statistics take seconds to appear.

use rmq_tests::eventually;
use serde_json::{Value, json};

use super::http::escape;
use super::pair::{Pair, within};
use crate::client::{Client, method, publish, queue};

#[tokio::test]
async fn depths_connections_channels_and_consumers_are_shown_and_a_connection_is_closed() {
    let pair = Pair::start().await;
    let mut clients = Vec::new();
    for api in pair.each() {
        let mut client = Client::confirming(&api.login).await;
        client.call(queue("work")).await;
        client.call(queue("private").set("exclusive")).await;
        for body in ["a", "bb", "ccc"] {
            client.confirm(publish("work", body)).await;
        }
        client.call(method("basic.qos").with("count", 1)).await;
        let consume = method("basic.consume")
            .with("queue", "work")
            .with("consumer", "worker");
        client.call(consume.argument("x-priority", 1)).await;
        client.delivery().await;
        clients.push(client);
    }

    let work = pair.same("GET queues/$/work", "", 200).await;
    let counts = ["messages_ready", "messages_unacknowledged", "consumers"].map(|name| &work[name]);
    assert_eq!(counts, [2, 1, 1]);
    for list in [
        "queues",
        "queues/$",
        "vhosts",
        "connections",
        "vhosts/$/connections",
        "channels",
        "vhosts/$/channels",
        "consumers",
        "consumers/$",
        "permissions",
    ] {
        let request = format!("GET {list}");
        pair.compare(
            [request.as_str(); 2],
            "",
            200,
            within(&pair.ours.login.vhost),
        )
        .await;
    }
    for request in [
        "GET vhosts/$",
        "GET whoami",
        "GET policies/$",
        "GET aliveness-test/$",
        "GET health/checks/alarms",
    ] {
        pair.same(request, "", 200).await;
    }
    pair.same_shape("GET nodes").await;
    pair.same_shape("GET users").await;
    let overview = pair.same_shape("GET overview").await;
    let totals =
        json!({ "connections": 1, "channels": 1, "consumers": 1, "queues": 2, "exchanges": 15 });
    assert_eq!(
        (
            &overview["object_totals"],
            &overview["queue_totals"]["messages"]
        ),
        (&totals, &json!(3))
    );
    for request in [
        "PUT queues/$/private",
        "DELETE queues/$/private",
        "DELETE queues/$/private/contents",
    ] {
        pair.same(request, "", 400).await;
    }

    let mut names = Vec::new();
    for api in pair.each() {
        let connections = api.ok("GET vhosts/$/connections", "").await;
        names.push(escape(connections[0]["name"].as_str().unwrap()));
    }
    let by_name = async |request: &str, status| -> Value {
        let requests = [&names[0], &names[names.len() - 1]].map(|name| request.replace('*', name));
        pair.compare(
            requests.each_ref().map(String::as_str),
            "",
            status,
            |json| json,
        )
        .await
    };
    assert_eq!(by_name("GET connections/*", 200).await["user"], "guest");
    assert_eq!(
        by_name("GET connections/*/channels", 200).await[0]["confirm"],
        true
    );
    assert_eq!(
        by_name("GET channels/*%20(1)", 200).await["messages_unacknowledged"],
        1
    );
    by_name("GET channels/*%20(2)", 404).await;
    by_name("GET connections/*x", 404).await;
    by_name("DELETE connections/*x", 404).await;
    by_name("DELETE connections/*", 204).await;
    for (client, api) in clients.iter_mut().zip(pair.each()) {
        let close = client.expect(0, "connection.close").await;
        close.assert_closed(320, "CONNECTION_FORCED - Closed via management plugin");
        client.send(0, &method("connection.close-ok")).await;
        let get = json!({ "count": 9, "ackmode": "ack_requeue_true", "encoding": "auto" });
        let requeued = async || api.ok("POST queues/$/work/get", &get).await[2].is_object();
        eventually("the unacknowledged message to return", requeued).await;
    }
}

#[tokio::test]
async fn deleting_a_virtual_host_closes_its_connections() {
    for api in Pair::start().await.each() {
        let mut client = Client::connect(&api.login).await;
        client.call(queue("work")).await;
        api.ok("DELETE vhosts/$", "").await;
        client
            .expect(0, "connection.close")
            .await
            .assert_closed(320, "CONNECTION_FORCED");
    }
}
