//! Code around every call of a listener.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::HandlerResult;
use crate::message::Envelope;

/// Code around the handling of every message. Add one with
/// [`App::interceptor`](crate::App::interceptor).
///
/// Its result stands for the listener's: `Ok` acks the message, even if `next` never ran. In a
/// batch it runs once for each message. Retrying and acknowledging happen outside it.
///
/// ```
/// use rmq_core::prelude::*;
///
/// struct Timing;
///
/// #[async_trait]
/// impl Interceptor for Timing {
///     async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult {
///         let start = std::time::Instant::now();
///         let result = next.run().await;
///         println!("{} took {:?}", envelope.queue(), start.elapsed());
///         result
///     }
/// }
/// ```
#[async_trait]
pub trait Interceptor: Send + Sync + 'static {
    /// Handles one message, usually by running `next`.
    async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult;
}

/// The remaining interceptors, and the listener itself.
pub struct Next<'a> {
    pub(crate) chain: &'a [Arc<dyn Interceptor>],
    pub(crate) envelope: &'a Envelope,
    pub(crate) listener: BoxFuture<'a, HandlerResult>,
}

impl Next<'_> {
    /// Decodes the message and calls the listener. A panic or a timeout is an `Err` here.
    pub async fn run(self) -> HandlerResult {
        match self.chain {
            [first, chain @ ..] => first.intercept(self.envelope, Self { chain, ..self }).await,
            [] => self.listener.await,
        }
    }
}
