//! Asks how many messages are ready in a queue, again and again on one channel.

use std::sync::Arc;

use crate::amqp::{CallError, Channel, Link};

pub(crate) struct Depths {
    pub(crate) link: Arc<Link>,
    /// A missing queue closes it, and the next question opens another.
    channel: Option<Channel>,
}

impl Depths {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            channel: None,
        }
    }

    /// AMQP does not count the messages that consumers hold. The name must fit AMQP.
    pub(crate) async fn of(&mut self, queue: &str) -> Result<u64, CallError> {
        Ok(self.counts(queue).await?.0.into())
    }

    /// The same, but not 0 for a queue that is only too busy to count. That has to answer a get.
    pub(super) async fn surely_of(&mut self, queue: &str) -> Result<u64, CallError> {
        let (ready, consumers) = self.counts(queue).await?;
        if (ready, consumers) != (0, 0) {
            return Ok(ready.into());
        }
        let channel = self.link.channel().await?;
        let got = channel.get(queue).await;
        channel.close().await;
        match got {
            Ok(got) => Ok(got.map_or(0, |(_, more)| u64::from(more) + 1)),
            // One with a single active consumer refuses it, but has then answered all the same.
            Err(CallError::Refused(CallError::RESOURCE_LOCKED, _)) => self.of(queue).await,
            Err(error) => Err(error),
        }
    }

    /// The ready messages, and the consumers.
    pub(super) async fn counts(&mut self, queue: &str) -> Result<(u32, u32), CallError> {
        let channel = match self.channel.take() {
            Some(channel) => channel,
            None => self.link.channel().await?,
        };
        let counts = channel.inspect(queue).await?;
        self.channel = Some(channel);
        Ok(counts)
    }
}
