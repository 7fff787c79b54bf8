//! Operating a service: the `rmq` command, health, metrics and the console.

mod access;
mod check;
mod console;
mod dead;
mod exact;
mod health;
mod kit;
mod long_queues;
mod metrics;
mod page;
mod send;
mod support;
