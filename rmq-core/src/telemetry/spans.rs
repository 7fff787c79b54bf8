//! A span for each send, delivery and job, with OpenTelemetry's messaging attributes.

use tracing::field::Empty;
use tracing::{Span, info_span};

use crate::message::Message;

/// The target of all these spans, for a subscriber to filter by.
pub(crate) const TARGET: &str = "rmq_spans";

pub(crate) fn send(exchange: &str, routing_key: &str, message: &Message) -> Span {
    let destination = if exchange.is_empty() {
        routing_key
    } else {
        exchange
    };
    info_span!(
        target: TARGET,
        "send",
        otel.name = format!("send {destination}"),
        otel.kind = "producer",
        otel.status_code = Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "send",
        "messaging.operation.type" = "send",
        messaging.destination.name = destination,
        messaging.rabbitmq.destination.routing_key = routing_key,
        messaging.message.id = message.message_id(),
        messaging.message.conversation_id = message.correlation_id(),
        messaging.message.body.size = message.body().len(),
    )
}

/// With the `otel` feature, a child of the span that the message names in `traceparent`.
pub(crate) fn delivery(queue: &str, routing_key: &str, attempt: u32, message: &Message) -> Span {
    let span = info_span!(
        target: TARGET,
        parent: None,
        "process",
        otel.name = format!("process {queue}"),
        otel.kind = "consumer",
        otel.status_code = Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "process",
        "messaging.operation.type" = "process",
        messaging.destination.name = queue,
        messaging.rabbitmq.destination.routing_key = routing_key,
        messaging.message.id = message.message_id(),
        messaging.message.conversation_id = message.correlation_id(),
        messaging.message.body.size = message.body().len(),
        rmq.attempt = attempt,
    );
    #[cfg(feature = "otel")]
    super::w3c::adopt(&span, message);
    span
}

pub(crate) fn job(id: &str, tick: u64) -> Span {
    info_span!(target: TARGET, parent: None, "job", otel.name = id, otel.status_code = Empty, rmq.tick = tick)
}

pub(crate) fn mark_failed(span: &Span) {
    span.record("otel.status_code", "error");
}

#[cfg(feature = "otel")]
pub(crate) use super::w3c::stamp;

/// Without the `otel` feature, a span has no identity to put on a message.
#[cfg(not(feature = "otel"))]
pub(crate) fn stamp(_: &Span, message: Message) -> Message {
    message
}
