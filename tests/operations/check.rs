//! `rmq check`, on exports as they come. `node/policies.rs` gives it RabbitMQ's own.

use serde_json::{Value, json};

use crate::support::{Ran, command, run};

async fn check(definitions: &Value) -> Ran {
    run(&mut command(&["check"]), definitions.to_string().as_bytes()).await
}

fn policy(name: &str, pattern: &str, priority: i32, definition: Value) -> Value {
    json!({"vhost": "/", "name": name, "pattern": pattern, "priority": priority, "definition": definition})
}

#[tokio::test]
async fn each_harmful_key_is_named_with_its_policy_and_the_way_out() {
    for (key, value) in [
        ("max-length", json!(5)),
        ("max-length-bytes", json!(5)),
        ("overflow", json!("drop-head")),
        ("message-ttl", json!(5)),
        ("expires", json!(5)),
        ("delivery-limit", json!(5)),
        ("dead-letter-routing-key", json!("k")),
    ] {
        let policies = [policy(
            "wide\u{1b}[2J",
            r"^(?!amq\.)",
            3,
            json!({key: value}),
        )];
        let ran = check(&json!({ "policies": policies })).await;
        ran.failed(1, "1 setting would harm");
        for text in [
            "wide",
            key,
            "set_policy -p '/' --apply-to queues --priority 4 rmq",
        ] {
            assert!(
                ran.out.contains(text) && !ran.out.contains('\u{1b}'),
                "{ran:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_policy_that_is_harmless_outranked_or_for_other_queues_passes() {
    let mut classic = policy("classic", ".*", 9, json!({"expires": 5}));
    classic["apply-to"] = "classic_queues".into();
    let refusing =
        json!({"max-length": 5, "overflow": "reject-publish", "dead-letter-exchange": "x"});
    let policies = [
        classic,
        policy("work", "^orders$", 9, json!({"message-ttl": 5})),
        policy("outranked", ".*", 0, json!({"expires": 5})),
        policy("refusing", ".*", 1, refusing),
    ];
    let queues = [json!({"vhost": "/", "name": "orders"})];
    let users = [json!({"name": "shop", "limits": {"max-connections": 9, "max-channels": -1}})];
    let mut export = json!({ "policies": policies, "queues": queues, "users": users });
    let ran = check(&export).await;
    assert!(
        ran.code == 0 && ran.out.contains("room for 4 replicas"),
        "{ran:?}"
    );

    // The dead queue is not there yet, but will be.
    export["policies"][1]["pattern"] = "^orders".into();
    assert!(check(&export).await.out.contains("as in orders.dead"));
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved_and_other_files_are_refused() {
    let export = json!({"policies": [policy("é", "", 0, json!({"expires": 5}))]});
    let text = format!("\u{feff}{export:#}").replace('\n', "\r\n");
    let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut from_file = command(&["check", file.path().to_str().unwrap()]);
    for bytes in [text.as_bytes(), &wide] {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(run(&mut from_file, b"").await.out, check(&export).await.out);
    }
    check(&json!({"name": "package"}))
        .await
        .failed(2, "not a definitions export");
    check(&json!({"policies": [policy("p", "(", 0, json!({}))]}))
        .await
        .failed(2, r#"policy "p""#);
    run(&mut command(&["check", "-"]), b"a,b")
        .await
        .failed(2, "not JSON");
    run(&mut command(&["check", "missing.json"]), b"")
        .await
        .failed(2, "missing.json");
}
