//! The key of a message, within which `ordered_by` keeps order.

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

    /// The number 7 and the text "7" are one key. The error says why a message has none.
    pub(super) fn of(
        &self,
        envelope: &Envelope,
        converters: &Converters,
    ) -> Result<Arc<str>, String> {
        let value = match self {
            Self::Queue => return Ok(Arc::default()),
            Self::Routing => return Ok(envelope.routing_key().into()),
            Self::Header(name) => envelope.header(name).map(|header| header.to_json()),
            Self::Pointer(pointer) => {
                let body = unless_panic(|| converters.decode::<Value>(envelope.message()));
                let mut body = body
                    .flatten()
                    .map_err(|why| format!("{}: {why}", self.missing()))?;
                body.pointer_mut(pointer).map(Value::take)
            }
        };
        match value {
            None | Some(Value::Null) => Err(self.missing()),
            Some(Value::String(text)) => Ok(text.into()),
            Some(other) => Ok(other.to_string().into()),
        }
    }

    fn missing(&self) -> String {
        format!("the message has no key for `ordered_by = \"{self}\"`")
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue => f.write_str("queue"),
            Self::Routing => f.write_str("routing_key"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Pointer(pointer) => f.write_str(pointer),
        }
    }
}
