//! Traces cross the broker. The subscriber is global, so these tests have a process to themselves.

use std::sync::LazyLock;

use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use rmq_core::prelude::*;
use rmq_tests::{Fixture, eventually};
use tracing_subscriber::prelude::*;

static EXPORTER: LazyLock<InMemorySpanExporter> = LazyLock::new(|| {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder()
        .with_simple_exporter(exporter.clone())
        .build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let ours = tracing_subscriber::filter::filter_fn(|span| span.target() == "rmq_spans");
    tracing_subscriber::registry()
        .with(layer.with_filter(ours))
        .init();
    exporter
});

/// Waits for `count` spans in the trace that holds the span named `name`; gives them by start.
async fn trace_of(name: &str, count: usize) -> Vec<SpanData> {
    let mut trace = Vec::new();
    let complete = async || {
        trace = EXPORTER.get_finished_spans().unwrap();
        let id = trace
            .iter()
            .find(|span| span.name == name)
            .map(|span| span.span_context.trace_id());
        trace.retain(|span| Some(span.span_context.trace_id()) == id);
        trace.len() >= count
    };
    eventually("the whole trace", complete).await;
    trace.sort_by_key(|span| span.start_time);
    trace
}

fn attribute(span: &SpanData, key: &str) -> String {
    let found = span
        .attributes
        .iter()
        .find(|attribute| attribute.key.as_str() == key);
    found
        .unwrap_or_else(|| panic!("{} has no {key}", span.name))
        .value
        .to_string()
}

async fn second_time(n: u32, envelope: Envelope) -> HandlerResult<Reply<u32>> {
    if envelope.attempt() == 1 {
        Err("not yet".into())
    } else {
        Ok(Reply(n))
    }
}

#[tokio::test]
async fn one_trace_crosses_the_job_the_send_the_retry_and_the_reply() {
    LazyLock::force(&EXPORTER);
    let fx = Fixture::new().await;
    let (queue, out) = (fx.name("q"), fx.name("out"));
    let produce =
        |rabbit: RabbitTemplate, queue: State<String>| rabbit.convert_and_send(&*queue, &1);
    let app = (fx.app().state(queue.clone()))
        .register(Job::new(produce).id("produce").option("fixed_delay", "1h"))
        .register(
            Listener::new(second_time)
                .queue(&queue)
                .retry("20ms")
                .send_to(&out),
        )
        .register(Listener::new(|_: u32| async {}).queue(&out));
    let _app = app.start().await.unwrap();

    let trace = trace_of("produce", 6).await;
    let [job, send, failed, retried, reply, last] = &trace[..] else {
        panic!("{trace:#?}")
    };
    for (child, parent) in [
        (send, job),
        (failed, send),
        (retried, send),
        (reply, retried),
        (last, reply),
    ] {
        assert_eq!(
            child.parent_span_id,
            parent.span_context.span_id(),
            "{}",
            child.name
        );
    }
    assert_eq!(
        (&send.span_kind, &*send.name),
        (&SpanKind::Producer, &*format!("send {queue}"))
    );
    assert_eq!(
        (&last.span_kind, &*last.name),
        (&SpanKind::Consumer, &*format!("process {out}"))
    );
    assert!(matches!(
        (&failed.status, &retried.status),
        (Status::Error { .. }, Status::Unset)
    ));
    assert_eq!(attribute(failed, "error.type"), "_OTHER");
    assert_eq!(attribute(retried, "rmq.attempt"), "2");
    assert_eq!(attribute(retried, "messaging.system"), "rabbitmq");
    assert_eq!(attribute(retried, "messaging.destination.name"), queue);
    assert_eq!(
        attribute(retried, "messaging.message.id"),
        attribute(send, "messaging.message.id")
    );
}

#[tokio::test]
async fn a_trace_goes_through_the_outbox() {
    LazyLock::force(&EXPORTER);
    let fx = Fixture::new().await;
    let (queue, pool) = (
        fx.name("q"),
        sqlx::SqlitePool::connect("sqlite::memory:").await.unwrap(),
    );
    let place = |mut tx: Tx<sqlx::Sqlite>, queue: State<String>| async move {
        tx.convert_and_send(&*queue, &1).await
    };
    let app = (fx.app().database(pool).state(queue.clone()))
        .register(Job::new(place).id("place").option("fixed_delay", "1h"))
        .register(Listener::new(|_: u32| async {}).queue(&queue));
    let _app = app.start().await.unwrap();
    let trace = trace_of("place", 3).await;
    assert_eq!(trace[2].parent_span_id, trace[1].span_context.span_id());
}

#[tokio::test]
async fn the_attempts_at_a_message_from_an_untraced_sender_share_a_trace() {
    LazyLock::force(&EXPORTER);
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let listener = Listener::new(|_: u32| async { Err::<(), _>("no") });
    let _app = fx
        .app()
        .register(listener.queue(&queue).retry("20ms, 20ms"))
        .start()
        .await
        .unwrap();
    fx.publish(&queue, b"1", Default::default()).await;
    let trace = trace_of(&format!("process {queue}"), 3).await;
    assert_eq!(
        Vec::from_iter(trace.iter().map(|span| attribute(span, "rmq.attempt"))),
        ["1", "2", "3"]
    );
}

#[tokio::test]
async fn a_reply_names_no_address_and_a_failed_send_says_how_it_failed() {
    LazyLock::force(&EXPORTER);
    let fx = Fixture::new().await;
    let (queue, missing) = (fx.name("q"), fx.name("missing"));
    let echo = Listener::new(|n: u32| async move { Reply(n) }).queue(&queue);
    let app = fx.app().register(echo).start().await.unwrap();
    app.rabbit()
        .convert_send_and_receive::<u32>(&queue, &1)
        .await
        .unwrap();
    let reply = trace_of(&format!("process {queue}"), 3).await.remove(2);
    assert_eq!(
        (
            &*reply.name,
            &*attribute(&reply, "messaging.destination.anonymous")
        ),
        ("send", "true")
    );
    assert!(!format!("{reply:?}").contains("reply-to"));

    app.rabbit()
        .convert_and_send(&missing, &1)
        .await
        .unwrap_err();
    let failed = trace_of(&format!("send {missing}"), 1).await;
    assert_eq!(attribute(&failed[0], "error.type"), "unroutable");
}

#[tokio::test]
async fn a_batch_has_one_span_that_is_linked_to_each_send() {
    LazyLock::force(&EXPORTER);
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let batch = Listener::batch(3, |_: Vec<u32>| async {}).option("batch_wait", "1m");
    let app = fx
        .app()
        .register(batch.queue(&queue))
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send_all(&queue, 0..3)
        .await
        .unwrap();
    let mut spans = Vec::new();
    let have_ended = async || {
        spans = EXPORTER.get_finished_spans().unwrap();
        spans.retain(|span| span.name.ends_with(&queue));
        spans.len() == 7
    };
    eventually("three sends, three deliveries and the batch", have_ended).await;
    spans.sort_by_key(|span| span.start_time);
    let batch = spans.iter().find(|span| !span.links.is_empty()).unwrap();
    assert_eq!(attribute(batch, "messaging.batch.message_count"), "3");
    let sends = spans
        .iter()
        .filter(|span| span.span_kind == SpanKind::Producer);
    let linked = batch.links.iter().map(|link| link.span_context.span_id());
    assert!(linked.eq(sends.map(|span| span.span_context.span_id())));
}
