//! The metrics. Each is registered when its owner is made, so a recorder must be set by then.

use std::sync::atomic::{AtomicU64, Ordering};

use metrics::{Counter, Gauge, Histogram, Unit, counter, gauge, histogram};
use metrics::{describe_counter, describe_gauge, describe_histogram};

use crate::text::Printable;

const HANDLED: &str = "rmq_messages_handled_total";
const FAILED: &str = "rmq_messages_failed_total";
const RETRIED: &str = "rmq_messages_retried_total";
const PARKED: &str = "rmq_messages_parked_total";
const IN_FLIGHT: &str = "rmq_messages_in_flight";
const HANDLER_SECONDS: &str = "rmq_handler_seconds";
const CONFIRM_SECONDS: &str = "rmq_confirm_seconds";
const RECONNECTS: &str = "rmq_reconnects_total";
const JOB_RUNS: &str = "rmq_job_runs_total";

/// Gives the recorder the help text of every metric.
pub(crate) fn describe() {
    for (name, help) in [
        (HANDLED, "Messages that a listener handled with success."),
        (FAILED, "Attempts that ended in an error, panic or timeout."),
        (RETRIED, "Failed messages that were given another attempt."),
        (PARKED, "Failed messages that went to the dead queue."),
        (RECONNECTS, "Times that a lost connection was made again."),
        (JOB_RUNS, "Runs of a scheduled job, by outcome."),
    ] {
        describe_counter!(name, help);
    }
    describe_gauge!(IN_FLIGHT, "Messages that a listener is working on.");
    for (name, help) in [
        (HANDLER_SECONDS, "How long a call of a listener took."),
        (CONFIRM_SECONDS, "How long the broker took to confirm."),
    ] {
        describe_histogram!(name, Unit::Seconds, help);
    }
}

/// A counter that can also be read back, recorder or not.
pub(crate) struct Tally(Counter, AtomicU64);

impl Tally {
    pub(crate) fn add_one(&self) {
        self.0.increment(1);
        self.1.fetch_add(1, Ordering::Relaxed);
    }

    #[cfg(feature = "http")]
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
            handled: tally(HANDLED),
            failed: tally(FAILED),
            retried: tally(RETRIED),
            parked: tally(PARKED),
            in_flight: gauge!(IN_FLIGHT, &labels),
            seconds: histogram!(HANDLER_SECONDS, &labels),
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
    histogram!(CONFIRM_SECONDS)
}

pub(crate) fn reconnects(connection: &str) -> Counter {
    counter!(RECONNECTS, "connection" => label(connection))
}

/// The runs of a job that succeeded, and those that failed.
pub(crate) fn job_runs(job: &str) -> [Counter; 2] {
    ["ok", "failed"].map(|outcome| counter!(JOB_RUNS, "job" => label(job), "outcome" => outcome))
}

fn label(text: &str) -> String {
    Printable(text).to_string()
}
