//! What a listener or a job needs of a database, whichever that is.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;

use super::HandlerResult;
use crate::client::Outgoing;

#[async_trait]
pub(crate) trait Transactor: Send + Sync {
    /// Begins a transaction that records these ids as handled in `queue`. Gives which were new.
    async fn begin(
        &self,
        queue: &str,
        ids: &[Arc<str>],
    ) -> HandlerResult<(Box<dyn Loan>, Vec<bool>)>;
}

/// A transaction for one call. Dropping it rolls back.
#[async_trait]
pub(crate) trait Loan: Send {
    /// The `Tx`, for the function.
    fn lend(&mut self) -> Option<Box<dyn Any + Send>>;

    /// Once the function has succeeded. The reply is sent if, and only if, this commits.
    async fn commit(self: Box<Self>, reply: Option<Outgoing>) -> HandlerResult;
}
