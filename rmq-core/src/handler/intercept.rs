//! Code around the calls of a listener.

use std::any::type_name;
use std::ops::Deref;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Context, Extractor, HandlerError, HandlerResult, Role, Setup};
use crate::message::{Envelope, Message};

/// Code around the handling of a message. Add one to every listener with
/// [`App::interceptor`](crate::App::interceptor), or to one with its option `interceptor`.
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
#[must_use = "the listener is not called until this is run"]
pub struct Next<'a> {
    chain: &'a [Arc<dyn Interceptor>],
    envelope: Envelope,
    listener: Box<dyn FnOnce(Envelope) -> BoxFuture<'a, HandlerResult> + Send + 'a>,
}

impl<'a> Next<'a> {
    pub(crate) fn new<F: Future<Output = HandlerResult> + Send + 'a>(
        chain: &'a [Arc<dyn Interceptor>],
        envelope: Envelope,
        listener: impl FnOnce(Envelope) -> F + Send + 'a,
    ) -> Self {
        Self {
            chain,
            envelope,
            listener: Box::new(|envelope| listener(envelope).boxed()),
        }
    }

    /// Passes on this message instead. It keeps the id and the propagated headers that it lacks. What is retried or parked is still the one that came.
    pub fn with_message(self, message: Message) -> Self {
        Self {
            envelope: self.envelope.with_message(message),
            ..self
        }
    }

    /// Hands a value to the parameter [`Extension<T>`], and to [`Envelope::extension`].
    pub fn with_extension<T: Send + Sync + 'static>(self, value: T) -> Self {
        Self {
            envelope: self.envelope.with_extension(value),
            ..self
        }
    }

    /// Decodes the message and calls the listener. A panic or a timeout is an `Err` here.
    pub async fn run(self) -> HandlerResult {
        match self.chain {
            [first, chain @ ..] => {
                let envelope = self.envelope.clone();
                first.intercept(&envelope, Self { chain, ..self }).await
            }
            [] => (self.listener)(self.envelope).await,
        }
    }
}

/// A value that an interceptor gave to [`Next::with_extension`], as a parameter.
#[derive(Clone, Copy, Debug)]
pub struct Extension<T>(pub T);

impl<T: Clone + Send + Sync + 'static> Extractor for Extension<T> {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        let missing = || format!("no interceptor has handed on a `{}`", type_name::<T>());
        let value = context.envelope().and_then(Envelope::extension).cloned();
        value.map(Self).ok_or_else(|| HandlerError::new(missing()))
    }

    fn check(setup: &mut Setup<'_>) {
        match setup.role {
            Role::Job => {
                setup.mistake("a job has no interceptors; remove the `Extension` parameter")
            }
            Role::BatchListener => setup.mistake(
                "each message of a batch has its own extensions; take `Vec<Envelope>` to read them",
            ),
            Role::Listener | Role::ManualListener => {}
        }
    }
}

impl<T> Deref for Extension<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
