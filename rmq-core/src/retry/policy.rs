//! Decides what becomes of a message that has failed.

use std::time::Duration;

use crate::message::{Envelope, names};

/// Why a message is in the dead queue: its `x-rmq-reason` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Exhausted,
    Fatal,
    Undecodable,
    Crashed,
    /// A delayed message had no route when it was due.
    Unroutable,
}

impl Reason {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Fatal => "fatal",
            Self::Undecodable => "undecodable",
            Self::Crashed => "crashed",
            Self::Unroutable => "unroutable",
        }
    }
}

/// How an attempt failed. It is plain data, so none of a user's code runs where it goes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub(crate) error: String,
    /// Why no retry can help, if none can.
    pub(crate) hopeless: Option<Reason>,
    /// The wait that the function asked for.
    pub(crate) wait: Option<Duration>,
    /// The breaker was open, so this does not count as an attempt.
    pub(crate) spared: bool,
}

impl Failure {
    pub(crate) fn new(hopeless: Option<Reason>, error: impl Into<String>) -> Self {
        Self {
            error: error.into(),
            hopeless,
            wait: None,
            spared: false,
        }
    }
}

/// Where a message goes next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    /// One of the listener's own waits.
    Wait(Duration),
    /// Any wait, through the queues of delayed sends.
    Delay(Duration),
    /// The back of its own queue.
    Back,
    Dead(Reason),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub(crate) waits: Vec<Duration>,
    /// How many more times the last wait is served.
    pub(crate) repeats: u32,
    /// A failed message waits in this process rather than on the broker.
    pub(crate) in_place: bool,
    /// The last wait is repeated for as long as it takes.
    pub(crate) hold: bool,
    /// How many messages in a row must fail to open the breaker.
    pub(crate) breaker: Option<u16>,
}

impl Policy {
    pub(crate) fn retries(&self) -> u32 {
        self.repeats.saturating_add(self.waits.len() as u32)
    }

    /// How long a message waits in all before it is parked.
    pub(crate) fn total_wait(&self) -> Duration {
        let repeated = self.waits.last().map(|last| *last * self.repeats);
        self.waits.iter().copied().chain(repeated).sum()
    }

    /// Why the message gets no more attempts, however many it has left.
    pub(crate) fn hopeless(envelope: &Envelope, failure: &Failure) -> Option<Reason> {
        // A caller that is told of the failure must not have its request succeed afterwards.
        let told = waiting_caller(envelope).map(|_| Reason::Exhausted);
        failure.hopeless.or(told)
    }

    pub(crate) fn fate(&self, envelope: &Envelope, failure: &Failure) -> Fate {
        if let Some(reason) = Self::hopeless(envelope, failure) {
            return Fate::Dead(reason);
        }
        if failure.spared {
            return failure.wait.map_or(Fate::Back, Fate::Delay);
        }
        let last = self
            .waits
            .last()
            .filter(|_| self.hold || envelope.attempt() <= self.retries());
        match self.waits.get(envelope.attempt() as usize - 1).or(last) {
            Some(wait) => failure.wait.map_or(Fate::Wait(*wait), Fate::Delay),
            None => Fate::Dead(Reason::Exhausted),
        }
    }

    /// The listener's own wait that best stands in for `wanted`: no shorter, if it has one so long.
    pub(crate) fn nearest_wait(&self, wanted: Duration) -> Option<Duration> {
        let waits = self.waits.iter().copied();
        (waits.clone().filter(|wait| *wait >= wanted).min()).or(waits.max())
    }
}

/// The reply address of a request whose caller understands an error for an answer.
pub(crate) fn waiting_caller(envelope: &Envelope) -> Option<&str> {
    envelope
        .header(names::ACCEPTS_ERRORS)
        .and(envelope.message().reply_to())
}
