//! Why an application did not start, or did not stop cleanly.

use std::fmt;

use crate::config::ConfigError;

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
    Io(String),
    /// A send, a request or a receive failed, and `?` passed that on.
    Template(String),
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
            Self::Connect(text) | Self::Declare(text) | Self::Io(text) | Self::Template(text) => {
                f.write_str(text)
            }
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

impl std::error::Error for Error {}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::Setup(error.problems().to_vec())
    }
}
