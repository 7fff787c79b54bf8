//! What leaves the engine: frames gather per connection until its driver takes them.

use std::time::Duration;

use super::Engine;
use crate::model::connection::Phase;
use crate::model::ids::{ChannelId, ConnectionId};
use crate::wire::{Reply, put_content, put_heartbeat};

/// What a connection's driver needs to know.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) phase: Phase,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) takes_input: bool,
}

impl Engine {
    /// `None` once the connection is gone.
    pub(crate) fn link(&self, id: ConnectionId) -> Option<Link> {
        self.connections.get(id).map(|connection| Link {
            phase: connection.phase,
            heartbeat: connection.heartbeat,
            takes_input: connection.takes_input(),
        })
    }

    /// The connections that have new output, or whose [`Link`] has changed.
    pub(crate) fn woken(&mut self) -> impl Iterator<Item = ConnectionId> {
        self.woken.drain(..)
    }

    /// Exchanges the connection's output for the empty `buffer`, which may release deliveries.
    pub(crate) fn take_output(&mut self, id: ConnectionId, buffer: &mut Vec<u8>) {
        let Some(connection) = self.connections.get_mut(id) else {
            return;
        };
        let was_congested = connection.is_congested();
        std::mem::swap(&mut connection.output, buffer);
        if was_congested {
            let channels: Vec<_> = connection.channels.values().copied().collect();
            self.resume(&channels);
            self.finish_step();
            // Its input may have been left unread, too.
            self.woken.push(id);
        }
    }

    pub(crate) fn send_heartbeat(&mut self, id: ConnectionId) {
        if self.connections.contains_key(id) {
            put_heartbeat(self.output(id));
        }
    }

    pub(super) fn output(&mut self, id: ConnectionId) -> &mut Vec<u8> {
        let output = &mut self.connections[id].output;
        if output.is_empty() {
            self.woken.push(id);
        }
        output
    }

    pub(super) fn send_to_connection(&mut self, id: ConnectionId, reply: Reply<'_>) {
        reply.put(self.output(id), 0);
    }

    pub(super) fn send(&mut self, id: ChannelId, reply: Reply<'_>) {
        let channel = &self.channels[id];
        let (connection, number) = (channel.connection, channel.number);
        if self.connections[connection].phase == Phase::Running {
            reply.put(self.output(connection), number);
        }
    }

    pub(super) fn answer(&mut self, id: ChannelId, no_wait: bool, reply: Reply<'_>) {
        if !no_wait {
            self.send(id, reply);
        }
    }

    pub(super) fn send_content(
        &mut self,
        id: ChannelId,
        reply: Reply<'_>,
        properties: &[u8],
        body: &[u8],
    ) {
        let channel = &self.channels[id];
        let (connection, number) = (channel.connection, channel.number);
        let frame_max = self.connections[connection].frame_max;
        let output = self.output(connection);
        reply.put(output, number);
        put_content(output, number, properties, body, frame_max);
    }
}
