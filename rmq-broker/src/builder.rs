//! The settings of a broker that is yet to start.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use crate::engine::{Config, DEFAULT_USER};
use crate::model::user::User;
use crate::server::Timeouts;

/// Settings for a [`Broker`](crate::Broker), from [`Broker::builder`](crate::Broker::builder).
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) addr: SocketAddr,
    pub(crate) config: Config,
    pub(crate) guest_password: String,
    pub(crate) timeouts: Timeouts,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self {
            addr: (Ipv4Addr::LOCALHOST, 0).into(),
            config: Config::default(),
            guest_password: "guest".to_owned(),
            timeouts: Timeouts::default(),
        }
    }

    /// Listens here, instead of on a free port of 127.0.0.1.
    pub fn bind(mut self, addr: SocketAddr) -> Self {
        self.addr = addr;
        self
    }

    /// Adds a user, or changes a user's password. Every user may use every virtual host; `guest`
    /// always exists, and logs in from loopback only.
    pub fn user(mut self, name: impl Into<String>, password: impl Into<String>) -> Self {
        let (name, password) = (name.into(), password.into());
        if name == DEFAULT_USER {
            self.guest_password.clone_from(&password);
        }
        self.config.users.insert(name, User::new(password));
        self
    }

    /// Adds a virtual host beside `/`.
    pub fn vhost(mut self, name: impl Into<String>) -> Self {
        self.config.vhosts.push(name.into());
        self
    }

    /// Blocks publishers while messages occupy more than this. The default is 2 GiB.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.config.memory_limit = bytes;
        self
    }

    /// Keeps what clients publish, for [`Broker::published`](crate::Broker::published).
    pub fn record_published(mut self) -> Self {
        self.config.record_published = true;
        self
    }

    /// Drops a client that has not finished its handshake after this long. The default is 10 s.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.handshake = timeout;
        self
    }

    /// Drops a client that reads none of its waiting output for this long. The default is 30 s.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.stall = timeout;
        self
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("addr", &self.addr)
            .field("users", &self.config.users.keys())
            .field("vhosts", &self.config.vhosts)
            .finish_non_exhaustive()
    }
}
