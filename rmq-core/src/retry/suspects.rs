//! Decides how a redelivered message is run, given the deaths that the quarantine has recorded.
//!
//! A killer's first death leaves nothing but `redelivered`. Its second happens under a marker that
//! names no message. From then on redelivered messages are suspects, and each is run alone under
//! a marker that names it. The one that dies twice so is parked.

use std::collections::HashMap;
use std::time::Duration;

use crate::message::{Envelope, Fingerprint, names};
use crate::support::clock::Time;

/// How long a process must have lived before its death can be blamed on a message.
const PROBATION: Duration = Duration::from_secs(3);
const DEATHS_ALONE: u32 = 2;
/// A killer is among the first to come back, as those before it had mostly been acked. Without a
/// bound, a whole queue that a crashed broker had flagged would be run one message at a time.
const SUSPECTS: usize = 500;

/// What the markers that have come back say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    /// A process died under a marker that names no message, and this is news.
    pub(crate) unexplained: bool,
    /// How often each message has died alone.
    pub(crate) deaths: HashMap<Fingerprint, u32>,
}

impl Evidence {
    /// Adds another reading. Either may have missed the markers that a replica was reading.
    pub(super) fn add(&mut self, other: Self) {
        self.unexplained |= other.unexplained;
        for (suspect, deaths) in other.deaths {
            let known = self.deaths.entry(suspect).or_default();
            *known = deaths.max(*known);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ruling {
    /// It may run beside others, under a marker that names none of them.
    Run,
    /// It must run alone, and not before this time.
    Alone(Fingerprint, Time),
}

pub(crate) struct Suspects {
    started: Time,
    /// How many more are suspects: of the messages that come back in place, and of those that were
    /// renewed on the way and so come last.
    left: [usize; 2],
    /// How many messages can be in calls at once.
    in_hand: usize,
    deaths: HashMap<Fingerprint, u32>,
}

impl Suspects {
    pub(crate) fn new(in_hand: usize, now: Time) -> Self {
        Self {
            started: now,
            left: [0; 2],
            in_hand,
            deaths: HashMap::new(),
        }
    }

    /// The application has started. What fails next, in its `main`, is no message's doing.
    pub(crate) fn started(&mut self, now: Time) {
        self.started = now;
    }

    pub(crate) fn learn(&mut self, evidence: Evidence) {
        if evidence.unexplained {
            self.left = [SUSPECTS + self.in_hand; 2];
        }
        self.deaths = evidence.deaths;
    }

    /// After a death, until when this process should take no messages: it may be failing to start.
    pub(crate) fn probation(&self) -> Option<Time> {
        (self.left[0] > 0).then_some(self.started + PROBATION)
    }

    pub(crate) fn rule(&self, redelivered: &Envelope) -> Ruling {
        let left = self.left[way_back(redelivered)];
        if left == 0 && self.deaths.is_empty() {
            return Ruling::Run;
        }
        let fingerprint = redelivered.fingerprint();
        match self.deaths.get(&fingerprint) {
            None if left == 0 => Ruling::Run,
            // A process that dies by itself, always at the same age, does not live to its last run.
            Some(1) => Ruling::Alone(fingerprint, self.started + 2 * PROBATION),
            _ => Ruling::Alone(fingerprint, self.started + PROBATION),
        }
    }

    /// A suspect's turn has come. Gives whether it is to be parked instead of run.
    pub(crate) fn convicts(&mut self, suspect: &Envelope) -> bool {
        let left = &mut self.left[way_back(suspect)];
        *left = left.saturating_sub(1);
        let guilty = self.deaths.get(&suspect.fingerprint()) >= Some(&DEATHS_ALONE);
        if guilty {
            self.left = [0; 2];
        }
        guilty
    }

    /// A suspect has survived, or is parked. Gives whether the quarantine has deaths to its name.
    pub(crate) fn forget(&mut self, suspect: Fingerprint) -> bool {
        self.deaths.remove(&suspect).is_some()
    }
}

fn way_back(envelope: &Envelope) -> usize {
    envelope.header(names::REDELIVERED).is_some().into()
}
