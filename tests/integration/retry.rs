//! Wait queues, the dead queue, and what a copy keeps.

use std::time::Duration;

use lapin::BasicProperties;
use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen, header};

use crate::{Order, failing, service, sorted};

/// Records each attempt at each message, and fails the first `failures` of them.
pub fn flaky(seen: &Seen<(u32, u32)>, failures: u32) -> Listener {
    let seen = seen.clone();
    Listener::new(move |n: u32, envelope: Envelope| {
        seen.push((n, envelope.attempt()));
        async move {
            if envelope.attempt() > failures {
                Ok(())
            } else {
                Err("not yet")
            }
        }
    })
}

#[tokio::test]
async fn a_message_is_retried_on_its_original_route_and_then_parked_with_its_history() {
    let fx = Fixture::new().await;
    let (queue, exchange, seen) = (fx.name("q"), fx.name("x"), Seen::<String>::default());
    let listener = Listener::new(
        |_: Order, envelope: Envelope, seen: State<Seen<String>>| async move {
            seen.push(format!(
                "{} {} {}",
                envelope.attempt(),
                envelope.exchange(),
                envelope.routing_key()
            ));
            Err::<(), _>(anyhow::anyhow!("disk full").context("cannot save"))
        },
    );
    let listener = listener
        .id("ship")
        .queue(&queue)
        .exchange(&exchange)
        .retry("20ms, 50ms, 20ms");
    let app = fx
        .app()
        .state(seen.clone())
        .register(listener)
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send((&exchange, "주문.new"), &Order { id: 7 })
        .await
        .unwrap();

    let dead = fx.take_dead(&queue).await;
    assert_eq!(
        seen.now(),
        [1, 2, 3, 4].map(|attempt| format!("{attempt} {exchange} 주문.new"))
    );
    assert_eq!(dead.data, br#"{"id":7}"#);
    for (name, value) in [
        ("retry-count", "3"),
        ("x-exception-message", "cannot save: disk full"),
        ("x-original-exchange", &exchange),
        ("x-original-routingKey", "주문.new"),
        ("x-rmq-reason", "exhausted"),
        ("x-rmq-listener", "ship"),
    ] {
        assert_eq!(header(&dead, name).as_deref(), Some(value), "{name}");
    }
    assert!(header(&dead, "x-rmq-failed-at").unwrap().ends_with('Z'));
}

#[tokio::test]
async fn wait_and_dead_queues_have_the_documented_names_and_arguments() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let _app = fx
        .app()
        .register(failing().queue(&queue))
        .start()
        .await
        .unwrap();
    let text = |text: &str| AMQPValue::LongString(text.into());
    for (name, ttl) in [("1s", 1000), ("10s", 10_000), ("1m", 60_000)] {
        let wait = format!("{queue}.wait.{name}");
        assert_eq!(fx.inspect(&wait).await, Some((0, 0)));
        // A declaration passes only if it is equivalent to what exists.
        let arguments = [
            ("x-queue-type", text("quorum")),
            ("x-message-ttl", AMQPValue::LongInt(ttl)),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(&queue)),
            ("x-dead-letter-strategy", text("at-least-once")),
            ("x-overflow", text("reject-publish")),
        ];
        fx.declare(&wait, &arguments).await;
    }
    let dead = format!("{queue}.dead");
    assert_eq!(fx.inspect(&dead).await, Some((0, 0)));
    fx.declare(
        &dead,
        &[
            ("x-queue-type", text("quorum")),
            ("x-delivery-limit", i32::MAX.into()),
            ("x-overflow", text("reject-publish")),
        ],
    )
    .await;
    fx.declare(&queue, &[]).await;
}

#[tokio::test]
async fn a_retry_reaches_only_the_queue_that_failed() {
    let fx = Fixture::new().await;
    let (exchange, a, b) = (fx.name("x"), Seen::default(), Seen::default());
    let app = (fx.app().register(Exchange::fanout(&exchange)))
        .register(
            flaky(&a, 0)
                .queue(fx.name("a"))
                .exchange(&exchange)
                .retry("none"),
        )
        .register(
            flaky(&b, 2)
                .queue(fx.name("b"))
                .exchange(&exchange)
                .retry("20ms, 20ms"),
        );
    let app = app.start().await.unwrap();
    app.rabbit()
        .convert_and_send((&exchange, ""), &1)
        .await
        .unwrap();
    assert_eq!(b.count(3).await, [(1, 1), (1, 2), (1, 3)]);
    // Any copy of the first message would be ahead of this one.
    app.rabbit()
        .convert_and_send((&exchange, ""), &2)
        .await
        .unwrap();
    assert_eq!(a.count(2).await, [(1, 1), (2, 1)]);
}

#[tokio::test]
async fn a_copy_keeps_every_header_with_its_type_and_renames_the_dangerous_ones() {
    let fx = Fixture::new().await;
    let (queue, other) = (fx.name("q"), fx.name("other"));
    fx.declare(&other, &[]).await;
    let _app = fx
        .app()
        .register(failing().queue(&queue).retry("20ms"))
        .start()
        .await
        .unwrap();
    let mut headers = FieldTable::default();
    headers.insert("short".into(), AMQPValue::ShortInt(-3));
    headers.insert("float".into(), AMQPValue::Float(1.5));
    headers.insert("time".into(), AMQPValue::Timestamp(99));
    headers.insert(
        "decimal".into(),
        DecimalValue {
            scale: 2,
            value: 150,
        }
        .into(),
    );
    headers.insert("bytes".into(), AMQPValue::ByteArray(vec![0, 255].into()));
    headers.insert(
        "not text".into(),
        AMQPValue::LongString(vec![255, 0].into()),
    );
    headers.insert("nothing".into(), AMQPValue::Void);
    headers.insert("table".into(), headers.clone().into());
    let (mut sent, cc) = (
        headers.clone(),
        AMQPValue::FieldArray(vec![AMQPValue::LongString(other.as_str().into())].into()),
    );
    sent.insert("CC".into(), cc.clone());
    let user = fx
        .url
        .parse::<lapin::uri::AMQPUri>()
        .unwrap()
        .authority
        .userinfo
        .username;
    let properties = BasicProperties::default()
        .with_headers(sent)
        .with_user_id(user.as_str().into());
    fx.publish(
        &queue,
        b"\xff\x00",
        properties.with_expiration("50000".into()).with_priority(4),
    )
    .await;

    let dead = fx.take_dead(&queue).await;
    let kept = dead.properties.headers().as_ref().unwrap().inner();
    assert!(
        headers
            .into_iter()
            .all(|(name, value)| kept.get(name) == Some(value)),
        "{kept:?}"
    );
    assert_eq!(
        (kept.get("CC"), kept.get("x-rmq-original-cc")),
        (None, Some(&cc))
    );
    assert_eq!(header(&dead, "x-rmq-original-user-id"), Some(user));
    assert_eq!(header(&dead, "x-rmq-original-expiration").unwrap(), "50000");
    let p = &dead.properties;
    assert_eq!((p.user_id(), p.expiration()), (&None, &None));
    assert_eq!(
        (&dead.data[..], *p.priority(), *p.delivery_mode()),
        (&b"\xff\x00"[..], Some(4), Some(2))
    );
    assert_eq!(
        fx.inspect(&other).await,
        Some((1, 0)),
        "CC made one copy, at the first publish"
    );
}

#[tokio::test]
async fn a_deleted_dead_queue_is_declared_again_for_the_copy() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let app = fx
        .app()
        .register(failing().queue(&queue).retry("20ms"))
        .start()
        .await
        .unwrap();
    fx.delete(&format!("{queue}.wait.20ms")).await;
    fx.delete(&format!("{queue}.dead")).await;
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();
    assert_eq!(
        header(&fx.take_dead(&queue).await, "retry-count").unwrap(),
        "1"
    );
}

#[tokio::test]
async fn without_declaring_a_failed_message_is_held_and_the_log_says_what_to_create() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    fx.publish(&queue, b"fail", Default::default()).await;
    let mut process = service("listen", &fx.url, &queue, &[("RMQ_DECLARE", "false")]);

    let line = process.line("declaring is off").await;
    for part in [
        ".wait.20ms",
        "x-queue-type=\"quorum\"",
        "x-message-ttl=20",
        "at-least-once",
        "reject-publish",
    ] {
        assert!(line.contains(part), "{line}");
    }
    process.signal("TERM").await;
    assert!(process.exit().await.success());
    assert_eq!(fx.take(&queue).await.data, b"fail");
    assert_eq!(fx.inspect(&format!("{queue}.dead")).await, None);
}

#[tokio::test]
async fn a_held_message_moves_on_once_its_dead_queue_is_created() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::default());
    fx.declare(&queue, &[]).await;
    let listener = flaky(&seen, 9).queue(&queue).retry("none").declare(false);
    let app = fx.app().register(listener).start().await.unwrap();
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();
    seen.count(1).await;
    fx.declare(&format!("{queue}.dead"), &[]).await;
    assert_eq!(fx.take_dead(&queue).await.data, b"1");
    assert_eq!(seen.now(), [(1, 1)]);
}

#[tokio::test]
async fn bodies_that_do_not_decode_are_parked_at_once_with_their_bytes() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<Order>::default());
    let _app = fx
        .app()
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();
    for (body, cause) in [
        (&b""[..], "EOF"),
        (b"{\"id\":", "EOF"),
        (br#"{"name":"x"}"#, "missing field `id`"),
    ] {
        fx.publish(&queue, body, Default::default()).await;
        let dead = fx.take_dead(&queue).await;
        assert_eq!(
            (&dead.data[..], header(&dead, "x-rmq-reason").unwrap()),
            (body, "undecodable".into())
        );
        assert!(
            header(&dead, "x-exception-message")
                .unwrap()
                .contains(cause)
        );
    }
    fx.publish(&queue, br#"{"id":1}"#, Default::default()).await;
    assert_eq!(seen.count(1).await, [Order { id: 1 }]);
}

#[tokio::test]
async fn every_failure_is_logged_on_one_line_with_where_the_message_went() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let process = service("listen", &fx.url, &queue, &[]);
    process.line(&format!("obey      {queue}")).await;
    fx.publish(
        &queue,
        b"fail",
        BasicProperties::default().with_message_id("m-1".into()),
    )
    .await;
    fx.publish(&queue, b"\xff", Default::default()).await;

    for (went, attempt) in [
        (format!("waits in {queue}.wait.20ms"), 1),
        (format!("{queue}.dead (exhausted)"), 2),
    ] {
        let line = process.line(&went).await;
        assert!(
            line.contains(r"told to fail\n\u{1b}[2Jforged line"),
            "{line}"
        );
        assert!(
            line.ends_with(&format!(
                "queue=\"{queue}\" message_id=\"m-1\" attempt={attempt}"
            )),
            "{line}"
        );
    }
    assert!(
        process
            .line("(undecodable)")
            .await
            .contains("not valid UTF-8")
    );
}

#[tokio::test]
async fn a_fatal_error_of_a_megabyte_is_parked_at_once_with_a_shortened_reason() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let listener =
        Listener::new(|_: u32| async { Err::<(), _>(HandlerError::fatal("한".repeat(350_000))) });
    let app = fx
        .app()
        .register(listener.queue(&queue))
        .start()
        .await
        .unwrap();
    for n in 0..2 {
        app.rabbit().convert_and_send(&queue, &n).await.unwrap();
        let dead = fx.take_dead(&queue).await;
        let error = header(&dead, "x-exception-message").unwrap();
        assert!(error.len() <= 4096 && error.ends_with("한..."));
        assert_eq!(
            (
                header(&dead, "x-rmq-reason").unwrap(),
                header(&dead, "retry-count").unwrap()
            ),
            ("fatal".into(), "0".into())
        );
    }
}

#[tokio::test]
async fn a_short_wait_is_not_stuck_behind_a_long_one_and_a_waiting_message_is_not_held() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::default());
    let listener = flaky(&seen, 2).queue(&queue).retry("20ms, 30s").prefetch(1);
    let app = fx.app().register(listener).start().await.unwrap();
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();
    fx.until_ready(&format!("{queue}.wait.30s"), 1).await;
    app.rabbit().convert_and_send(&queue, &2).await.unwrap();
    assert_eq!(seen.count(4).await, [(1, 1), (1, 2), (2, 1), (2, 2)]);
}

#[tokio::test]
async fn a_steady_trickle_of_failures_on_a_quorum_queue_all_comes_back() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::default());
    let listener = flaky(&seen, 1)
        .queue(&queue)
        .queue_type("quorum")
        .retry("2s");
    let app = fx.app().register(listener).start().await.unwrap();
    let mut second = tokio::time::interval(Duration::from_secs(1));
    for n in 0..10 {
        second.tick().await;
        app.rabbit().convert_and_send(&queue, &n).await.unwrap();
    }
    assert_eq!(
        sorted(seen.count(20).await),
        (0..10).flat_map(|n| [(n, 1), (n, 2)]).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_wait_longer_than_the_consumer_timeout_gives_one_retry() {
    let seen = Seen::default();
    let app = TestApp::start(App::new().register(flaky(&seen, 1).queue("q").retry("1h"))).await;
    app.rabbit().convert_and_send("q", &1).await.unwrap();
    app.advance(Duration::from_secs(59 * 60)).await;
    assert_eq!(seen.now(), [(1, 1)]);
    app.advance(Duration::from_secs(3 * 3600)).await;
    assert_eq!(seen.now(), [(1, 1), (1, 2)]);
}

#[tokio::test]
async fn a_forwarded_message_starts_afresh() {
    let seen = Seen::default();
    let forward = Listener::new(
        |message: Message, envelope: Envelope, rabbit: RabbitTemplate| async move {
            if envelope.attempt() == 1 {
                return Err(HandlerError::new("not yet"));
            }
            Ok(rabbit.send("q.next", message).await?)
        },
    );
    let app = App::new()
        .register(forward.queue("q"))
        .register(flaky(&seen, 0).queue("q.next"));
    let app = TestApp::start(app).await;
    app.rabbit().convert_and_send("q", &1).await.unwrap();
    app.advance(Duration::from_secs(1)).await;
    assert_eq!(seen.now(), [(1, 1)]);
}

#[tokio::test]
async fn a_private_queue_retries_in_place_and_then_goes_on() {
    let seen = Seen::default();
    let app = TestApp::start(App::new().register(flaky(&seen, 9).exchange("x").retry("1m"))).await;
    app.rabbit()
        .convert_and_send_all(("x", "k"), [1, 2])
        .await
        .unwrap();
    app.advance(Duration::from_secs(120)).await;
    assert_eq!(seen.now(), [(1, 1), (1, 2), (2, 1), (2, 2)]);
    assert_eq!(app.broker().queues().len(), 1);
}

#[tokio::test]
async fn a_listener_on_a_dead_queue_has_its_own_attempts_and_sees_why_each_letter_was_parked() {
    let fx = Fixture::new().await;
    let (queue, dead, seen) = (
        fx.name("q"),
        fx.name("q.dead"),
        Seen::<(u32, String)>::default(),
    );
    let undertaker = Listener::new(
        |_: u32, envelope: Envelope, seen: State<Seen<_>>| async move {
            let why = envelope.header("x-exception-message").unwrap().to_string();
            seen.push((envelope.attempt(), why));
            Err::<(), _>("no room")
        },
    );
    let app = (fx.app().state(seen.clone()))
        .register(failing().queue(&queue).retry("20ms, 20ms"))
        .register(undertaker.queue(&dead).retry("20ms, 20ms"));
    let app = app.start().await.unwrap();
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();
    let letter = fx.take_dead(&dead).await;
    assert_eq!(header(&letter, "x-exception-message").unwrap(), "no room");
    assert_eq!(
        seen.now(),
        [1, 2, 3].map(|n| (n, "out of stock".to_owned()))
    );
}

#[tokio::test]
async fn the_last_wait_may_repeat() {
    let app =
        TestApp::start(App::new().register(failing().queue("q").retry("1s, 10s x 150"))).await;
    app.rabbit().convert_and_send("q", &1).await.unwrap();
    app.advance(Duration::from_secs(1490)).await;
    assert!(app.dead_letters("q").await.is_empty());
    app.advance(Duration::from_secs(11)).await;
    assert_eq!(app.dead_letters("q").await[0].attempts(), 152);
}
