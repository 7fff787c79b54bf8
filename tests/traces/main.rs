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
    assert_eq!(attribute(retried, "rmq.attempt"), "2");
    assert_eq!(attribute(retried, "messaging.system"), "rabbitmq");
    assert_eq!(attribute(retried, "messaging.destination.name"), queue);
    assert_eq!(
        attribute(retried, "messaging.message.id"),
        attribute(send, "messaging.message.id")
    );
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
