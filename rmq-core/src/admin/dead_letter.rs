//! A message in a dead queue, read through the headers that parking gave it.

use chrono::{DateTime, Utc};

use crate::message::{Converters, Message, Payload, names};

/// A parked message. One that another program put in the dead queue may lack any of these facts.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    message: Message,
}

impl DeadLetter {
    #[cfg(any(feature = "cli", feature = "http", feature = "testing"))]
    pub(crate) fn new(message: Message) -> Self {
        Self { message }
    }

    /// How many attempts it had.
    pub fn attempts(&self) -> u32 {
        self.message.attempt(names::RETRY_COUNT)
    }

    /// `exhausted`, `fatal`, `undecodable`, `crashed` or `unroutable`. Only a letter that release 0.1
    /// parked can have `delivery-limit`.
    pub fn reason(&self) -> &str {
        self.text(names::REASON)
    }

    /// The error of its last attempt.
    pub fn error(&self) -> &str {
        self.text(names::ERROR)
    }

    /// The id of the listener that parked it.
    pub fn listener(&self) -> &str {
        self.text(names::LISTENER)
    }

    /// The exchange that it was first sent to.
    pub fn exchange(&self) -> &str {
        self.text(names::ORIGINAL_EXCHANGE)
    }

    /// The routing key that it was first sent with.
    pub fn routing_key(&self) -> &str {
        self.text(names::ORIGINAL_KEY)
    }

    /// When it was parked.
    pub fn failed_at(&self) -> Option<DateTime<Utc>> {
        self.text(names::FAILED_AT).parse().ok()
    }

    /// The body, properties and headers.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The body as a `T`, read as JSON; or else why it is not one.
    pub fn payload<T: Payload>(&self) -> Result<T, String> {
        (Converters::default().decode(&self.message)).map_err(|error| error.to_string())
    }

    fn text(&self, header: &str) -> &str {
        self.message.text_header(header).unwrap_or_default()
    }
}
