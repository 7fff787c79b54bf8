//! Moves messages through a queue: in, out to consumers, and off the head when they expire or
//! overflow. The two queue types take those steps in different orders, and a client can tell.

use std::sync::Arc;

use super::Engine;
use crate::model::arguments::Overflow;
use crate::model::backlog::Entry;
use crate::model::channel::Unacked;
use crate::model::consumer::Consumer;
use crate::model::death::Reason;
use crate::model::ids::{ChannelId, ConsumerId, QueueId};
use crate::model::message::Message;
use crate::model::queue::Sender;
use crate::model::timers::Timer;
use crate::wire::Reply;

/// Whom a message leaves its queue for.
#[derive(Clone, Copy)]
pub(super) enum Taker {
    Consumer(ConsumerId),
    Get { channel: ChannelId, no_ack: bool },
}

impl Engine {
    /// Says whether the queue took the message. One that no longer exists counts as taking it.
    pub(super) fn offer(&mut self, id: QueueId, message: Arc<Message>, sender: Sender) -> bool {
        let Some(queue) = self.queues.get_mut(id) else {
            return true;
        };
        let refused = queue.refuses(&message, sender);
        let mut entry = queue.entry_for(message, self.now);
        if refused {
            if queue.settings.overflow == Overflow::RejectAndDeadLetter {
                self.dead_letter(id, &entry, Reason::MaxLength);
            }
            return false;
        }
        if queue.is_quorum() {
            queue.backlog.push(entry);
            self.serve(id);
        } else if queue.backlog.is_empty()
            && let Some(consumer) = self.next_consumer(id)
        {
            // A classic queue tries a waiting consumer first, so even a TTL of zero can be met.
            self.queues[id].backlog.number(&mut entry);
            self.hand_over(id, entry, Taker::Consumer(consumer));
        } else {
            self.queues[id].backlog.push(entry);
            // It does not notice when a message of higher priority becomes the head, so that
            // message can outlive its TTL.
            if self.enforce_limit(id) || self.queues[id].backlog.len() == 1 {
                self.expire_head(id);
            }
        }
        true
    }

    /// Brings a queue to rest after messages have come back to it, or time has passed.
    pub(super) fn serve(&mut self, id: QueueId) {
        if !self.queues[id].is_quorum() {
            self.enforce_limit(id);
            self.expire_head(id);
        }
        self.feed(id);
    }

    /// Delivers for as long as there are messages and consumers with room for them.
    pub(super) fn feed(&mut self, id: QueueId) {
        let is_quorum = self.queues[id].is_quorum();
        if is_quorum {
            self.expire_head(id);
        }
        while !self.queues[id].backlog.is_empty()
            && let Some(consumer) = self.next_consumer(id)
            && let Some(entry) = self.queues[id].backlog.pop()
        {
            self.hand_over(id, entry, Taker::Consumer(consumer));
            self.expire_head(id);
        }
        if is_quorum && self.enforce_limit(id) {
            self.expire_head(id);
        }
    }

    /// Only the head expires: a message behind one that lasts longer waits for it.
    pub(super) fn expire_head(&mut self, id: QueueId) {
        loop {
            let queue = &mut self.queues[id];
            let expires = queue.backlog.front().and_then(|entry| entry.expires);
            let Some(entry) = expires
                .filter(|at| *at <= self.now)
                .and_then(|_| queue.backlog.pop())
            else {
                return self
                    .timers
                    .set(&mut queue.ttl_timer, Timer::MessageTtl(id), expires);
            };
            self.dead_letter(id, &entry, Reason::Expired);
        }
    }

    /// Says whether the head has changed.
    fn enforce_limit(&mut self, id: QueueId) -> bool {
        let length = self.queues[id].backlog.len();
        if self.queues[id].settings.overflow == Overflow::DropHead {
            while self.queues[id].is_over_limit()
                && let Some(entry) = self.queues[id].backlog.pop()
            {
                self.dead_letter(id, &entry, Reason::MaxLength);
            }
        } else {
            self.queues[id].signal_publishers();
        }
        self.queues[id].backlog.len() < length
    }

    fn next_consumer(&mut self, id: QueueId) -> Option<ConsumerId> {
        let queue = &mut self.queues[id];
        let is_quorum = queue.is_quorum();
        let can_take = |consumer: &Consumer| {
            let channel = &self.channels[consumer.channel];
            consumer.has_credit()
                && (is_quorum || !channel.shared_prefetch.is_spent())
                && self.connections[channel.connection].takes_deliveries()
        };
        if queue.settings.single_active_consumer {
            let holder = queue.roster.holder.filter(|_| !queue.roster.handing_over);
            holder.filter(|holder| can_take(&self.consumers[*holder]))
        } else {
            queue
                .roster
                .take_turn(queue.settings.kind, &mut self.consumers, can_take)
        }
    }

    /// Sends a message that has left the backlog, and keeps it until it is settled.
    pub(super) fn hand_over(&mut self, id: QueueId, entry: Entry, taker: Taker) {
        let (channel, no_ack, consumer) = match taker {
            Taker::Consumer(id) => (
                self.consumers[id].channel,
                self.consumers[id].no_ack,
                Some(id),
            ),
            Taker::Get { channel, no_ack } => (channel, no_ack, None),
        };
        let queue = &self.queues[id];
        let (redelivered, properties) = entry.presented_by(queue.settings.kind);
        let (tag, route) = (
            self.channels[channel].next_delivery_tag(),
            entry.message.route(),
        );
        let consumer_tag = consumer.map(|id| self.consumers[id].tag.clone());
        let reply = match &consumer_tag {
            Some(consumer) => Reply::Deliver {
                consumer,
                tag,
                redelivered,
                route,
            },
            None => Reply::GetOk {
                tag,
                redelivered,
                route,
                remaining: queue.backlog.len(),
            },
        };
        self.send_content(channel, reply, &properties, &entry.message.body);
        if !no_ack {
            // A client cannot answer while time is being skipped, so its timeout starts after.
            self.track(
                channel,
                Unacked {
                    tag,
                    queue: id,
                    consumer,
                    entry,
                    sent: self.horizon,
                },
            );
        }
    }

    fn track(&mut self, id: ChannelId, delivery: Unacked) {
        let (channel, queue) = (&mut self.channels[id], &mut self.queues[delivery.queue]);
        queue.unacked += 1;
        match delivery.consumer {
            Some(consumer) => {
                self.consumers[consumer].unacked += 1;
                channel.shared_prefetch.used += usize::from(!queue.is_quorum());
            }
            None => queue.lingering += 1,
        }
        channel.unacked.insert(delivery.tag, delivery);
        if channel.unacked.len() == 1 {
            self.watch_consumer_timeout(id);
        }
    }

    /// Gives the consumers of these channels their turn again, now that what held them all back
    /// is gone.
    pub(super) fn resume(&mut self, channels: &[ChannelId]) {
        let members = channels
            .iter()
            .flat_map(|id| self.channels[*id].consumers.values());
        let mut waiting: Vec<_> = members.map(|&id| (id, self.consumers[id].queue)).collect();
        waiting.sort_by_key(|(id, _)| self.consumers[*id].parked);
        for &(consumer, queue) in &waiting {
            self.queues[queue]
                .roster
                .unpark(consumer, &mut self.consumers);
        }
        // Whichever queue goes first can use up all the room, so they take it in no fixed order.
        self.rng.shuffle(&mut waiting);
        for (_, queue) in waiting {
            self.feed(queue);
        }
    }
}
