//! Tells an outage of what a handler depends on from messages that are bad.
//!
//! When enough different messages fail in a row it opens: calls slow to probes, and their failures
//! cost no attempts. One success closes it. A message that was failing before that success has
//! shown itself to be bad, and never opens it again.

use std::time::Duration;

use crate::support::clock::Time;

const MINUTE: Duration = Duration::from_secs(60);
/// It cannot be sure that this is an outage, so from then on failures count again.
const PATIENCE: Duration = Duration::from_mins(65);
/// The time between probes, until it has been open for so long.
const PROBES: [(Duration, Duration); 4] = [
    (Duration::from_mins(3), Duration::from_millis(200)),
    (Duration::from_mins(10), Duration::from_secs(1)),
    (PATIENCE, Duration::from_secs(5)),
    (Duration::MAX, Duration::from_millis(200)),
];

/// What has happened since the breaker opened.
#[derive(Clone, Debug)]
pub(crate) struct Outage {
    pub(crate) lasted: Duration,
    pub(crate) failures: u64,
    pub(crate) error: String,
}

impl Outage {
    /// Whether failures still cost no attempts.
    pub(crate) fn spares(&self) -> bool {
        self.lasted < PATIENCE
    }
}

struct Open {
    since: Time,
    next_probe: Time,
    next_summary: Time,
    outage: Outage,
}

pub(crate) struct Breaker {
    threshold: Option<u16>,
    last_success: Time,
    last_stamp: Time,
    /// When each message of the current run of failures first failed, which tells them apart.
    run: Vec<Time>,
    open: Option<Open>,
    /// The most calls at once. Each success adds one.
    allowed: usize,
}

impl Breaker {
    pub(crate) fn new(threshold: Option<u16>) -> Self {
        Self {
            threshold,
            last_success: Time::ZERO,
            last_stamp: Time::ZERO,
            run: Vec::new(),
            open: None,
            allowed: usize::MAX,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(crate) fn allowed(&self) -> usize {
        self.allowed
    }

    /// The earliest that the next call may begin.
    pub(crate) fn next_probe(&self) -> Time {
        self.open.as_ref().map_or(Time::ZERO, |o| o.next_probe)
    }

    pub(crate) fn call_begins(&mut self, now: Time) {
        if let Some(open) = &mut self.open {
            let mut stages = PROBES.iter();
            let stage = stages.find(|(until, _)| now - open.since < *until);
            open.next_probe = now + stage.map_or(MINUTE, |(_, pause)| *pause);
        }
    }

    /// Gives the outage that this has ended, if any.
    pub(crate) fn succeeded(&mut self, now: Time) -> Option<Outage> {
        self.last_success = now.max(self.last_stamp);
        self.run.clear();
        self.allowed = self.allowed.saturating_add(1);
        let open = self.open.take()?;
        self.allowed = 1;
        Some(Outage {
            lasted: now - open.since,
            ..open.outage
        })
    }

    /// Stamps a message's first failure, and gives the outage if this failure is part of one.
    pub(crate) fn failed(
        &mut self,
        first_failed: &mut Option<Time>,
        error: &str,
        now: Time,
    ) -> Option<&Outage> {
        let first_failed = *first_failed.get_or_insert_with(|| {
            // A header holds whole microseconds.
            let now = Time::from_micros(now.max(self.last_stamp).as_micros() as u64);
            self.last_stamp = now + Duration::from_micros(1);
            self.last_stamp
        });
        if self.open.is_none() {
            let threshold = self.threshold?;
            if first_failed > self.last_success && !self.run.contains(&first_failed) {
                self.run.push(first_failed);
            }
            if self.run.len() < threshold.into() {
                return None;
            }
        }
        let open = self.open.get_or_insert_with(|| Open {
            since: now,
            next_probe: now + PROBES[0].1,
            next_summary: now + MINUTE,
            outage: Outage {
                lasted: Duration::ZERO,
                failures: 0,
                error: String::new(),
            },
        });
        open.outage.lasted = now - open.since;
        open.outage.failures += 1;
        error.clone_into(&mut open.outage.error);
        Some(&open.outage)
    }

    /// The outage so far, once a minute while probes fail.
    pub(crate) fn summary(&mut self, now: Time) -> Option<Outage> {
        let open = self.open.as_mut().filter(|open| open.next_summary <= now)?;
        open.next_summary = now + MINUTE;
        Some(open.outage.clone())
    }
}
