//! The error of a listener or a job.

use std::fmt;
use std::sync::Arc;

use crate::retry::Reason;
use crate::text::{BoxError, error_chain};

/// What a listener or a job returns. `?` works on any error.
pub type HandlerResult<T = ()> = Result<T, HandlerError>;

/// The failure of a listener or a job. Unless it is [fatal](Self::fatal), the message is retried.
#[derive(Clone)]
pub struct HandlerError {
    error: Arc<dyn std::error::Error + Send + Sync>,
    /// Why no retry can help, if none can.
    pub(crate) hopeless: Option<Reason>,
}

impl HandlerError {
    /// A failure that may pass, from an error or a string.
    pub fn new(error: impl Into<BoxError>) -> Self {
        Self {
            error: error.into().into(),
            hopeless: None,
        }
    }

    /// A failure that no retry can mend: the message goes to the dead queue at once.
    pub fn fatal(error: impl Into<BoxError>) -> Self {
        Self::because(Reason::Fatal, error)
    }

    pub(crate) fn because(reason: Reason, error: impl Into<BoxError>) -> Self {
        Self {
            hopeless: Some(reason),
            ..Self::new(error)
        }
    }

    /// Whether the message goes to the dead queue without a retry.
    pub fn is_fatal(&self) -> bool {
        self.hopeless.is_some()
    }

    /// The error inside, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.error.downcast_ref()
    }
}

/// This is why `HandlerError` does not itself implement `Error`.
impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

/// The error and all its sources.
impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&error_chain(&*self.error))
    }
}

impl fmt::Debug for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
