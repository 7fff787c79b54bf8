//! The end of a delivery: acknowledged, rejected, requeued, or abandoned with its channel.

use std::cmp::Reverse;

use super::Engine;
use crate::model::backlog::Entry;
use crate::model::channel::{Mode, Outcome, Unacked};
use crate::model::death::Reason;
use crate::model::exception::{Code, Result};
use crate::model::ids::{ChannelId, QueueId};
use crate::wire::Reply;

impl Engine {
    pub(super) fn acknowledge(
        &mut self,
        id: ChannelId,
        tag: u64,
        multiple: bool,
        outcome: Outcome,
    ) -> Result {
        let channel = &mut self.channels[id];
        let deliveries = channel.take_unacked(tag, multiple)?;
        let Mode::Transactional(transaction) = &mut channel.mode else {
            if self.faults.loses_acks && outcome == Outcome::Ack {
                let lost = deliveries
                    .iter()
                    .map(|d| (d.tag, (d.queue, d.entry.clone())));
                channel.lost_acks.extend(lost);
            }
            self.settle(id, deliveries, outcome);
            return Ok(());
        };
        match transaction.settlements.last_mut() {
            Some((last, run)) if *last == outcome => run.extend(deliveries),
            _ if deliveries.is_empty() => {}
            _ => transaction.settlements.push((outcome, deliveries)),
        }
        self.watch_consumer_timeout(id);
        Ok(())
    }

    pub(super) fn recover(&mut self, id: ChannelId, requeue: bool, no_wait: bool) -> Result {
        if !requeue {
            return Err(Code::NotImplemented.because("requeue=false"));
        }
        let deliveries = self.channels[id].take_unacked(0, true)?;
        self.answer(id, no_wait, Reply::RecoverOk);
        self.settle(id, deliveries, Outcome::Requeue);
        Ok(())
    }

    /// Gives back what a closing channel held, behind the deliveries whose acks were lost.
    pub(super) fn abandon(&mut self, id: ChannelId, deliveries: Vec<Unacked>) {
        let mut lost = std::mem::take(&mut self.channels[id].lost_acks);
        lost.retain(|_, (queue, _)| self.queues.contains_key(*queue));
        for (queue, entry) in lost.values() {
            self.apply(*queue, entry.clone(), Outcome::Abandon);
        }
        self.settle(id, deliveries, Outcome::Abandon);
        lost.into_values().for_each(|(queue, _)| self.serve(queue));
    }

    /// `deliveries` come oldest first. A queue hears of them consumer by consumer and is served
    /// after each; of a closed channel it hears all at once.
    pub(super) fn settle(&mut self, id: ChannelId, mut deliveries: Vec<Unacked>, outcome: Outcome) {
        self.watch_consumer_timeout(id);
        let was_spent = self.channels[id].shared_prefetch.is_spent();
        self.arrange(&mut deliveries, outcome);
        let mut deliveries = deliveries.into_iter().peekable();
        while let Some(delivery) = deliveries.next() {
            let Unacked {
                queue, consumer, ..
            } = delivery;
            let same_batch = deliveries.peek().is_some_and(|next| {
                let same_consumer = consumer.is_some() && next.consumer == consumer;
                next.queue == queue && (same_consumer || outcome == Outcome::Abandon)
            });
            self.untrack(id, &delivery);
            if !self.queues.contains_key(queue) {
                continue;
            }
            let alone = self.apply(queue, delivery.entry, outcome);
            if !same_batch || alone {
                self.after_settling(queue, outcome);
            }
        }
        if was_spent && !self.channels[id].shared_prefetch.is_spent() {
            self.resume(&[id]);
        }
    }

    /// The order shows where a quorum queue lines up what comes back, and in dead-lettering.
    /// RabbitMQ's is gets first and then consumers by tag, a classic queue's higher priorities
    /// first; for a closed channel, consumers by age and then gets by delivery tag as text.
    fn arrange(&self, deliveries: &mut [Unacked], outcome: Outcome) {
        let consumer = |delivery: &Unacked| delivery.consumer.map(|id| &self.consumers[id]);
        if outcome == Outcome::Abandon {
            return deliveries.sort_by_cached_key(|delivery| {
                let holder = consumer(delivery).map(|consumer| consumer.since);
                (
                    delivery.queue,
                    holder.ok_or_else(|| delivery.tag.to_string()),
                )
            });
        }
        deliveries.sort_by_key(|delivery| {
            let max_priority = self
                .queues
                .get(delivery.queue)
                .map(|queue| queue.settings.max_priority);
            let priority = max_priority.filter(|_| delivery.consumer.is_some());
            let priority = priority.map(|max| max.min(delivery.entry.message.priority));
            (
                delivery.queue,
                consumer(delivery).map(|consumer| &consumer.tag),
                Reverse(priority),
            )
        });
    }

    /// Gives back the credit that a delivery took.
    fn untrack(&mut self, channel: ChannelId, delivery: &Unacked) {
        let mut stops_lingering = true;
        let mut queue = self.queues.get_mut(delivery.queue);
        if let Some(id) = delivery.consumer {
            let shared = &mut self.channels[channel].shared_prefetch;
            shared.used = shared.used.saturating_sub(1);
            let consumer = &mut self.consumers[id];
            let regains_credit = !consumer.has_credit() && !consumer.cancelled;
            consumer.unacked -= 1;
            stops_lingering = consumer.cancelled && consumer.unacked == 0;
            if stops_lingering {
                self.consumers.remove(id);
            } else if let Some(queue) = queue.as_mut().filter(|_| regains_credit) {
                queue.roster.unpark(id, &mut self.consumers);
            }
        }
        if let Some(queue) = queue {
            queue.unacked -= 1;
            queue.lingering -= usize::from(stops_lingering);
        }
    }

    /// Says whether the queue acts on this message before it hears of the next.
    fn apply(&mut self, id: QueueId, mut entry: Entry, outcome: Outcome) -> bool {
        let queue = &mut self.queues[id];
        if queue.is_quorum() && matches!(outcome, Outcome::Reject | Outcome::Abandon) {
            entry.failures = entry.failures.saturating_add(1);
        }
        entry.returns = entry.returns.saturating_add(1);
        match (outcome, queue.settings.delivery_limit) {
            (Outcome::Ack, _) => {}
            (Outcome::Reject, _) => self.dead_letter(id, &entry, Reason::Rejected),
            (_, Some(limit)) if u64::from(entry.returns) > limit => {
                self.dead_letter(id, &entry, Reason::DeliveryLimit);
            }
            // With no limit to end a loop, a quorum queue sends the message to the back.
            (Outcome::Requeue, None) if queue.is_quorum() => {
                queue.backlog.put_last(entry);
                return true;
            }
            _ => queue.backlog.put_back(entry),
        }
        false
    }

    fn after_settling(&mut self, id: QueueId, outcome: Outcome) {
        // To a quorum queue, whoever holds a message is a consumer, and it may just have left.
        if self.queues[id].is_quorum() {
            self.roster_changed(id);
        }
        match outcome {
            Outcome::Ack | Outcome::Reject => self.feed(id),
            Outcome::Requeue | Outcome::Abandon => self.serve(id),
        }
    }
}
