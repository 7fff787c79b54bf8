//! Read-only views of the engine, and the record of what was published.

use std::collections::VecDeque;
use std::net::SocketAddr;

use bytes::Bytes;

use super::Engine;
use crate::model::channel::Routed;
use crate::model::connection::Phase;
use crate::model::message;

const MAX_RECORDED: usize = 100_000;
const MAX_RECORDED_BYTES: usize = 256 << 20;

/// The state of one queue.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueInfo {
    /// The queue's name.
    pub name: String,
    /// Messages that wait for a consumer.
    pub ready: usize,
    /// Messages that were delivered and are not yet settled.
    pub unacked: usize,
    /// Messages that a quorum queue dead-letters at least once, and could not yet pass on.
    pub held_dead_letters: usize,
    /// Its consumers, those that wait to become the single active one included.
    pub consumers: usize,
}

/// A message, as it lies in a queue or as it was published.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The exchange that it was published or dead-lettered to.
    pub exchange: String,
    /// Its routing key, with any bytes that are not UTF-8 replaced.
    pub routing_key: String,
    /// Whether its next delivery will be marked as a redelivery.
    pub redelivered: bool,
    /// The content header's property flags and property list, as on the wire.
    pub properties: Bytes,
    /// The body.
    pub body: Bytes,
}

impl Message {
    fn new(message: &message::Message, redelivered: bool, properties: Bytes) -> Self {
        Self {
            exchange: message.exchange.to_string(),
            routing_key: String::from_utf8_lossy(&message.keys.first).into_owned(),
            redelivered,
            properties,
            body: message.body.clone(),
        }
    }

    fn size(&self) -> usize {
        self.properties.len() + self.body.len()
    }
}

/// One open connection.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionInfo {
    /// The `connection_name` that the client gave. Escape it before printing it.
    pub name: Option<String>,
    /// The client's address.
    pub peer: SocketAddr,
    /// The user that it logged in as.
    pub user: String,
    /// Its virtual host.
    pub vhost: String,
    /// How many channels it has open.
    pub channels: usize,
    /// Whether it published during an alarm, and is not being read.
    pub blocked: bool,
}

#[derive(Default)]
pub(super) struct Recording {
    messages: VecDeque<Message>,
    bytes: usize,
}

impl Recording {
    pub(super) fn note(&mut self, routed: &Routed) {
        let Some(properties) = routed.original_properties.clone() else {
            return;
        };
        let message = Message::new(&routed.message, false, properties);
        self.bytes += message.size();
        self.messages.push_back(message);
        while (self.messages.len() > MAX_RECORDED || self.bytes > MAX_RECORDED_BYTES)
            && let Some(oldest) = self.messages.pop_front()
        {
            self.bytes -= oldest.size();
        }
    }
}

impl Engine {
    pub(crate) fn queue_infos(&self) -> Vec<QueueInfo> {
        let queues = self
            .queues
            .values()
            .filter(|queue| queue.vhost == self.default_vhost);
        let mut infos: Vec<_> = queues
            .map(|queue| QueueInfo {
                name: queue.name.to_string(),
                ready: queue.backlog.len(),
                unacked: queue.unacked,
                held_dead_letters: queue.held.letters.len(),
                consumers: queue.roster.members.len(),
            })
            .collect();
        infos.sort_by(|a, b| a.name.cmp(&b.name));
        infos
    }

    pub(crate) fn peek(&self, name: &str) -> Option<Vec<Message>> {
        let queue = &self.queues[*self.vhosts[self.default_vhost].queues.get(name)?];
        let mut backlog = queue.backlog.clone();
        let messages = backlog.drain().map(|entry| {
            let (redelivered, properties) = entry.presented_by(queue.settings.kind);
            Message::new(&entry.message, redelivered, properties.into_owned().into())
        });
        Some(messages.collect())
    }

    pub(crate) fn memory_used(&self) -> usize {
        self.memory.bytes()
    }

    pub(crate) fn published(&self) -> Vec<Message> {
        self.recording.messages.iter().cloned().collect()
    }

    pub(crate) fn connection_infos(&self) -> Vec<ConnectionInfo> {
        let open = self
            .connections
            .values()
            .filter(|connection| connection.phase == Phase::Running);
        open.map(|connection| ConnectionInfo {
            name: connection.name.clone(),
            peer: connection.peer,
            user: connection.user.to_string(),
            vhost: self.vhosts[connection.vhost].name.to_string(),
            channels: connection.channels.len(),
            blocked: connection.blocked,
        })
        .collect()
    }
}
