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

use axum::Router;

pub use access::Access;
pub(crate) use metrics::install_recorder;
pub(crate) use server::Server;

use crate::service::Service;

/// `services` has one for each broker, the default one first.
pub(crate) fn router(services: &[Service], access: Access) -> Router {
    health::routes(services.into())
        .merge(metrics::routes())
        .merge(console::routes(services, access))
}
