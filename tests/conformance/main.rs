//! Checks that `rmq-broker` behaves as RabbitMQ does.
//!
//! A test of behaviour runs on a broker of its own, and again on the RabbitMQ in `RMQ_TEST_URL`
//! if that is set. The differential test cannot run without one, and is ignored unless asked for.

mod client;
mod differential;
mod faults;
mod handshake;
mod limits;
mod management;
mod messages;
mod routing;
mod target;
mod time;
mod with_lapin;
