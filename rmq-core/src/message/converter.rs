//! Converts between Rust values and message bodies: JSON, or a format that a user adds.

use std::any::{Any, TypeId, type_name};
use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::erased::Erased;
use super::{Message, Payload, ToMessage, finite, mismatch};
use crate::support::text::{BoxError, Caused, error_chain};

const LARGEST_COPIED: usize = 16 << 10;

/// A body format other than JSON. Add one with [`App::converter`](crate::App::converter).
///
/// ```
/// use rmq_core::{BoxError, Converter};
/// use serde::{Serialize, de::DeserializeOwned};
///
/// struct Toml;
///
/// impl Converter for Toml {
///     fn content_type(&self) -> &str {
///         "application/toml"
///     }
///
///     fn encode<T: Serialize>(&self, value: &T) -> Result<Vec<u8>, BoxError> {
///         Ok(toml::to_string(value)?.into())
///     }
///
///     fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, BoxError> {
///         Ok(toml::from_slice(body)?)
///     }
/// }
/// ```
pub trait Converter: Send + Sync + 'static {
    /// The content type that it writes, and by which it is chosen to read.
    fn content_type(&self) -> &str;

    /// Writes a value as a body.
    fn encode<T: Serialize>(&self, value: &T) -> Result<Vec<u8>, BoxError>;

    /// Reads a body, already decompressed.
    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, BoxError>;
}

/// The format of one message: a converter's, or JSON.
#[derive(Clone, Default)]
pub struct Format(Option<Arc<dyn Erased>>);

impl Format {
    #[cfg(feature = "asyncapi")]
    pub(crate) fn content_type(&self) -> &str {
        self.0
            .as_ref()
            .map_or("application/json", |custom| custom.label())
    }

    pub(crate) fn encode(&self, value: &(impl ToMessage + ?Sized)) -> Result<Message, String> {
        (value.to_message(self))
            .map_err(|error| format!("the value cannot be serialised: {}", error_chain(&*error)))
    }

    pub(super) fn write<T: Serialize + ?Sized>(&self, value: &T) -> Result<Message, BoxError> {
        Ok(match &self.0 {
            None => {
                // A small body then takes one allocation, of its own size.
                thread_local!(static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
                let mut json = SCRATCH.take();
                finite::write_json(&mut json, value)?;
                if json.len() > LARGEST_COPIED {
                    return Ok(Message::json(json));
                }
                let body = Bytes::copy_from_slice(&json);
                json.clear();
                SCRATCH.set(json);
                Message::json(body)
            }
            Some(custom) => Message::bytes(custom.write(&value)?).with_content_type(custom.label()),
        })
    }

    pub(super) fn read<T: DeserializeOwned + 'static>(
        &self,
        message: &Message,
    ) -> Result<T, BoxError> {
        let body = message.unpacked()?;
        if let Some(custom) = &self.0 {
            return custom.read(&body);
        }
        let text = message.text_of(&body);
        let text = text.map_err(|why| mismatch::of_bytes(why, &body, media_type(message)))?;
        if TypeId::of::<T>() == TypeId::of::<String>() {
            // Only a JSON string that is labelled as JSON loses its quotes.
            let labelled = media_type(message).to_ascii_lowercase().contains("json");
            let unquoted = labelled.then(|| serde_json::from_str(&text).ok()).flatten();
            let text: Box<dyn Any> = Box::new(unquoted.unwrap_or_else(|| text.to_string()));
            if let Ok(text) = text.downcast() {
                return Ok(*text);
            }
        }
        serde_json::from_str(&text).map_err(|error| mismatch::of_json(error, &text))
    }
}

/// The converters that a template or an application knows.
#[derive(Clone, Default)]
pub(crate) struct Converters(Vec<Arc<dyn Erased>>);

impl Converters {
    pub(crate) fn add(&mut self, converter: impl Converter) {
        self.0.push(Arc::new(converter));
    }

    /// Adds those of an outer application, before its own.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        self.0.splice(..0, outer.0.iter().cloned());
    }

    /// The format that new messages are written in: the last one added.
    pub(crate) fn preferred(&self) -> Format {
        Format(self.0.last().cloned())
    }

    /// The format of `message`. What no converter claims is read as JSON, whatever its label.
    pub(crate) fn of(&self, message: &Message) -> Format {
        let claims = |c: &&Arc<dyn Erased>| {
            without_parameters(c.label()).eq_ignore_ascii_case(media_type(message))
        };
        Format(self.0.iter().rfind(claims).cloned())
    }

    pub(crate) fn decode<P: Payload>(&self, message: &Message) -> Result<P, Caused> {
        P::decode(message, &self.of(message)).map_err(|error| {
            Caused::by(
                format!("cannot decode the body as {}", type_name::<P>()),
                error,
            )
        })
    }

    /// The body as JSON, even if its format has bytes, or keys that are not text.
    pub(crate) fn tree(&self, message: &Message) -> Result<Value, BoxError> {
        Ok(match self.of(message).0 {
            None => self.decode(message)?,
            Some(_) => serde_json::to_value(self.decode::<serde_value::Value>(message)?)?,
        })
    }
}

pub(super) fn media_type(message: &Message) -> &str {
    without_parameters(message.content_type().unwrap_or_default())
}

fn without_parameters(content_type: &str) -> &str {
    content_type.split(';').next().unwrap_or_default().trim()
}
