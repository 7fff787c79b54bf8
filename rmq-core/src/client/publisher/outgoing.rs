//! A message with its address.

use tokio::time::Instant;

use super::SendError;
use crate::amqp::{Delivery, Property, entries};
use crate::message::{Message, check_short, names};

/// A message with its address, as a [`SendInterceptor`](crate::SendInterceptor) sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outgoing {
    /// The exchange; empty when the message goes straight to a queue.
    pub exchange: String,
    /// The routing key, or the queue's name.
    pub routing_key: String,
    /// The body and properties.
    pub message: Message,
    /// Whether reaching no queue is an error.
    pub(crate) mandatory: bool,
    /// For a request: until when its reply is awaited.
    pub(crate) reply_by: Option<Instant>,
    /// It goes where a caller asked, which may be another place each time.
    pub(crate) to_caller: bool,
    /// Whether it may go in a batch with those that wait beside it.
    pub(crate) packed: bool,
    pub(crate) gzip: bool,
}

impl Outgoing {
    pub(crate) fn new(exchange: String, routing_key: String, message: Message) -> Self {
        Self {
            exchange,
            routing_key,
            message,
            mandatory: true,
            reply_by: None,
            to_caller: false,
            packed: false,
            gzip: false,
        }
    }

    pub(crate) fn to_queue(queue: &str, message: Message) -> Self {
        Self::new(String::new(), queue.to_owned(), message)
    }

    /// Refuses what would cost the connection.
    pub(crate) fn check(&self, frame_max: usize) -> Result<(), String> {
        if let Some(flaw) = &self.message.flaw {
            return Err(flaw.to_string());
        }
        check_short("exchange name", &self.exchange)?;
        check_short("queue name or routing key", &self.routing_key)?;
        self.check_frame(frame_max)
    }

    pub(super) fn check_frame(&self, frame_max: usize) -> Result<(), String> {
        match self.message.properties().frame_size() {
            size if size > frame_max => Err(format!(
                "its headers and properties take {size} bytes, and a frame holds {frame_max}"
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn no_route(&self) -> SendError {
        let Self {
            exchange,
            routing_key,
            ..
        } = self;
        SendError::Unroutable(match exchange.as_str() {
            "" => format!("there is no queue {routing_key:?}"),
            _ => format!(
                "no queue is bound to the exchange {exchange:?} for the key {routing_key:?}"
            ),
        })
    }

    /// Whether `returned` could be this message.
    pub(super) fn resembles(&self, returned: &Delivery) -> bool {
        self.mandatory
            && self.message.raw(Property::MessageId) == returned.properties.get(Property::MessageId)
            && self.routing_key == returned.route.routing_key
            && self.message.body == returned.body
    }

    /// Whether `returned` has this message's headers and no others, `BCC` apart.
    pub(super) fn has_headers_of(&self, returned: &Delivery) -> bool {
        let [ours, theirs] = [self.message.properties(), &returned.properties].map(|properties| {
            let all = entries(properties.get(Property::Headers).unwrap_or_default());
            let mut all = Vec::from_iter(all.filter(|(name, _)| *name != names::BCC.as_bytes()));
            all.sort_by_key(|(name, _)| *name);
            all
        });
        ours == theirs
    }
}
