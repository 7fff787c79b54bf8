//! An account that may read and write, but not configure.

use std::collections::BTreeSet;
use std::time::Duration;

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Node, Seen, eventually, header};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn an_account_that_may_not_configure_works_with_declaring_off() {
    let node = Node::new(25310, "").await;
    node.ctl(&["add_user", "shop", "007"]).await;
    node.ctl(&["set_permissions", "shop", "", "^amq.default$", ".*"])
        .await;
    let fx = Fixture::at(&node.url()).await;
    let service = || {
        let listener = Listener::new(|_: u32| async { Err::<(), _>("no") });
        fx.app()
            .register(listener.queue("q").exchange("x").retry("20ms"))
    };
    let restricted = || {
        service()
            .set("rmq.username", "shop")
            .set("rmq.password", "007")
    };

    let error = restricted().start().await.unwrap_err().to_string();
    assert!(
        error.contains("ACCESS_REFUSED") && error.contains("`declare = false`"),
        "{error}"
    );

    service().start().await.unwrap().shutdown().await.unwrap();
    let app = restricted()
        .set("rmq.declare", false)
        .start()
        .await
        .unwrap();
    app.rabbit().convert_and_send("q", &1).await.unwrap();
    assert_eq!(
        header(&fx.take_dead("q").await, "retry-count").unwrap(),
        "1"
    );
    let outcome = app.rabbit().convert_and_send(("x", "k"), &1).await;
    assert!(
        matches!(&outcome, Err(SendError::Refused(why)) if why.contains("ACCESS_REFUSED")),
        "{outcome:?}"
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_service_that_may_not_declare_runs_on_its_imported_definitions() {
    let (node, ticks) = (Node::new(25650, "").await, Seen::<()>::default());
    node.ctl(&["add_user", "shop", "007"]).await;
    node.ctl(&["set_permissions", "shop", "", ".*", ".*"]).await;
    let fx = Fixture::at(&node.url()).await;
    let failing = || Listener::new(|_: u32| async { Err::<(), _>("no") }).retry("20ms, 2m");
    let service = || {
        let beat = Job::new(async |ticks: State<Seen<()>>| ticks.push(()));
        (fx.app()
            .state(ticks.clone())
            .register(Exchange::fanout("x.all")))
        .register(Binding::exchange("x.shop").to("x.all"))
        .register(
            failing()
                .queue("q.urgent")
                .exchange("x.shop")
                .key("order.*")
                .max_priority(9),
        )
        .register(
            failing()
                .queue("q.quorum")
                .exchange("amq.topic")
                .queue_type("quorum"),
        )
        .register(
            failing()
                .queue("q.keys")
                .exchange("x.files")
                .header("n", 1)
                .ordered_by("routing_key")
                .retry("20ms"),
        )
        .register(
            beat.id("beat")
                .fixed_rate(Duration::from_millis(50))
                .singleton(true),
        )
    };
    let restricted = service()
        .set("rmq.declare", false)
        .set("rmq.username", "shop")
        .set("rmq.password", "007");
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    std::fs::write(&file, restricted.definitions().unwrap().to_string()).unwrap();
    node.ctl(&["import_definitions", file.path().to_str().unwrap()])
        .await;
    let bound = async || {
        node.ctl(&["list_bindings", "source_name"])
            .await
            .contains("x.files")
    };
    eventually("the import", bound).await;

    let app = restricted.start().await.unwrap();
    let rabbit = app.rabbit();
    rabbit
        .convert_and_send(("x.all", "order.created"), &1)
        .priority(9)
        .await
        .unwrap();
    rabbit
        .convert_and_send(("amq.topic", "any"), &2)
        .await
        .unwrap();
    rabbit
        .convert_and_send(("x.files", "key"), &3)
        .header("n", 1)
        .await
        .unwrap();
    fx.until_ready("q.urgent.wait.2m.high", 1).await;
    fx.until_ready("q.quorum.wait.2m", 1).await;
    assert_eq!(fx.take_dead("q.keys").await.data, b"3");
    assert_eq!(fx.inspect("q.keys.quarantine").await.unwrap().0, 0);
    ticks.count(2).await;
    app.shutdown().await.unwrap();
    // They are what it would have declared itself.
    service().start().await.unwrap().shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn an_account_at_its_channel_limit_keeps_the_listeners_that_it_has() {
    let (node, seen) = (Node::new(25315, "").await, Seen::<u32>::default());
    let app = (App::new().set("rmq.url", node.url()))
        .register(seen.listener().id("first").queue("q.first"))
        .register(seen.listener().id("late").queue("q.late").auto_start(false))
        .register(Queue::new("q.idle"));
    let app = app.start().await.unwrap();
    app.rabbit().convert_and_send("q.first", &1).await.unwrap();
    seen.count(1).await;
    let channels = async || {
        // A channel that sends nothing for a minute is closed.
        app.rabbit().convert_and_send("q.idle", &0).await.unwrap();
        let all = node.ctl(&["list_channels", "pid", "--silent"]).await;
        BTreeSet::from_iter(all.lines().map(String::from))
    };
    let first = channels().await;
    let count = first.len();
    let limit = format!(r#"{{"max-channels": {count}}}"#);
    node.ctl(&["set_user_limits", "guest", &limit]).await;

    // RabbitMQ closes the connection that passes the limit, so learning it costs one.
    let listeners = app.listeners().clone();
    let late = tokio::spawn(async move { listeners.start("late").await });
    let mut before = BTreeSet::new();
    let has_reconnected = async || {
        before = channels().await;
        before != first && before.len() == count
    };
    eventually("the reconnection", has_reconnected).await;
    // Long enough for rmq to try the limit again.
    tokio::time::sleep(Duration::from_secs(12)).await;
    assert_eq!(channels().await, before);

    node.ctl(&["clear_user_limits", "guest", "all"]).await;
    late.abort();
    app.rabbit().convert_and_send("q.first", &2).await.unwrap();
    app.rabbit().convert_and_send("q.late", &3).await.unwrap();
    seen.count(3).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn the_documented_permissions_are_enough_for_a_delay() {
    let (node, seen) = (Node::new(25645, "").await, Seen::<u32>::default());
    let (own, write) = (
        r"^(q|q\..*|x|rmq\.delay\..*)$",
        r"^(q|x|amq\.default|rmq\.delay\..*)$",
    );
    node.ctl(&["set_permissions", "guest", own, write, own])
        .await;
    let app = App::new().set("rmq.url", node.url());
    let app = app
        .register(seen.listener().queue("q").exchange("x"))
        .start()
        .await
        .unwrap();
    for to in [("x", "k"), ("", "q")] {
        let send = app.rabbit().convert_and_send(to, &1);
        send.delay(Duration::from_millis(5)).await.unwrap();
    }
    seen.count(2).await;
    let fx = Fixture::at(&node.url()).await;
    fx.until_consumers("rmq.delay.ready", 1).await;
}
