//! A span for each send, delivery and job, with OpenTelemetry's messaging attributes.

use tracing::field::Empty;
use tracing::{Span, info_span};

use crate::message::{Envelope, Message, names};

/// The target of all these spans, for a subscriber to filter by.
pub(crate) const TARGET: &str = "rmq_spans";

/// How the names of queues that the broker names begin.
const ANONYMOUS: [&str; 2] = ["amq.gen-", "amq.rabbitmq.reply-to"];

/// `route` is the exchange and the routing key. A reply to a caller has none to name, as there may
/// be one for each request.
pub(crate) fn send(route: Option<(&str, &str)>, message: &Message) -> Span {
    let destination = route.map(|(exchange, key)| if exchange.is_empty() { key } else { exchange });
    let is_anonymous = |name: &&str| ANONYMOUS.iter().any(|start| name.starts_with(start));
    let named = || destination.filter(|name| !is_anonymous(name));
    info_span!(
        target: TARGET,
        "send",
        otel.name = named().map_or("send".into(), |name| format!("send {name}")),
        otel.kind = "producer",
        otel.status_code = Empty,
        "error.type" = Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "send",
        "messaging.operation.type" = "send",
        messaging.destination.name = named(),
        messaging.destination.anonymous = named().is_none().then_some(true),
        messaging.rabbitmq.destination.routing_key = named().and(route).map(|(_, key)| key),
        messaging.batch.message_count = message.header(names::BATCH_SIZE).and_then(|n| n.as_i64()),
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
        "error.type" = Empty,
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

/// One call with many messages. With the `otel` feature, it is linked to the span that sent each.
pub(crate) fn batch(queue: &str, envelopes: &[Envelope]) -> Span {
    let span = info_span!(
        target: TARGET,
        parent: None,
        "process",
        otel.name = format!("process {queue}"),
        otel.kind = "consumer",
        otel.status_code = Empty,
        "error.type" = Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "process",
        "messaging.operation.type" = "process",
        messaging.destination.name = queue,
        messaging.batch.message_count = envelopes.len() as i64,
    );
    #[cfg(feature = "otel")]
    (envelopes.iter()).for_each(|envelope| super::w3c::link(&span, envelope.message()));
    span
}

pub(crate) fn job(id: &str, tick: u64) -> Span {
    info_span!(
        target: TARGET,
        parent: None,
        "job",
        otel.name = id,
        otel.status_code = Empty,
        "error.type" = Empty,
        rmq.tick = tick,
    )
}

/// `kind` is one of a few words, for `error.type`.
pub(crate) fn mark_failed(span: &Span, kind: &str) {
    span.record("otel.status_code", "error");
    span.record("error.type", kind);
}

#[cfg(feature = "otel")]
pub(crate) use super::w3c::stamp;

/// Without the `otel` feature, a span has no identity to put on a message.
#[cfg(not(feature = "otel"))]
pub(crate) fn stamp(_: &Span, message: Message) -> Message {
    message
}
