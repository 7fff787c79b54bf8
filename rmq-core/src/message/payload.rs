//! The Rust types that a message can be received as, and sent from.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Format, Message, names, type_id};
use crate::support::text::BoxError;

/// What a message can be received as: any `DeserializeOwned` type, a `Protobuf`, or [`Message`] itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the payload of a message",
    label = "a listener's first parameter is its payload",
    note = "the payload comes first, and extractors such as `State` after it",
    note = "a payload needs `#[derive(serde::Deserialize)]`; take a `Message` for the raw bytes"
)]
pub trait Payload: Sized + Send + 'static {
    #[doc(hidden)]
    fn decode(message: &Message, format: &Format) -> Result<Self, BoxError>;

    #[doc(hidden)]
    fn stated_type_id() -> Option<&'static str> {
        type_id::of::<Self>()
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + Send + 'static> Payload for T {
    fn decode(message: &Message, format: &Format) -> Result<Self, BoxError> {
        format.read(message)
    }
}

#[diagnostic::do_not_recommend]
impl Payload for Message {
    fn decode(message: &Message, _: &Format) -> Result<Self, BoxError> {
        Ok(message.clone())
    }
}

/// What `convert_and_send` takes: any `Serialize` type, or a `Protobuf`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be converted to a message",
    note = "it needs `#[derive(serde::Serialize)]`; a `Message` goes with `send`"
)]
pub trait ToMessage {
    #[doc(hidden)]
    fn to_message(&self, format: &Format) -> Result<Message, BoxError>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + ?Sized> ToMessage for T {
    fn to_message(&self, format: &Format) -> Result<Message, BoxError> {
        format.write(self).map(typed::<T>)
    }
}

pub(super) fn typed<T: ?Sized>(message: Message) -> Message {
    #[cfg(feature = "testing")]
    let message = Message {
        made_from: Some(std::any::type_name::<T>()),
        ..message
    };
    match type_id::of::<T>() {
        Some(id) => message.with_header(names::TYPE_ID, id),
        None => message,
    }
}
