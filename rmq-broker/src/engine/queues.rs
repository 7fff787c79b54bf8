//! Declares, purges and deletes queues, and guards the exclusive ones.

use super::Engine;
use super::reply_to::REPLY_TO;
use crate::model::arguments::{QUEUE_TYPE, QueueType, Settings, with_queue_type};
use crate::model::equivalence::{same_arguments, same_property};
use crate::model::exception::{Code, Exception, Resource, Result, precondition_failed};
use crate::model::ids::{ChannelId, QueueId};
use crate::model::queue::Queue;
use crate::model::timers::Timer;
use crate::model::vhost::without_line_breaks;
use crate::wire::{DeclareQueue, Field, Reply};

impl Engine {
    pub(super) fn declare_queue(
        &mut self,
        channel: ChannelId,
        declare: &DeclareQueue<'_>,
    ) -> Result {
        let name = without_line_breaks(declare.name);
        let (name, messages, consumers) = if declare.name.starts_with(REPLY_TO) {
            self.check_reply_address(channel, &name)?;
            (name.into(), 0, 1)
        } else {
            let id = if declare.passive {
                let id = self.vhosts[self.channels[channel].vhost].require_queue(&name)?;
                self.check_access(channel, id).map(|()| id)?
            } else {
                self.ensure_queue(channel, &name, declare)?
            };
            // Only a classic queue counts being declared as being used.
            if !declare.no_wait && !self.queues[id].is_quorum() {
                self.renew_lease(id);
            }
            let queue = &self.queues[id];
            (
                queue.name.clone(),
                queue.backlog.len(),
                queue.reported_consumers(),
            )
        };
        self.answer(
            channel,
            declare.no_wait,
            Reply::QueueDeclareOk {
                name: &name,
                messages,
                consumers,
            },
        );
        self.channels[channel].last_declared = Some(name);
        Ok(())
    }

    fn ensure_queue(
        &mut self,
        channel: ChannelId,
        name: &str,
        declare: &DeclareQueue<'_>,
    ) -> Result<QueueId> {
        let (vhost, connection) = (
            self.channels[channel].vhost,
            self.channels[channel].connection,
        );
        let owner = declare.exclusive.then_some(connection);
        let arguments = with_queue_type(declare.arguments);
        self.vhosts[vhost].queue(name).check_not_reserved()?;
        let name = match (
            name,
            arguments.view().get(QUEUE_TYPE).and_then(Field::as_text),
        ) {
            ("", Some(b"quorum")) => {
                return precondition_failed(
                    "Cannot declare a server-named queue for type rabbit_quorum_queue",
                );
            }
            ("", _) => self.unique_name("amq.gen-"),
            _ => name.into(),
        };
        let resource = self.vhosts[vhost].queue(&name);

        if let Some(&id) = self.vhosts[vhost].queues.get(&name) {
            let current = &self.queues[id];
            if current.owner != owner {
                return Err(locked(resource));
            }
            same_property(
                resource,
                "durable",
                declare.durable && !declare.exclusive,
                current.durable,
            )?;
            same_property(
                resource,
                "auto_delete",
                declare.auto_delete,
                current.auto_delete,
            )?;
            let names = current.settings.kind.arguments();
            same_arguments(resource, names, arguments.view(), current.arguments.view())?;
            return Ok(id);
        }

        let settings = Settings::parse(resource, declare.arguments)?;
        if settings.kind == QueueType::Quorum {
            check_quorum_properties(resource, declare)?;
        }
        let id = self.queues.insert(Queue::new(
            name.clone(),
            vhost,
            owner,
            declare,
            arguments,
            settings,
        ));
        self.vhosts[vhost].queues.insert(name, id);
        if declare.exclusive {
            self.connections[connection].exclusive_queues.insert(id);
        }
        self.renew_lease(id);
        Ok(id)
    }

    /// The queue that a method names, if it exists and the channel may use it.
    pub(super) fn accessible_queue(&self, channel: ChannelId, name: &str) -> Result<QueueId> {
        let name = self.channels[channel].queue_name(name)?;
        let id = self.vhosts[self.channels[channel].vhost].require_queue(&name)?;
        self.check_access(channel, id).map(|()| id)
    }

    pub(super) fn check_access(&self, channel: ChannelId, id: QueueId) -> Result {
        match self.queues[id].owner {
            Some(owner) if owner != self.channels[channel].connection => {
                Err(locked(self.describe(id)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn describe(&self, id: QueueId) -> Resource<'_> {
        let queue = &self.queues[id];
        self.vhosts[queue.vhost].queue(&queue.name)
    }

    pub(super) fn purge(&mut self, channel: ChannelId, name: &str) -> Result<usize> {
        let id = self.accessible_queue(channel, name)?;
        let purged = self.queues[id].backlog.purge();
        self.serve(id);
        Ok(purged)
    }

    pub(super) fn delete_queue(
        &mut self,
        channel: ChannelId,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<usize> {
        let name = self.channels[channel].queue_name(name)?;
        let vhost = &self.vhosts[self.channels[channel].vhost];
        let Some(&id) = vhost.queues.get(&*without_line_breaks(&name)) else {
            return Ok(0);
        };
        self.check_access(channel, id)?;
        let (queue, resource) = (&self.queues[id], self.describe(id));
        if queue.is_quorum() && (if_unused || if_empty) {
            let flag = if if_unused { "if-unused" } else { "if-empty" };
            return Err(Code::NotImplemented.because(format_args!(
                "cannot delete {resource}. queue.delete operations with {flag} flag set are not \
                 supported by quorum queues"
            )));
        }
        if if_empty && !queue.backlog.is_empty() {
            return precondition_failed(format_args!("{resource} not empty"));
        }
        if if_unused && !queue.roster.members.is_empty() {
            return precondition_failed(format_args!("{resource} in use"));
        }
        let messages = queue.backlog.len();
        self.remove_queue(id);
        Ok(messages)
    }

    /// Called when a queue has lost a consumer.
    pub(super) fn delete_if_abandoned(&mut self, id: QueueId) {
        if !self.faults.stopping
            && self
                .queues
                .get(id)
                .is_some_and(|queue| queue.auto_delete && queue.roster.members.is_empty())
        {
            self.remove_queue(id);
        }
    }

    /// Its messages go without being dead-lettered. Those out with consumers can still be settled.
    pub(super) fn remove_queue(&mut self, id: QueueId) {
        let Some(mut queue) = self.queues.remove(id) else {
            return;
        };
        self.vhosts[queue.vhost].queues.remove(&queue.name);
        if let Some(owner) = queue.owner {
            self.connections[owner].exclusive_queues.remove(&id);
        }
        self.timers
            .set(&mut queue.ttl_timer, Timer::MessageTtl(id), None);
        self.timers
            .set(&mut queue.expiry_timer, Timer::QueueExpiry(id), None);
        self.timers
            .set(&mut queue.retry_timer, Timer::DeadLetterRetry(id), None);
        self.remove_bindings(queue.bindings.into_iter().collect());
        queue
            .roster
            .members
            .sort_by_key(|id| &self.consumers[*id].tag);
        for consumer in queue.roster.members {
            self.cancel_by_broker(consumer);
        }
    }
}

fn locked(queue: Resource<'_>) -> Exception {
    Code::ResourceLocked.because(format_args!(
        "cannot obtain exclusive access to locked {queue}. It could be originally declared on \
         another connection or the exclusive property value does not match that of the original \
         declaration."
    ))
}

fn check_quorum_properties(queue: Resource<'_>, declare: &DeclareQueue<'_>) -> Result {
    let property = match declare {
        DeclareQueue {
            auto_delete: true, ..
        } => "auto-delete",
        DeclareQueue {
            exclusive: true, ..
        } => "exclusive-owner",
        DeclareQueue { durable: false, .. } => "non-durable",
        _ => return Ok(()),
    };
    precondition_failed(format_args!("invalid property '{property}' for {queue}"))
}
