//! The path of every send: through the interceptors, then to the publisher.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::Either::{Left, Right};
use futures_util::future::err;
use futures_util::{FutureExt, TryFutureExt};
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

impl<'a> SendNext<'a> {
    /// Sends the message and waits for its outcome.
    pub fn run(
        self,
        outgoing: Outgoing,
    ) -> impl Future<Output = Result<(), SendError>> + Send + 'a {
        match self.chain {
            [first, chain @ ..] => Left(first.intercept(outgoing, Self { chain, ..self })),
            [] => Right(self.submit(outgoing).try_flatten()),
        }
    }

    /// Waits for the message's place in line, and gives its outcome to await.
    pub(super) fn submit(
        self,
        mut outgoing: Outgoing,
    ) -> impl Future<Output = Result<impl Future<Output = Result<(), SendError>>, SendError>> {
        let Self {
            parts,
            deadline,
            delay,
            turn,
            ..
        } = self;
        let client = &*parts.client.0;
        let route = (&*outgoing.exchange, &*outgoing.routing_key);
        let span = spans::send(
            Some(route).filter(|_| !outgoing.to_caller),
            &outgoing.message,
        );
        outgoing.message = spans::stamp(&span, outgoing.message);
        outgoing.packed = parts.packed && outgoing.reply_by.is_none();
        outgoing.gzip = parts.gzip;
        let (size, limit) = (
            outgoing.message.body.len(),
            client.settings.max_message_size,
        );
        let submitted = match delay {
            _ if size > limit => Right(
                err(SendError::Invalid(format!(
                    "its body is {size} bytes, and rmq.template.max-message-size is {limit}"
                )))
                .boxed(),
            ),
            Some(delay) => Right(client.submit_delayed(outgoing, delay, deadline).boxed()),
            None => Left(client.publisher.submit(outgoing, deadline)),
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
