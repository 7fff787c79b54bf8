//! Puts the copy of a message where its fate says.

use std::fmt;
use std::sync::Arc;

use flate2::Compression;

use super::copy::{Copier, renewed_letter};
use super::{Failure, Fate, Reason};
use crate::amqp::CallError;
use crate::client::{Client, Outgoing, Publisher, SendError};
use crate::message::{Envelope, Message};
use crate::topology::{Class, Queue};

/// A copy, and the queue that it is for.
pub(crate) struct Placement {
    pub(crate) fate: Fate,
    pub(crate) queue: Queue,
    /// The wait queue for other priorities, should that for high ones be missing and stay so.
    fallback: Option<Queue>,
    copy: Message,
    /// The broker's refusal of the copy, even when compressed.
    too_large: Option<String>,
}

impl Placement {
    /// The copy of a message that has failed. `message` is the envelope's, perhaps with a trace.
    pub(crate) fn of_failure(
        envelope: &Envelope,
        message: &Message,
        (listener, failure): (&str, &Failure),
        fate: Fate,
        frame_max: usize,
    ) -> Self {
        let (copier, work) = (Copier::new(envelope, message, frame_max), envelope.queue());
        let retry = |queue: Queue| {
            let copy = copier.retry(failure, fate)?;
            Some(Self::new(fate, queue, copy))
        };
        let (retry, reason) = match fate {
            Fate::Dead(reason) => (None, reason),
            Fate::Wait(wait) => {
                let [normal, high] = Class::ALL.map(|class| Queue::wait(work, wait, class));
                let placement = match Class::of(message) {
                    Class::High if high.check().is_ok() => retry(high).map(|placement| Self {
                        fallback: Some(normal),
                        ..placement
                    }),
                    _ => retry(normal),
                };
                (placement, Reason::Exhausted)
            }
            Fate::Delay(_) | Fate::Back => (retry(Queue::new(work)), Reason::Exhausted),
        };
        let dead = || copier.dead(failure, reason, listener);
        retry.unwrap_or_else(|| Self::new(Fate::Dead(reason), Queue::dead(work), dead()))
    }

    fn new(fate: Fate, queue: Queue, copy: Message) -> Self {
        let (fallback, too_large) = (None, None);
        Self {
            fate,
            queue,
            fallback,
            copy,
            too_large,
        }
    }

    /// Sends a message that has not failed to the back of its queue, if that can be done now.
    pub(crate) async fn renew(
        envelope: &Envelope,
        publisher: &Arc<Publisher>,
        frame_max: usize,
    ) -> bool {
        let copy = Copier::new(envelope, envelope.message(), frame_max).renewed();
        send_now(envelope.queue(), copy, publisher).await
    }

    /// The same for a letter in a dead queue.
    pub(crate) async fn renew_letter(
        queue: &str,
        letter: &Message,
        publisher: &Arc<Publisher>,
        frame_max: usize,
    ) -> bool {
        send_now(queue, renewed_letter(letter, frame_max), publisher).await
    }

    pub(crate) fn outgoing(&self) -> Outgoing {
        Outgoing::to_queue(&self.queue.name, self.copy.clone())
    }

    /// One try at placing the copy; if `declare`, a missing wait or dead queue is declared first.
    pub(crate) async fn place(&mut self, client: &Client, declare: bool) -> Result<(), Unplaced> {
        let mut placed = self.send(&client.publisher, declare).await;
        if let Err(Unplaced::Missing(_) | Unplaced::Declare(CallError::Refused(..))) = placed
            && let Some(fallback) = self.fallback.take()
        {
            self.queue = fallback;
            placed = self.send(&client.publisher, declare).await;
        }
        placed.inspect(|()| client.lease(self.queue.name.clone()))
    }

    async fn send(&mut self, publisher: &Arc<Publisher>, declare: bool) -> Result<(), Unplaced> {
        loop {
            // The same copy would close another channel, which other sends share, at every try.
            if let Some(refusal) = &self.too_large {
                return Err(SendError::Refused(refusal.clone()).into());
            }
            match publisher.publish(self.outgoing()).await {
                // The broker's limit is lower than usual, or than it was.
                Err(SendError::Refused(why)) if why.contains("message size") => {
                    self.too_large = self.copy.is_compressed().then_some(why);
                    self.copy = self.copy.clone().gzipped(Compression::best());
                }
                Err(SendError::Unroutable(_)) => break,
                result => return Ok(result?),
            }
        }
        if !declare {
            return Err(Unplaced::Missing(self.queue.to_string()));
        }
        let link = publisher.connector.current().ok_or_else(CallError::lost)?;
        let topology = publisher.topology.of_queue(self.queue.clone());
        topology.declare(&link).await?;
        Ok(publisher.publish(self.outgoing()).await?)
    }
}

async fn send_now(queue: &str, copy: Option<Message>, publisher: &Arc<Publisher>) -> bool {
    match copy {
        Some(copy) => (publisher.try_publish(Outgoing::to_queue(queue, copy)).await).is_ok(),
        None => false,
    }
}

/// Why a message is not in its queue.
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

impl From<SendError> for Unplaced {
    fn from(error: SendError) -> Self {
        Self::Send(error)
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
