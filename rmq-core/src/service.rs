//! The parts of a running application, which it shares with its routes and its background work.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::Error;
use crate::handler::Services;
use crate::listener::{Container, Listeners};
use crate::schedule::Runner;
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
    pub(crate) failure: Arc<OnceLock<Error>>,
}
