//! Pairs the replies that arrive by direct reply-to with the requests that await them.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::amqp::{Channel, Delivery, Event};
use crate::message::Message;
use crate::support::sync::lock;

/// RabbitMQ's pseudo-queue: a reply to it goes straight to the channel that sent the request.
pub(crate) const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

#[derive(Default)]
pub(crate) struct Replies(Mutex<HashMap<String, oneshot::Sender<Message>>>);

impl Replies {
    /// Awaits the reply with this correlation id, from this call until the future is dropped.
    pub(crate) fn expect(&self, correlation_id: String) -> impl Future<Output = Message> {
        let (sender, receiver) = oneshot::channel();
        lock(&self.0).insert(correlation_id.clone(), sender);
        let expectation = Expectation(self, correlation_id);
        async move {
            let _expectation = expectation;
            match receiver.await {
                Ok(reply) => reply,
                // Only `deliver` and the expectation's own end remove the sender.
                Err(_) => std::future::pending().await,
            }
        }
    }

    /// Takes in the replies on a channel that sends no more, until it closes.
    pub(super) async fn collect(&self, channel: &Channel) {
        let mut events = VecDeque::new();
        while channel.wait().await.is_ok() {
            channel.take_events(&mut events);
            for event in events.drain(..) {
                if let Event::Deliver(reply) = event {
                    self.deliver(reply);
                }
            }
        }
    }

    pub(super) fn deliver(&self, reply: Delivery) {
        let reply = Message::received(reply.body, reply.properties);
        match reply
            .correlation_id()
            .and_then(|id| lock(&self.0).remove(id))
        {
            Some(request) => drop(request.send(reply)),
            None => tracing::debug!(
                correlation_id = reply.correlation_id(),
                "dropped a late reply"
            ),
        }
    }
}

struct Expectation<'a>(&'a Replies, String);

impl Drop for Expectation<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}
