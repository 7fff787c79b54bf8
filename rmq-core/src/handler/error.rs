//! The error of a listener or a job.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::retry::{Failure, Reason};
use crate::support::text::{BoxError, error_chain, shorten, unless_panic, with_sources};

/// Of an error, a failed message keeps no more than this many bytes.
const LONGEST_ERROR: usize = 4096;
/// The waits that the broker can serve.
const WAITS: (Duration, Duration) = (
    Duration::from_millis(1),
    Duration::from_millis(u32::MAX as u64),
);

/// What a listener or a job returns. `?` works on any error.
pub type HandlerResult<T = ()> = Result<T, HandlerError>;

/// The failure of a listener or a job. Unless it is [fatal](Self::fatal), the message is retried.
#[derive(Clone)]
pub struct HandlerError {
    error: Arc<Foreign>,
    /// Why no retry can help, if none can.
    pub(crate) hopeless: Option<Reason>,
    pub(crate) wait: Option<Duration>,
}

/// A user's error, which is there until it is dropped. It may panic even then.
struct Foreign(Option<BoxError>);

impl Drop for Foreign {
    fn drop(&mut self) {
        let _ = unless_panic(|| drop(self.0.take()));
    }
}

impl HandlerError {
    /// A failure that may pass, from an error or a string.
    pub fn new(error: impl Into<BoxError>) -> Self {
        Self {
            error: Arc::new(Foreign(Some(error.into()))),
            hopeless: None,
            wait: None,
        }
    }

    /// A failure that no retry can mend: the message goes to the dead queue at once.
    pub fn fatal(error: impl Into<BoxError>) -> Self {
        Self::because(Reason::Fatal, error)
    }

    /// A failure whose next attempt comes after `wait`, up to 49 days, instead of the listener's
    /// own next wait. It counts as an attempt like any other.
    ///
    /// ```
    /// # use rmq_core::prelude::*;
    /// # use std::time::Duration;
    /// let busy = HandlerError::retry_after(Duration::from_secs(30), "429 Too Many Requests");
    /// assert!(!busy.is_fatal());
    /// ```
    pub fn retry_after(wait: Duration, error: impl Into<BoxError>) -> Self {
        Self {
            wait: Some(wait.clamp(WAITS.0, WAITS.1)),
            ..Self::new(error)
        }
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

    /// The error inside.
    pub fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.error.0.as_deref()?)
    }

    /// The first `E` among the error inside and its sources.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        with_sources(self.source()?).find_map(<dyn Error>::downcast_ref)
    }

    /// As a span's `error.type`. OpenTelemetry has this word for an error of no known kind.
    pub(crate) fn kind(&self) -> &'static str {
        self.hopeless.map_or("_OTHER", Reason::name)
    }

    pub(crate) fn into_failure(self) -> Failure {
        Failure {
            wait: self.wait,
            ..Failure::new(self.hopeless, shorten(&self.to_string(), LONGEST_ERROR))
        }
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
        let text = unless_panic(|| self.source().map(error_chain));
        match text {
            Ok(text) => f.write_str(&text.unwrap_or_default()),
            Err(panic) => write!(f, "an error whose `Display` {panic}"),
        }
    }
}

impl fmt::Debug for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
