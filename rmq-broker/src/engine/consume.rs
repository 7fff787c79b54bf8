//! The ways in which a client asks for messages and stops asking: prefetch, consume, cancel, get.

use super::Engine;
use super::deliver::Taker;
use super::reply_to::REPLY_TO;
use crate::model::arguments::consumer_priority;
use crate::model::channel::SharedPrefetch;
use crate::model::consumer::Consumer;
use crate::model::exception::{Code, Result};
use crate::model::ids::{ChannelId, ConsumerId, Name, QueueId};
use crate::wire::{Consume, Reply};

/// What a quorum queue makes of "no limit".
const QUORUM_UNLIMITED_PREFETCH: usize = 2000;

impl Engine {
    pub(super) fn set_prefetch(
        &mut self,
        id: ChannelId,
        size: u32,
        count: u16,
        global: bool,
    ) -> Result {
        if size != 0 {
            return Err(Code::NotImplemented.because(format_args!("prefetch_size!=0 ({size})")));
        }
        let channel = &mut self.channels[id];
        let was_limited = channel.shared_prefetch.limit != 0;
        if global {
            channel.shared_prefetch.limit = count.into();
            if !was_limited {
                channel.shared_prefetch.used = channel.unacked.len();
            }
        } else {
            // Setting the one for each consumer lifts the shared one.
            (channel.prefetch, channel.shared_prefetch) = (count, SharedPrefetch::default());
        }
        self.send(id, Reply::QosOk);
        if was_limited {
            self.resume(&[id]);
        }
        Ok(())
    }

    pub(super) fn consume(&mut self, id: ChannelId, consume: &Consume<'_>) -> Result {
        let queue_name = self.channels[id].queue_name(consume.queue)?;
        let tag: Name = match consume.tag {
            "" => self.unique_name("amq.ctag-"),
            tag => tag.into(),
        };
        if self.channels[id].consumers.contains_key(&tag) {
            return Err(
                Code::NotAllowed.because(format_args!("attempt to reuse consumer tag '{tag}'"))
            );
        }
        let queue = if &*queue_name == REPLY_TO {
            self.consume_replies(id, tag.clone(), consume.no_ack)
                .map(|()| None)?
        } else {
            Some(self.subscribe(id, tag.clone(), consume)?)
        };
        self.answer(id, consume.no_wait, Reply::ConsumeOk { tag: &tag });
        if let Some(queue) = queue {
            self.roster_changed(queue);
            self.feed(queue);
        }
        Ok(())
    }

    fn subscribe(
        &mut self,
        channel: ChannelId,
        tag: Name,
        consume: &Consume<'_>,
    ) -> Result<QueueId> {
        let id = self.accessible_queue(channel, consume.queue)?;
        let (queue, resource) = (&self.queues[id], self.describe(id));
        let priority = consumer_priority(resource, queue.settings.kind, consume.arguments)?;
        if queue.is_quorum() && self.channels[channel].shared_prefetch.limit != 0 {
            return Err(Code::NotImplemented
                .because(format_args!("{resource} does not support global qos")));
        }
        // A quorum queue ignores the flag.
        let exclusive = consume.exclusive && !queue.is_quorum();
        let in_use = match queue.settings.single_active_consumer {
            true => exclusive,
            false => queue.roster.holder.is_some() || exclusive && !queue.roster.members.is_empty(),
        };
        if in_use {
            return Err(Code::AccessRefused.because(format_args!("{resource} in exclusive use")));
        }

        self.subscriptions += 1;
        let consumer = self.consumers.insert(Consumer {
            tag: tag.clone(),
            channel,
            queue: id,
            no_ack: consume.no_ack,
            priority,
            prefetch: match self.channels[channel].prefetch {
                0 if self.queues[id].is_quorum() => QUORUM_UNLIMITED_PREFETCH,
                0 => usize::MAX,
                limit => limit.into(),
            },
            #[cfg(feature = "management")]
            asked_prefetch: self.channels[channel].prefetch,
            #[cfg(feature = "management")]
            arguments: crate::wire::OwnedTable::new(consume.arguments.entries()),
            unacked: 0,
            cancelled: false,
            since: self.subscriptions,
            parked: None,
        });
        self.channels[channel].consumers.insert(tag, consumer);
        let roster = &mut self.queues[id].roster;
        roster.add(consumer, &self.consumers);
        if exclusive {
            roster.holder = Some(consumer);
        }
        Ok(id)
    }

    /// Cancelling a tag that is not in use succeeds.
    pub(super) fn cancel(&mut self, id: ChannelId, tag: &str, no_wait: bool) {
        self.answer(id, no_wait, Reply::CancelOk { tag });
        let channel = &mut self.channels[id];
        if channel
            .reply_consumer
            .as_ref()
            .is_some_and(|consumer| &*consumer.tag == tag)
        {
            self.cancel_replies(id);
        } else if let Some(consumer) = channel.consumers.remove(tag) {
            let queue = self.retire(consumer);
            self.delete_if_abandoned(queue);
            self.carry_on_without_consumer(queue);
        }
    }

    /// The consumer's queue has been deleted.
    pub(super) fn cancel_by_broker(&mut self, id: ConsumerId) {
        let (channel, tag) = (self.consumers[id].channel, self.consumers[id].tag.clone());
        self.channels[channel].consumers.remove(&tag);
        self.retire(id);
        if self.connections[self.channels[channel].connection]
            .capabilities
            .cancel_notify
        {
            self.send(channel, Reply::Cancel { tag: &tag });
        }
    }

    /// Takes a consumer off its queue's roster, and names the queue.
    pub(super) fn retire(&mut self, id: ConsumerId) -> QueueId {
        let consumer = &mut self.consumers[id];
        let (queue, lingers) = (consumer.queue, consumer.unacked > 0);
        consumer.cancelled = true;
        if !lingers {
            self.consumers.remove(id);
        }
        if let Some(queue) = self.queues.get_mut(queue) {
            queue.roster.remove(id);
            queue.lingering += usize::from(lingers);
        }
        queue
    }

    /// Does nothing if the queue went with its consumer.
    pub(super) fn carry_on_without_consumer(&mut self, id: QueueId) {
        if self.queues.contains_key(id) {
            self.roster_changed(id);
            self.serve(id);
        }
    }

    pub(super) fn roster_changed(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if queue.settings.single_active_consumer {
            queue.roster.elect(queue.settings.kind, &self.consumers);
        }
        self.renew_lease(id);
    }

    pub(super) fn get(&mut self, channel: ChannelId, queue: &str, no_ack: bool) -> Result {
        let id = self.accessible_queue(channel, queue)?;
        let queue = &mut self.queues[id];
        if queue.is_quorum() && queue.settings.single_active_consumer {
            return Err(Code::ResourceLocked.because(format_args!(
                "cannot obtain access to locked {}. basic.get operations are not supported by \
                 <<\"quorum\">> queues with single active consumer",
                self.describe(id)
            )));
        }
        match queue.backlog.pop() {
            None => self.send(channel, Reply::GetEmpty),
            Some(entry) => {
                // What has expired behind it is not counted, except by a quorum queue that awaits
                // an ack.
                if no_ack || !queue.is_quorum() {
                    self.expire_head(id);
                }
                self.hand_over(id, entry, Taker::Get { channel, no_ack });
            }
        }
        self.renew_lease(id);
        self.serve(id);
        Ok(())
    }
}
