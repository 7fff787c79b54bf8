//! The path of every send: through the interceptors, then to the publisher.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Parts;
use crate::client::{Outgoing, SendError};
use crate::telemetry::spans;

/// Code around every send, request and reply. Add one with
/// [`App::send_interceptor`](crate::App::send_interceptor).
///
/// ```
/// use rmq_core::{Outgoing, SendError, SendInterceptor, SendNext, async_trait};
///
/// struct Tenant(&'static str);
///
/// #[async_trait]
/// impl SendInterceptor for Tenant {
///     async fn intercept(&self, mut send: Outgoing, next: SendNext<'_>) -> Result<(), SendError> {
///         send.message = send.message.with_header("tenant", self.0);
///         next.run(send).await
///     }
/// }
/// ```
#[async_trait]
pub trait SendInterceptor: Send + Sync + 'static {
    /// Changes or refuses the message, or passes it to `next` and sees the outcome.
    async fn intercept(&self, outgoing: Outgoing, next: SendNext<'_>) -> Result<(), SendError>;
}

/// The remaining interceptors, and the send itself.
pub struct SendNext<'a> {
    pub(super) chain: &'a [Arc<dyn SendInterceptor>],
    pub(super) parts: &'a Parts,
    pub(super) deadline: Instant,
    pub(super) delay: Option<Duration>,
    /// Dropped once the message has its place in line, or never will have one.
    pub(super) turn: Option<oneshot::Sender<()>>,
}

impl SendNext<'_> {
    /// Sends the message and waits for its outcome.
    pub async fn run(self, mut outgoing: Outgoing) -> Result<(), SendError> {
        if let [first, chain @ ..] = self.chain {
            return first.intercept(outgoing, Self { chain, ..self }).await;
        }
        let span = spans::send(&outgoing.exchange, &outgoing.routing_key, &outgoing.message);
        outgoing.message = spans::stamp(&span, outgoing.message);
        self.send(outgoing)
            .await
            .inspect_err(|_| spans::mark_failed(&span))
    }

    async fn send(self, mut outgoing: Outgoing) -> Result<(), SendError> {
        let (size, limit) = (
            outgoing.message.body.len(),
            self.parts.client.settings.max_message_size,
        );
        if size > limit {
            return Err(SendError::Invalid(format!(
                "its body is {size} bytes, and rmq.template.max-message-size is {limit}"
            )));
        }
        outgoing.packed = self.parts.packed && outgoing.reply_by.is_none();
        outgoing.gzip = self.parts.gzip;
        if let Some(delay) = self.delay {
            outgoing = Box::pin(self.parts.client.delayed(outgoing, delay, self.deadline)).await?;
        }
        let receipt = self
            .parts
            .client
            .publisher
            .submit(outgoing, self.deadline)
            .await?;
        drop(self.turn);
        let outcome = receipt.await;
        match self.delay {
            Some(_) => self.parts.client.note_delayed(outcome).await,
            None => outcome,
        }
    }
}
