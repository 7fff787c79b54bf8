//! Dead letters and counts, over AMQP alone, for the command line, the console and the test kit.
//!
//! `sweep` goes through a dead queue on the broker; `report` chooses, groups and describes.
//! `lease` keeps rmq's queues from expiring.

mod dead_letter;
pub(crate) mod lease;
mod lock;
#[cfg(any(feature = "cli", feature = "http"))]
pub(crate) mod named;
#[cfg(any(feature = "cli", feature = "http"))]
pub(crate) mod report;
#[cfg(any(feature = "cli", feature = "http", feature = "testing"))]
pub(crate) mod sweep;

pub use dead_letter::DeadLetter;
