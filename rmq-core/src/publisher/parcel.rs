//! One message on its way out, shared between its sender and the lane that carries it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use super::SendError;
use crate::connection::Returned;
use crate::message::{Message, check_short, names, size};

/// A message with its address, as a [`SendInterceptor`](crate::SendInterceptor) sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outgoing {
    /// The exchange; empty when the message goes straight to a queue.
    pub exchange: String,
    /// The routing key, or the queue's name.
    pub routing_key: String,
    /// The body and properties.
    pub message: Message,
    /// Whether reaching no queue is an error.
    pub(crate) mandatory: bool,
    /// For a request: until when its reply is awaited.
    pub(crate) reply_by: Option<Instant>,
}

impl Outgoing {
    pub(crate) fn new(exchange: String, routing_key: String, message: Message) -> Self {
        Self {
            exchange,
            routing_key,
            message,
            mandatory: true,
            reply_by: None,
        }
    }

    pub(crate) fn to_queue(queue: &str, message: Message) -> Self {
        Self::new(String::new(), queue.to_owned(), message)
    }

    /// Refuses what would panic in lapin or cost the connection.
    pub(crate) fn check(&self, frame_max: usize) -> Result<(), String> {
        self.message.flaw.clone().map_or(Ok(()), Err)?;
        check_short("exchange name", &self.exchange)?;
        check_short("queue name or routing key", &self.routing_key)?;
        match size::header_frame(&self.message.properties) {
            size if size > frame_max => Err(format!(
                "its headers and properties take {size} bytes, and a frame holds {frame_max}"
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn no_route(&self) -> SendError {
        let Self {
            exchange,
            routing_key,
            ..
        } = self;
        SendError::Unroutable(match exchange.as_str() {
            "" => format!("there is no queue {routing_key:?}"),
            _ => format!(
                "no queue is bound to the exchange {exchange:?} for the key {routing_key:?}"
            ),
        })
    }

    /// Whether `returned` could be this message.
    pub(super) fn resembles(&self, returned: &Returned) -> bool {
        self.message.properties.message_id() == returned.properties.message_id()
            && self.routing_key == returned.routing_key
            && self.message.body == returned.body
    }

    /// Whether `returned` has this message's headers and no others, `BCC` apart.
    pub(super) fn has_headers_of(&self, returned: &Returned) -> bool {
        let [ours, theirs] = [&*self.message.properties, &returned.properties].map(|properties| {
            properties
                .headers()
                .iter()
                .flatten()
                .filter(|(name, _)| name.as_str() != names::BCC)
        });
        ours.eq(theirs)
    }
}

const HANDED_OVER: u8 = 1;
const ABANDONED: u8 = 2;

/// The lane and the sender race to set their flag, and the loser sees the winner's. So a
/// message that is reported as not sent is never handed to the connection afterwards.
pub(super) struct Parcel {
    pub(super) outgoing: Outgoing,
    flags: AtomicU8,
}

impl Parcel {
    pub(super) fn new(outgoing: Outgoing) -> Self {
        Self {
            outgoing,
            flags: AtomicU8::new(0),
        }
    }

    /// The lane's move; false if the sender has already given up.
    pub(super) fn hand_over(&self) -> bool {
        self.flags.fetch_or(HANDED_OVER, Ordering::AcqRel) & ABANDONED == 0
    }

    /// The sender's move; true if the message may have left.
    pub(super) fn abandon(&self) -> bool {
        self.flags.fetch_or(ABANDONED, Ordering::AcqRel) & HANDED_OVER != 0
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.flags.load(Ordering::Acquire) & ABANDONED != 0
    }
}

/// A parcel as its lane holds it.
pub(super) struct Entry {
    pub(super) parcel: Arc<Parcel>,
    pub(super) outcome: oneshot::Sender<Result<(), SendError>>,
    /// Held until the lane is done, not until the sender gives up: lapin has a copy till then.
    pub(super) _room: OwnedSemaphorePermit,
    /// An earlier attempt went unanswered, so the message may be in a queue already.
    pub(super) maybe_delivered: bool,
}

impl Entry {
    pub(super) fn resolve(self, outcome: Result<(), SendError>) {
        let outcome = outcome.map_err(|error| match self.maybe_delivered {
            true => SendError::OutcomeUnknown(format!("one attempt had no answer, then {error}")),
            false => error,
        });
        // The sender may have stopped waiting.
        let _ = self.outcome.send(outcome);
    }
}
