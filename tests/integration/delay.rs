//! Delayed sends.

use std::time::{Duration, Instant};

use rmq_core::prelude::*;
use rmq_core::testing::{Broker, TestApp};
use rmq_tests::{Fixture, Seen, header};

const MILLI: Duration = Duration::from_millis(1);

#[tokio::test]
async fn a_short_delay_overtakes_a_long_one_and_neither_is_early() {
    let fx = Fixture::isolated().await;
    let (queue, exchange, seen) = (
        fx.name("q"),
        fx.name("x"),
        Seen::<(String, Instant)>::default(),
    );
    let listener = Listener::new(
        |n: u32, e: Envelope, seen: State<Seen<(String, Instant)>>| async move {
            seen.push((
                format!("{n} {} {}", e.exchange(), e.routing_key()),
                Instant::now(),
            ));
        },
    );
    let app = fx
        .app()
        .state(seen.clone())
        .register(listener.queue(&queue).exchange(&exchange).key("a.*"));
    let app = app.start().await.unwrap();
    let (rabbit, start) = (app.rabbit(), Instant::now());
    rabbit
        .convert_and_send(&queue, &0)
        .delay(MILLI * (1 << 20))
        .await
        .unwrap();
    rabbit
        .convert_and_send((&exchange, "a.b"), &1)
        .delay(MILLI * 300)
        .await
        .unwrap();
    assert_eq!(seen.count(1).await[0].0, format!("1 {exchange} a.b"));
    assert!(seen.now()[0].1 - start >= MILLI * 300);
    rabbit
        .convert_and_send(&queue, &2)
        .delay(MILLI * 3)
        .await
        .unwrap();
    assert_eq!(seen.count(2).await[1].0, format!("2  {queue}"));
}

#[tokio::test]
async fn a_delayed_send_to_nowhere_or_with_a_ttl_fails_at_once() {
    let fx = Fixture::new().await;
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    let send = |exchange: &str| {
        rabbit
            .convert_and_send((exchange, fx.name("q")), &1)
            .delay(MILLI)
    };
    assert!(matches!(send("").await, Err(SendError::Unroutable(_))));
    assert!(matches!(
        send(&fx.name("x")).await,
        Err(SendError::Unroutable(_))
    ));
    assert!(matches!(
        send("").allow_unroutable().await,
        Err(SendError::Invalid(_))
    ));
    assert!(matches!(
        send("").ttl(MILLI).await,
        Err(SendError::Invalid(_))
    ));
    assert!(matches!(
        send("").delay(Duration::MAX).await,
        Err(SendError::Invalid(_))
    ));
}

#[tokio::test]
async fn any_number_of_delays_share_a_few_queues_and_arrive_in_due_order() {
    let seen = Seen::<u32>::default();
    let app = TestApp::start(App::new().register(seen.listener().queue("q").retry("none"))).await;
    let mut minutes = Vec::from_iter(1..=40);
    fastrand::Rng::with_seed(1).shuffle(&mut minutes);
    for n in minutes {
        app.rabbit()
            .convert_and_send("q", &n)
            .delay(MILLI * 60_001 * n)
            .await
            .unwrap();
    }
    app.advance(Duration::from_secs(20 * 60 + 1)).await;
    assert_eq!(seen.now(), Vec::from_iter(1..=20));
    app.advance(Duration::from_secs(20 * 60)).await;
    assert_eq!(seen.now(), Vec::from_iter(1..=40));
    assert!(
        app.broker().queues().len() <= 2 + 22 + 3,
        "work and dead, 22 levels, two ready queues and the last hop"
    );
}

#[tokio::test]
async fn a_message_that_is_unroutable_when_due_is_parked_and_a_replay_sends_it_on() {
    let app = App::new()
        .register(Exchange::topic("x"))
        .register(Queue::new("q"));
    let app = TestApp::start(app).await;
    for key in ["lost", "k"] {
        let send = app.rabbit().convert_and_send(("x", key), key);
        send.delay(MILLI * 1000).await.unwrap();
    }
    app.advance(Duration::from_secs(1)).await;
    let letters = app.dead_letters("rmq.delay.ready").await;
    let facts = letters
        .iter()
        .map(|l| (l.reason(), l.exchange(), l.routing_key()));
    assert_eq!(
        crate::sorted(facts.collect()),
        [("unroutable", "x", "k"), ("unroutable", "x", "lost")]
    );
    let binder = App::new().set("rmq.url", app.broker().url());
    let binder = binder
        .register(Binding::queue("q").to("x").key("k"))
        .start();
    binder.await.unwrap().shutdown().await.unwrap();
    app.replay_if("rmq.delay.ready", |letter| letter.routing_key() == "k")
        .await;
    assert_eq!(app.queued::<String>("q").await, ["k"]);
}

#[tokio::test]
async fn a_delayed_message_arrives_as_it_was_sent_wherever_it_was_sent() {
    let fx = Fixture::isolated().await;
    let [to, cc, bcc] = ["to", "cc", "bcc"].map(|name| fx.name(name));
    for queue in [&to, &cc, &bcc] {
        fx.declare(queue, &[]).await;
    }
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    let send = rabbit
        .convert_and_send(&to, &7)
        .message_id("id")
        .delay(MILLI * 3);
    send.header("CC", vec![&cc])
        .header("BCC", vec![&bcc])
        .await
        .unwrap();
    for queue in [&to, &cc, &bcc] {
        let got = fx.take(queue).await;
        assert_eq!(
            (got.properties.message_id(), header(&got, "BCC")),
            (&Some("id".into()), None)
        );
    }
}

#[tokio::test]
async fn with_no_service_running_the_broker_delivers_it() {
    let broker = Broker::start().await.unwrap();
    let app = App::new()
        .set("rmq.url", broker.url())
        .register(Queue::new("q"));
    let app = app.start().await.unwrap();
    for priority in [0, 9] {
        let send = app.rabbit().convert_and_send("q", &1).priority(priority);
        send.delay(MILLI * 60_000).await.unwrap();
    }
    app.shutdown().await.unwrap();
    broker.advance(MILLI * 65_100);
    assert_eq!(broker.peek("q").unwrap().len(), 2);
}
