//! Takes one message from a queue on demand.

use std::fmt;
use std::sync::Arc;

use lapin::Channel;
use tokio::time::timeout;

use super::RabbitTemplate;
use crate::backoff::Backoff;
use crate::connection::{CallError, Link};
use crate::message::{Envelope, Payload, check_short, names};
use crate::retry::{Failure, Fate, Placement, Reason};
use crate::text::Printable;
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
        let Some(got) = link
            .call(channel.basic_get(queue.into(), Default::default()))
            .await?
        else {
            return Ok(None);
        };
        let tag = got.delivery_tag;
        let envelope = Envelope::of_delivery(got.delivery, queue.into());
        let error = match self.0.converters.decode(envelope.message()) {
            Ok(value) => {
                settle(&link, &channel, tag).await;
                return Ok(Some(value));
            }
            Err(error) => error,
        };
        let parked = self.park(link, channel, tag, &envelope, &error).await;
        Err(ReceiveError::Undecodable {
            error,
            kept_in: parked.unwrap_or_else(|| queue.into()),
        })
    }

    /// Left in its queue, the message would block every later receive. Gives the queue that it
    /// has moved to, if it has.
    async fn park(
        &self,
        link: Arc<Link>,
        channel: Channel,
        tag: u64,
        envelope: &Envelope,
        error: &str,
    ) -> Option<String> {
        let queue = envelope.queue();
        if is_dead_queue(queue) || Queue::dead(queue).check().is_err() {
            link.close_channel(&channel).await;
            return None;
        }
        let copy = Placement::of_failure(
            envelope,
            envelope.message(),
            ("receive_and_convert", &Failure::new(None, error)),
            Fate::Dead(Reason::Undecodable),
            link.frame_max(),
        );
        let (publisher, declare) = (
            self.client().publisher.clone(),
            self.client().settings.declare,
        );
        let Err(why) = copy.place(&publisher, declare).await else {
            settle(&link, &channel, tag).await;
            return Some(copy.queue.name);
        };
        tracing::error!(queue, "cannot park a message that does not decode: {why}");
        if envelope.header(names::DELIVERY_COUNT).is_none() {
            link.close_channel(&channel).await;
            return None;
        }
        // A quorum queue is counting its deliveries and would drop it, so it is held instead.
        tokio::spawn(async move {
            let mut backoff = Backoff::new();
            while channel.status().connected() {
                backoff.pause().await;
                if copy.place(&publisher, declare).await.is_ok() {
                    settle(&link, &channel, tag).await;
                }
            }
        });
        None
    }
}

async fn settle(link: &Link, channel: &Channel, tag: u64) {
    link.parting(channel.basic_ack(tag, Default::default()))
        .await;
    link.close_channel(channel).await;
}
