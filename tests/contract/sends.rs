//! The test kit's check of what a service states that it sends.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use rmq_core::prelude::*;
use rmq_core::testing::TestApp;

use crate::Order;

#[listener(queue = "q.in", send_to = "x.out/replies")]
async fn obey(command: String, rabbit: RabbitTemplate) -> HandlerResult<Reply<u8>> {
    match &*command {
        "order" => {
            rabbit
                .convert_and_send_all(("x.out", "order.eu.new"), &[Order::default()])
                .await?
        }
        "notes" => rabbit.convert_and_send(("x.out", "notes"), &["a"]).await?,
        "other type" => rabbit.convert_and_send(("x.out", "order"), &7).await?,
        _ => {
            rabbit
                .convert_and_send(("x.out", "refund"), &Order::default())
                .await?
        }
    }
    Ok(Reply(1))
}

#[tokio::test]
#[should_panic = "on the broker eu, u32 to q"]
async fn a_send_to_another_broker_is_checked_too() {
    let export = Listener::new(async |n: u32, brokers: Brokers| {
        HandlerResult::Ok(brokers.rabbit("eu")?.convert_and_send("q", &n).await?)
    });
    let app = App::new()
        .register(export.queue("q"))
        .register(sends!(u32, to = "q"));
    let app = TestApp::start(app.broker("eu", App::new().register(Queue::new("q")))).await;
    app.rabbit().convert_and_send("q", &1).await.unwrap();
    app.check_sends().await;
}

#[tokio::test]
async fn what_was_sent_is_checked_against_what_is_stated() {
    let app = (App::new().register(obey).register(Queue::new("q.out")))
        .register(Exchange::topic("x.out"))
        .register(Binding::queue("q.out").to("x.out"))
        .register(sends!(Order, to = ("x.out", "order.#")))
        .register(sends!(Vec<String>, to = ("x.out", "*")));
    let app = TestApp::start(app).await;
    let order = async |command: &str| {
        app.rabbit()
            .convert_and_send("q.in", command)
            .await
            .unwrap()
    };
    order("order").await;
    assert_eq!(app.check_sends().await, ["Vec<String> to x.out [*]"]);
    order("notes").await;
    assert_eq!(app.check_sends().await, [""; 0]);

    order("other type").await;
    order("other key").await;
    let panic = AssertUnwindSafe(app.check_sends())
        .catch_unwind()
        .await
        .unwrap_err();
    let lines = Vec::from_iter(panic.downcast_ref::<String>().unwrap().lines().skip(1));
    assert_eq!(
        lines,
        ["  i32 to x.out [order]", "  Order to x.out [refund]"]
    );
}
