//! The metrics. Each is registered when its owner is made, so a recorder must be set by then.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Unit, counter, gauge, histogram};
use metrics::{describe_counter, describe_gauge, describe_histogram};

use crate::support::text::Printable;

const HANDLED: &str = "rmq_messages_handled_total";
const FAILED: &str = "rmq_messages_failed_total";
const RETRIED: &str = "rmq_messages_retried_total";
const PARKED: &str = "rmq_messages_parked_total";
const IN_FLIGHT: &str = "rmq_messages_in_flight";
const BREAKER_OPEN: &str = "rmq_breaker_open";
const STUCK: &str = "rmq_calls_stuck";
const JOBS_STUCK: &str = "rmq_job_stuck";
const JOBS_MISSED: &str = "rmq_job_missed_total";
const HANDLER_SECONDS: &str = "rmq_handler_seconds";
const CONFIRM_SECONDS: &str = "rmq_confirm_seconds";
const RECONNECTS: &str = "rmq_reconnects_total";
const JOB_RUNS: &str = "rmq_job_runs_total";
const OUTBOX: [&str; 3] = [
    "rmq_outbox_messages",
    "rmq_outbox_held",
    "rmq_outbox_age_seconds",
];

/// Gives the recorder the help text of every metric.
pub(crate) fn describe() {
    for (name, help) in [
        (HANDLED, "Messages that a listener handled with success."),
        (FAILED, "Attempts that ended in an error, panic or timeout."),
        (RETRIED, "Failed messages that were given another attempt."),
        (PARKED, "Failed messages that went to the dead queue."),
        (RECONNECTS, "Times that a lost connection was made again."),
        (JOB_RUNS, "Runs of a scheduled job, by outcome."),
        (
            JOBS_MISSED,
            "Times that a job was found to have missed ticks.",
        ),
    ] {
        describe_counter!(name, help);
    }
    for (name, help) in [
        (IN_FLIGHT, "Messages that a listener is working on."),
        (BREAKER_OPEN, "1 while a listener's breaker is open."),
        (STUCK, "Calls that have run for rmq.stuck-after."),
        (
            OUTBOX[0],
            "Committed messages that the broker does not have yet.",
        ),
        (
            OUTBOX[1],
            "Those of them that are held, as they could not be sent.",
        ),
        (OUTBOX[2], "The age of the oldest of them."),
        (JOBS_STUCK, "1 while a job has run for rmq.stuck-after."),
    ] {
        describe_gauge!(name, help);
    }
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

    #[cfg(any(feature = "http", feature = "testing"))]
    pub(crate) fn get(&self) -> u64 {
        self.1.load(Ordering::Relaxed)
    }
}

pub(crate) struct ListenerMeters {
    pub(crate) handled: Tally,
    pub(crate) failed: Tally,
    pub(crate) retried: Tally,
    pub(crate) parked: Tally,
    pub(crate) breaker_open: Gauge,
    pub(crate) stuck: Gauge,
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
            breaker_open: gauge!(BREAKER_OPEN, &labels),
            stuck: gauge!(STUCK, &labels),
            in_flight: gauge!(IN_FLIGHT, &labels),
            seconds: histogram!(HANDLER_SECONDS, &labels),
        }
    }

    pub(crate) fn call_begins(&self, messages: usize) {
        self.in_flight.increment(messages as f64);
    }

    pub(crate) fn call_ended(&self, messages: usize, took: Duration) {
        self.in_flight.decrement(messages as f64);
        self.seconds.record(took);
    }
}

/// From a publish to the broker's answer.
pub(crate) fn confirm_seconds() -> Histogram {
    histogram!(CONFIRM_SECONDS)
}

pub(crate) fn reconnects(connection: &str) -> Counter {
    counter!(RECONNECTS, "connection" => label(connection))
}

pub(crate) struct JobMeters {
    /// The runs that succeeded, and those that failed.
    pub(crate) runs: [Counter; 2],
    pub(crate) missed: Counter,
    pub(crate) stuck: Gauge,
}

impl JobMeters {
    pub(crate) fn new(job: &str) -> Self {
        let runs = |outcome| counter!(JOB_RUNS, "job_id" => label(job), "outcome" => outcome);
        Self {
            runs: ["ok", "failed"].map(runs),
            missed: counter!(JOBS_MISSED, "job_id" => label(job)),
            stuck: gauge!(JOBS_STUCK, "job_id" => label(job)),
        }
    }
}

#[cfg(feature = "database")]
pub(crate) fn outbox(messages: u64, held: u64, seconds: f64) {
    for (name, value) in OUTBOX
        .into_iter()
        .zip([messages as f64, held as f64, seconds])
    {
        gauge!(name).set(value);
    }
}

fn label(text: &str) -> String {
    Printable(text).to_string()
}
