//! Decoding, concurrency and dispatch.

use std::time::Duration;

use lapin::BasicProperties;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Seen, header};

use crate::{Order, sorted};

fn typed(content_type: &str) -> BasicProperties {
    BasicProperties::default().with_content_type(content_type.into())
}

#[tokio::test]
async fn json_is_decoded_whatever_its_content_type() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<Order>::default());
    let _app = fx
        .app()
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();
    fx.publish(&queue, br#"{"id":1}"#, Default::default()).await;
    fx.publish(&queue, br#"{"id":2,"extra":true}"#, typed("text/plain"))
        .await;
    fx.publish(
        &queue,
        b"\xef\xbb\xbf{\"id\":3}",
        typed("application/octet-stream"),
    )
    .await;
    assert_eq!(seen.count(3).await, [1, 2, 3].map(|id| Order { id }));
}

#[tokio::test]
async fn a_string_payload_takes_text_as_it_is_and_json_without_its_quotes() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<String>::default());
    let app = fx
        .app()
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();
    fx.publish(&queue, "평문".as_bytes(), Default::default())
        .await;
    fx.publish(&queue, br#""quoted""#, typed("text/plain"))
        .await;
    fx.publish(&queue, br#"{"id":1}"#, typed("application/json"))
        .await;
    app.rabbit()
        .convert_and_send(&queue, "a \"value\"")
        .await
        .unwrap();
    assert_eq!(
        seen.count(4).await,
        ["평문", "\"quoted\"", r#"{"id":1}"#, "a \"value\""]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn one_worker_keeps_queue_order() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<u32>::default());
    let app = fx
        .app()
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send_all(&queue, 0..2000)
        .await
        .unwrap();
    assert_eq!(seen.count(2000).await, (0..2000).collect::<Vec<_>>());
    app.shutdown().await.unwrap();
    assert_eq!(fx.inspect(&queue).await, Some((0, 0)));
}

/// Records each number, then holds those below `held` at the gate.
pub fn gated(seen: &Seen<u32>, gate: &Gate, held: u32) -> Listener {
    let (seen, gate) = (seen.clone(), gate.clone());
    Listener::new(move |n: u32| {
        let (seen, gate) = (seen.clone(), gate.clone());
        async move {
            seen.push(n);
            if n < held {
                gate.pass().await;
            }
        }
    })
}

#[tokio::test]
async fn no_more_than_concurrency_run_and_no_more_than_prefetch_are_held() {
    let fx = Fixture::new().await;
    let (queue, seen, gate) = (fx.name("q"), Seen::default(), Gate::default());
    let listener = gated(&seen, &gate, 100)
        .queue(&queue)
        .concurrency(3)
        .prefetch(5);
    let app = fx.app().register(listener).start().await.unwrap();
    app.rabbit()
        .convert_and_send_all(&queue, 0..20)
        .await
        .unwrap();

    seen.count(3).await;
    fx.until_ready(&queue, 15).await;
    assert_eq!(sorted(seen.now()), [0, 1, 2]);
    gate.open();
    assert_eq!(sorted(seen.count(20).await), (0..20).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_slow_message_holds_up_neither_other_messages_nor_their_acks() {
    let fx = Fixture::new().await;
    let (queue, seen, gate) = (fx.name("q"), Seen::default(), Gate::default());
    let listener = gated(&seen, &gate, 1)
        .queue(&queue)
        .concurrency(2)
        .prefetch(1);
    let app = fx.app().register(listener).start().await.unwrap();
    app.rabbit()
        .convert_and_send_all(&queue, 0..50)
        .await
        .unwrap();
    seen.count(50).await;

    drop(app);
    fx.until_consumers(&queue, 0).await;
    assert_eq!(
        fx.take(&queue).await.data,
        b"0",
        "the unfinished message is still there"
    );
}

#[tokio::test]
async fn prefetch_one_leaves_the_work_to_the_replica_that_is_free() {
    let fx = Fixture::new().await;
    let (queue, slow, quick) = (fx.name("q"), Seen::default(), Seen::<u32>::default());
    let stuck = gated(&slow, &Gate::default(), u32::MAX)
        .queue(&queue)
        .prefetch(1);
    let app = fx.app().register(stuck).start().await.unwrap();
    let _other = fx
        .app()
        .register(quick.listener().queue(&queue).prefetch(1))
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send_all(&queue, 0..20)
        .await
        .unwrap();
    assert_eq!(
        (quick.count(19).await.len(), slow.count(1).await.len()),
        (19, 1)
    );
}

#[tokio::test]
async fn a_panic_and_a_timeout_are_failures_that_the_listener_survives() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let listener = Listener::new(|how: String| async move {
        assert!(how != "panic", "the handler gave way");
        std::future::pending::<()>().await;
    });
    let listener = listener
        .queue(&queue)
        .retry("none")
        .timeout(Duration::from_millis(20));
    let app = fx.app().register(listener).start().await.unwrap();
    for (how, error) in [
        ("panic", "panicked: the handler gave way"),
        ("hang", "timed out after 20ms"),
    ] {
        app.rabbit().convert_and_send(&queue, how).await.unwrap();
        assert_eq!(
            header(&fx.take_dead(&queue).await, "x-exception-message").unwrap(),
            error
        );
    }
}

#[tokio::test]
async fn every_process_gets_a_copy_through_its_private_queue() {
    let fx = Fixture::new().await;
    let (exchange, seen) = (fx.name("x"), Seen::<u32>::default());
    let start = || {
        fx.app()
            .register(seen.listener().exchange(&exchange))
            .start()
    };
    let (first, second) = (start().await.unwrap(), start().await.unwrap());
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    rabbit
        .convert_and_send((&exchange, "any.key"), &7)
        .await
        .unwrap();
    assert_eq!(seen.count(2).await, [7, 7]);

    first.shutdown().await.unwrap();
    second.shutdown().await.unwrap();
    let gone = async || {
        rabbit
            .convert_and_send((&exchange, "any.key"), &8)
            .await
            .is_err()
    };
    rmq_tests::eventually("the private queues to go", gone).await;
}
