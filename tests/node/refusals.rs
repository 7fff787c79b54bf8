//! What a broker refuses for now is waited out, and what it refuses for good is a plain error.

use std::time::Duration;

use lapin::types::AMQPValue;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Node, Seen, soon};

/// Starts the application, which must go on waiting until `mend` has been done.
async fn started_after(app: App, mend: impl Future) -> RunningApp {
    let mut start = std::pin::pin!(app.start());
    let early = tokio::time::timeout(Duration::from_secs(2), &mut start).await;
    assert!(early.is_err(), "{early:?}");
    tokio::join!(mend, soon("the start", start)).1.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_limit_on_connections_is_waited_out_and_a_denied_queue_is_not() {
    let denying = "deprecated_features.permit.transient_nonexcl_queues = false";
    let (node, seen) = (Node::new(25620, denying).await, Seen::<u32>::default());
    let app = || App::new().set("rmq.url", node.url());
    let service = || app().register(seen.listener().queue("q"));
    node.ctl(&["set_vhost_limits", r#"{"max-connections": 2}"#])
        .await;
    let old = service().start().await.unwrap();
    let new = started_after(service(), old.shutdown()).await;
    new.rabbit().convert_and_send("q", &1).await.unwrap();
    seen.count(1).await;

    node.ctl(&["clear_vhost_limits"]).await;
    let transient = app().register(Queue::new("scratch").transient()).start();
    let error = soon("the refusal", transient)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains(r#""scratch""#) && error.contains("denies transient"),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_classic_queue_whose_node_is_down_is_waited_for() {
    let (first, seen) = (Node::new(25625, "").await, Seen::<u32>::default());
    let home = Node::new(25630, "").await;
    home.ctl(&["join_cluster", &first.name()]).await;
    let third = Node::new(25635, "").await;
    third.ctl(&["join_cluster", &first.name()]).await;
    let fx = Fixture::at(&home.url()).await;
    fx.declare("q", &[]).await;
    fx.fill("q", [7]).await;
    home.ctl(&["stop_app"]).await;
    let app = App::new().set("rmq.url", first.url());
    let _app = started_after(
        app.register(seen.listener().queue("q")),
        home.ctl(&["start_app"]),
    )
    .await;
    assert_eq!(seen.count(1).await, [7]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn other_types_of_queue_and_exchange_are_used_rightly_or_refused_by_name() {
    let (node, seen) = (
        Node::new(25640, "default_queue_type = quorum").await,
        Seen::<u32>::default(),
    );
    let fx = Fixture::at(&node.url()).await;

    let by_priority = || {
        fx.app().register(
            seen.listener()
                .id("l")
                .queue("q")
                .max_priority(9)
                .auto_start(false),
        )
    };
    by_priority()
        .start()
        .await
        .unwrap()
        .shutdown()
        .await
        .unwrap();
    let app = by_priority().start().await.unwrap();
    for n in [1, 3, 2] {
        app.rabbit()
            .convert_and_send("q", &n)
            .priority(n)
            .await
            .unwrap();
    }
    app.listeners().start("l").await.unwrap();
    assert_eq!(seen.count(3).await, [3, 2, 1]);

    fx.declare(
        "log",
        &[("x-queue-type", AMQPValue::LongString("stream".into()))],
    )
    .await;
    for declare in [true, false] {
        let app = fx
            .app()
            .set("rmq.declare", declare)
            .register(seen.listener().queue("log"));
        let error = app.start().await.unwrap_err().to_string();
        assert!(error.contains(r#"the queue "log" is a stream"#), "{error}");
    }

    // The plugin does not come with RabbitMQ. An exchange with no bindings returns all, as it does.
    let register = r#"rabbit_registry:register(exchange, <<"x-delayed-message">>, rabbit_exchange_type_direct)."#;
    node.ctl(&["eval", register]).await;
    let owner = fx
        .app()
        .register(Exchange::custom("later", "x-delayed-message"));
    let owner = owner
        .register(Exchange::direct("plain"))
        .start()
        .await
        .unwrap();
    for rabbit in [owner.rabbit(), app.rabbit()] {
        let send = |exchange, delay: i32| {
            rabbit
                .convert_and_send((exchange, "k"), &1)
                .header("x-delay", delay)
        };
        assert_eq!(send("later", 500).await, Ok(()));
        for (exchange, delay) in [("later", 0), ("plain", 500), ("missing", 500)] {
            assert!(matches!(
                send(exchange, delay).await,
                Err(SendError::Unroutable(_))
            ));
        }
    }
}
