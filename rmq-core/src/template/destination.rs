//! Where a message is sent.

use crate::client::{DIRECT_REPLY_TO, Outgoing};
use crate::message::Message;

/// A queue name, or `(exchange, routing_key)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub(crate) exchange: String,
    pub(crate) routing_key: String,
}

impl Destination {
    /// Reads an address as Spring does: `exchange/key`, perhaps after a type as in `direct://`, or
    /// the bare name of a queue.
    pub(crate) fn of_address(address: &str) -> Self {
        // The broker's own reply addresses end in base64, which has slashes.
        if address.starts_with(DIRECT_REPLY_TO) || !address.contains('/') {
            return address.into();
        }
        let path = address.rsplit_once("://").map_or(address, |(_, path)| path);
        path.split_once('/').unwrap_or((path, "")).into()
    }

    /// What a `reply_to` may mean, likeliest first. To most clients it is a queue, whatever it holds.
    pub(crate) fn of_reply_to(address: &str) -> Vec<Self> {
        let mut readings = vec![address.into(), Self::of_address(address)];
        if address.contains("://") {
            readings.reverse();
        }
        readings.dedup();
        readings
    }

    pub(crate) fn into_outgoing(self, message: Message) -> Outgoing {
        Outgoing::new(self.exchange, self.routing_key, message)
    }
}

impl From<String> for Destination {
    fn from(queue: String) -> Self {
        Self {
            exchange: String::new(),
            routing_key: queue,
        }
    }
}

impl From<&str> for Destination {
    fn from(queue: &str) -> Self {
        queue.to_owned().into()
    }
}

impl From<&String> for Destination {
    fn from(queue: &String) -> Self {
        queue.clone().into()
    }
}

impl<X: AsRef<str>, K: AsRef<str>> From<(X, K)> for Destination {
    fn from((exchange, routing_key): (X, K)) -> Self {
        Self {
            exchange: exchange.as_ref().into(),
            routing_key: routing_key.as_ref().into(),
        }
    }
}
