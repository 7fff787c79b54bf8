//! A message's bytes and properties, and the conversions between them and Rust values.

mod charset;
mod converter;
mod envelope;
mod erased;
mod finite;
mod header;
pub mod jackson;
mod mismatch;
pub(crate) mod names;
mod pack;
mod payload;
pub(crate) mod propagated;
#[cfg(feature = "protobuf")]
mod protobuf;
pub(crate) mod shape;
pub(crate) mod type_id;
mod unpack;

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use bytes::Bytes;
use uuid::Uuid;

pub use converter::Converter;
pub(crate) use converter::{Converters, Format};
pub use envelope::Envelope;
pub(crate) use envelope::Fingerprint;
pub use header::{Header, HeaderValue};
pub(crate) use pack::Batch;
pub use payload::{Payload, ToMessage};
#[cfg(feature = "protobuf")]
pub use protobuf::Protobuf;

use crate::amqp::{Properties, Property, Table, entries, spell};

/// The `delivery_mode` of a message that survives a broker restart.
pub(crate) const PERSISTENT: u8 = 2;
/// The `delivery_mode` of one that does not.
pub(crate) const TRANSIENT: u8 = 1;

/// A body with its AMQP properties, exactly as sent.
///
/// A property or a header's name that is not UTF-8 reads with those bytes as `%XX`, and is sent on
/// as it came.
///
/// ```
/// # use rmq_core::prelude::*;
/// let message = Message::text("hello").with_header("lang", "en");
/// assert_eq!(message.body(), b"hello");
/// assert_eq!(message.header("lang").and_then(|h| h.as_str()), Some("en"));
/// ```
#[derive(Clone)]
pub struct Message {
    pub(crate) body: Bytes,
    properties: Properties,
    /// It came from the broker, so it may carry headers that describe its last journey.
    pub(crate) received: bool,
    /// The first value given to a `with_` method that AMQP cannot carry; sending reports it.
    pub(crate) flaw: Option<Arc<String>>,
    /// How its properties and names that are not text read, once one has been asked for.
    spelled: OnceLock<Arc<Spellings>>,
    /// The Rust type that it was converted from.
    #[cfg(feature = "testing")]
    pub(crate) made_from: Option<&'static str>,
}

type Spellings = Vec<(Vec<u8>, String)>;

macro_rules! text_properties {
    ($($name:literal: $get:ident / $set:ident = $property:ident;)*) => {$(
        #[doc = concat!("The `", $name, "` property.")]
        pub fn $get(&self) -> Option<&str> {
            self.property(Property::$property)
        }

        #[doc = concat!("Sets the `", $name, "` property, of at most 255 bytes.")]
        #[must_use]
        pub fn $set(self, value: impl Into<String>) -> Self {
            let value = value.into();
            match check_short($name, &value) {
                Ok(()) => self.with(&[(Property::$property, Some(value.as_bytes()))]),
                Err(flaw) => self.flawed(flaw),
            }
        }
    )*};
}

impl Message {
    /// A `text/plain` message in UTF-8.
    pub fn text(text: impl Into<String>) -> Self {
        Self::labelled(text.into(), b"\xc0\0\x0atext/plain\x05UTF-8")
    }

    /// An `application/octet-stream` message.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::labelled(bytes.into(), b"\x80\0\x18application/octet-stream")
    }

    pub(crate) fn json(body: impl Into<Bytes>) -> Self {
        Self::labelled(body, b"\x80\0\x10application/json")
    }

    fn labelled(body: impl Into<Bytes>, properties: &'static [u8]) -> Self {
        Self {
            received: false,
            ..Self::received(body.into(), Properties(Bytes::from_static(properties)))
        }
    }

    pub(crate) fn received(body: Bytes, properties: Properties) -> Self {
        Self {
            body,
            properties,
            received: true,
            flaw: None,
            spelled: OnceLock::new(),
            #[cfg(feature = "testing")]
            made_from: None,
        }
    }

    /// The body, byte for byte.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// With another body, and the same properties.
    #[must_use]
    pub fn with_body(self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into().into();
        Self { body, ..self }
    }

    text_properties! {
        "content_type": content_type / with_content_type = ContentType;
        "content_encoding": content_encoding / with_content_encoding = ContentEncoding;
        "message_id": message_id / with_message_id = MessageId;
        "correlation_id": correlation_id / with_correlation_id = CorrelationId;
        "reply_to": reply_to / with_reply_to = ReplyTo;
        "type": message_type / with_message_type = Type;
        "app_id": app_id / with_app_id = AppId;
    }

    /// The `priority` property.
    pub fn priority(&self) -> Option<u8> {
        self.raw(Property::Priority)?.first().copied()
    }

    /// The `timestamp` property, in seconds since 1970.
    pub fn timestamp(&self) -> Option<u64> {
        Some(u64::from_be_bytes(
            self.raw(Property::Timestamp)?.try_into().ok()?,
        ))
    }

    /// Whether the message survives a broker restart in a durable queue.
    pub fn is_persistent(&self) -> bool {
        self.raw(Property::DeliveryMode) == Some(&[PERSISTENT])
    }

    /// The header with this name.
    pub fn header(&self, name: &str) -> Option<Header<'_>> {
        let mut all = entries(self.raw(Property::Headers)?);
        Some(Header(all.find(|(other, _)| *other == name.as_bytes())?.1))
    }

    /// Every header, by name.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Header<'_>)> {
        let all = entries(self.raw(Property::Headers).unwrap_or_default());
        let mut all: Vec<_> = all
            .map(|(name, value)| (self.read(name), Header(value)))
            .collect();
        all.sort_by_key(|(name, _)| *name);
        all.into_iter()
    }

    /// Sets a header. Its name is at most 255 bytes.
    #[must_use]
    pub fn with_header(self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.with_headers(&[(name.into(), value.into())])
    }

    pub(crate) fn with_headers(mut self, headers: &[(String, HeaderValue)]) -> Self {
        let mut table = self.table();
        for (name, value) in headers {
            match value.check(name) {
                Ok(()) => table.set(name, value.field()),
                Err(flaw) => self = self.flawed(flaw),
            }
        }
        self.with_table(&table)
    }

    /// The type that the sender named: Spring's `__TypeId__` header, else the `type` property.
    pub fn type_id(&self) -> Option<&str> {
        self.text_header(names::TYPE_ID)
            .or_else(|| self.message_type())
    }

    pub(crate) fn properties(&self) -> &Properties {
        &self.properties
    }

    pub(crate) fn raw(&self, property: Property) -> Option<&[u8]> {
        self.properties.get(property)
    }

    /// One of the properties that are text.
    pub(crate) fn property(&self, property: Property) -> Option<&str> {
        Some(self.read(self.raw(property)?))
    }

    /// With these properties set, or removed.
    pub(crate) fn with(self, changes: &[(Property, Option<&[u8]>)]) -> Self {
        let properties = self.properties.with(changes);
        self.with_properties(properties)
    }

    pub(crate) fn with_properties(self, properties: Properties) -> Self {
        Self {
            properties,
            spelled: OnceLock::new(),
            ..self
        }
    }

    pub(crate) fn persistent(self) -> Self {
        self.with(&[(Property::DeliveryMode, Some(&[PERSISTENT]))])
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
        Table(self.raw(Property::Headers).unwrap_or_default().to_vec())
    }

    pub(crate) fn with_table(self, table: &Table) -> Self {
        self.with(&[(Property::Headers, Some(&table.0))])
    }

    /// Drops `user_id`, which the broker accepts from that user alone, and `expiration`.
    pub(crate) fn for_another_sender(self, table: &Table) -> Self {
        self.with(&[
            (Property::Headers, Some(&table.0)),
            (Property::UserId, None),
            (Property::Expiration, None),
        ])
    }

    /// Readies a received message for a new journey: no attempts used, no route remembered, but
    /// for the headers that are `kept`.
    pub(crate) fn afresh(mut self, kept: &[&str]) -> Self {
        let mut table = self.table();
        table.retain(|name| {
            !names::describes_journey(&spell(name)) || kept.contains(&&*spell(name))
        });
        self.received = false;
        self.for_another_sender(&table)
    }

    /// The bytes of its body and its properties.
    pub(crate) fn size(&self) -> usize {
        self.body.len() + self.properties.0.len()
    }

    pub(crate) fn flawed(mut self, flaw: String) -> Self {
        self.flaw.get_or_insert(flaw.into());
        self
    }

    /// `bytes` are a property or a header's name.
    fn read<'a>(&'a self, bytes: &'a [u8]) -> &'a str {
        if let Cow::Borrowed(text) = spell(bytes) {
            return text;
        }
        let spelled = self.spelled.get_or_init(|| {
            let names =
                entries(self.raw(Property::Headers).unwrap_or_default()).map(|entry| entry.0);
            let all = names.chain(self.properties.present().map(|property| property.1));
            let short = all.filter(|bytes| bytes.len() <= 255);
            let mut spelled: Spellings = short
                .map(|bytes| (bytes.to_vec(), spell(bytes).into()))
                .collect();
            spelled.sort();
            Arc::new(spelled)
        });
        let found = spelled.binary_search_by_key(&bytes, |(raw, _)| raw);
        found.map_or("", |index| &spelled[index].1)
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("body", &self.body)
            .field("content_type", &self.content_type())
            .field("message_id", &self.message_id())
            .field("headers", &Vec::from_iter(self.headers()))
            .finish_non_exhaustive()
    }
}

/// Checks a name or property against AMQP's short string; `what` names it in the error.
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

/// The id of one of several messages that were given a single id. A long one is cut to fit AMQP.
pub(crate) fn numbered_id(id: &str, number: usize) -> String {
    let suffix = format!("#{number}");
    let kept = id.floor_char_boundary(248.min(255 - suffix.len()));
    id[..kept].to_owned() + &suffix
}

/// A UUID: random for the process, and counted within it to spare a system call per message.
pub(crate) fn unique_id() -> String {
    String::from_utf8_lossy(&unique_id_bytes()).into_owned()
}

pub(crate) fn unique_id_bytes() -> [u8; 36] {
    static BASE: LazyLock<u128> = LazyLock::new(|| Uuid::new_v4().as_u128());
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let (count, mut text) = (u128::from(COUNT.fetch_add(1, Ordering::Relaxed)), [0; 36]);
    // The low half of the count goes first, where people look to tell ids apart.
    let id = Uuid::from_u128(*BASE ^ (count << 96) ^ (count >> 32));
    id.hyphenated().encode_lower(&mut text);
    text
}
