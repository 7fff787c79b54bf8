//! The metrics. Each is registered when its owner is made, so a recorder must be set by then.

use std::sync::atomic::{AtomicU64, Ordering};

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};

use crate::text::Printable;

/// A counter that can also be read back, recorder or not.
pub(crate) struct Tally(Counter, AtomicU64);

impl Tally {
    pub(crate) fn add_one(&self) {
        self.0.increment(1);
        self.1.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.1.load(Ordering::Relaxed)
    }
}

pub(crate) struct ListenerMeters {
    pub(crate) handled: Tally,
    pub(crate) failed: Tally,
    pub(crate) retried: Tally,
    pub(crate) parked: Tally,
    in_flight: Gauge,
    seconds: Histogram,
}

impl ListenerMeters {
    pub(crate) fn new(listener: &str, queue: &str) -> Self {
        let labels = [("listener", label(listener)), ("queue", label(queue))];
        let tally = |name: &'static str| Tally(counter!(name, &labels), AtomicU64::new(0));
        Self {
            handled: tally("rmq_messages_handled_total"),
            failed: tally("rmq_messages_failed_total"),
            retried: tally("rmq_messages_retried_total"),
            parked: tally("rmq_messages_parked_total"),
            in_flight: gauge!("rmq_messages_in_flight", &labels),
            seconds: histogram!("rmq_handler_seconds", &labels),
        }
    }

    /// Counts a call with this many messages as in flight, and times it, until dropped.
    pub(crate) fn call(&self, messages: usize) -> impl Sized {
        struct Call<'a>(&'a ListenerMeters, f64, std::time::Instant);
        impl Drop for Call<'_> {
            fn drop(&mut self) {
                self.0.in_flight.decrement(self.1);
                self.0.seconds.record(self.2.elapsed());
            }
        }
        self.in_flight.increment(messages as f64);
        Call(self, messages as f64, std::time::Instant::now())
    }
}

/// From a publish to the broker's answer.
pub(crate) fn confirm_seconds() -> Histogram {
    histogram!("rmq_confirm_seconds")
}

pub(crate) fn reconnects(connection: &str) -> Counter {
    counter!("rmq_reconnects_total", "connection" => label(connection))
}

/// The runs of a job that succeeded, and those that failed.
pub(crate) fn job_runs(job: &str) -> [Counter; 2] {
    ["ok", "failed"]
        .map(|outcome| counter!("rmq_job_runs_total", "job" => label(job), "outcome" => outcome))
}

fn label(text: &str) -> String {
    Printable(text).to_string()
}
