//! Describes a message and its failure in plain values, for JSON and for people.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::readable::unescaped;
use crate::admin::DeadLetter;
use crate::admin::named::Key;
use crate::amqp::Property;
use crate::message::Message;
use crate::support::text::shorten;

/// rmq writes no longer error than this; another program may have.
const LONGEST_TEXT: usize = 4096;

/// What parking recorded. Text that it did not record is empty.
#[derive(Serialize)]
pub(crate) struct Facts {
    pub(crate) key: Key,
    pub(crate) id: Option<String>,
    pub(crate) reason: String,
    pub(crate) error: String,
    pub(crate) attempts: u32,
    pub(crate) listener: String,
    pub(crate) exchange: String,
    pub(crate) routing_key: String,
    pub(crate) failed_at: Option<String>,
}

impl Facts {
    pub(crate) fn of(letter: &DeadLetter) -> Self {
        Self {
            key: Key::of(letter),
            id: letter.message().message_id().map(String::from),
            reason: bounded(letter.reason()),
            error: bounded(letter.error()),
            attempts: letter.attempts(),
            listener: bounded(letter.listener()),
            exchange: bounded(letter.exchange()),
            routing_key: bounded(letter.routing_key()),
            failed_at: letter.failed_at().map(timestamp),
        }
    }
}

pub(super) fn bounded(text: &str) -> String {
    shorten(text, LONGEST_TEXT)
}

/// RFC 3339 at a fixed width, so that the order of the texts is that of the times.
pub(crate) fn timestamp(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// The properties that are set, under their AMQP names, without the headers.
pub(crate) fn properties(message: &Message) -> BTreeMap<&'static str, Value> {
    let text = |property| message.property(property).map(Value::from);
    let mode = message.raw(Property::DeliveryMode).and_then(<[u8]>::first);
    let all = [
        ("app_id", text(Property::AppId)),
        ("cluster_id", text(Property::ClusterId)),
        ("content_encoding", text(Property::ContentEncoding)),
        ("content_type", text(Property::ContentType)),
        ("correlation_id", text(Property::CorrelationId)),
        ("delivery_mode", mode.copied().map(Value::from)),
        ("expiration", text(Property::Expiration)),
        ("message_id", text(Property::MessageId)),
        ("priority", message.priority().map(Value::from)),
        ("reply_to", text(Property::ReplyTo)),
        ("timestamp", message.timestamp().map(Value::from)),
        ("type", text(Property::Type)),
        ("user_id", text(Property::UserId)),
    ];
    all.into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

/// The body as a listener would read it, unpacked and in its charset, if it is text.
pub(super) fn text_body(message: &Message) -> Option<String> {
    let body = message.unpacked().ok()?;
    Some(message.text_of(&body).ok()?.into_owned())
}

/// The same for people, with no needless escapes if it is JSON.
pub(crate) fn readable_body(message: &Message) -> Option<String> {
    let text = text_body(message)?;
    let has_escapes = text.contains('\\') && serde_json::from_str::<IgnoredAny>(&text).is_ok();
    Some(if has_escapes { unescaped(&text) } else { text })
}
