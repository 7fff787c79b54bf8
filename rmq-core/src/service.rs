//! The parts of a running application, which it shares with its routes and its background work.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::contract::Contract;
use crate::error::Error;
use crate::handler::Services;
use crate::listener::{Container, Listeners};
use crate::schedule::Runner;
use crate::template::RabbitTemplate;
use crate::topology::Topology;

#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) services: Arc<Services>,
    pub(crate) containers: Vec<Arc<Container>>,
    pub(crate) jobs: Vec<Arc<Runner>>,
    pub(crate) listeners: Listeners,
    pub(crate) topology: Arc<Topology>,
    /// Cancelled when the application begins to shut down.
    pub(crate) stopping: CancellationToken,
    /// The schedules and the console's replays, which a shutdown waits for.
    pub(crate) awaited: TaskTracker,
    /// Why a start that went on in the background has failed.
    pub(crate) failure: Arc<SetOnce<Error>>,
    pub(crate) database: Option<Arc<dyn Upkeep>>,
    #[cfg_attr(
        not(feature = "http"),
        allow(dead_code, reason = "it is for the console")
    )]
    pub(crate) contract: Arc<Contract>,
}

/// What an application needs of its database, whichever that is.
#[async_trait]
pub(crate) trait Upkeep: Send + Sync {
    fn attach(&self, rabbit: &RabbitTemplate);

    /// Returns once the tables are there and the relay runs.
    async fn start(&self, services: &Arc<Services>) -> Result<(), Error>;

    /// Relays what it quickly can of what has been committed.
    async fn stop(&self);

    #[cfg(feature = "http")]
    fn backlog(&self) -> Backlog;

    /// How many sends there have been, if the relay has nothing to do.
    #[cfg(feature = "testing")]
    async fn sends_if_relayed(&self, services: &Services) -> Option<u64>;
}

/// The outbox when it was last counted.
#[cfg(any(feature = "database", feature = "http"))]
#[derive(Clone, Default, serde::Serialize)]
pub(crate) struct Backlog {
    pub(crate) messages: u64,
    pub(crate) held: u64,
    /// Of the oldest, in seconds.
    pub(crate) age: f64,
    pub(crate) oldest_held: Vec<HeldMessage>,
    /// Why the database is out of reach.
    pub(crate) down: Option<String>,
}

#[cfg(any(feature = "database", feature = "http"))]
#[derive(Clone, serde::Serialize)]
#[cfg_attr(
    not(feature = "database"),
    allow(dead_code, reason = "only a database has any")
)]
pub(crate) struct HeldMessage {
    pub(crate) row: i64,
    pub(crate) exchange: String,
    pub(crate) routing_key: String,
    pub(crate) error: String,
}
