//! The ways in which a send can fail.

use std::fmt;

/// Why a send did not succeed. Only [`OutcomeUnknown`](Self::OutcomeUnknown) and
/// [`Refused`](Self::Refused) leave room for the message to be in a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError {
    /// No queue is bound for the routing key, or the exchange or queue does not exist.
    Unroutable(String),
    /// The broker said no: a queue is full, or the account lacks permission. If the message was
    /// routed to several queues, those that were not full have it.
    Refused(String),
    /// The message never left this process, and never will.
    NotSent(String),
    /// The message left but was not confirmed in time. It may have arrived, or may yet.
    OutcomeUnknown(String),
    /// The message cannot be sent as it is: too large, a name too long, or not serialisable.
    Invalid(String),
}

impl SendError {
    /// Whether the broker was out of reach, rather than the message at fault.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::NotSent(_) | Self::OutcomeUnknown(_))
    }

    /// As a span's `error.type`.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Unroutable(_) => "unroutable",
            Self::Refused(_) => "refused",
            Self::NotSent(_) => "not_sent",
            Self::OutcomeUnknown(_) => "outcome_unknown",
            Self::Invalid(_) => "invalid",
        }
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unroutable(why) => write!(f, "the message is unroutable: {why}"),
            Self::Refused(why) => write!(f, "the broker refused the message: {why}"),
            Self::NotSent(why) => write!(f, "the message was not sent: {why}"),
            Self::OutcomeUnknown(why) => {
                write!(
                    f,
                    "the outcome is unknown, and the message may still arrive: {why}"
                )
            }
            Self::Invalid(why) => write!(f, "the message is invalid: {why}"),
        }
    }
}

impl std::error::Error for SendError {}
