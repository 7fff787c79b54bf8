//! Protobuf, whose types have an encoding of their own and so need no converter.

use std::ops::{Deref, DerefMut};

use super::converter::media_type;
use super::payload::typed;
use super::shape::PROTOBUF;
use super::{Format, Message, Payload, ToMessage, type_id};
use crate::support::text::BoxError;

/// A `prost` message as a payload, a reply or a send. It goes as `application/x-protobuf`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protobuf<T>(pub T);

#[diagnostic::do_not_recommend]
impl<T: prost::Message + Default + 'static> Payload for Protobuf<T> {
    fn decode(message: &Message, _: &Format) -> Result<Self, BoxError> {
        // Protobuf skips the fields that it does not know, so other formats can pass for it.
        match &*media_type(message).to_ascii_lowercase() {
            "" | "application/octet-stream" => {}
            label if label.contains("proto") && !label.contains("json") => {}
            label => return Err(format!("its content type is {label:?}, not Protobuf's").into()),
        }
        Ok(Self(T::decode(&*message.unpacked()?)?))
    }

    fn stated_type_id() -> Option<&'static str> {
        type_id::of::<T>()
    }
}

#[diagnostic::do_not_recommend]
impl<T: prost::Message> ToMessage for Protobuf<T> {
    fn to_message(&self, _: &Format) -> Result<Message, BoxError> {
        let message = Message::bytes(self.0.encode_to_vec());
        Ok(typed::<T>(message.with_content_type(PROTOBUF)))
    }
}

#[diagnostic::do_not_recommend]
impl<T: prost::Message> ToMessage for &Protobuf<T> {
    fn to_message(&self, format: &Format) -> Result<Message, BoxError> {
        Protobuf::to_message(self, format)
    }
}

impl<T> Deref for Protobuf<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Protobuf<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
