//! Everything about a delivery besides its decoded payload.

use std::sync::Arc;

use crate::message::{Header, Message};
use crate::retry;

/// The message that a listener is handling, with how it got there. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Envelope {
    delivered: Arc<Delivered>,
    attempt: u32,
}

#[derive(Debug)]
struct Delivered {
    message: Message,
    queue: Arc<str>,
    exchange: String,
    routing_key: String,
    redelivered: bool,
}

impl Envelope {
    pub(crate) fn new(delivery: lapin::message::Delivery, queue: Arc<str>) -> Self {
        let message = Message::received(delivery.data, delivery.properties);
        let (exchange, routing_key) = (delivery.exchange.into(), delivery.routing_key.into());
        let (attempt, redelivered) = (retry::attempt(&message), delivery.redelivered);
        let delivered = Delivered {
            message,
            queue,
            exchange,
            routing_key,
            redelivered,
        };
        Self {
            delivered: Arc::new(delivered),
            attempt,
        }
    }

    /// The envelope of one message from a Spring batch.
    pub(crate) fn part(&self, message: Message) -> Self {
        let Delivered {
            queue,
            exchange,
            routing_key,
            redelivered,
            ..
        } = &*self.delivered;
        let (queue, exchange, routing_key) = (queue.clone(), exchange.clone(), routing_key.clone());
        let delivered = Delivered {
            message,
            queue,
            exchange,
            routing_key,
            redelivered: *redelivered,
        };
        Self {
            delivered: Arc::new(delivered),
            attempt: self.attempt,
        }
    }

    pub(crate) fn next_attempt(&mut self) {
        self.attempt += 1;
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The sender's id for the message. It is the same on every attempt and redelivery.
    pub fn message_id(&self) -> Option<&str> {
        self.message().message_id()
    }

    /// The exchange that the message was first sent to; empty for the default exchange.
    pub fn exchange(&self) -> &str {
        self.route().0
    }

    /// The routing key that the message was first sent with.
    pub fn routing_key(&self) -> &str {
        self.route().1
    }

    /// The header with this name.
    pub fn header(&self, name: &str) -> Option<Header<'_>> {
        self.message().header(name)
    }

    /// Whether the broker has delivered it before and got no answer, so it may be a duplicate.
    pub fn redelivered(&self) -> bool {
        self.delivered.redelivered
    }

    /// The queue that it was taken from.
    pub fn queue(&self) -> &str {
        &self.delivered.queue
    }

    /// The body and all the properties.
    pub fn message(&self) -> &Message {
        &self.delivered.message
    }

    fn route(&self) -> (&str, &str) {
        let Delivered {
            message,
            exchange,
            routing_key,
            ..
        } = &*self.delivered;
        retry::original_route(message, exchange, routing_key)
    }
}
