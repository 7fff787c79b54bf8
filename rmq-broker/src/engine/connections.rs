//! The beginning and end of a connection, and blocking it while memory is short.

use std::net::SocketAddr;

use super::Engine;
use crate::model::connection::{Connection, Phase};
use crate::model::exception::{Code, Exception};
use crate::model::ids::ConnectionId;
use crate::wire::{MethodId, Reply};

impl Engine {
    pub(crate) fn connect(&mut self, peer: SocketAddr) -> ConnectionId {
        self.connections.insert(Connection::new(peer))
    }

    /// The socket is gone, or is to go without a word.
    pub(crate) fn disconnect(&mut self, id: ConnectionId) {
        if self.connections.contains_key(id) {
            self.release_connection(id);
            self.connections.remove(id);
            self.woken.push(id);
            self.finish_step();
        }
    }

    /// Ends a connection from the broker's side, and tells the client why.
    pub(super) fn close_connection(
        &mut self,
        id: ConnectionId,
        exception: &Exception,
        cause: MethodId,
    ) {
        let Connection { phase, peer, .. } = self.connections[id];
        if phase >= Phase::Closing {
            return;
        }
        tracing::warn!(%peer, reason = ?exception.text, "closing a connection");
        self.release_connection(id);
        // Before tuning is done, RabbitMQ explains only a refused login, and only if asked to.
        let is_refusal = exception.code == Code::AccessRefused;
        if phase < Phase::Opening && !(is_refusal && self.connections[id].capabilities.refusal) {
            self.connections[id].phase = Phase::Finished;
            self.woken.push(id);
        } else {
            let (code, text) = (exception.code as u16, &exception.text);
            self.send_to_connection(id, Reply::ConnectionClose { code, text, cause });
        }
    }

    /// Gives up all that a connection holds. It takes no deliveries from the first line on, so
    /// what one of its channels requeues does not go to the next.
    pub(super) fn release_connection(&mut self, id: ConnectionId) {
        let connection = &mut self.connections[id];
        connection.phase = connection.phase.max(Phase::Closing);
        connection.blocked = false;
        for queue in std::mem::take(&mut connection.exclusive_queues) {
            self.remove_queue(queue);
        }
        while let Some(&channel) = self.connections[id].channels.values().next() {
            self.release_channel(channel);
            self.remove_channel(channel);
        }
    }

    pub(crate) fn is_alarmed(&self) -> bool {
        self.faults.block_publishers || self.memory.bytes() > self.config.memory_limit
    }

    /// Called as a connection starts on a message: one that only consumes is never blocked.
    pub(super) fn block_if_alarmed(&mut self, id: ConnectionId) -> bool {
        let blocks = self.is_alarmed() && self.connections[id].phase == Phase::Running;
        if blocks {
            self.any_blocked = true;
            self.set_blocked(
                id,
                true,
                Reply::Blocked {
                    reason: "low on memory",
                },
            );
        }
        blocks
    }

    pub(super) fn unblock_if_clear(&mut self) {
        if self.any_blocked && !self.is_alarmed() {
            self.any_blocked = false;
            let blocked = self
                .connections
                .iter()
                .filter(|(_, connection)| connection.blocked);
            for id in blocked.map(|(id, _)| id).collect::<Vec<_>>() {
                self.set_blocked(id, false, Reply::Unblocked);
                self.woken.push(id);
            }
        }
    }

    fn set_blocked(&mut self, id: ConnectionId, blocked: bool, notice: Reply<'_>) {
        let connection = &mut self.connections[id];
        connection.blocked = blocked;
        if connection.capabilities.blocked {
            self.send_to_connection(id, notice);
        }
    }
}
