//! Signals to a real process.
#![cfg(unix)]

use rmq_core::Error;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Mode, Proxy, Seen};

use crate::listening::gated;
use crate::service;

#[tokio::test]
async fn on_a_signal_the_running_call_finishes_and_can_send_and_the_rest_stay_queued() {
    for signal in ["TERM", "INT"] {
        let fx = Fixture::new().await;
        let (queue, gate) = (fx.name("q"), fx.name("gate"));
        fx.declare(&gate, &[]).await;
        let mut process = service("listen", &fx.url, &queue, &[("GATE", &gate)]);
        process.line("started").await;
        let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
        rabbit
            .convert_and_send_all(&queue, (0..100).map(|n| format!("await {n}")))
            .await
            .unwrap();
        process.line("began await 0").await;

        process.signal(signal).await;
        fx.until_ready(&queue, 99).await;
        fx.publish(&gate, b"go", Default::default()).await;
        assert!(process.exit().await.success());
        process.line("finished await 0").await;
        assert_eq!(fx.take(&gate).await.data, b"\"farewell\"");
        assert_eq!(fx.inspect(&queue).await, Some((99, 0)));
    }
}

#[tokio::test]
async fn the_timeout_or_a_second_signal_ends_even_a_call_that_blocks_its_thread() {
    for (timeout, signals, says) in [
        ("100ms", 1, "the listener obey"),
        ("10m", 2, "second signal"),
    ] {
        let fx = Fixture::new().await;
        let queue = fx.name("q");
        fx.declare(&queue, &[]).await;
        fx.publish(&queue, b"block", Default::default()).await;
        let mut process = service(
            "listen",
            &fx.url,
            &queue,
            &[("RMQ_SHUTDOWN_TIMEOUT", timeout)],
        );
        process.line("began block").await;
        process.line("started").await;
        for _ in 0..signals {
            process.signal("TERM").await;
            process.line("stopping").await;
        }
        assert_eq!(process.exit().await.code(), Some(1));
        process.line(says).await;
        assert_eq!(fx.take(&queue).await.data, b"block");
    }
}

#[tokio::test]
async fn a_service_that_is_cut_off_exits_cleanly() {
    for mode in [Mode::AcceptThenClose, Mode::BlackHole] {
        let fx = Fixture::new().await;
        let proxy = Proxy::to(&fx.url).await;
        let mut process = service("listen", proxy.url(), &fx.name("q"), &[]);
        process.line("started").await;
        proxy.set(mode);
        if mode == Mode::AcceptThenClose {
            proxy.cut();
            process.line("cannot connect").await;
        }
        process.signal("TERM").await;
        assert!(process.exit().await.success(), "{mode:?}");
    }
}

#[tokio::test]
async fn a_service_that_has_never_connected_exits_cleanly() {
    let fx = Fixture::new().await;
    let proxy = Proxy::to(&fx.url).await;
    proxy.set(Mode::AcceptThenClose);
    let mut process = service("listen", proxy.url(), "q", &[]);
    process.line("cannot connect").await;
    process.signal("TERM").await;
    assert!(process.exit().await.success());
}

#[tokio::test]
async fn shutdown_says_what_it_gave_up_on_and_later_sends_fail_at_once() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::default());
    let app = fx
        .app()
        .set("rmq.shutdown-timeout", 50)
        .register(gated(&seen, &Gate::default(), 9).id("stuck").queue(&queue));
    let app = app.start().await.unwrap();
    let rabbit = app.rabbit();
    rabbit.convert_and_send(&queue, &1).await.unwrap();
    seen.count(1).await;
    assert!(
        matches!(app.shutdown().await, Err(Error::ShutdownTimeout(what)) if what == "the listener stuck")
    );
    assert_eq!(
        rabbit.convert_and_send(&queue, &2).await,
        Err(SendError::NotSent("the application has shut down".into()))
    );
    assert_eq!(fx.take(&queue).await.data, b"1");
}

#[tokio::test]
async fn a_subscriber_of_the_users_own_hears_nothing_from_lapin() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let mut clean = service("own-subscriber", &fx.url, &queue, &[]);
    clean.line("started").await;
    fx.fill(&queue, ["work"]).await;
    clean.line("finished work").await;
    clean.signal("TERM").await;
    assert!(clean.exit().await.success());
    let log = clean.lines.now().join("\n");
    assert!(!log.contains("lapin") && !log.contains("ERROR"), "{log}");

    let mut refused = service(
        "own-subscriber",
        &fx.url,
        &queue,
        &[("RMQ_PASSWORD", "wrong")],
    );
    assert_eq!(refused.exit().await.code(), Some(1));
    let log = refused.lines.now().join("\n");
    assert!(!log.contains("lapin") && !log.contains("backoff"), "{log}");
}
