//! Moves a failed message to its next wait queue, or to the dead queue.
//!
//! The caller acks the original only after its copy is confirmed and routed.

mod copy;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::connection::CallError;
use crate::message::{Message, names};
use crate::publisher::{Outgoing, Publisher, SendError};
use crate::topology::{Queue, Topology};

/// Why a message is in the dead queue: its `x-rmq-reason` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Exhausted,
    Fatal,
    Undecodable,
    DeliveryLimit,
}

impl Reason {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Fatal => "fatal",
            Self::Undecodable => "undecodable",
            Self::DeliveryLimit => "delivery-limit",
        }
    }
}

/// Where a failed message goes next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Wait(Duration),
    Dead(Reason),
}

/// A message that failed, and all that its copy records about that.
pub(crate) struct Failure<'a> {
    pub(crate) message: &'a Message,
    pub(crate) exchange: &'a str,
    pub(crate) routing_key: &'a str,
    pub(crate) listener: &'a str,
    /// From 1.
    pub(crate) attempt: u32,
    pub(crate) error: &'a str,
}

/// The attempt that `message` is about to have, from 1. A count that makes no sense is none.
pub(crate) fn attempt(message: &Message) -> u32 {
    let count = message
        .header(names::RETRY_COUNT)
        .and_then(|count| count.as_i64());
    count.unwrap_or(0).clamp(0, i32::MAX.into()) as u32 + 1
}

/// The exchange and key that `message` was first sent with, given those it has just come by.
pub(crate) fn original_route<'a>(
    message: &'a Message,
    exchange: &'a str,
    routing_key: &'a str,
) -> (&'a str, &'a str) {
    // Only the default exchange brings a copy back; by any other, the headers are someone else's.
    let original = |name| message.text_header(name).filter(|_| exchange.is_empty());
    (original(names::ORIGINAL_EXCHANGE).zip(original(names::ORIGINAL_KEY)))
        .unwrap_or((exchange, routing_key))
}

/// A copy, and the queue that it is for.
pub(crate) struct Placement {
    pub(crate) fate: Fate,
    pub(crate) queue: Queue,
    copy: Message,
}

impl Placement {
    /// Makes the copy of a message from the queue `work`.
    pub(crate) fn new(work: &str, failure: &Failure<'_>, fate: Fate, frame_max: usize) -> Self {
        let reason = match fate {
            Fate::Dead(reason) => reason,
            Fate::Wait(delay) => match failure.wait_copy(frame_max) {
                Some(copy) => {
                    return Self {
                        fate,
                        queue: Queue::wait(work, delay),
                        copy,
                    };
                }
                None => Reason::Exhausted,
            },
        };
        let copy = failure.dead_copy(reason, frame_max);
        Self {
            fate: Fate::Dead(reason),
            queue: Queue::dead(work),
            copy,
        }
    }

    /// One try at placing the copy; if `declare`, a missing queue is declared first.
    pub(crate) async fn place(
        &self,
        publisher: &Arc<Publisher>,
        declare: bool,
    ) -> Result<(), Unplaced> {
        let send = || publisher.publish(Outgoing::to_queue(&self.queue.name, self.copy.clone()));
        match send().await {
            Err(SendError::Unroutable(_)) if declare => {
                let link = publisher.connector.current().ok_or_else(CallError::lost)?;
                Topology::of_queue(self.queue.clone())
                    .declare(&link)
                    .await?;
                send().await.map_err(Unplaced::Send)
            }
            Err(SendError::Unroutable(_)) => Err(Unplaced::Missing(self.queue.to_string())),
            result => result.map_err(Unplaced::Send),
        }
    }
}

/// Why a copy is not in its queue.
pub(crate) enum Unplaced {
    Missing(String),
    Declare(CallError),
    Send(SendError),
}

impl From<CallError> for Unplaced {
    fn from(error: CallError) -> Self {
        Self::Declare(error)
    }
}

impl fmt::Display for Unplaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(queue) => write!(f, "declaring is off, so create the {queue}"),
            Self::Declare(error) => error.fmt(f),
            Self::Send(error) => error.fmt(f),
        }
    }
}
