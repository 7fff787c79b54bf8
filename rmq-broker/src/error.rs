//! Why a broker could not start, or could not take its definitions.

use std::net::SocketAddr;
use std::{fmt, io};

/// Why a broker could not start, or could not take its definitions.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Another program listens on the address.
    PortTaken(SocketAddr),
    /// The address cannot be listened on for another reason.
    Listen(SocketAddr, io::Error),
    /// What is wrong with a definitions file, of which nothing was applied.
    #[cfg(feature = "management")]
    Definitions(String),
}

impl Error {
    pub(crate) fn listening(addr: SocketAddr, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::AddrInUse => Self::PortTaken(addr),
            _ => Self::Listen(addr, error),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PortTaken(addr) => write!(
                f,
                "port {} on {} is already in use, perhaps by another broker; stop that program \
                 or choose another port",
                addr.port(),
                addr.ip()
            ),
            Self::Listen(addr, error) => write!(f, "cannot listen on {addr}: {error}"),
            #[cfg(feature = "management")]
            Self::Definitions(cause) => write!(f, "no definitions were applied: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
