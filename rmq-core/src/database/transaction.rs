//! Begins and ends a transaction so that, whatever is cut short, its connection goes back to the
//! pool as it came.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use sqlx::SqlSafeStr;
use sqlx::pool::PoolConnection;
use tokio::runtime::Handle;

use super::Backend;
use super::store::in_time;

/// A statement may fail, unsent, with the error of an earlier one that was cut short.
const TRIES: usize = 3;

/// The inner one is there until it has ended.
pub(super) struct Transaction<DB: Backend>(Option<sqlx::Transaction<'static, DB>>);

const OPEN: &str = "a transaction is open for as long as it exists";

impl<DB: Backend> Transaction<DB> {
    pub(super) async fn begin(connection: PoolConnection<DB>) -> sqlx::Result<Self> {
        let begin = sqlx::Transaction::begin(connection, Some(DB::DIALECT.begin.into_sql_str()));
        let begin = begin.map_ok(|begun| Self(Some(begun)));
        in_time(Finished(Some(begin.boxed()))).await
    }

    pub(super) fn connection(&self) -> &DB::Connection {
        self.0.as_ref().expect(OPEN)
    }

    pub(super) fn connection_mut(&mut self) -> &mut DB::Connection {
        self.0.as_mut().expect(OPEN)
    }

    pub(super) async fn commit(mut self) -> sqlx::Result<()> {
        match DB::DIALECT.commit {
            Some(sql) => self.end_with(sql).await,
            None => in_time(self.0.take().expect(OPEN).commit()).await,
        }
    }

    pub(super) async fn rollback(mut self) -> sqlx::Result<()> {
        match DB::DIALECT.rollback {
            Some(sql) => self.end_with(sql).await,
            None => in_time(self.0.take().expect(OPEN).rollback()).await,
        }
    }

    async fn end_with(&mut self, sql: &'static str) -> sqlx::Result<()> {
        in_time(DB::execute(self.connection_mut(), sql.into_sql_str(), &[])).await?;
        self.0 = None;
        Ok(())
    }
}

impl<DB: Backend> Drop for Transaction<DB> {
    fn drop(&mut self) {
        let unended = self.0.take().zip(DB::DIALECT.rollback);
        if let Some(((mut open, sql), runtime)) = unended.zip(Handle::try_current().ok()) {
            // With a deadline, the pool could get the connection as it is.
            runtime.spawn(async move {
                for _ in 0..TRIES {
                    if (DB::execute(&mut open, sql.into_sql_str(), &[]).await).is_ok() {
                        break;
                    }
                }
            });
        }
    }
}

/// A begin that goes on to its end if it is dropped. On MySQL, the connection would otherwise go back
/// to the pool in a transaction that sqlx does not know of.
struct Finished<T: Send + 'static>(Option<BoxFuture<'static, sqlx::Result<T>>>);

impl<T: Send> Future for Finished<T> {
    type Output = sqlx::Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = ready!(self.0.as_mut().expect("it has not ended").poll_unpin(cx));
        self.0 = None;
        Poll::Ready(result)
    }
}

impl<T: Send> Drop for Finished<T> {
    fn drop(&mut self) {
        if let Some((begin, runtime)) = self.0.take().zip(Handle::try_current().ok()) {
            runtime.spawn(begin);
        }
    }
}
