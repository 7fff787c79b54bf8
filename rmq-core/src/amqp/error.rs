//! Why a call to the broker failed.

use std::fmt;

use lapin::ErrorKind;

use crate::support::text::Printable;

#[derive(Clone, Debug)]
pub(crate) enum CallError {
    /// The broker closed the channel over this call, with a reply code and text.
    Refused(u16, String),
    /// The connection or channel is gone; the call may or may not have had its effect.
    Lost(String),
}

impl CallError {
    pub(crate) const ACCESS_REFUSED: u16 = 403;
    pub(crate) const NOT_FOUND: u16 = 404;
    #[cfg(any(feature = "cli", feature = "http", feature = "testing"))]
    pub(crate) const RESOURCE_LOCKED: u16 = 405;
    pub(crate) const PRECONDITION_FAILED: u16 = 406;

    pub(crate) fn lost() -> Self {
        Self::Lost("the connection was lost".into())
    }

    pub(super) fn of(error: lapin::Error) -> Self {
        match error.kind() {
            ErrorKind::ProtocolError(reply) => {
                let text = Printable(reply.get_message().as_str()).to_string();
                if error.is_amqp_soft_error() {
                    Self::Refused(reply.get_id(), text)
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
