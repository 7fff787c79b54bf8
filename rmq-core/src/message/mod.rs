//! A message's bytes and properties, and the conversions between them and Rust values.

mod converter;
mod envelope;
mod header;
pub(crate) mod names;
pub(crate) mod size;
pub(crate) mod type_id;
mod unpack;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use uuid::Uuid;

pub use converter::{Converter, Payload};
pub(crate) use converter::{Converters, Format};
pub use envelope::Envelope;
pub(crate) use envelope::Fingerprint;
pub use header::{Header, HeaderValue};

/// A header table that can be edited.
pub(crate) type Table = BTreeMap<ShortString, AMQPValue>;

/// The `delivery_mode` of a message that survives a broker restart.
pub(crate) const PERSISTENT: u8 = 2;
/// The `delivery_mode` of one that does not.
pub(crate) const TRANSIENT: u8 = 1;

/// A body with its AMQP properties, exactly as sent.
///
/// ```
/// # use rmq_core::prelude::*;
/// let message = Message::text("hello").with_header("lang", "en");
/// assert_eq!(message.body(), b"hello");
/// assert_eq!(message.header("lang").and_then(|h| h.as_str()), Some("en"));
/// ```
#[derive(Clone, Debug)]
pub struct Message {
    pub(crate) body: Bytes,
    /// Boxed, as a message is moved through many futures and these take 300 bytes.
    pub(crate) properties: Box<BasicProperties>,
    /// It came from the broker, so it may carry headers that describe its last journey.
    pub(crate) received: bool,
    /// The first value given to a `with_` method that AMQP cannot carry; sending reports it.
    pub(crate) flaw: Option<String>,
}

macro_rules! text_properties {
    ($($name:literal: $get:ident / $set:ident = $field:ident / $with:ident;)*) => {$(
        #[doc = concat!("The `", $name, "` property.")]
        pub fn $get(&self) -> Option<&str> {
            self.properties.$field().as_ref().map(ShortString::as_str)
        }

        #[doc = concat!("Sets the `", $name, "` property, of at most 255 bytes.")]
        #[must_use]
        pub fn $set(mut self, value: impl Into<String>) -> Self {
            match short($name, value) {
                Ok(value) => *self.properties = self.properties.$with(value),
                Err(flaw) => self.note(flaw),
            }
            self
        }
    )*};
}

impl Message {
    /// A `text/plain` message in UTF-8.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(text.into().into(), "text/plain").with_content_encoding("UTF-8")
    }

    /// An `application/octet-stream` message.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(bytes.into(), "application/octet-stream")
    }

    pub(crate) fn new(body: Vec<u8>, content_type: &str) -> Self {
        let properties = Box::default();
        Self {
            body: body.into(),
            properties,
            received: false,
            flaw: None,
        }
        .with_content_type(content_type)
    }

    pub(crate) fn received(body: impl Into<Bytes>, properties: BasicProperties) -> Self {
        Self {
            body: body.into(),
            properties: Box::new(properties),
            received: true,
            flaw: None,
        }
    }

    /// The body, byte for byte.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    text_properties! {
        "content_type": content_type / with_content_type = content_type / with_content_type;
        "content_encoding":
            content_encoding / with_content_encoding = content_encoding / with_content_encoding;
        "message_id": message_id / with_message_id = message_id / with_message_id;
        "correlation_id":
            correlation_id / with_correlation_id = correlation_id / with_correlation_id;
        "reply_to": reply_to / with_reply_to = reply_to / with_reply_to;
        "type": message_type / with_message_type = kind / with_type;
        "app_id": app_id / with_app_id = app_id / with_app_id;
    }

    /// The `priority` property.
    pub fn priority(&self) -> Option<u8> {
        *self.properties.priority()
    }

    /// The `timestamp` property, in seconds since 1970.
    pub fn timestamp(&self) -> Option<u64> {
        *self.properties.timestamp()
    }

    /// Whether the message survives a broker restart in a durable queue.
    pub fn is_persistent(&self) -> bool {
        *self.properties.delivery_mode() == Some(PERSISTENT)
    }

    /// The header with this name.
    pub fn header(&self, name: &str) -> Option<Header<'_>> {
        self.properties
            .headers()
            .as_ref()?
            .inner()
            .get(name)
            .map(Header)
    }

    /// Every header, by name.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Header<'_>)> {
        let entries = self.properties.headers().iter().flatten();
        entries.map(|(name, value)| (name.as_str(), Header(value)))
    }

    /// Sets a header. Its name is at most 255 bytes.
    #[must_use]
    pub fn with_header(self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.with_headers([(name.into(), value.into())])
    }

    pub(crate) fn with_headers(
        mut self,
        headers: impl IntoIterator<Item = (String, HeaderValue)>,
    ) -> Self {
        let mut table = self.table();
        for (name, value) in headers {
            match value.entry(name) {
                Ok((name, value)) => drop(table.insert(name, value)),
                Err(flaw) => self.note(flaw),
            }
        }
        self.with_table(table)
    }

    /// The type that the sender named: Spring's `__TypeId__` header, else the `type` property.
    pub fn type_id(&self) -> Option<&str> {
        self.text_header(names::TYPE_ID)
            .or_else(|| self.message_type())
    }

    pub(crate) fn text_header(&self, name: &str) -> Option<&str> {
        self.header(name)?.as_str()
    }

    /// The attempt that it is about to have by this header, from 1. A count that makes no sense
    /// is none.
    pub(crate) fn attempt(&self, counter: &str) -> u32 {
        let count = self.header(counter).and_then(|count| count.as_i64());
        count.unwrap_or(0).clamp(0, i32::MAX.into()) as u32 + 1
    }

    /// A copy of the headers.
    pub(crate) fn table(&self) -> Table {
        let headers = self.properties.headers().as_ref();
        headers
            .map(|table| table.inner().clone())
            .unwrap_or_default()
    }

    pub(crate) fn with_table(mut self, table: Table) -> Self {
        *self.properties = self.properties.with_headers(FieldTable::from(table));
        self
    }

    /// Drops `user_id`, which the broker accepts from that user alone, and `expiration`.
    pub(crate) fn without_user_and_expiration(mut self) -> Self {
        let old = &self.properties;
        let mut new = BasicProperties::default();
        macro_rules! keep {
            ($($get:ident / $with:ident),*) => {$(
                if let Some(value) = old.$get() {
                    new = new.$with(value.clone());
                }
            )*};
        }
        keep! {
            content_type / with_content_type, content_encoding / with_content_encoding,
            headers / with_headers, delivery_mode / with_delivery_mode, priority / with_priority,
            correlation_id / with_correlation_id, reply_to / with_reply_to,
            message_id / with_message_id, timestamp / with_timestamp, kind / with_type,
            app_id / with_app_id, cluster_id / with_cluster_id
        }
        *self.properties = new;
        self
    }

    /// Readies a received message for a new journey: no attempts used, no route remembered.
    pub(crate) fn afresh(mut self) -> Self {
        let mut table = self.table();
        table.retain(|name, _| !names::describes_journey(name.as_str()));
        self.received = false;
        self.without_user_and_expiration().with_table(table)
    }

    fn note(&mut self, flaw: String) {
        self.flaw.get_or_insert(flaw);
    }
}

/// Checks a name or property against AMQP's short string; `what` names it in the error.
pub(crate) fn short(what: &str, text: impl Into<String>) -> Result<ShortString, String> {
    let text = text.into();
    check_short(what, &text)?;
    Ok(text.into())
}

pub(crate) fn check_short(what: &str, text: &str) -> Result<(), String> {
    if text.len() > 255 {
        Err(format!(
            "the {what} is {} bytes long, and AMQP allows 255",
            text.len()
        ))
    } else if text.contains('\0') {
        Err(format!(
            "the {what} contains a NUL character, which AMQP does not allow"
        ))
    } else {
        Ok(())
    }
}

/// A UUID: random for the process, and counted within it to spare a system call per message.
pub(crate) fn unique_id() -> String {
    static BASE: LazyLock<u128> = LazyLock::new(|| Uuid::new_v4().as_u128());
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = u128::from(COUNT.fetch_add(1, Ordering::Relaxed));
    // The low half of the count goes first, where people look to tell ids apart.
    let id = Uuid::from_u128(*BASE ^ (count << 96) ^ (count >> 32));
    id.hyphenated()
        .encode_lower(&mut Uuid::encode_buffer())
        .to_owned()
}
