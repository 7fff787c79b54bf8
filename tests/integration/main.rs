//! rmq from the outside. What uses a `Fixture` runs on `rmq-broker`, or on the RabbitMQ in
//! `RMQ_TEST_URL`; what uses a `TestApp` needs its time travel or its faults.

mod batches;
mod breaker;
mod brokers;
mod clocks;
mod context;
mod control;
mod crashes;
mod delay;
mod discovery;
mod errors;
mod extension;
mod format;
mod formats;
mod held;
mod hostile;
mod keys;
mod kit;
mod listening;
mod manual_ack;
mod mistakes;
mod numbers;
mod ordered;
mod outages;
mod packing;
mod priorities;
mod rate;
mod requests;
mod retry;
mod retry_after;
mod routing;
mod schedules;
mod sending;
mod shutdown;
mod supervision;
mod topology;
mod types;
mod window;

use rmq_core::prelude::*;
use rmq_tests::Process;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u64,
}

/// A listener that fails on every message.
#[track_caller]
fn failing() -> Listener {
    Listener::new(|_: Message| async { Err::<(), _>(HandlerError::new("out of stock")) })
}

/// Runs `src/bin/service.rs` in the given role.
fn service(role: &str, url: &str, queue: &str, more: &[(&str, &str)]) -> Process {
    let environment = [
        &[("RMQ_URL", url), ("QUEUE", queue), ("RUST_LOG", "info")],
        more,
    ]
    .concat();
    Process::spawn(env!("CARGO_BIN_EXE_service"), &[role], &environment)
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
