//! Several types of message on one queue.

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen, header};
use serde::{Deserialize, Serialize};

#[message(type_id = "com.example.Created")]
#[derive(Serialize, Deserialize)]
struct Created(u32);

#[listener(queue = "${t}.q", retry = "none")]
async fn created(event: Created, seen: State<Seen<String>>) {
    seen.push(format!("created {}", event.0));
}

#[listener(queue = "${t}.q", type_id = ["cancelled", "com.example.Cancelled"])]
async fn cancelled(id: u32, seen: State<Seen<String>>) {
    seen.push(format!("cancelled {id}"));
}

#[listener(queue = "${t}.q", default_handler)]
async fn other(message: Message, seen: State<Seen<String>>) {
    seen.push(format!("other {:?}", message.type_id()));
}

#[tokio::test]
async fn each_type_goes_to_its_function_and_the_rest_to_the_default() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<String>::default());
    let app = fx
        .app()
        .state(seen.clone())
        .register(components!())
        .start()
        .await
        .unwrap();
    let rabbit = app.rabbit();
    rabbit.convert_and_send(&queue, &Created(1)).await.unwrap();
    rabbit
        .convert_and_send_all(&queue, &[Created(2)])
        .await
        .unwrap();
    rabbit
        .convert_and_send(&queue, &3)
        .header("__TypeId__", "com.example.Cancelled")
        .await
        .unwrap();
    rabbit
        .send(&queue, Message::text("4").with_message_type("cancelled"))
        .await
        .unwrap();
    rabbit
        .convert_and_send(&queue, &5)
        .header("__TypeId__", "new")
        .await
        .unwrap();
    rabbit.convert_and_send(&queue, &6).await.unwrap();
    let expected = [
        "created 1",
        "created 2",
        "cancelled 3",
        "cancelled 4",
        "other Some(\"new\")",
        "other None",
    ];
    assert_eq!(seen.count(6).await, expected);
}

#[tokio::test]
async fn without_a_default_an_unknown_type_is_parked() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let app = fx
        .app()
        .state(Seen::<String>::default())
        .register(created)
        .register(cancelled);
    let app = app.start().await.unwrap();
    app.rabbit()
        .convert_and_send(&queue, &1)
        .header("__TypeId__", "new")
        .await
        .unwrap();
    let dead = fx.take_dead(&queue).await;
    assert_eq!(header(&dead, "x-rmq-reason").unwrap(), "undecodable");
    assert!(
        header(&dead, "x-exception-message")
            .unwrap()
            .contains("\"new\"")
    );
}

#[tokio::test]
async fn a_function_alone_on_its_queue_takes_any_type() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<String>::default());
    let app = fx
        .app()
        .state(seen.clone())
        .register(created)
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send(&queue, &1)
        .header("__TypeId__", "org.other.Name")
        .await
        .unwrap();
    assert_eq!(seen.count(1).await, ["created 1"]);
}
