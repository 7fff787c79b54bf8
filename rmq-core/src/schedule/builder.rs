//! A job as it was written, by `#[scheduled]` or by hand.

use std::any::type_name;
use std::time::Duration;

use crate::config::options::{Written, exact};
use crate::handler::{Callable, Extractor, JobFn, JobOutput, Origin};

/// What `#[scheduled]` says, said at run time. Each method is the option of the same name.
///
/// ```
/// # use rmq_core::prelude::*;
/// let report = |tick: Tick| async move { println!("report {}", tick.count()) };
/// let app = App::new().register(Job::new(report).cron("0 0 18 * * MON-FRI").zone("Asia/Seoul"));
/// ```
#[derive(Clone)]
#[must_use = "a job does nothing until it is registered"]
pub struct Job {
    pub(super) origin: Origin,
    pub(super) callable: Callable,
    pub(super) options: Written,
}

impl Job {
    /// A job that calls `function`. It needs one of `fixed_rate`, `fixed_delay` and `cron`.
    #[track_caller]
    pub fn new<F: JobFn<E, Output: JobOutput>, E: Extractor>(function: F) -> Self {
        Self::of(
            type_name::<F>(),
            Callable::job(move |extractors| function.call(extractors)),
        )
    }

    #[track_caller]
    pub(crate) fn of(path: &str, callable: Callable) -> Self {
        Self {
            origin: Origin::here(path),
            callable,
            options: Written::new(),
        }
    }

    /// Sets an option from text, which may hold `${key:default}` placeholders.
    pub fn option(mut self, name: &str, value: impl ToString) -> Self {
        self.options.insert(name.to_owned(), value.to_string());
        self
    }

    /// Runs at this interval, from start to start.
    pub fn fixed_rate(self, period: Duration) -> Self {
        self.option("fixed_rate", exact(period))
    }

    /// Runs at this interval, from the end of one run to the start of the next.
    pub fn fixed_delay(self, delay: Duration) -> Self {
        self.option("fixed_delay", exact(delay))
    }

    /// Runs when this six-field expression matches; `"-"` turns the job off.
    pub fn cron(self, expression: &str) -> Self {
        self.option("cron", expression)
    }

    /// The IANA time zone of `cron`, instead of the machine's.
    pub fn zone(self, zone: &str) -> Self {
        self.option("zone", zone)
    }

    /// Waits this long after start-up before the first run.
    pub fn initial_delay(self, delay: Duration) -> Self {
        self.option("initial_delay", exact(delay))
    }

    /// Runs on one replica of the service only.
    pub fn singleton(self, on: bool) -> Self {
        self.option("singleton", on)
    }

    /// Runs once, late, for the ticks that were missed.
    pub fn catch_up(self, on: bool) -> Self {
        self.option("catch_up", on)
    }

    /// Names the job in the log, and among replicas, instead of the function's path.
    pub fn id(self, id: impl ToString) -> Self {
        self.option("id", id)
    }
}
