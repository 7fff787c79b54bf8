//! What an application tells about itself: metrics through the `metrics` facade, and spans.

pub(crate) mod meters;
pub(crate) mod spans;
#[cfg(feature = "otel")]
mod w3c;
