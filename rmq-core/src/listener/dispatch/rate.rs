//! `rate`: spaces a replica's calls by its share of the whole.
//!
//! The broker counts the queue's consumers, and each takes an even share. That needs no queue and
//! no publishing, so it holds under an alarm too. A replica that cannot count stops calling.

use std::time::Duration;

use crate::support::clock::Time;

const RECOUNT: Duration = Duration::from_millis(200);
/// A count that is older than this is not acted on.
const STALE: Duration = Duration::from_secs(1);
/// A replica that joins others waits until they have all counted it.
const JOINING: Duration = Duration::from_millis(250);
/// A call that begins late by no more than this does not delay those after it.
const SLACK: Duration = Duration::from_millis(20);

pub(super) struct Rate {
    /// The time between two calls, over all replicas.
    interval: Duration,
    replicas: u32,
    /// When the consumers were last counted, on this subscription.
    counted: Option<Time>,
    counting: bool,
    /// When the last call was due.
    last: Time,
    not_before: Time,
}

impl Rate {
    pub(super) fn new(interval: Duration) -> Self {
        Self {
            interval,
            replicas: 1,
            counted: None,
            counting: false,
            last: Time::ZERO,
            not_before: Time::ZERO,
        }
    }

    pub(super) fn subscribed(&mut self) {
        (self.counted, self.counting) = (None, false);
    }

    pub(super) fn is_counting(&self) -> bool {
        self.counting
    }

    /// Whether the consumers are to be counted now.
    pub(super) fn begins_count(&mut self, now: Time) -> bool {
        let is_due = !self.counting && self.counted.is_none_or(|at| at + RECOUNT <= now);
        self.counting |= is_due;
        is_due
    }

    pub(super) fn counted(&mut self, consumers: u32, now: Time) {
        // None stands for a queue that was too busy to answer.
        if consumers > 0 {
            self.replicas = consumers;
        }
        if self.counted.is_none() && self.replicas > 1 {
            self.not_before = now + JOINING;
        }
        (self.counted, self.counting) = (Some(now), false);
    }

    /// When the next call may begin; `None` until there is a fresh count.
    pub(super) fn due(&self, now: Time) -> Option<Time> {
        self.counted.filter(|at| now < *at + STALE)?;
        Some(self.slot())
    }

    /// Takes the next slot, and gives when that is.
    pub(super) fn take(&mut self, now: Time) -> Time {
        let slot = self.slot();
        self.last = if slot + SLACK < now { now } else { slot };
        self.last
    }

    fn slot(&self) -> Time {
        (self.last + self.interval * self.replicas).max(self.not_before)
    }
}
