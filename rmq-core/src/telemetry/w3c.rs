//! Carries a trace through the broker in the W3C `traceparent` and `tracestate` headers.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::message::Message;

/// Names `span` on the message as the parent of whatever handles it.
pub(crate) fn stamp(span: &Span, message: Message) -> Message {
    if span.is_disabled() {
        return message;
    }
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    headers.retain(|_, value| !value.is_empty());
    if headers.is_empty() {
        return message;
    }
    let headers = headers
        .into_iter()
        .map(|(name, value)| (name, value.into()));
    message.with_headers(&Vec::from_iter(headers))
}

pub(super) fn adopt(span: &Span, message: &Message) {
    if !span.is_disabled() {
        // This fails only if the subscriber has no OpenTelemetry layer, and so no trace to continue.
        let _ = span.set_parent(sender_of(message));
    }
}

pub(super) fn link(span: &Span, message: &Message) {
    if !span.is_disabled() {
        span.add_link(sender_of(message).span().span_context().clone());
    }
}

fn sender_of(message: &Message) -> Context {
    let propagator = TraceContextPropagator::new();
    let header = |name: &str| Some((name.to_owned(), message.text_header(name)?.to_owned()));
    let headers: HashMap<String, String> = propagator.fields().filter_map(header).collect();
    propagator.extract_with_context(&Context::new(), &headers)
}
