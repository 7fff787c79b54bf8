//! Definitions: to and from RabbitMQ, what is named as not honoured, and bad files.

use rmq_broker::Broker;
use serde_json::{Value, json};

use super::http::serve;
use super::pair::{Pair, within};
use crate::client::Client;

const TOPOLOGY: [&str; 3] = ["exchanges", "queues", "bindings"];

fn shop() -> Value {
    json!({
        "exchanges": [
            { "name": "주문", "type": "topic", "durable": true, "arguments": { "alternate-exchange": "rest" } },
            { "name": "rest", "type": "headers", "durable": true, "internal": true, "arguments": {} },
        ],
        "queues": [
            { "name": "ship", "durable": true, "arguments": { "x-queue-type": "quorum", "x-delivery-limit": 5 } },
            { "name": "wait", "durable": true, "arguments": { "x-queue-type": "classic", "x-message-ttl": 1000, "x-dead-letter-exchange": "" } },
        ],
        "bindings": [
            { "source": "주문", "destination": "ship", "destination_type": "queue", "routing_key": "a.*", "arguments": {} },
            { "source": "주문", "destination": "rest", "destination_type": "exchange", "routing_key": "#", "arguments": {} },
            { "source": "rest", "destination": "wait", "destination_type": "queue", "routing_key": "", "arguments": { "x-match": "any", "n": 1.5 } },
        ],
    })
}

/// A whole export, less what belongs to the tests that run beside this one.
fn own_part(mut export: Value, name: &str) -> Value {
    for section in TOPOLOGY
        .into_iter()
        .chain(["vhosts", "users", "permissions", "policies"])
    {
        export[section] = within(name)(export[section].take());
    }
    export["permissions"]
        .as_array_mut()
        .unwrap()
        .retain(|permission| permission["user"] == name);
    export
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_file_goes_from_rabbitmq_to_our_broker_and_back() {
    let pair = Pair::start().await;
    let (rabbitmq, name) = (pair.rabbitmq(), &pair.rabbitmq().login.vhost);
    rabbitmq.ok("POST definitions/$", shop()).await;
    rabbitmq
        .ok(
            "PUT users/$",
            json!({ "password": "비밀", "tags": "management" }),
        )
        .await;
    rabbitmq
        .ok(
            "PUT permissions/$/$",
            json!({ "configure": "", "write": "^a", "read": ".*" }),
        )
        .await;
    rabbitmq
        .ok(
            "PUT policies/$/short",
            json!({ "pattern": "^wait$", "definition": { "max-length": 9 } }),
        )
        .await;
    let original = own_part(rabbitmq.ok("GET definitions", "").await, name);
    rabbitmq.ok("DELETE users/$", "").await;
    rabbitmq.ok("DELETE vhosts/$", "").await;

    let (broker, ours) = serve(Broker::builder(), "/").await;
    let notes = broker
        .import_definitions(original.to_string())
        .unwrap()
        .join("\n");
    assert!(
        notes.contains(r#"policy "short""#) && notes.contains("permissions of user"),
        "{notes}"
    );
    let mut login = ours.as_user(name, "비밀").login;
    login.vhost.clone_from(name);
    Client::connect(&login).await;
    assert_eq!(
        ours.as_user(name, "wrong")
            .call("GET whoami", "")
            .await
            .status,
        401
    );

    rabbitmq
        .ok(
            "POST definitions",
            own_part(ours.ok("GET definitions", "").await, name),
        )
        .await;
    let returned = own_part(rabbitmq.ok("GET definitions", "").await, name);
    rabbitmq.as_user(name, "비밀").ok("GET whoami", "").await;
    rabbitmq.ok("DELETE users/$", "").await;
    for section in TOPOLOGY
        .into_iter()
        .chain(["vhosts", "users", "permissions"])
    {
        assert_ne!(original[section], json!([]), "{section}");
        assert_eq!(returned[section], original[section], "{section}");
    }
}

#[tokio::test]
async fn definitions_are_imported_exported_and_refused() {
    let pair = Pair::start().await;
    let name = &pair.ours.login.vhost;
    pair.same("POST definitions/$", shop(), 204).await;
    pair.same(
        "POST definitions/$",
        json!({ "queues": [{ "name": "wait", "durable": false }] }),
        204,
    )
    .await;
    let in_order = |mut export: Value| {
        for section in TOPOLOGY {
            let items = export[section].as_array_mut().unwrap();
            items.sort_by_key(|item| [&item["name"], &item["destination"]].map(Value::to_string));
        }
        export
    };
    let export = pair
        .compare(["GET definitions/$"; 2], "", 200, in_order)
        .await;
    assert_eq!(export["queues"][1]["durable"], true);
    let without_strangers = |export| {
        let mut export = own_part(export, name);
        for section in ["global_parameters", "users", "permissions"] {
            export[section].take();
        }
        export
    };
    pair.compare(["GET definitions"; 2], "", 200, without_strangers)
        .await;

    pair.same("GET definitions/$-2", "", 400).await;
    pair.same("POST definitions/$-2", "{}", 404).await;
    pair.same("POST definitions", "{", 400).await;
    let binding = json!({ "source": "absent", "destination": "ship", "destination_type": "queue", "routing_key": "", "arguments": {} });
    for (request, file, cause) in [
        (
            "POST definitions",
            json!({ "queues": [{ "name": "q", "vhost": "absent" }] }),
            "create virtual host",
        ),
        (
            "POST definitions/$",
            json!({ "exchanges": [{ "name": "x", "type": "magic" }] }),
            "unknown exchange type",
        ),
        (
            "POST definitions/$",
            json!({ "bindings": [binding] }),
            "no exchange 'absent'",
        ),
    ] {
        let reason = pair.same_error(request, file, 400).await;
        assert!(reason.contains(cause), "{reason}");
    }
    for api in pair.each() {
        let form = api
            .call_with("POST definitions", &[("content-type", "text/plain")], "{}")
            .await;
        assert_eq!(form.status, 415);
    }
}

#[tokio::test]
async fn a_file_with_a_byte_order_mark_and_crlf_reads_as_a_clean_one() {
    let broker = Broker::start().await.unwrap();
    let file = format!("\u{feff}{:#}", shop()).replace('\n', "\r\n");
    assert_eq!(broker.import_definitions(file).unwrap(), [""; 0]);
    assert_eq!(broker.queues().len(), 2);
}

#[tokio::test]
async fn a_bad_file_names_its_cause_and_applies_nothing() {
    for (section, entry, cause) in [
        (
            "queues",
            json!({ "name": "z", "arguments": { "x-expires": "1" } }),
            "queues[2] (z): invalid arg 'x-expires'",
        ),
        (
            "queues",
            json!({ "durable": true }),
            "queues[2]: it has no name",
        ),
        (
            "bindings",
            json!({ "source": "rest", "destination": "\u{1b}z", "destination_type": "queue" }),
            "bindings[3]: no queue ' z'",
        ),
        (
            "users",
            json!({ "name": "bob", "password": 31337 }),
            "users[1] (bob)",
        ),
    ] {
        let (broker, api) = serve(Broker::builder(), "/").await;
        let mut file = shop();
        file["users"] = json!([{ "name": "ada", "password": "p", "tags": "management" }]);
        file[section].as_array_mut().unwrap().push(entry);
        let error = broker
            .import_definitions(file.to_string())
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause) && !error.contains("31337"), "{error}");
        assert!(broker.queues().is_empty());
        assert_eq!(api.call("GET exchanges/$/rest", "").await.status, 404);
        assert_eq!(
            api.as_user("ada", "p").call("GET whoami", "").await.status,
            401
        );
    }
}

#[tokio::test]
async fn what_is_not_honoured_is_named_and_the_rest_is_applied() {
    let (broker, api) = serve(Broker::builder(), "/").await;
    let file = json!({
        "vhosts": [{ "name": "/", "metadata": { "default_queue_type": "quorum" } }],
        "users": [{ "name": "old", "password_hash": "AAAA", "hashing_algorithm": "rabbit_password_hashing_md5", "tags": "management" }],
        "parameters": [{ "name": "link", "component": "shovel", "value": { "src-uri": "amqp://u:hunter2@h" } }],
        "topic_permissions": [{ "user": "old", "vhost": "/", "exchange": "amq.topic" }],
        "exchanges": [{ "name": "later", "type": "x-delayed-message" }],
        "queues": [{ "name": "log", "arguments": { "x-queue-type": "stream" } }, { "name": "work" }],
        "bindings": [{ "source": "later", "destination": "work", "destination_type": "queue" }],
    });
    let notes = broker
        .import_definitions(file.to_string())
        .unwrap()
        .join("\n");
    for named in [
        "default queue type",
        "cannot log in",
        "shovel",
        "topic permission",
        r#""later""#,
        r#""log""#,
        r#""guest""#,
    ] {
        assert!(
            notes.contains(named) && !notes.contains("hunter2"),
            "{named} in {notes}"
        );
    }
    assert_eq!(
        broker
            .queues()
            .into_iter()
            .map(|queue| queue.name)
            .collect::<Vec<_>>(),
        ["work"]
    );
    assert_eq!(
        api.as_user("old", "").call("GET whoami", "").await.status,
        401
    );
}

#[tokio::test]
async fn the_default_exchange_and_its_bindings_may_be_listed() {
    let pair = Pair::start().await;
    let file = json!({
        "exchanges": [{ "name": "", "type": "direct", "durable": true }, { "name": "amq.topic", "type": "topic", "durable": true }],
        "queues": [{ "name": "q", "durable": true, "arguments": {} }],
        "bindings": [{ "source": "", "destination": "q", "destination_type": "queue", "routing_key": "q", "arguments": {} }],
    });
    pair.same("POST definitions/$", file, 204).await;
    pair.same("GET queues/$/q?columns=name", "", 200).await;
}
