//! What `/metrics` says, and that Prometheus accepts it.

use std::process::Stdio;
use std::time::Duration;

use rmq_core::prelude::*;
use rmq_tests::{Fixture, eventually};

use crate::support::{run, serve};

/// The metrics after one success, one letter parked at its second attempt, a job and an outage.
async fn after_some_work(id: &str) -> String {
    let f = Fixture::new().await;
    let ((app, proxy), queue) = (f.proxied_app().await, f.name("q"));
    let picky = Listener::new(async |n: u32| match n {
        0 => Err(HandlerError::new("zero")),
        _ => Ok(()),
    });
    let app = (app.set("rmq.name", &queue))
        .register(picky.queue(&queue).id(id).retry("20ms"))
        .register(
            Job::new(async || {})
                .id(&queue)
                .fixed_rate(Duration::from_secs(3600)),
        );
    let (app, site) = serve(app).await;
    let until = async |start: &str| {
        let is_one = |l: &str| l.starts_with(start) && l.contains(&queue) && l.ends_with(" 1");
        let shows = async || site.get("/metrics").await.text.lines().any(is_one);
        eventually(start, shows).await;
    };
    app.rabbit()
        .convert_and_send_all(&queue, [1, 0])
        .await
        .unwrap();
    until("rmq_messages_parked_total").await;
    until("rmq_job_runs_total").await;
    // Stopping flushes the acks, so that the outage repeats no message.
    app.listeners().stop(id).await.unwrap();
    let stopped = async || app.listeners().status(id).unwrap() == ListenerStatus::Stopped;
    eventually("the listener to stop", stopped).await;
    proxy.cut();
    until("rmq_reconnects_total").await;
    site.get("/metrics").await.text
}

#[tokio::test]
async fn the_metrics_count_what_happened() {
    let metrics = after_some_work("counted").await;
    for (name, value) in [
        ("rmq_messages_handled_total", "1"),
        ("rmq_messages_failed_total", "2"),
        ("rmq_messages_retried_total", "1"),
        ("rmq_messages_in_flight", "0"),
        ("rmq_handler_seconds_count", "3"),
    ] {
        let start = format!("{name}{{listener=\"counted\"");
        let line = metrics.lines().find(|line| line.starts_with(&start));
        assert_eq!(line.unwrap().rsplit(' ').next(), Some(value), "{name}");
    }
    assert!(metrics.contains("# TYPE rmq_confirm_seconds histogram"));
    // Another test in this process may have an outbox.
    let described = |start: &str| metrics.matches(&format!("# HELP {start}")).count();
    assert_eq!(described("rmq_") - described("rmq_outbox_"), 13);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics_whatever_a_listener_is_called() {
    let metrics = after_some_work("a\"} 1\n\\ 주문\\").await;
    let mut promtool = tokio::process::Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped());
    promtool.stdout(Stdio::piped()).stderr(Stdio::piped());
    let ran = run(&mut promtool, metrics.as_bytes()).await;
    assert_eq!((ran.code, &*ran.err), (0, ""));
}
