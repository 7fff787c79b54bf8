//! A connection: how far its handshake has come, what was agreed, and the bytes that wait for it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use super::ids::{ChannelId, Name, QueueId, VhostId};

/// The frame size in force until one is agreed, and the least that can be.
pub(crate) const FRAME_MIN: u32 = 8192;
/// With this much output waiting, the connection's consumers get no more deliveries.
const CONGESTED: usize = 1 << 20;
/// With this much, its requests are not read either. Deliveries alone never reach it, so a client
/// that writes while it is behind on reading is not deadlocked.
const FULL: usize = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// Awaits the protocol header.
    Greeting,
    Starting,
    Tuning,
    Opening,
    Running,
    /// One side has sent `connection.close`; everything that it held has been released.
    Closing,
    /// Nothing more is read. The socket closes once the output is written.
    Finished,
}

/// What the client says that it understands.
#[derive(Default)]
pub(crate) struct Capabilities {
    pub(crate) cancel_notify: bool,
    pub(crate) blocked: bool,
    /// A `connection.close` when its login is refused.
    pub(crate) refusal: bool,
}

/// What only the management API shows of a login.
#[cfg(feature = "management")]
#[derive(Default)]
pub(crate) struct Login {
    pub(crate) client_properties: crate::wire::OwnedTable,
    pub(crate) mechanism: String,
    pub(crate) at: super::timers::Time,
}

pub(crate) struct Connection {
    pub(crate) peer: SocketAddr,
    pub(crate) phase: Phase,
    pub(crate) name: Option<String>,
    pub(crate) capabilities: Capabilities,
    #[cfg(feature = "management")]
    pub(crate) login: Login,
    pub(crate) user: Name,
    pub(crate) vhost: VhostId,
    pub(crate) frame_max: usize,
    pub(crate) channel_max: usize,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) channels: BTreeMap<u16, ChannelId>,
    pub(crate) exclusive_queues: BTreeSet<QueueId>,
    /// It published during an alarm, and is not read until the alarm ends.
    pub(crate) blocked: bool,
    /// The body bytes of publishes that have begun and not ended.
    pub(crate) unfinished: usize,
    pub(crate) output: Vec<u8>,
}

impl Connection {
    pub(crate) fn new(peer: SocketAddr) -> Self {
        Self {
            peer,
            phase: Phase::Greeting,
            name: None,
            capabilities: Capabilities::default(),
            #[cfg(feature = "management")]
            login: Login::default(),
            user: Name::default(),
            vhost: VhostId::default(),
            frame_max: FRAME_MIN as usize,
            channel_max: 0,
            heartbeat: None,
            channels: BTreeMap::new(),
            exclusive_queues: BTreeSet::new(),
            blocked: false,
            unfinished: 0,
            output: Vec::new(),
        }
    }

    pub(crate) fn is_congested(&self) -> bool {
        self.output.len() >= CONGESTED
    }

    pub(crate) fn is_full(&self) -> bool {
        self.output.len() >= FULL
    }

    pub(crate) fn takes_deliveries(&self) -> bool {
        self.phase == Phase::Running && !self.is_congested()
    }

    pub(crate) fn takes_input(&self) -> bool {
        self.phase != Phase::Finished && !self.blocked && !self.is_full()
    }
}
