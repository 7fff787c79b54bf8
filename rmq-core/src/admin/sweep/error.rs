//! Why a sweep ended before the end of its queue. No message is lost in any case.

use std::fmt;

use crate::amqp::CallError;
use crate::client::SendError;

#[derive(Clone, Debug)]
pub(crate) enum SweepError {
    /// A queue does not exist.
    Missing(String),
    /// The broker is out of reach, or someone else has the queue; a later try may succeed.
    Unavailable(String),
    /// The broker said no, or a limit was reached.
    Failed(String),
}

impl fmt::Display for SweepError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Missing(text) | Self::Unavailable(text) | Self::Failed(text)) = self;
        f.write_str(text)
    }
}

impl From<CallError> for SweepError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(CallError::NOT_FOUND, text) => Self::Missing(text),
            CallError::Refused(_, text) => Self::Failed(text),
            CallError::Lost(text) => Self::Unavailable(text),
        }
    }
}

impl From<SendError> for SweepError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Unroutable(_) => Self::Missing(error.to_string()),
            _ if error.is_outage() => Self::Unavailable(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
