//! Why a broker could not start.

use std::net::SocketAddr;
use std::{fmt, io};

/// Why a broker could not start.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Another program listens on the address.
    PortTaken(SocketAddr),
    /// The address cannot be listened on for another reason.
    Listen(SocketAddr, io::Error),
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
        }
    }
}

impl std::error::Error for Error {}
