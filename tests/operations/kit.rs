//! Operations in the test kit.

use std::sync::atomic::{AtomicBool, Ordering};

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use tokio::net::TcpListener;

#[listener(queue = "q.orders", retry = "none")]
async fn ship(_: u32, in_stock: State<AtomicBool>) -> HandlerResult {
    match in_stock.load(Ordering::Relaxed) {
        true => Ok(()),
        false => Err(HandlerError::new("out of stock")),
    }
}

#[tokio::test]
async fn a_test_replays_some_letters_or_all() {
    let app = TestApp::start(App::new().state(AtomicBool::new(false)).register(ship)).await;
    let rabbit = app.rabbit();
    rabbit
        .convert_and_send_all("q.orders", [1, 2, 3])
        .await
        .unwrap();
    assert_eq!(app.replay("q.orders").await, 3);
    assert_eq!(app.dead_letters("q.orders").await[0].attempts(), 1);

    app.state::<AtomicBool>().store(true, Ordering::Relaxed);
    let second = app.replay_if("q.orders", |letter| letter.payload() == Ok(2));
    assert_eq!(second.await, 1);
    assert_eq!(app.queued::<u32>("q.orders.dead").await, [1, 3]);
    assert_eq!(app.replay("q.orders").await, 2);
    assert!(app.dead_letters("q.orders").await.is_empty());
}

#[tokio::test]
async fn a_test_never_opens_the_services_http_port() {
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let app = App::new().set("rmq.http", taken.local_addr().unwrap());
    assert!(TestApp::try_start(app).await.is_ok());
}
