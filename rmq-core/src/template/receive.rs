//! Takes one message from a queue on demand.

use std::fmt;

use tokio::time::timeout;

use super::RabbitTemplate;
use crate::amqp::{CallError, Channel};
use crate::message::shape::Shape;
use crate::message::{Envelope, Payload, check_short, names};
use crate::retry::{Failure, Fate, Placement, Reason};
use crate::support::backoff::Backoff;
use crate::support::text::Printable;
use crate::topology::{Queue, is_dead_queue};

/// Why [`RabbitTemplate::receive_and_convert`] gave nothing. No message is lost in any case.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReceiveError {
    /// The queue does not exist, or the account may not read it.
    Refused(String),
    /// The broker was out of reach.
    Unavailable(String),
    /// The next message is not of the expected type.
    Undecodable {
        /// What is wrong with it.
        error: String,
        /// Where it is now: the dead queue, or else still the queue that was read.
        kept_in: String,
    },
}

impl fmt::Display for ReceiveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(why) | Self::Unavailable(why) => write!(f, "cannot receive: {why}"),
            Self::Undecodable { error, kept_in } => {
                write!(f, "{}; the message is in {kept_in:?}", Printable(error))
            }
        }
    }
}

impl std::error::Error for ReceiveError {}

impl From<CallError> for ReceiveError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(_, text) => Self::Refused(text),
            CallError::Lost(text) => Self::Unavailable(text),
        }
    }
}

impl RabbitTemplate {
    /// Takes the next message from a queue, or gives `None` at once if it is empty.
    ///
    /// The message is acknowledged before it is returned, so from then on it is yours to lose;
    /// a listener acknowledges after the work. One that does not decode moves to `<queue>.dead`.
    pub async fn receive_and_convert<T: Payload>(
        &self,
        queue: impl AsRef<str>,
    ) -> Result<Option<T>, ReceiveError> {
        let (queue, client) = (queue.as_ref(), self.client());
        check_short("queue name", queue).map_err(ReceiveError::Refused)?;
        let Ok(Some(link)) = timeout(client.settings.send_timeout, client.consuming.link()).await
        else {
            return Err(ReceiveError::Unavailable(
                client.consuming.trouble().unwrap_or_default(),
            ));
        };
        // Closing the channel, however this ends, gives back a message that was not acked.
        let channel = link.channel().await?;
        let Some((delivery, _)) = channel.get(queue).await? else {
            return Ok(None);
        };
        let tag = delivery.tag;
        let envelope = Envelope::of_delivery(delivery, queue.into());
        let message = envelope.message();
        let decoded = match message.is_spring_batch() && !Shape::of::<T>(None).is_raw() {
            true => Err("it is a batch of messages, which only a listener unpacks".into()),
            false => (self.0.converters.decode(message)).map_err(|error| error.to_string()),
        };
        let error = match decoded {
            Ok(value) => {
                settle(&channel, tag).await;
                return Ok(Some(value));
            }
            Err(error) => error,
        };
        let parked = self.park(channel, tag, &envelope, &error).await;
        Err(ReceiveError::Undecodable {
            error,
            kept_in: parked.unwrap_or_else(|| queue.into()),
        })
    }

    /// Left in its queue, the message would block every later receive. Gives the queue that it
    /// has moved to, if it has.
    async fn park(
        &self,
        channel: Channel,
        tag: u64,
        envelope: &Envelope,
        error: &str,
    ) -> Option<String> {
        let queue = envelope.queue();
        if is_dead_queue(queue) || Queue::dead(queue).check().is_err() {
            channel.close().await;
            return None;
        }
        let mut copy = Placement::of_failure(
            envelope,
            envelope.message(),
            ("receive_and_convert", &Failure::new(None, error)),
            Fate::Dead(Reason::Undecodable),
            channel.frame_max(),
        );
        let (client, declare) = (self.0.client.0.clone(), self.client().settings.declare);
        let Err(why) = copy.place(&client, declare).await else {
            settle(&channel, tag).await;
            return Some(copy.queue.name);
        };
        tracing::error!(queue, "cannot park a message that does not decode: {why}");
        if envelope.header(names::DELIVERY_COUNT).is_none() {
            channel.close().await;
            return None;
        }
        // A quorum queue is counting its deliveries and would drop it, so it is held instead.
        tokio::spawn(async move {
            let mut backoff = Backoff::new();
            while channel.is_open() {
                backoff.pause().await;
                if copy.place(&client, declare).await.is_ok() {
                    settle(&channel, tag).await;
                }
            }
        });
        None
    }
}

async fn settle(channel: &Channel, tag: u64) {
    channel.ack(tag);
    channel.close().await;
}
