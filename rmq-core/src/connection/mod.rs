//! Supervised connections: lapin runs the protocol, on a socket that this module owns.
//!
//! lapin's own recovery stays off. A [`Connector`] replaces a dead [`Link`] with a new one, and
//! whoever had channels on the old link opens them again.

mod connector;
pub(crate) mod defuse;
mod dial;
mod inbound;
mod link;
#[cfg(feature = "tls")]
mod tls;
mod transport;

pub(crate) use connector::{Connector, Patience};
pub(crate) use dial::Dialer;
pub(crate) use inbound::Returned;
pub(crate) use link::{CallError, Link, PARTING_TIMEOUT};
