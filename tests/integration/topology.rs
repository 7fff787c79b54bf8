//! Declaring beside what already exists.

use lapin::options::ExchangeDeclareOptions;
use lapin::types::AMQPValue;
use rmq_core::Error;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen, soon};

use crate::failing;

async fn declare_direct(fx: &Fixture, exchange: &str) {
    let (channel, kind) = (fx.channel().await, lapin::ExchangeKind::Direct);
    let options = ExchangeDeclareOptions {
        durable: true,
        ..Default::default()
    };
    channel
        .exchange_declare(exchange.into(), kind, options, Default::default())
        .await
        .unwrap();
}

#[tokio::test]
async fn what_exists_is_used_as_it_is_if_the_listener_states_nothing() {
    let fx = Fixture::new().await;
    let (queue, exchange, seen) = (fx.name("q"), fx.name("x"), Seen::<u32>::default());
    let quorum = ("x-queue-type", AMQPValue::LongString("quorum".into()));
    fx.declare(&queue, &[quorum, ("x-max-length", 50.into())])
        .await;
    declare_direct(&fx, &exchange).await;
    let app = fx
        .app()
        .register(seen.listener().queue(&queue).exchange(&exchange).key("k"));
    let app = app
        .register(Binding::queue(&queue).to("amq.topic").key(&queue))
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send((&exchange, "k"), &1)
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send(("amq.topic", &queue), &2)
        .await
        .unwrap();
    assert_eq!(seen.count(2).await, [1, 2]);
}

#[tokio::test]
async fn a_stated_argument_that_differs_fails_start_up_and_touches_nothing() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[("x-max-priority", 3.into())]).await;
    fx.publish(&queue, b"precious", Default::default()).await;

    let start = fx
        .app()
        .register(failing().queue(&queue).max_priority(9))
        .start();
    let Err(Error::Declare(text)) = soon("start-up to fail", start).await else {
        panic!("it started")
    };
    assert!(
        text.contains(&queue) && text.contains("inequivalent arg 'x-max-priority'"),
        "{text}"
    );
    assert_eq!(fx.inspect(&queue).await, Some((1, 0)));
}

#[tokio::test]
async fn a_stated_exchange_type_that_differs_fails_start_up() {
    let fx = Fixture::new().await;
    let exchange = fx.name("x");
    declare_direct(&fx, &exchange).await;
    let error = fx
        .app()
        .register(Exchange::fanout(&exchange))
        .start()
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains(&exchange) && error.contains("inequivalent arg 'type'"),
        "{error}"
    );
}

#[tokio::test]
async fn a_classic_queue_in_the_place_of_a_wait_queue_fails_start_up() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&format!("{queue}.wait.1s"), &[]).await;
    let error = fx
        .app()
        .register(failing().queue(&queue))
        .start()
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains(&format!("{queue}.wait.1s")), "{error}");
}

#[tokio::test]
async fn a_listener_that_may_not_declare_waits_for_its_queue() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<u32>::default());
    let app = fx
        .app()
        .register(seen.listener().id("l").queue(&queue).declare(false))
        .start()
        .await
        .unwrap();
    let status = app.listeners().status("l").unwrap().to_string();
    assert!(
        status.contains(&format!("create the durable queue \"{queue}\"")),
        "{status}"
    );
    fx.declare(&queue, &[]).await;
    fx.publish(&queue, b"1", Default::default()).await;
    assert_eq!(seen.count(1).await, [1]);
}
