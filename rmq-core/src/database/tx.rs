//! A transaction that sends.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::store::in_time;
use super::transaction::Transaction;
use super::{Backend, Database};
use crate::client::{Outgoing, SendError};
use crate::message::{Message, ToMessage};
use crate::template::{Destination, Sending};

/// While the database seems down, a connection is waited for only this long. A pool would wait
/// half a minute, and a breaker needs a dozen failures to open.
const WHILE_DOWN: Duration = Duration::from_millis(250);

/// A database transaction whose sends reach the broker if, and only if, it commits.
///
/// It derefs to the connection, so run queries on `&mut *tx`. As a parameter of a listener or a job,
/// it is committed when the function returns `Ok`, and a listener is not called again for a message
/// that it has committed. One from [`Database::begin`] rolls back unless you commit it.
pub struct Tx<DB: Backend> {
    /// There until it is dropped or ended.
    open: Option<Open<DB>>,
    /// Where it goes back to, if it is a function's parameter. Nothing goes back if it has ended.
    home: Option<oneshot::Sender<Open<DB>>>,
}

pub(super) struct Open<DB: Backend> {
    database: Database<DB>,
    pub(super) transaction: Transaction<DB>,
    has_sent: bool,
    _turn: Option<OwnedSemaphorePermit>,
}

impl<DB: Backend> Open<DB> {
    pub(super) async fn begin(database: &Database<DB>) -> sqlx::Result<Self> {
        let store = &database.0;
        let connect = async {
            store.prepared.cancelled().await;
            Ok((store.turn_to_write().await, store.pool.acquire().await?))
        };
        let down = async {
            let why = store
                .down
                .subscribe()
                .wait_for(Option::is_some)
                .await
                .ok()?
                .clone();
            tokio::time::sleep(WHILE_DOWN).await;
            why
        };
        let (turn, connection) = tokio::select! {
            biased;
            connected = in_time(connect) => connected?,
            Some(why) = down => return Err(std::io::Error::other(why).into()),
        };
        Ok(Self {
            transaction: Transaction::begin(connection).await?,
            database: database.for_this_call(),
            has_sent: false,
            _turn: turn,
        })
    }

    pub(super) fn sending(
        &mut self,
        outgoing: Result<Outgoing, String>,
    ) -> Sending<'_, Result<(), SendError>> {
        self.has_sent = true;
        self.database
            .sending(self.transaction.connection_mut(), outgoing)
    }

    pub(super) async fn commit(self) -> sqlx::Result<()> {
        self.transaction.commit().await?;
        if self.has_sent {
            self.database.0.wake.notify_one();
        }
        Ok(())
    }
}

impl<DB: Backend> Tx<DB> {
    pub(super) fn new(open: Open<DB>, home: Option<oneshot::Sender<Open<DB>>>) -> Self {
        let open = Some(open);
        Self { open, home }
    }

    /// Sends a value once this has committed, as
    /// [`RabbitTemplate::convert_and_send`](crate::RabbitTemplate::convert_and_send) would now.
    /// `Ok` means that it is in the outbox.
    pub fn convert_and_send<T: ToMessage + ?Sized, D: Into<Destination>>(
        &mut self,
        to: D,
        value: &T,
    ) -> Sending<'_, Result<(), SendError>> {
        let outgoing = self.open().database.encode(to.into(), value);
        self.open().sending(outgoing)
    }

    /// The same for a message that is to go as it is.
    pub fn send(
        &mut self,
        to: impl Into<Destination>,
        message: Message,
    ) -> Sending<'_, Result<(), SendError>> {
        self.open().sending(Ok(to.into().into_outgoing(message)))
    }

    /// Commits now. A listener's message then counts as handled, whatever the function returns.
    pub async fn commit(mut self) -> sqlx::Result<()> {
        self.open.take().expect(OPEN).commit().await
    }

    /// Undoes all that was done and sent. A listener's message is then not remembered.
    pub async fn rollback(mut self) -> sqlx::Result<()> {
        self.open.take().expect(OPEN).transaction.rollback().await
    }

    fn open(&mut self) -> &mut Open<DB> {
        self.open.as_mut().expect(OPEN)
    }
}

const OPEN: &str = "a `Tx` is open for as long as it exists";

impl<DB: Backend> Deref for Tx<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &DB::Connection {
        self.open.as_ref().expect(OPEN).transaction.connection()
    }
}

impl<DB: Backend> DerefMut for Tx<DB> {
    fn deref_mut(&mut self) -> &mut DB::Connection {
        self.open().transaction.connection_mut()
    }
}

impl<DB: Backend> Drop for Tx<DB> {
    fn drop(&mut self) {
        if let Some((home, open)) = self.home.take().zip(self.open.take()) {
            let _ = home.send(open);
        }
    }
}

impl<DB: Backend> fmt::Debug for Tx<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tx").finish_non_exhaustive()
    }
}
