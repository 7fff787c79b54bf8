//! Creates the tables, and runs the work around them: relaying, counting and cleaning.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::SqlSafeStr;
use tokio::time::{Instant, sleep};

use super::backend::Argument::{Integer, Text};
use super::lease::Lease;
use super::row::text;
use super::store::{Store, is_outage};
use super::{Backend, Database, relay};
use crate::error::Error;
use crate::handler::Services;
use crate::service::{Backlog, HeldMessage, Upkeep};
use crate::support::backoff::Backoff;
use crate::support::sync::lock;
use crate::support::text::Printable;
use crate::telemetry::meters;
use crate::template::RabbitTemplate;

/// The version of the tables.
const FORMAT: i64 = 1;
/// Replicas that create the tables at once can fail each other.
const ATTEMPTS: u32 = 3;
const LISTED: i64 = 50;
const CLEANED_AT_ONCE: u64 = 1000;

#[async_trait]
impl<DB: Backend> Upkeep for Database<DB> {
    fn attach(&self, rabbit: &RabbitTemplate) {
        self.0.rabbit.get_or_init(|| rabbit.clone());
    }

    async fn start(&self, services: &Arc<Services>) -> Result<(), Error> {
        let store = &self.0;
        let settings = services.config.settings();
        prepare(store, settings.declare)
            .await
            .map_err(Error::Declare)?;
        store.prepared.cancel();
        let (own, shared) = (store.clone(), services.clone());
        let relay = async move { relay::relay(&own, &shared.clock).await };
        services.tasks.spawn(store.relaying.track_future(relay));
        services.tasks.spawn(keep_count(store.clone()));
        services
            .tasks
            .spawn(keep_clean(store.clone(), settings.inbox_retention));
        Ok(())
    }

    async fn stop(&self) {
        self.0.stop.cancel();
        self.0.relaying.close();
        self.0.relaying.wait().await;
    }

    #[cfg(feature = "http")]
    fn backlog(&self) -> Backlog {
        Backlog {
            down: self.0.down.borrow().clone(),
            ..lock(&self.0.backlog).clone()
        }
    }

    #[cfg(feature = "testing")]
    async fn sends_if_relayed(&self, services: &Services) -> Option<u64> {
        let sends = self.0.sends.load(std::sync::atomic::Ordering::SeqCst);
        let has_work = super::courier::has_work(&self.0, &services.clock).await;
        if has_work.unwrap_or(true) {
            self.0.wake.notify_one();
            return None;
        }
        Some(sends)
    }
}

/// Waits for a database that is not up yet.
async fn prepare<DB: Backend>(store: &Store<DB>, declare: bool) -> Result<(), String> {
    let (mut backoff, mut attempts) = (Backoff::new(), 0);
    loop {
        let error = match store.integers(&store.sql.read_own, &[Text("format")]).await {
            Ok([FORMAT]) => return Ok(()),
            Ok([other]) => {
                return Err(format!(
                    "rmq's tables are of format {other}, and this release knows {FORMAT}; upgrade it"
                ));
            }
            Err(error) if is_outage(&error) => error,
            Err(error) if !declare => {
                return Err(format!(
                    "cannot read rmq's tables ({error}); declaring is off, so create them:\n{}",
                    DB::DIALECT.schema
                ));
            }
            Err(error) if attempts >= ATTEMPTS => {
                return Err(format!("cannot read rmq's tables: {error}"));
            }
            Err(_) => {
                attempts += 1;
                match store.execute(DB::DIALECT.schema.into_sql_str(), &[]).await {
                    Ok(_) => continue,
                    Err(error) => error,
                }
            }
        };
        if attempts >= ATTEMPTS && !is_outage(&error) {
            return Err(format!("cannot create rmq's tables: {error}"));
        }
        backoff.pause().await;
    }
}

async fn keep_count<DB: Backend>(store: Arc<Store<DB>>) {
    loop {
        let start = Instant::now();
        if let Ok(backlog) = count(&store).await {
            meters::outbox(backlog.messages, backlog.held, backlog.age);
            *lock(&store.backlog) = backlog;
        }
        // A long outbox takes a while to count.
        sleep((50 * start.elapsed()).clamp(Duration::from_secs(1), Duration::from_secs(30))).await;
    }
}

async fn count<DB: Backend>(store: &Store<DB>) -> sqlx::Result<Backlog> {
    let [messages, held, age] = store
        .integers(&store.sql.count, &[])
        .await?
        .map(|n| n.max(0) as u64);
    let mut oldest_held = Vec::new();
    let add = |row: &DB::Row| {
        oldest_held.push(HeldMessage {
            row: DB::integer(row, 0)?,
            exchange: text::<DB>(row, 1)?,
            routing_key: text::<DB>(row, 2)?,
            error: text::<DB>(row, 3)?,
        });
        Ok(true)
    };
    if held > 0 {
        store
            .fetch(&store.sql.errors, &[Integer(LISTED)], add)
            .await?;
    }
    Ok(Backlog {
        messages,
        held,
        age: age as f64 / 1000.0,
        oldest_held,
        down: None,
    })
}

/// One replica cleans at a time, as several can deadlock.
async fn keep_clean<DB: Backend>(store: Arc<Store<DB>>, retention: Duration) {
    let mut lease = Lease::new(&store, "cleaner");
    loop {
        sleep((retention / 2).clamp(Duration::from_millis(100), Duration::from_mins(1))).await;
        let clean = async {
            let most = [Integer(CLEANED_AT_ONCE as i64)];
            while store.execute(store.sql.clean.clone(), &most).await? == CLEANED_AT_ONCE {
                sleep(Duration::from_millis(10)).await;
            }
            Ok::<_, sqlx::Error>(())
        };
        let turn = async {
            if lease.is_free().await? && lease.take().await? {
                lease.during(clean).await?;
            }
            lease.release().await
        };
        if let Err(error) = turn.await
            && !is_outage(&error)
        {
            tracing::warn!("cannot clean the inbox: {}", Printable(&error.to_string()));
        }
    }
}
