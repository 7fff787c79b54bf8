//! A message as the outbox stores it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use super::backend::Argument::{self, Integer, Text};
use super::backend::Backend;
use super::store::Store;
use crate::amqp::Properties;
use crate::client::{Outgoing, SendError};
use crate::message::Message;
use crate::template::Outbox;

/// The bits of the column `routing`.
const MANDATORY: i64 = 1;
const TO_CALLER: i64 = 2;

pub(super) struct Row {
    pub(super) id: i64,
    pub(super) outgoing: Outgoing,
    /// What is left of its delay.
    pub(super) delay: Option<Duration>,
}

impl Row {
    pub(super) fn read<DB: Backend>(row: &DB::Row) -> sqlx::Result<Self> {
        let bytes = |column| DB::bytes(row, column).map(Bytes::copy_from_slice);
        let message = Message::received(bytes(5)?, Properties(bytes(4)?));
        let mut outgoing = Outgoing::new(text::<DB>(row, 1)?, text::<DB>(row, 2)?, message);
        let (routing, delay) = (DB::integer(row, 3)?, DB::integer(row, 6)?);
        (outgoing.mandatory, outgoing.to_caller) =
            (routing & MANDATORY != 0, routing & TO_CALLER != 0);
        Ok(Self {
            id: DB::integer(row, 0)?,
            outgoing,
            delay: (delay > 0).then(|| Duration::from_millis(delay.unsigned_abs())),
        })
    }
}

pub(super) fn text<DB: Backend>(row: &DB::Row, column: usize) -> sqlx::Result<String> {
    Ok(String::from_utf8_lossy(DB::bytes(row, column)?).into())
}

/// Adds rows on a connection that is in a transaction.
pub(super) struct Writer<'a, DB: Backend> {
    pub(super) store: &'a Store<DB>,
    pub(super) connection: Mutex<&'a mut DB::Connection>,
}

impl<DB: Backend> Outbox for Writer<'_, DB> {
    fn keep(
        &self,
        outgoing: Outgoing,
        delay: Option<Duration>,
    ) -> BoxFuture<'_, Result<(), SendError>> {
        async move {
            let bit = |is_set: bool, bit: i64| i64::from(is_set) * bit;
            let arguments = [
                Text(&outgoing.exchange),
                Text(&outgoing.routing_key),
                Integer(bit(outgoing.mandatory, MANDATORY) | bit(outgoing.to_caller, TO_CALLER)),
                Argument::Bytes(&outgoing.message.properties().0),
                Argument::Bytes(&outgoing.message.body),
                Integer(delay.unwrap_or_default().as_nanos().div_ceil(1_000_000) as i64),
            ];
            let (sql, mut connection) = (self.store.sql.keep.clone(), self.connection.lock().await);
            self.store.sends.fetch_add(1, Ordering::SeqCst);
            match DB::execute(&mut connection, sql, &arguments).await {
                Ok(_) => Ok(()),
                Err(error) => Err(SendError::NotSent(format!(
                    "the outbox did not take it: {error}"
                ))),
            }
        }
        .boxed()
    }
}
