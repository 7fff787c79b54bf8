//! RabbitMQ's management HTTP API, its definitions files, and a web page on top of them.
//!
//! A request passes `server`, `access` and `routes` to a function in `api`, which runs with the
//! engine locked.

mod access;
mod api;
mod call;
mod definitions;
mod fields;
mod listing;
mod page;
mod properties;
mod refusal;
mod routes;
mod server;

pub(crate) use definitions::import_file;
pub(crate) use server::serve;
