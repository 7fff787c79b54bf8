//! A virtual host: one namespace of queues and exchanges.

use std::borrow::Cow;
use std::collections::HashMap;

use super::exception::{Resource, Result};
use super::ids::{ChannelId, ExchangeId, Name, QueueId};

pub(crate) struct Vhost {
    pub(crate) name: Name,
    pub(crate) exchanges: HashMap<Name, ExchangeId>,
    pub(crate) queues: HashMap<Name, QueueId>,
    /// The channels that await direct replies, by address.
    pub(crate) reply_addresses: HashMap<Name, ChannelId>,
    #[cfg(feature = "management")]
    pub(crate) description: String,
    #[cfg(feature = "management")]
    pub(crate) tags: Vec<String>,
}

impl Vhost {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            exchanges: HashMap::new(),
            queues: HashMap::new(),
            reply_addresses: HashMap::new(),
            #[cfg(feature = "management")]
            description: String::new(),
            #[cfg(feature = "management")]
            tags: Vec::new(),
        }
    }

    /// The exchange that a publisher or an argument names, in bytes that need not be UTF-8.
    pub(crate) fn find_exchange(&self, name: &[u8]) -> Option<ExchangeId> {
        self.exchanges.get(str::from_utf8(name).ok()?).copied()
    }

    pub(crate) fn require_queue(&self, name: &str) -> Result<QueueId> {
        self.queues
            .get(name)
            .copied()
            .ok_or_else(|| self.queue(name).not_found())
    }

    pub(crate) fn queue<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource {
            kind: "queue",
            name,
            vhost: &self.name,
        }
    }

    pub(crate) fn exchange<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource {
            kind: "exchange",
            name,
            vhost: &self.name,
        }
    }
}

/// RabbitMQ drops line breaks from the names that are declared, bound or deleted.
pub(crate) fn without_line_breaks(name: &str) -> Cow<'_, str> {
    if name.contains(['\r', '\n']) {
        name.replace(['\r', '\n'], "").into()
    } else {
        name.into()
    }
}
