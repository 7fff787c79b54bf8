//! Gives a function its `Tx`, in which its messages' ids are recorded before it is called.
//!
//! A replica that has the same message at the same time blocks on that record, and then skips it.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::backend::Argument::{Integer, Text};
use super::store::in_time;
use super::tx::Open;
use super::{Backend, Database, Tx, statements};
use crate::client::{Outgoing, SendError};
use crate::handler::{
    Context, Extractor, HandlerError, HandlerResult, Loan, Setup, Transactor, missing,
};
use crate::support::text::Caused;

/// The ids that one statement records.
const MOST_AT_ONCE: usize = 500;

impl<DB: Backend> Extractor for Tx<DB> {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        let tx = context.tx.take().and_then(|tx| tx.downcast().ok());
        tx.map(|tx| *tx).ok_or_else(missing::<Self>)
    }

    fn check(setup: &mut Setup<'_>) {
        match setup.states.get::<Database<DB>>() {
            Some(database) => setup.transactors.push(Arc::new(Database::clone(&database))),
            None => Database::<DB>::check(setup),
        }
    }
}

#[async_trait]
impl<DB: Backend> Transactor for Database<DB> {
    async fn begin(
        &self,
        queue: &str,
        ids: &[Arc<str>],
    ) -> HandlerResult<(Box<dyn Loan>, Vec<bool>)> {
        // In one order, so that two batches cannot each wait for the other.
        let mut ids = Vec::from_iter(ids.iter().map(|id| stored(id)).zip(0..));
        ids.sort();
        let (mut open, mut are_new) = (Open::begin(self).await?, vec![true; ids.len()]);
        let mut claimed = 0;
        for some in ids.chunks(MOST_AT_ONCE) {
            claimed += self.claim(&mut open, queue, some).await?;
        }
        if claimed == 0 {
            are_new.fill(false);
        } else if claimed < ids.len() {
            // Only one at a time tells which are new.
            drop(open);
            open = Open::begin(self).await?;
            for one in ids.chunks(1) {
                are_new[one[0].1] = self.claim(&mut open, queue, one).await? == 1;
            }
        }
        let (home, returned) = oneshot::channel();
        let (tx, database) = (Some(Tx::new(open, Some(home))), self.clone());
        Ok((
            Box::new(Lent {
                tx,
                returned,
                database,
            }),
            are_new,
        ))
    }
}

impl<DB: Backend> Database<DB> {
    /// Gives how many were new.
    async fn claim(
        &self,
        open: &mut Open<DB>,
        queue: &str,
        ids: &[(Cow<'_, str>, usize)],
    ) -> sqlx::Result<usize> {
        let retention = self
            .0
            .rabbit()
            .client()
            .settings
            .inbox_retention
            .as_millis() as i64;
        let mut arguments = Vec::new();
        for (id, _) in ids {
            arguments.extend([Text(queue), Text(id), Integer(retention)]);
        }
        let sql = match ids.len() {
            1 => self.0.sql.claim_one.clone(),
            count => statements::claim(&DB::DIALECT, count),
        };
        Ok(in_time(DB::execute(
            open.transaction.connection_mut(),
            sql,
            &arguments,
        ))
        .await? as usize)
    }
}

/// An id as the inbox can hold it.
fn stored(id: &str) -> Cow<'_, str> {
    if id.len() <= 255 && !id.contains('\0') {
        return id.into();
    }
    let hex = Sha256::digest(id)
        .into_iter()
        .map(|byte| format!("{byte:02x}"));
    format!("sha256:{}", String::from_iter(hex)).into()
}

struct Lent<DB: Backend> {
    tx: Option<Tx<DB>>,
    returned: oneshot::Receiver<Open<DB>>,
    database: Database<DB>,
}

#[async_trait]
impl<DB: Backend> Loan for Lent<DB> {
    fn lend(&mut self) -> Option<Box<dyn Any + Send>> {
        Some(Box::new(self.tx.take()?))
    }

    async fn commit(mut self: Box<Self>, reply: Option<Outgoing>) -> HandlerResult {
        let mut open = match self.returned.try_recv() {
            Ok(open) => open,
            Err(TryRecvError::Empty) => {
                return Err("the function returned while something else still had its `Tx`".into());
            }
            // The function has ended it, so a reply needs one of its own.
            Err(TryRecvError::Closed) if reply.is_some() => Open::begin(&self.database).await?,
            Err(TryRecvError::Closed) => return Ok(()),
        };
        if let Some(reply) = reply {
            match open.sending(Ok(reply)).await {
                Err(invalid @ SendError::Invalid(_)) => return Err(HandlerError::fatal(invalid)),
                kept => kept?,
            }
        }
        (open.commit().await).map_err(|error| Caused::by("cannot commit", error.into()).into())
    }
}
