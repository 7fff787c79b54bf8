//! Everything about a delivery besides its decoded payload.

use std::any::Any;
use std::hash::Hasher;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fnv::FnvHasher;

use super::{Header, Message, names};
use crate::amqp::{Delivery, Route};
use crate::support::clock::Time;

/// Recognises a message when it comes again, in any process. Identical messages share one.
pub(crate) type Fingerprint = u64;

/// The message that a listener is handling, with how it got there. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Envelope {
    delivered: Arc<Delivered>,
    pub(crate) attempt: u32,
    /// When it first failed, if it ever has.
    pub(crate) first_failed: Option<Time>,
}

#[derive(Clone, Debug)]
struct Delivered {
    message: Message,
    queue: Arc<str>,
    /// The way that it was first sent.
    route: Arc<Route>,
    redelivered: bool,
    /// It came in a Spring batch.
    is_part: bool,
    fingerprint: OnceLock<Fingerprint>,
    extensions: Vec<Arc<dyn Any + Send + Sync>>,
    /// The delivery as it came, if an interceptor has changed the message.
    replaces: Option<Envelope>,
}

impl Envelope {
    pub(crate) fn new(
        message: Message,
        queue: Arc<str>,
        route: Arc<Route>,
        redelivered: bool,
    ) -> Self {
        // Only the default exchange brings a copy back; by any other, the headers are someone else's.
        let original = |name| {
            message
                .header(name)?
                .as_bytes()
                .filter(|_| route.exchange.is_empty())
        };
        let route = match original(names::ORIGINAL_EXCHANGE).zip(original(names::ORIGINAL_KEY)) {
            Some((exchange, key)) => Route::new(exchange, key),
            None => route,
        };
        let first_failed = message.header(names::FIRST_FAILED);
        let first_failed = first_failed.and_then(|micros| micros.as_i64()?.try_into().ok());
        Self {
            attempt: message.attempt(names::retry_count_in(&queue)),
            first_failed: first_failed.map(Duration::from_micros),
            delivered: Arc::new(Delivered {
                redelivered: redelivered || message.header(names::REDELIVERED).is_some(),
                message,
                queue,
                route,
                is_part: false,
                fingerprint: OnceLock::new(),
                extensions: Vec::new(),
                replaces: None,
            }),
        }
    }

    pub(crate) fn of_delivery(delivery: Delivery, queue: Arc<str>) -> Self {
        let message = Message::received(delivery.body, delivery.properties);
        Self::new(message, queue, delivery.route, delivery.redelivered)
    }

    /// The envelopes of the messages in a Spring batch.
    pub(crate) fn split_batch(&self) -> Result<Vec<Self>, String> {
        let whole = &*self.delivered;
        let part = |message| Self {
            delivered: Arc::new(Delivered {
                message,
                queue: whole.queue.clone(),
                route: whole.route.clone(),
                redelivered: whole.redelivered,
                is_part: true,
                fingerprint: OnceLock::new(),
                extensions: Vec::new(),
                replaces: None,
            }),
            ..*self
        };
        Ok(whole.message.split_batch()?.into_iter().map(part).collect())
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        *self.delivered.fingerprint.get_or_init(|| self.hash())
    }

    /// Leaves out whatever a retry or a redelivery changes.
    fn hash(&self) -> Fingerprint {
        let (message, mut hasher) = (self.message(), FnvHasher::default());
        let mut add = |bytes: &[u8]| {
            hasher.write(&(bytes.len() as u64).to_le_bytes());
            hasher.write(bytes);
        };
        add(message.body());
        add(self.routing_key().as_bytes());
        for property in [
            message.message_id(),
            message.correlation_id(),
            message.message_type(),
            message.content_type(),
        ] {
            add(property.unwrap_or_default().as_bytes());
        }
        for (name, value) in message.headers() {
            if !names::describes_journey(name) && name != names::TRACE_PARENT {
                add(name.as_bytes());
                add(value.0.0);
            }
        }
        hasher.finish()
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
        &self.route().exchange
    }

    /// The routing key that the message was first sent with.
    pub fn routing_key(&self) -> &str {
        &self.route().routing_key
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

    /// The value of this type that an interceptor last gave to
    /// [`Next::with_extension`](crate::Next::with_extension).
    pub fn extension<T: 'static>(&self) -> Option<&T> {
        let mut latest_first = self.delivered.extensions.iter().rev();
        latest_first.find_map(|value| value.downcast_ref())
    }

    pub(crate) fn with_extension(mut self, value: impl Any + Send + Sync) -> Self {
        (Arc::make_mut(&mut self.delivered).extensions).push(Arc::new(value));
        self
    }

    /// A message with no id takes that of the one that it replaces.
    pub(crate) fn with_message(mut self, mut message: Message) -> Self {
        if let (None, Some(id)) = (message.message_id(), self.message_id()) {
            message = message.with_message_id(id);
        }
        let replaces = Some(self.clone());
        let delivered = Arc::make_mut(&mut self.delivered);
        (delivered.message, delivered.replaces) = (message, replaces);
        self
    }

    /// Its header, or else that of a message that it replaces.
    pub(crate) fn context(&self, name: &str) -> Option<Header<'_>> {
        (self.header(name)).or_else(|| self.delivered.replaces.as_ref()?.context(name))
    }

    pub(crate) fn is_part(&self) -> bool {
        self.delivered.is_part
    }

    pub(crate) fn route(&self) -> &Route {
        &self.delivered.route
    }
}
