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
        let channel = match self.channel.take() {
            Some(channel) => channel,
            None => self.link.channel().await?,
        };
        let (ready, _) = channel.inspect(queue).await?;
        self.channel = Some(channel);
        Ok(ready.into())
    }
}
