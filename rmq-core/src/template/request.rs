//! Request and reply, over RabbitMQ's direct reply-to.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::sending::Options;
use super::{Destination, RabbitTemplate, Sending};
use crate::client::{DIRECT_REPLY_TO, SendError};
use crate::message::{Message, Payload, ToMessage, names, unique_id};
use crate::support::text::Printable;

/// Why a request gave no result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestError {
    /// No reply came in this time. The request may have been handled, or may yet be.
    Timeout(Duration),
    /// The request reached no queue.
    Unroutable(String),
    /// The listener failed with this error, and will not try again.
    Remote(String),
    /// A reply came that is not of the expected type.
    Undecodable(String),
    /// The request was refused, invalid, or never left.
    Send(SendError),
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timeout(timeout) => write!(f, "no reply came within {timeout:?}"),
            Self::Unroutable(why) => write!(f, "the request is unroutable: {why}"),
            Self::Remote(error) => write!(f, "the listener failed: {}", Printable(error)),
            Self::Undecodable(why) => write!(f, "the reply is unusable: {}", Printable(why)),
            Self::Send(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for RequestError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Send(error) => Some(error),
            _ => None,
        }
    }
}

impl RabbitTemplate {
    /// Sends a request and waits for the reply, for `rmq.template.reply-timeout` in all.
    pub fn convert_send_and_receive<R: Payload>(
        &self,
        to: impl Into<Destination>,
        request: &(impl ToMessage + ?Sized),
    ) -> Sending<'static, Result<R, RequestError>> {
        self.request(to.into(), self.0.converters.preferred().encode(request))
    }

    /// The same for a request that is already a [`Message`].
    pub fn send_and_receive<R: Payload>(
        &self,
        to: impl Into<Destination>,
        request: Message,
    ) -> Sending<'static, Result<R, RequestError>> {
        self.request(to.into(), Ok(request))
    }

    fn request<R: Payload>(
        &self,
        to: Destination,
        request: Result<Message, String>,
    ) -> Sending<'static, Result<R, RequestError>> {
        let this = self.clone();
        Sending::new(self.0.sender.headers(), move |options| async move {
            let request = request.map_err(|why| RequestError::Send(SendError::Invalid(why)))?;
            let reply = this.ask(to, request, options).await?;
            match reply.header(names::REMOTE_ERROR) {
                Some(error) => Err(RequestError::Remote(error.to_string())),
                None => this
                    .0
                    .converters
                    .decode(&reply)
                    .map_err(|error| RequestError::Undecodable(error.to_string())),
            }
        })
    }

    async fn ask(
        &self,
        to: Destination,
        request: Message,
        options: Options,
    ) -> Result<Message, RequestError> {
        let client = self.client();
        let timeout = options.timeout.unwrap_or(client.settings.reply_timeout);
        let (deadline, id) = (Instant::now() + timeout, unique_id());
        let mut outgoing = options.apply(to.into_outgoing(request), None);
        outgoing.reply_by = Some(deadline);
        outgoing.message = (outgoing.message.with_correlation_id(&id))
            .with_reply_to(DIRECT_REPLY_TO)
            .with_header(names::ACCEPTS_ERRORS, true);
        let mut reply = pin!(client.publisher.replies.expect(id));
        let mut sent = pin!(self.chain(deadline, &options).run(outgoing));
        // A reply can overtake the confirm, which waits for the disk. Interceptors are owed
        // the outcome of the send, so with any of those it is waited for.
        let sent = tokio::select! {
            biased;
            reply = &mut reply, if self.0.interceptors.is_empty() => return Ok(reply),
            sent = &mut sent => sent,
        };
        match sent {
            Ok(()) | Err(SendError::OutcomeUnknown(_)) => timeout_at(deadline, reply)
                .await
                .map_err(|_| RequestError::Timeout(timeout)),
            Err(SendError::Unroutable(why)) => Err(RequestError::Unroutable(why)),
            Err(error) => Err(RequestError::Send(error)),
        }
    }
}
