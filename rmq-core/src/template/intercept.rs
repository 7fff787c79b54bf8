//! The path of every send: through the interceptors, then to the publisher or an outbox.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::Either::{Left, Right};
use futures_util::future::{BoxFuture, err};
use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tracing::Span;

use super::Parts;
use crate::amqp::FRAME_MAX;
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

/// Keeps a message in a transaction, to be sent once that has committed.
pub(crate) trait Outbox: Send + Sync {
    fn keep(
        &self,
        outgoing: Outgoing,
        delay: Option<Duration>,
    ) -> BoxFuture<'_, Result<(), SendError>>;
}

/// The remaining interceptors, and the send itself.
pub struct SendNext<'a> {
    pub(super) chain: &'a [Arc<dyn SendInterceptor>],
    pub(super) parts: &'a Parts,
    pub(super) deadline: Instant,
    pub(super) delay: Option<Duration>,
    /// Dropped once the message has its place in line, or never will have one.
    pub(super) turn: Option<oneshot::Sender<()>>,
    pub(super) outbox: Option<&'a dyn Outbox>,
}

impl<'a> SendNext<'a> {
    /// Sends the message and waits for its outcome.
    pub fn run(
        self,
        outgoing: Outgoing,
    ) -> impl Future<Output = Result<(), SendError>> + Send + 'a {
        match (self.chain, self.outbox) {
            ([first, chain @ ..], _) => Left(first.intercept(outgoing, Self { chain, ..self })),
            ([], Some(outbox)) => Left(self.keep(outbox, outgoing).boxed()),
            ([], None) => Right(self.submit(outgoing).try_flatten()),
        }
    }

    /// For another send that is to go ahead of this one.
    #[cfg(feature = "testing")]
    pub(crate) fn twin(&self) -> Self {
        Self {
            turn: None,
            ..*self
        }
    }

    /// Refuses now whatever the relay could never send.
    async fn keep(self, outbox: &dyn Outbox, outgoing: Outgoing) -> Result<(), SendError> {
        let ((span, outgoing), client) = (traced(outgoing), &*self.parts.client.0);
        let kept = async {
            client.check_size(&outgoing)?;
            outgoing.check(FRAME_MAX).map_err(SendError::Invalid)?;
            if let Some(delay) = self.delay {
                client.ladder(&outgoing, delay)?;
            }
            let late = || SendError::OutcomeUnknown("the database did not answer in time".into());
            let kept = timeout_at(self.deadline, outbox.keep(outgoing, self.delay)).await;
            kept.map_err(|_| late())?
        };
        (kept.await).inspect_err(|error| spans::mark_failed(&span, error.kind()))
    }

    /// Waits for the message's place in line, and gives its outcome to await.
    pub(super) fn submit(
        self,
        outgoing: Outgoing,
    ) -> impl Future<Output = Result<impl Future<Output = Result<(), SendError>>, SendError>> {
        let Self {
            parts,
            deadline,
            delay,
            turn,
            ..
        } = self;
        let client = &*parts.client.0;
        let (span, mut outgoing) = traced(outgoing);
        outgoing.packed = parts.packed && outgoing.reply_by.is_none();
        outgoing.gzip = parts.gzip;
        let submitted = match (client.check_size(&outgoing), delay) {
            (Err(error), _) => Right(err(error).boxed()),
            (_, Some(delay)) => Right(client.submit_delayed(outgoing, delay, deadline).boxed()),
            (_, None) => Left(client.publisher.submit(outgoing, deadline)),
        };
        async move {
            let receipt = submitted.await;
            let receipt = receipt.inspect_err(|error| spans::mark_failed(&span, error.kind()))?;
            drop(turn);
            Ok(async move {
                let outcome = client.outcome(&receipt).await;
                outcome.inspect_err(|error| spans::mark_failed(&span, error.kind()))
            })
        }
    }
}

#[inline]
fn traced(mut outgoing: Outgoing) -> (Span, Outgoing) {
    let route = (&*outgoing.exchange, &*outgoing.routing_key);
    let span = spans::send(
        Some(route).filter(|_| !outgoing.to_caller),
        &outgoing.message,
    );
    outgoing.message = spans::stamp(&span, outgoing.message);
    (span, outgoing)
}
