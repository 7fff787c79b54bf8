//! Operating a service: the `rmq` command, health, metrics and the console.

mod access;
mod brokers;
mod check;
mod console;
mod dead;
mod exact;
mod health;
mod kit;
mod letters_page;
mod long_queues;
mod mend;
mod metrics;
mod page;
mod send;
mod support;
