//! What a listener or a job may return.

use std::any::Any;

use super::{HandlerError, HandlerResult};
use crate::message::{Format, Message, ToMessage};

/// A listener's answer. It goes to the request's `reply_to`, or else to the listener's `send_to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reply<T>(pub T);

/// What a [`Reply`] can hold: any `Serialize` type, a `Protobuf`, or a [`Message`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as a reply",
    note = "add `#[derive(serde::Serialize)]` to `{Self}`"
)]
pub trait ReplyBody: Send + 'static {
    #[doc(hidden)]
    fn into_message(self, request: &Message, format: &Format) -> Result<Message, String>;
}

#[diagnostic::do_not_recommend]
impl<T: ToMessage + Send + 'static> ReplyBody for T {
    fn into_message(self, request: &Message, format: &Format) -> Result<Message, String> {
        // A caller that sent plain text reads plain text, and would not take the quotes off.
        let asked_in_text = request
            .content_type()
            .is_some_and(|t| t.starts_with("text/plain"));
        match (&self as &dyn Any).downcast_ref::<String>() {
            Some(text) if asked_in_text => Ok(Message::text(text)),
            _ => format.encode(&self),
        }
    }
}

#[diagnostic::do_not_recommend]
impl ReplyBody for Message {
    fn into_message(self, _: &Message, _: &Format) -> Result<Message, String> {
        Ok(self)
    }
}

/// What a listener returns: `()`, a [`Reply`], or a `Result` of either.
#[diagnostic::on_unimplemented(
    message = "a listener cannot return `{Self}`",
    label = "not `()`, `Reply<T>`, or a `Result` of either",
    note = "to send a value back, return `Reply(value)`"
)]
pub trait Output: Send + 'static {
    #[doc(hidden)]
    const REPLIES: bool;
    #[doc(hidden)]
    type Body;

    /// `request` is given if, and only if, `REPLIES`.
    #[doc(hidden)]
    fn into_reply(self, request: Option<(&Message, &Format)>) -> HandlerResult<Option<Message>>;
}

impl Output for () {
    const REPLIES: bool = false;
    type Body = ();

    fn into_reply(self, _: Option<(&Message, &Format)>) -> HandlerResult<Option<Message>> {
        Ok(None)
    }
}

impl<T: ReplyBody> Output for Reply<T> {
    const REPLIES: bool = true;
    type Body = T;

    fn into_reply(self, request: Option<(&Message, &Format)>) -> HandlerResult<Option<Message>> {
        let reply = request.map(|(request, format)| self.0.into_message(request, format));
        reply.transpose().map_err(HandlerError::fatal)
    }
}

impl<T: Output, E: Into<HandlerError> + Send + 'static> Output for Result<T, E> {
    const REPLIES: bool = T::REPLIES;
    type Body = T::Body;

    fn into_reply(self, request: Option<(&Message, &Format)>) -> HandlerResult<Option<Message>> {
        self.map_err(Into::into)?.into_reply(request)
    }
}

/// What a job returns: `()`, or a `Result` of it.
#[diagnostic::on_unimplemented(
    message = "a scheduled job cannot return `{Self}`",
    label = "not `()` or `HandlerResult`",
    note = "to send something, take a `RabbitTemplate` parameter"
)]
pub trait JobOutput: Output {}

impl JobOutput for () {}

impl<E: Into<HandlerError> + Send + 'static> JobOutput for Result<(), E> {}
