//! The things that a broker holds, one file to an AMQP noun, each with the rules that concern
//! it alone. What touches several of them is the engine's.

pub(crate) mod arguments;
pub(crate) mod backlog;
pub(crate) mod channel;
pub(crate) mod confirms;
pub(crate) mod connection;
pub(crate) mod consumer;
pub(crate) mod content;
pub(crate) mod death;
pub(crate) mod equivalence;
pub(crate) mod exception;
pub(crate) mod exchange;
mod headers;
pub(crate) mod ids;
pub(crate) mod memory;
pub(crate) mod message;
pub(crate) mod queue;
pub(crate) mod timers;
mod topic;
pub(crate) mod user;
pub(crate) mod vhost;
