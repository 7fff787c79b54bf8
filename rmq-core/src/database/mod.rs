//! The outbox and the inbox: sends that commit with a transaction, and messages that take effect
//! in it once.

mod backend;
mod courier;
mod inbox;
mod lease;
mod relay;
mod row;
mod statements;
mod store;
mod transaction;
mod tx;
mod upkeep;

use std::fmt;
use std::sync::Arc;

use sqlx::{Pool, Transaction};

pub use backend::Backend;
use row::Writer;
use store::Store;
use tx::Open;
pub use tx::Tx;

use crate::client::{Outgoing, SendError};
use crate::handler::{Context, Extractor, HandlerResult, Setup};
use crate::message::propagated::Sender;
use crate::message::{HeaderValue, Message, ToMessage};
use crate::template::{Destination, Sending};

/// The database that was given to [`App::database`](crate::App::database). It is cheap to clone.
///
/// Take it as a parameter, or from [`RunningApp::database`](crate::RunningApp::database) for a web
/// handler.
pub struct Database<DB: Backend>(Arc<Store<DB>>, Sender);

impl<DB: Backend> Database<DB> {
    pub(crate) fn new(pool: Pool<DB>) -> Self {
        Self(Arc::new(Store::new(pool)), Sender::default())
    }

    /// The same database, whose sends get this header if they lack it, as with
    /// [`RabbitTemplate::with_header`](crate::RabbitTemplate::with_header).
    #[must_use]
    pub fn with_header(&self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        Self(
            self.0.clone(),
            self.1.with_header(name.into(), value.into()),
        )
    }

    fn for_this_call(&self) -> Self {
        let sender = self.1.for_this_call();
        Self(self.0.clone(), sender.unwrap_or_else(|| self.1.clone()))
    }

    /// The pool that it was given.
    pub fn pool(&self) -> &Pool<DB> {
        &self.0.pool
    }

    /// Begins a transaction that can send. It works while the broker is down.
    pub async fn begin(&self) -> sqlx::Result<Tx<DB>> {
        Ok(Tx::new(Open::begin(self).await?, None))
    }

    /// As [`Tx::convert_and_send`], within a transaction that you began on this database.
    pub fn convert_and_send<'a, T: ToMessage + ?Sized, D: Into<Destination>>(
        &'a self,
        transaction: &'a mut Transaction<'_, DB>,
        to: D,
        value: &T,
    ) -> Sending<'a, Result<(), SendError>> {
        // Nothing will tell the relay of the commit, so it is to look out for it.
        self.0.wake.notify_one();
        self.sending(transaction, self.encode(to.into(), value))
    }

    /// As [`Tx::send`], within a transaction that you began on this database.
    pub fn send<'a>(
        &'a self,
        transaction: &'a mut Transaction<'_, DB>,
        to: impl Into<Destination>,
        message: Message,
    ) -> Sending<'a, Result<(), SendError>> {
        self.0.wake.notify_one();
        self.sending(transaction, Ok(to.into().into_outgoing(message)))
    }

    fn encode(
        &self,
        to: Destination,
        value: &(impl ToMessage + ?Sized),
    ) -> Result<Outgoing, String> {
        Ok(to.into_outgoing(self.0.rabbit().converters().preferred().encode(value)?))
    }

    fn sending<'a>(
        &'a self,
        connection: &'a mut DB::Connection,
        outgoing: Result<Outgoing, String>,
    ) -> Sending<'a, Result<(), SendError>> {
        let (store, connection) = (&*self.0, connection.into());
        store
            .rabbit()
            .sending_to(Writer { store, connection }, &self.1, outgoing)
    }
}

impl<DB: Backend> Extractor for Database<DB> {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        Ok(context.state::<Self>()?.for_this_call())
    }

    fn check(setup: &mut Setup<'_>) {
        if setup.states.get::<Self>().is_none() {
            setup.mistake(format!(
                "it needs a {} database; add `.database(pool)` to the App",
                DB::NAME
            ));
        }
    }
}

impl<DB: Backend> Clone for Database<DB> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<DB: Backend> fmt::Debug for Database<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database").field(&DB::NAME).finish()
    }
}
