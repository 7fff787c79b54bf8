//! Why a call to the broker failed.

use std::fmt;

use lapin::ErrorKind;

use crate::support::text::Printable;

#[derive(Clone, Debug)]
pub(crate) enum CallError {
    /// The broker closed the channel over this call, with a reply code and text.
    Refused(u16, String),
    /// The connection or channel is gone, or the queue is away for now; the call may or may not
    /// have had its effect.
    Lost(String),
}

impl CallError {
    pub(crate) const ACCESS_REFUSED: u16 = 403;
    pub(crate) const NOT_FOUND: u16 = 404;
    pub(crate) const RESOURCE_LOCKED: u16 = 405;
    pub(crate) const PRECONDITION_FAILED: u16 = 406;

    pub(crate) fn lost() -> Self {
        Self::Lost("the connection was lost".into())
    }

    /// RabbitMQ answers "not found" for a queue that is there too, if it cannot be reached now.
    pub(super) fn of_refusal(code: u16, text: String) -> Self {
        const AWAY: [&str; 4] = [
            " is down or inaccessible",
            " process is stopped by supervisor",
            " has crashed and failed to restart",
            " due to timeout",
        ];
        match code == Self::NOT_FOUND && AWAY.iter().any(|why| text.ends_with(why)) {
            true => Self::Lost(text),
            false => Self::Refused(code, text),
        }
    }

    pub(super) fn of(error: lapin::Error) -> Self {
        match error.kind() {
            ErrorKind::ProtocolError(reply) => {
                let text = Printable(reply.get_message().as_str()).to_string();
                if error.is_amqp_soft_error() {
                    Self::of_refusal(reply.get_id(), text)
                } else {
                    Self::Lost(text)
                }
            }
            _ => Self::Lost(error.to_string()),
        }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(_, text) | Self::Lost(text)) = self;
        f.write_str(text)
    }
}
