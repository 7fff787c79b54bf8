//! Delayed sends.

use std::time::{Duration, Instant};

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen};

const MILLI: Duration = Duration::from_millis(1);

#[tokio::test]
async fn a_short_delay_overtakes_a_long_one_and_neither_is_early() {
    let fx = Fixture::new().await;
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
        app.broker().queues().len() <= 2 + 22 + 1,
        "work and dead, 22 levels, and the last hop"
    );
}

#[tokio::test]
async fn a_message_that_is_unroutable_when_due_is_kept_until_it_can_be_routed() {
    let app = App::new()
        .register(Exchange::topic("x"))
        .register(Queue::new("q"));
    let app = TestApp::start(app).await;
    app.rabbit()
        .convert_and_send(("x", "k"), &1)
        .delay(MILLI * 1000)
        .await
        .unwrap();
    app.advance(Duration::from_secs(60)).await;
    let binder = App::new()
        .set("rmq.url", app.broker().url())
        .register(Binding::queue("q").to("x"));
    binder.start().await.unwrap().shutdown().await.unwrap();
    app.advance(Duration::from_secs(600)).await;
    assert_eq!(app.queued::<u32>("q").await, [1]);
}
