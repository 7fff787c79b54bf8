//! Asks how many messages are ready in a queue, again and again on one channel.

use std::sync::Arc;

use lapin::Channel;
use lapin::options::QueueDeclareOptions;

use crate::connection::{CallError, Link};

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
        let options = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let find = channel.queue_declare(queue.into(), options, Default::default());
        let found = self.link.call(find).await?;
        self.channel = Some(channel);
        Ok(found.message_count().into())
    }
}
