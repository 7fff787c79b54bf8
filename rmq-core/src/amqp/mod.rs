//! Connections and channels. This is the only module that knows of lapin.
//!
//! lapin keeps the handshake, heartbeats, channels, declarations, qos, consume and cancel, on a
//! stream that has nothing else in it. Deliveries, publishes, acks, returns and confirms pass
//! between the socket and rmq directly, with their properties as they came.

mod channel;
mod dial;
mod error;
mod inbox;
mod link;
mod socket;
#[cfg(feature = "tls")]
mod tls;
mod transport;
mod wire;

pub(crate) use channel::{Channel, Declaration, Settlement};
pub(crate) use dial::Dialer;
pub(crate) use error::CallError;
pub(crate) use link::{ChannelLimit, Link};
pub(crate) use wire::*;
