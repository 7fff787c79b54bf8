//! Policies that an operator has set for every queue, and that AMQP does not show.

use std::time::{Duration, Instant};

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Node, Seen, eventually};

use crate::rmq;

fn parking() -> Listener {
    Listener::new(|_: u32| async { Err::<(), _>("no") }).breaker("off")
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_length_limit_drops_no_letter_and_a_routing_key_reroutes_no_delay() {
    let (node, seen) = (Node::new(25605, "").await, Seen::<u32>::default());
    node.policy("length", r"\.dead$", r#"{"max-length": 5}"#)
        .await;
    let reroute = r#"{"dead-letter-exchange": "", "dead-letter-routing-key": "elsewhere"}"#;
    node.policy("reroute", "^rmq", reroute).await;
    let fx = Fixture::at(&node.url()).await;
    let app = (fx.app().register(Queue::new("elsewhere")))
        .register(parking().queue("q").retry("none"))
        .register(seen.listener().queue("later"));
    let app = app.start().await.unwrap();
    let send = app.rabbit().convert_and_send("later", &7);
    send.delay(Duration::from_millis(100)).await.unwrap();
    assert_eq!(seen.count(1).await, [7]);

    for n in 0..20 {
        app.rabbit().convert_and_send("q", &n).await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let mut letters = std::collections::BTreeSet::new();
    while letters.len() < 20 {
        letters.insert(fx.take_dead("q").await.data);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn no_queue_expires_while_a_service_runs_and_renewing_them_harms_no_message() {
    const DELAY: Duration = Duration::from_millis(32_768 + 1024);
    let (node, seen) = (Node::new(25610, "").await, Seen::<u32>::default());
    node.policy("tidy", ".*", r#"{"expires": 15000}"#).await;
    let limited = r#"{"expires": 15000, "delivery-limit": 2}"#;
    node.ctl(&[
        "set_policy",
        "--priority",
        "1",
        "limit",
        r"\.dead$|^rmq",
        limited,
    ])
    .await;
    let fx = Fixture::at(&node.url()).await;
    let app = (fx.app().set("rmq.heartbeat", "2s"))
        .register(parking().queue("q").retry("none"))
        .register(parking().queue("slow").retry("1h"))
        .register(seen.listener().queue("later"));
    let (app, start) = (app.start().await.unwrap(), Instant::now());
    let rabbit = app.rabbit();
    for n in 0..10 {
        rabbit.convert_and_send("q", &n).await.unwrap();
        fx.until_ready("q.dead", n + 1).await;
    }
    rabbit.convert_and_send("slow", &1).await.unwrap();
    rabbit
        .convert_and_send("later", &7)
        .delay(DELAY)
        .await
        .unwrap();
    assert_eq!(seen.count(1).await, [7]);
    assert!(start.elapsed() >= DELAY);
    app.shutdown().await.unwrap();

    fx.until_ready("slow.wait.1h", 1).await;
    assert_eq!(fx.inspect("slow.dead").await, Some((0, 0)));
    for n in 0..10 {
        assert_eq!(fx.take_dead("q").await.data, n.to_string().as_bytes());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn the_check_names_what_rabbitmq_exports_and_its_policies_mend_that() {
    let node = Node::new(25615, "").await;
    let fx = Fixture::at(&node.url()).await;
    let _app = fx
        .app()
        .register(parking().queue("q"))
        .start()
        .await
        .unwrap();
    node.policy("short", ".*", r#"{"max-length": 5}"#).await;
    node.ctl(&[
        "set_operator_policy",
        "stale",
        ".*",
        r#"{"message-ttl": 9000}"#,
    ])
    .await;
    node.ctl(&["set_vhost_limits", r#"{"max-queues": 100}"#])
        .await;
    node.ctl(&["set_user_limits", "guest", r#"{"max-channels": 50}"#])
        .await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let check = async || {
        std::fs::write(&file, node.ctl(&["export_definitions", "-"]).await).unwrap();
        rmq(&["check", file.path().to_str().unwrap()]).await
    };
    let (code, lines) = check().await;
    for named in [
        r#"policy "short""#,
        r#"operator policy "stale""#,
        "max-queues=100",
        "max-channels=50",
    ] {
        assert!(
            code == 1 && lines.concat().contains(named),
            "{named}: {lines:#?}"
        );
    }
    for remedy in lines
        .iter()
        .filter_map(|line| line.strip_prefix("rabbitmqctl "))
    {
        node.ctl(&Vec::from_iter(
            remedy.split(' ').map(|word| word.trim_matches('\'')),
        ))
        .await;
    }
    assert_eq!(check().await.0, 0);
    let are_exempt = async || {
        let all = node
            .ctl(&["list_queues", "-s", "name", "policy", "operator_policy"])
            .await;
        all.lines()
            .all(|line| line == "q\tshort\tstale" || line.ends_with("\trmq\trmq"))
    };
    eventually("all but the work queue to be exempt", are_exempt).await;
}
