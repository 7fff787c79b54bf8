//! Converts between Rust values and message bodies: JSON, or a format that a user adds.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Message, finite, mismatch, names, type_id};
use crate::support::text::{BoxError, error_chain};

const LARGEST_COPIED: usize = 16 << 10;

/// A body format other than JSON. Add one with [`App::converter`](crate::App::converter).
///
/// A converter deals in [`serde_json::Value`], and rmq does the rest with serde.
///
/// ```
/// use rmq_core::{BoxError, Converter};
/// use serde_json::Value;
///
/// /// A list of words as `a,b,c`.
/// struct Csv;
///
/// impl Converter for Csv {
///     fn content_type(&self) -> &str {
///         "text/csv"
///     }
///
///     fn encode(&self, value: Value) -> Result<Vec<u8>, BoxError> {
///         Ok(serde_json::from_value::<Vec<String>>(value)?.join(",").into_bytes())
///     }
///
///     fn decode(&self, body: &[u8]) -> Result<Value, BoxError> {
///         Ok(str::from_utf8(body)?.split(',').collect())
///     }
/// }
/// ```
pub trait Converter: Send + Sync + 'static {
    /// The content type that it writes, and by which it is chosen to read.
    fn content_type(&self) -> &str;

    /// Writes a value as a body.
    fn encode(&self, value: Value) -> Result<Vec<u8>, BoxError>;

    /// Reads a body, already decompressed.
    fn decode(&self, body: &[u8]) -> Result<Value, BoxError>;
}

/// The format of one message: a converter's, or JSON.
#[derive(Clone, Default)]
pub struct Format(Option<Arc<dyn Converter>>);

impl Format {
    pub(crate) fn encode<T: Serialize + ?Sized>(&self, value: &T) -> Result<Message, String> {
        let message = self
            .write(value)
            .map_err(|error| format!("the value cannot be serialised: {}", error_chain(&*error)))?;
        Ok(match type_id::of::<T>() {
            Some(id) => message.with_header(names::TYPE_ID, id),
            None => message,
        })
    }

    fn write<T: Serialize + ?Sized>(&self, value: &T) -> Result<Message, BoxError> {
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
            Some(custom) => {
                let tree = serde_json::to_value(value)?;
                finite::check(value)?;
                Message::bytes(custom.encode(tree)?).with_content_type(custom.content_type())
            }
        })
    }

    fn read<T: DeserializeOwned + 'static>(&self, message: &Message) -> Result<T, BoxError> {
        let body = message.unpacked()?;
        if let Some(custom) = &self.0 {
            return Ok(serde_json::from_value(custom.decode(&body)?)?);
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
        Ok(serde_json::from_str(&text).map_err(|error| mismatch::of_json(&error, &text))?)
    }
}

/// The converters that a template or an application knows.
#[derive(Clone, Default)]
pub(crate) struct Converters(Vec<Arc<dyn Converter>>);

impl Converters {
    pub(crate) fn add(&mut self, converter: impl Converter) {
        self.0.push(Arc::new(converter));
    }

    /// The format that new messages are written in: the last one added.
    pub(crate) fn preferred(&self) -> Format {
        Format(self.0.last().cloned())
    }

    /// The format of `message`. What no converter claims is read as JSON, whatever its label.
    pub(crate) fn of(&self, message: &Message) -> Format {
        let claims = |c: &&Arc<dyn Converter>| {
            without_parameters(c.content_type()).eq_ignore_ascii_case(media_type(message))
        };
        Format(self.0.iter().rfind(claims).cloned())
    }

    pub(crate) fn decode<P: Payload>(&self, message: &Message) -> Result<P, String> {
        P::decode(message, &self.of(message))
    }
}

fn media_type(message: &Message) -> &str {
    without_parameters(message.content_type().unwrap_or_default())
}

fn without_parameters(content_type: &str) -> &str {
    content_type.split(';').next().unwrap_or_default().trim()
}

/// What a message can be received as: any `DeserializeOwned` type, or [`Message`] itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the payload of a message",
    label = "a listener's first parameter is its payload",
    note = "add `#[derive(serde::Deserialize)]` to `{Self}`, or take a `Message` for the raw bytes"
)]
pub trait Payload: Sized + Send + 'static {
    #[doc(hidden)]
    fn decode(message: &Message, format: &Format) -> Result<Self, String>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + Send + 'static> Payload for T {
    fn decode(message: &Message, format: &Format) -> Result<Self, String> {
        format.read(message).map_err(|error| {
            let target = std::any::type_name::<T>();
            format!(
                "cannot decode the body as {target}: {}",
                error_chain(&*error)
            )
        })
    }
}

#[diagnostic::do_not_recommend]
impl Payload for Message {
    fn decode(message: &Message, _: &Format) -> Result<Self, String> {
        Ok(message.clone())
    }
}
