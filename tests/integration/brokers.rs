//! One application on two brokers. On RabbitMQ, they are two virtual hosts.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen};

#[listener(queue = "q.orders", retry = "1s")]
async fn export(n: u32, brokers: Brokers) -> HandlerResult {
    Ok(brokers
        .rabbit("eu")?
        .convert_and_send("q.orders", &n)
        .await?)
}

#[listener(queue = "q.orders", retry = "1s")]
async fn import(n: u32, envelope: Envelope, seen: State<Seen<String>>) -> HandlerResult {
    seen.push(format!("{n} {}", envelope.header("tenant").unwrap()));
    if n == 0 { Err("zero".into()) } else { Ok(()) }
}

fn bridge(app: App, seen: &Seen<String>) -> App {
    let app = app
        .state(seen.clone())
        .propagate(["tenant"])
        .register(export);
    app.broker("eu", App::new().register(import))
}

#[tokio::test(flavor = "multi_thread")]
async fn each_broker_has_its_own_queues_and_one_configuration_serves_both() {
    let (home, europe, seen) = (
        Fixture::isolated().await,
        Fixture::isolated().await,
        Seen::default(),
    );
    let app = (home.app().set("rmq.brokers.eu.url", &europe.url))
        .set("rmq.listeners.export.concurrency", 2)
        .set("rmq.listeners.import.retry", "none");
    let app = bridge(app, &seen).start().await.unwrap();
    let acme = app.rabbit().with_header("tenant", "acme");
    acme.convert_and_send("q.orders", &0).await.unwrap();
    assert_eq!(europe.take_dead("q.orders").await.data, b"0");
    assert_eq!(seen.now(), ["0 acme"]);
    assert_eq!(home.inspect("q.orders.dead").await, Some((0, 0)));

    app.listeners().stop("import").await.unwrap();
    acme.convert_and_send("q.orders", &1).await.unwrap();
    europe.until_ready("q.orders", 1).await;
    app.shutdown().await.unwrap();
    home.until_consumers("q.orders", 0).await;
    home.until_ready("q.orders", 0).await;
}

#[tokio::test]
async fn a_broker_with_no_url_is_another_virtual_host_and_one_with_a_url_gets_no_password() {
    let broker = rmq_broker::Broker::builder()
        .vhost("eu")
        .start()
        .await
        .unwrap();
    let mut bare = url::Url::parse(&broker.url()).unwrap();
    bare.set_password(Some("not-it")).unwrap();
    let app = || {
        App::new()
            .set("rmq.url", broker.url())
            .set("rmq.password", "guest")
    };

    let europe = App::new()
        .set_default("rmq.virtual-host", "eu")
        .register(Queue::new("q"));
    let both = app().broker("eu", europe).start().await.unwrap();
    both.brokers()
        .rabbit("eu")
        .unwrap()
        .convert_and_send("q", &1)
        .await
        .unwrap();
    assert!(both.rabbit().convert_and_send("q", &1).await.is_err());

    let elsewhere = app()
        .set("rmq.brokers.eu.url", bare)
        .broker("eu", App::new());
    let error = elsewhere.start().await.unwrap_err().to_string();
    assert!(
        error.starts_with("on the broker eu, ") && !error.contains("not-it"),
        "{error}"
    );
}

#[tokio::test]
async fn mistakes_name_their_broker() {
    let with = |key: &str| {
        App::new()
            .set("rmq.brokers.eu.virtual-host", "eu")
            .set(key, 1)
    };
    for (app, cause) in [
        (App::new().broker("eu", App::new()), "needs a `url`"),
        (App::new().broker("EU", App::new()), "lower-case"),
        (
            with("t").broker("eu", App::new()).broker("eu", App::new()),
            "has that name",
        ),
        (
            with("rmq.brokers.eu.usrname").broker("eu", App::new()),
            "username",
        ),
        (
            with("rmq.listeners.imprt.batch").broker("eu", App::new().register(export)),
            "imprt",
        ),
        (
            with("t").broker("eu", App::new().register(import)),
            "on the broker eu, ",
        ),
    ] {
        let error = app
            .set("rmq.url", "amqp://127.0.0.1:1")
            .start()
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_test_app_settles_and_skips_time_on_both() {
    let seen = Seen::default();
    let app = TestApp::start(bridge(App::new(), &seen)).await;
    let acme = app.rabbit().with_header("tenant", "acme");
    acme.convert_and_send_all("q.orders", [0, 1]).await.unwrap();
    app.settle().await;
    assert_eq!(seen.now(), ["0 acme", "1 acme"]);
    app.on("eu").broker().restart();
    app.advance(Duration::from_secs(1)).await;
    assert_eq!(app.on("eu").dead_letters("q.orders").await[0].attempts(), 2);
    assert!(app.dead_letters("q.orders").await.is_empty());
}

#[tokio::test]
async fn a_brokers_own_state_goes_before_the_outer_one() {
    let europe = App::new().state(std::sync::Arc::new(2u8));
    let app = TestApp::start(App::new().state(1u8).state('x').broker("eu", europe)).await;
    let eu = app.on("eu");
    assert_eq!(
        (*app.state::<u8>(), *eu.state::<u8>(), *eu.state::<char>()),
        (1, 2, 'x')
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_begins_until_every_broker_has_answered() {
    let (home, europe, seen) = (
        Fixture::new().await,
        Fixture::new().await,
        Seen::<u32>::default(),
    );
    let (queue, proxy) = (home.name("q"), rmq_tests::Proxy::to(&europe.url).await);
    proxy.set(rmq_tests::Mode::AcceptThenClose);
    let app = home
        .app()
        .set("rmq.brokers.eu.url", proxy.url())
        .broker("eu", App::new());
    let starting = tokio::spawn(app.register(seen.listener().queue(&queue)).start());
    home.until_ready(&format!("{queue}.dead"), 0).await;
    home.fill(&queue, [1]).await;
    assert_eq!(home.inspect(&queue).await, Some((1, 0)));
    proxy.set(rmq_tests::Mode::Pass);
    let _app = starting.await.unwrap().unwrap();
    assert_eq!(seen.count(1).await, [1]);
}
