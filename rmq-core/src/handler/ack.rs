//! The handle that settles a message under `ack = "manual"`.

use tokio::sync::oneshot;

use super::{HandlerError, HandlerResult};
use crate::support::sync::Counted;

/// Settles a message of a listener with `ack = "manual"`, now or later, from any task.
///
/// Dropping it counts as a failure, so the message is retried. Until it is settled, the message
/// takes up one place in the listener's `prefetch`.
#[derive(Debug)]
#[must_use = "dropping an `Ack` counts as a failure"]
pub struct Ack {
    verdict: oneshot::Sender<HandlerResult>,
    _unsettled: Counted,
}

impl Ack {
    pub(crate) fn new(unsettled: Counted) -> (Self, impl Future<Output = HandlerResult>) {
        let (verdict, settled) = oneshot::channel();
        let dropped = |_| {
            Err(HandlerError::new(
                "the Ack was dropped without being settled",
            ))
        };
        (
            Self {
                verdict,
                _unsettled: unsettled,
            },
            async move { settled.await.unwrap_or_else(dropped) },
        )
    }

    /// The message is done with.
    pub fn ack(self) {
        self.settle(Ok(()));
    }

    /// The message failed, as if the listener had returned this error.
    pub fn fail(self, error: impl Into<HandlerError>) {
        self.settle(Err(error.into()));
    }

    fn settle(self, result: HandlerResult) {
        // Nobody listens if the listener has already failed, or the application has stopped.
        let _ = self.verdict.send(result);
    }
}
