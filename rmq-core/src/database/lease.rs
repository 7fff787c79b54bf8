//! Chooses one replica for a task, through a row that its holder keeps changing.
//!
//! This needs no session, which a pooler would not keep and a dead link would keep for too long,
//! and compares no clocks. Should two hold it for a moment, work is repeated but none is lost.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::backend::Argument::{Integer, Text};
use super::backend::Backend;
use super::store::Store;

const FREE: i64 = 0;
const RENEWAL: Duration = Duration::from_secs(1);
/// One that has not changed for this long has lost its holder.
const PATIENCE: Duration = Duration::from_secs(4);

pub(super) struct Lease<'a, DB: Backend> {
    store: &'a Store<DB>,
    name: &'static str,
    /// The last number that was seen or written, and since when.
    seen: (i64, Instant),
    /// What this replica last tried to write. It is the holder for as long as that is there.
    own: Option<i64>,
}

impl<'a, DB: Backend> Lease<'a, DB> {
    pub(super) fn new(store: &'a Store<DB>, name: &'static str) -> Self {
        Self {
            store,
            name,
            seen: (FREE, Instant::now()),
            own: None,
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.own == Some(self.seen.0) && self.seen.1.elapsed() < PATIENCE
    }

    /// Whether nobody else has it.
    pub(super) async fn is_free(&mut self) -> sqlx::Result<bool> {
        let [number] = self
            .store
            .integers(&self.store.sql.read_own, &[Text(self.name)])
            .await?;
        if number != self.seen.0 {
            self.seen = (number, Instant::now());
        }
        Ok(number == FREE || self.own == Some(number) || self.seen.1.elapsed() > PATIENCE)
    }

    /// Takes or renews it, if it is still as it was seen.
    pub(super) async fn take(&mut self) -> sqlx::Result<bool> {
        let new = *self.own.insert(fastrand::i64(1..));
        let is_taken = self.swap(new).await?;
        if is_taken {
            self.seen = (new, Instant::now());
        }
        Ok(is_taken)
    }

    /// Does `work` to its end, and renews the lease meanwhile.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                () = sleep_until(self.seen.1 + RENEWAL) => {}
                done = &mut work => return done,
            }
            let mut renewal = std::pin::pin!(self.take());
            tokio::select! {
                renewed = &mut renewal => if !renewed.unwrap_or(false) {
                    return work.await;
                },
                done = &mut work => {
                    let _ = renewal.await;
                    return done;
                }
            }
        }
    }

    pub(super) async fn release(&mut self) -> sqlx::Result<()> {
        if self.own.take() == Some(self.seen.0) {
            self.swap(FREE).await?;
        }
        Ok(())
    }

    async fn swap(&self, new: i64) -> sqlx::Result<bool> {
        let arguments = [Integer(new), Text(self.name), Integer(self.seen.0)];
        Ok(self
            .store
            .execute(self.store.sql.swap_own.clone(), &arguments)
            .await?
            == 1)
    }
}
