//! Why an application did not start, or did not stop cleanly.

use std::sync::Arc;
use std::{fmt, io};

use crate::config::ConfigError;
use crate::{ReceiveError, RequestError, SendAllError, SendError};

/// Why an application did not start, or did not stop cleanly.
///
/// `Debug` prints the same as `Display`, so returning this from `main` reads plainly.
#[derive(Clone)]
#[non_exhaustive]
pub enum Error {
    /// Mistakes in the configuration or the registrations, all found before connecting.
    Setup(Vec<String>),
    /// The broker could not be reached, or refused the login, virtual host or certificate.
    Connect(String),
    /// The broker refused a queue, an exchange or a binding.
    Declare(String),
    /// Something that the process needs, such as a port or a signal handler, was not to be had.
    Io {
        /// What failed.
        what: String,
        /// Why.
        source: Arc<io::Error>,
    },
    /// A send failed, and `?` passed that on.
    Send(SendError),
    /// The same for `convert_and_send_all`.
    SendAll(SendAllError),
    /// The same for a request.
    Request(RequestError),
    /// The same for a receive.
    Receive(ReceiveError),
    /// No broker has this name.
    UnknownBroker(String),
    /// No listener has this id.
    UnknownListener(String),
    /// Work was still running at `rmq.shutdown-timeout`. Its messages are still on the broker.
    ShutdownTimeout(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setup(mistakes) => {
                f.write_str("the application cannot start:")?;
                mistakes
                    .iter()
                    .try_for_each(|mistake| write!(f, "\n  - {mistake}"))
            }
            Self::Connect(text) | Self::Declare(text) => f.write_str(text),
            Self::Io { what, source } => write!(f, "{what}: {source}"),
            Self::Send(error) => error.fmt(f),
            Self::SendAll(error) => error.fmt(f),
            Self::Request(error) => error.fmt(f),
            Self::Receive(error) => error.fmt(f),
            Self::UnknownBroker(name) => write!(f, "no broker has the name {name:?}"),
            Self::UnknownListener(id) => write!(f, "no listener has the id {id:?}"),
            Self::ShutdownTimeout(unfinished) => write!(
                f,
                "rmq.shutdown-timeout passed while waiting for {unfinished}; \
                 unfinished messages stay on the broker"
            ),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(crate) fn io(what: impl Into<String>, source: io::Error) -> Self {
        let (what, source) = (what.into(), source.into());
        Self::Io { what, source }
    }
}

macro_rules! sources {
    ($($variant:ident($source:ty)),*) => {
        impl std::error::Error for Error {
            fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
                match self {
                    $(Self::$variant(error) => Some(error),)*
                    Self::Io { source, .. } => Some(&**source),
                    _ => None,
                }
            }
        }

        $(impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::$variant(error)
            }
        })*
    };
}

sources!(
    Send(SendError),
    SendAll(SendAllError),
    Request(RequestError),
    Receive(ReceiveError)
);

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::Setup(error.problems().to_vec())
    }
}
