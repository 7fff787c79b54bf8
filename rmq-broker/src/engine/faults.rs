//! The faults that a test can ask the engine for: a restart, cut connections, an alarm,
//! confirms that are refused or never come, and acks that are lost.

use super::Engine;
use crate::model::connection::Phase;
use crate::model::exception::Code;
use crate::model::ids::ConnectionId;
use crate::wire::MethodId;

#[derive(Default)]
pub(super) struct Faults {
    pub(super) block_publishers: bool,
    /// An auto-delete queue outlives consumers that leave because the broker stops.
    pub(super) stopping: bool,
    pub(super) loses_acks: bool,
    nacks: usize,
    losses: usize,
}

/// What becomes of a publish on a channel in confirm mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Usual,
    Nacked,
    Lost,
}

impl Faults {
    pub(super) fn next_fate(&mut self) -> Fate {
        if self.nacks > 0 {
            self.nacks -= 1;
            Fate::Nacked
        } else if self.losses > 0 {
            self.losses -= 1;
            Fate::Lost
        } else {
            Fate::Usual
        }
    }
}

impl Engine {
    pub(crate) fn nack_next_confirms(&mut self, count: usize) {
        self.faults.nacks = count;
    }

    pub(crate) fn lose_next_confirms(&mut self, count: usize) {
        self.faults.losses = count;
    }

    pub(crate) fn lose_acks(&mut self, on: bool) {
        self.faults.loses_acks = on;
    }

    pub(crate) fn block_publishers(&mut self, on: bool) {
        self.faults.block_publishers = on;
        self.unblock_if_clear();
    }

    pub(crate) fn cut_connections(&mut self) {
        for id in self.stop_deliveries() {
            self.disconnect(id);
        }
    }

    /// A clean stop and a start: clients are told, and only what RabbitMQ keeps on disk is left.
    pub(crate) fn restart(&mut self) {
        let exception = Code::ConnectionForced
            .because("broker forced connection closure with reason 'shutdown'");
        let phases: Vec<_> = self
            .connections
            .iter()
            .map(|(id, c)| (id, c.phase))
            .collect();
        self.stop_deliveries();
        self.faults.stopping = true;
        for (id, phase) in phases {
            self.connections[id].phase = phase;
            if phase == Phase::Running {
                self.close_connection(id, &exception, MethodId::default());
            } else {
                self.disconnect(id);
            }
        }
        self.faults.stopping = false;
        self.finish_step();
        self.forget_transient();
        self.finish_step();
    }

    /// When all connections go together, what one gives up must not be delivered to the next.
    fn stop_deliveries(&mut self) -> Vec<ConnectionId> {
        self.connections
            .values_mut()
            .for_each(|connection| connection.phase = Phase::Finished);
        self.connections.keys().collect()
    }

    fn forget_transient(&mut self) {
        let transient = self
            .exchanges
            .iter()
            .filter(|(_, exchange)| !exchange.durable);
        for id in transient.map(|(id, _)| id).collect::<Vec<_>>() {
            let bindings = self.remove_exchange(id);
            self.remove_bindings(bindings);
        }
        for id in self.queues.keys().collect::<Vec<_>>() {
            let queue = &mut self.queues[id];
            if !queue.durable {
                self.remove_queue(id);
                continue;
            }
            // A quorum queue stores every message, whatever its delivery mode.
            if !queue.is_quorum() {
                let kept: Vec<_> = queue
                    .backlog
                    .drain()
                    .filter(|entry| entry.message.persistent)
                    .collect();
                kept.into_iter().for_each(|entry| queue.backlog.push(entry));
                self.renew_lease(id);
            }
            self.retry_held(id);
            self.serve(id);
        }
    }
}
