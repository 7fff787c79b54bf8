//! The key of a message, within which `ordered_by` keeps order, or by which `dedupe_by` knows a repeat.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::message::{Converters, Envelope};
use crate::support::text::unless_panic;

pub(crate) const EXPECTED: &str =
    "write \"routing_key\", \"header:NAME\", or a JSON pointer such as \"/customer/id\"";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Key {
    /// Every message has the same one.
    Queue,
    MessageId,
    Routing,
    Header(String),
    Pointer(String),
}

impl Key {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.split_once(':') {
            _ if text.starts_with('/') => Some(Self::Pointer(text.into())),
            Some((kind, name)) if kind.trim().eq_ignore_ascii_case("header") => {
                Some(Self::Header(name.trim().into())).filter(|_| !name.trim().is_empty())
            }
            _ => (text.replace('-', "_").eq_ignore_ascii_case("routing_key"))
                .then_some(Self::Routing),
        }
    }

    /// For `dedupe_by`, where `None` accepts repeats.
    pub(crate) fn parse_id(text: &str) -> Option<Option<Self>> {
        match &*text.replace('-', "_").to_ascii_lowercase() {
            "none" => Some(None),
            "message_id" => Some(Some(Self::MessageId)),
            _ => Self::parse(text).map(Some),
        }
    }

    /// The number 7 and the text "7" are one key. The error says why a message has none.
    pub(super) fn of(
        &self,
        envelope: &Envelope,
        converters: &Converters,
    ) -> Result<Arc<str>, String> {
        let key = self.value(envelope, converters).map(text);
        key.map_err(|why| format!("the message has no key for `ordered_by = \"{self}\"`{why}"))
    }

    /// Two messages must not share one by accident, as they might an empty or a rounded one.
    pub(super) fn id_of(
        &self,
        envelope: &Envelope,
        converters: &Converters,
    ) -> Result<Arc<str>, String> {
        let id = self
            .value(envelope, converters)
            .and_then(|value| match value {
                Value::Number(number) if number.is_f64() => {
                    Err(": it is not a whole number of 64 bits".into())
                }
                Value::String(text) if text.is_empty() => Err(": it is empty".into()),
                value => Ok(text(value)),
            });
        id.map_err(|why| format!(
            "the message has no id for `dedupe_by = \"{self}\"`{why}; set `dedupe_by` to a header \
             or a JSON pointer that has one, or to \"none\" to accept repeats"
        ))
    }

    fn value(&self, envelope: &Envelope, converters: &Converters) -> Result<Value, String> {
        let value = match self {
            Self::Queue => Some("".into()),
            Self::MessageId => envelope.message_id().map(Value::from),
            Self::Routing => Some(envelope.routing_key().into()),
            Self::Header(name) => envelope.header(name).map(|header| header.to_json()),
            Self::Pointer(pointer) => {
                let tree = || {
                    converters
                        .tree(envelope.message())
                        .map_err(|e| e.to_string())
                };
                let mut body = unless_panic(tree)
                    .flatten()
                    .map_err(|why| format!(": {why}"))?;
                body.pointer_mut(pointer).map(Value::take)
            }
        };
        value
            .filter(|value| !value.is_null())
            .ok_or_else(String::new)
    }
}

fn text(value: Value) -> Arc<str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue => f.write_str("queue"),
            Self::MessageId => f.write_str("message_id"),
            Self::Routing => f.write_str("routing_key"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Pointer(pointer) => f.write_str(pointer),
        }
    }
}
