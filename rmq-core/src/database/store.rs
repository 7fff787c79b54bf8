//! What one database's transactions and background work share, and the connections of that work.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{Pool, SqlStr};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::backend::{Argument, Backend};
use super::statements::Statements;
use crate::service::Backlog;
use crate::support::clock::Time;
use crate::support::sync::lock;
use crate::support::text::Printable;
use crate::template::RabbitTemplate;

/// The limit on each of rmq's own statements.
const DEADLINE: Duration = Duration::from_secs(30);
/// A database that gives no connection in this time is down.
const CONNECT: Duration = Duration::from_secs(2);
/// One for the relay, one for its lease, and one to count and clean.
const OWN_CONNECTIONS: u32 = 3;

pub(super) struct Store<DB: Backend> {
    pub(super) pool: Pool<DB>,
    /// Apart from the application's, which its functions may use up.
    own: Mutex<Option<Pool<DB>>>,
    pub(super) sql: Statements,
    /// SQLite lets its writers wait in no order, so those of this process take turns.
    writer: Option<Arc<Semaphore>>,
    pub(super) rabbit: OnceLock<RabbitTemplate>,
    /// Cancelled once the tables are there.
    pub(super) prepared: CancellationToken,
    /// Why the background work cannot reach the database, if it cannot.
    pub(super) down: watch::Sender<Option<String>>,
    /// Tells the relay that a send has been committed, or may soon be.
    pub(super) wake: Notify,
    pub(super) sends: AtomicU64,
    /// When the held messages are next tried.
    pub(super) retry_at: Mutex<Time>,
    pub(super) backlog: Mutex<Backlog>,
    pub(super) stop: CancellationToken,
    pub(super) relaying: TaskTracker,
}

impl<DB: Backend> Store<DB> {
    pub(super) fn new(pool: Pool<DB>) -> Self {
        Self {
            pool,
            own: Mutex::default(),
            sql: Statements::new(&DB::DIALECT),
            writer: (DB::DIALECT.has_one_writer).then(|| Arc::new(Semaphore::new(1))),
            rabbit: OnceLock::new(),
            prepared: CancellationToken::new(),
            down: watch::Sender::default(),
            wake: Notify::new(),
            sends: AtomicU64::new(0),
            retry_at: Mutex::default(),
            backlog: Mutex::default(),
            stop: CancellationToken::new(),
            relaying: TaskTracker::new(),
        }
    }

    pub(super) fn rabbit(&self) -> &RabbitTemplate {
        (self.rabbit.get()).expect("nobody has a `Database` before its application has a template")
    }

    pub(super) async fn turn_to_write(&self) -> Option<OwnedSemaphorePermit> {
        self.writer.clone()?.acquire_owned().await.ok()
    }

    /// On one of rmq's own connections. Gives how many rows it changed.
    pub(super) async fn execute(
        &self,
        sql: SqlStr,
        arguments: &[Argument<'_>],
    ) -> sqlx::Result<u64> {
        let _turn = in_time(async { Ok(self.turn_to_write().await) }).await?;
        let execute =
            async { DB::execute(&mut *self.own().acquire().await?, sql, arguments).await };
        self.watched(execute).await
    }

    /// On one of rmq's own connections. Gives each row to `take`, until that has had enough.
    pub(super) async fn fetch(
        &self,
        sql: &SqlStr,
        arguments: &[Argument<'_>],
        mut take: impl FnMut(&DB::Row) -> sqlx::Result<bool> + Send,
    ) -> sqlx::Result<()> {
        let fetch = async {
            let mut connection = self.own().acquire().await?;
            let mut rows = DB::fetch(&mut connection, sql.clone(), arguments);
            while let Some(row) = rows.try_next().await?
                && take(&row)?
            {}
            Ok(())
        };
        self.watched(fetch).await
    }

    /// The first columns of a query's one row.
    pub(super) async fn integers<const N: usize>(
        &self,
        sql: &SqlStr,
        arguments: &[Argument<'_>],
    ) -> sqlx::Result<[i64; N]> {
        let mut found = None;
        let read = |row: &DB::Row| {
            for (column, integer) in found.insert([0; N]).iter_mut().enumerate() {
                *integer = DB::integer(row, column)?;
            }
            Ok(true)
        };
        self.fetch(sql, arguments, read).await?;
        found.ok_or(sqlx::Error::RowNotFound)
    }

    /// It is set up as the application's is, so that it sees the same tables.
    fn own(&self) -> Pool<DB> {
        let new = || {
            (self.pool.options().clone().min_connections(0))
                .max_connections(OWN_CONNECTIONS)
                .acquire_timeout(CONNECT)
                .test_before_acquire(false)
                .connect_lazy_with((*self.pool.connect_options()).clone())
        };
        lock(&self.own).get_or_insert_with(new).clone()
    }

    async fn watched<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let result = in_time(work).await;
        let outage = result.as_ref().err().filter(|error| is_outage(error));
        if outage.is_some() {
            // Its other connections may hang too, and the password may have changed.
            lock(&self.own).take();
        }
        let why = outage.map(|error| Printable(&error.to_string()).to_string());
        self.down.send_if_modified(|down| {
            match (&*down, &why) {
                (None, Some(why)) => tracing::warn!("cannot reach the database: {why}"),
                (Some(_), None) => tracing::info!("the database answers again"),
                _ => return false,
            }
            *down = why;
            true
        });
        result
    }
}

pub(super) async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let late = || std::io::Error::other(format!("no answer within {DEADLINE:?}"));
    (tokio::time::timeout(DEADLINE, work).await).map_err(|_| late())?
}

pub(super) fn is_outage(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)
}
