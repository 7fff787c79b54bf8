//! An in-memory AMQP 0-9-1 broker that behaves as RabbitMQ 4.2 does, for tests and local work.
//!
//! Any AMQP client connects to it over TCP. A test can also look into its queues, skip time, and
//! make it fail. It keeps nothing on disk and is no production broker.
//!
//! The `management` feature adds RabbitMQ's management HTTP API, definitions files and a web page.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), rmq_broker::Error> {
//! let broker = rmq_broker::Broker::start().await?;
//! let url = broker.url(); // for the client under test
//! assert!(url.starts_with("amqp://guest:guest@127.0.0.1:"));
//!
//! broker.advance(std::time::Duration::from_secs(3600)); // an hour of TTLs, at once
//! assert!(broker.queues().is_empty());
//! # Ok(())
//! # }
//! ```

// Imports point one way: broker → management → server → engine → model → wire.
mod broker;
mod builder;
mod engine;
mod error;
#[cfg(test)]
mod fuzzing;
#[cfg(feature = "management")]
mod management;
mod model;
mod server;
mod wire;

pub use broker::Broker;
pub use builder::Builder;
pub use engine::{ConnectionInfo, Message, QueueInfo};
pub use error::Error;
