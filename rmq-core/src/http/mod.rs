//! Health, metrics and the console, on `rmq.http` or in a router of your own.
//!
//! | Path | |
//! |---|---|
//! | `/health/live`, `/health/ready` | open to all |
//! | `/metrics` | open to all, in Prometheus's text format |
//! | `/console` | shows payloads and changes things, so [`Access`] guards it |
//!
//! See [`App::start_with_router`](crate::App::start_with_router).

mod access;
mod console;
mod health;
mod metrics;
mod server;

use std::sync::Arc;

use axum::Router;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use access::Access;
pub(crate) use metrics::install_recorder;
pub(crate) use server::Server;

use crate::handler::Services;
use crate::listener::{Container, Listeners};
use crate::schedule::Runner;
use crate::topology::Topology;

/// The parts of an application that its routes report on and control.
pub(crate) struct Service {
    pub(crate) services: Arc<Services>,
    pub(crate) containers: Vec<Arc<Container>>,
    pub(crate) jobs: Vec<Arc<Runner>>,
    pub(crate) listeners: Listeners,
    pub(crate) topology: Arc<Topology>,
    /// Cancelled when the application begins to shut down.
    pub(crate) stopping: CancellationToken,
    /// Work that a shutdown waits for.
    pub(crate) awaited: TaskTracker,
}

pub(crate) fn router(service: Service, access: Access) -> Router {
    let service = Arc::new(service);
    health::routes(service.clone())
        .merge(metrics::routes())
        .merge(console::routes(service, access))
}
