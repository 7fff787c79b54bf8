//! A consumer, and the roster by which a queue decides whose turn it is.

use std::cmp::Reverse;
use std::collections::VecDeque;

use slotmap::SlotMap;

use super::arguments::QueueType;
use super::ids::{ChannelId, ConsumerId, Name, QueueId};

pub(crate) type Consumers = SlotMap<ConsumerId, Consumer>;

/// Lives on after it is cancelled, until its last delivery is settled.
pub(crate) struct Consumer {
    pub(crate) tag: Name,
    pub(crate) channel: ChannelId,
    pub(crate) queue: QueueId,
    pub(crate) no_ack: bool,
    pub(crate) priority: i64,
    pub(crate) prefetch: usize,
    /// As the client asked for it: zero is no limit.
    #[cfg(feature = "management")]
    pub(crate) asked_prefetch: u16,
    #[cfg(feature = "management")]
    pub(crate) arguments: crate::wire::OwnedTable,
    pub(crate) unacked: usize,
    pub(crate) cancelled: bool,
    /// Orders consumers by when they subscribed.
    pub(crate) since: u64,
    /// Set while it is out of the rotation; orders consumers by when they left it.
    pub(crate) parked: Option<u64>,
}

impl Consumer {
    pub(crate) fn has_credit(&self) -> bool {
        self.unacked < self.prefetch
    }
}

#[derive(Default)]
pub(crate) struct Roster {
    /// In the order in which they subscribed.
    pub(crate) members: Vec<ConsumerId>,
    /// Those not parked: by priority, then by how long they have waited.
    rotation: VecDeque<ConsumerId>,
    parkings: u64,
    /// The exclusive consumer, or the single active one.
    pub(crate) holder: Option<ConsumerId>,
    /// The holder gets nothing more, and gives way once it has settled what it has.
    pub(crate) handing_over: bool,
}

impl Roster {
    pub(crate) fn add(&mut self, id: ConsumerId, consumers: &Consumers) {
        self.members.push(id);
        self.line_up(id, consumers);
    }

    pub(crate) fn remove(&mut self, id: ConsumerId) {
        self.members.retain(|member| *member != id);
        self.rotation.retain(|member| *member != id);
        if self.holder == Some(id) {
            (self.holder, self.handing_over) = (None, false);
        }
    }

    /// The next consumer that `can_take` a message. Those passed over are parked.
    pub(crate) fn take_turn(
        &mut self,
        kind: QueueType,
        consumers: &mut Consumers,
        can_take: impl Fn(&Consumer) -> bool,
    ) -> Option<ConsumerId> {
        while let Some(id) = self.rotation.pop_front() {
            let consumer = &mut consumers[id];
            let chosen = can_take(consumer);
            // A quorum queue parks a consumer as it uses its last credit; a classic queue only
            // notices at its next turn. That shows in who is served first after an ack.
            let last_credit = !consumer.no_ack && consumer.unacked + 1 >= consumer.prefetch;
            let spent = kind == QueueType::Quorum && last_credit;
            if chosen && !spent {
                self.line_up(id, consumers);
            } else {
                self.parkings += 1;
                consumer.parked = Some(self.parkings);
            }
            if chosen {
                return Some(id);
            }
        }
        None
    }

    pub(crate) fn unpark(&mut self, id: ConsumerId, consumers: &mut Consumers) {
        if consumers[id].has_credit() && consumers[id].parked.take().is_some() {
            self.line_up(id, consumers);
        }
    }

    /// Chooses the single active consumer. Only in a quorum queue does a higher priority oust one.
    pub(crate) fn elect(&mut self, kind: QueueType, consumers: &Consumers) {
        if self.holder.is_some() && kind == QueueType::Classic {
            return;
        }
        let best = self.members.iter().copied().min_by_key(|id| {
            let consumer = &consumers[*id];
            let credit = (kind == QueueType::Quorum).then_some(consumer.prefetch);
            Reverse((consumer.priority, credit))
        });
        if let (Some(holder), Some(best)) = (self.holder, best) {
            self.handing_over |= consumers[best].priority > consumers[holder].priority;
            if !self.handing_over || consumers[holder].unacked > 0 {
                return;
            }
        }
        (self.holder, self.handing_over) = (best, false);
    }

    fn line_up(&mut self, id: ConsumerId, consumers: &Consumers) {
        let priority = consumers[id].priority;
        let place = self
            .rotation
            .partition_point(|other| consumers[*other].priority >= priority);
        self.rotation.insert(place, id);
    }
}
