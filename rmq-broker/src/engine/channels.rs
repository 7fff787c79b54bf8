//! Hands each method of an open channel to its handler, sets the channel's mode, and ends it.

use super::Engine;
use crate::model::channel::{Mode, Outcome};
use crate::model::content::Content;
use crate::model::exception::{Code, Exception, Result, precondition_failed};
use crate::model::ids::ChannelId;
use crate::wire::{ChannelRequest, MethodId, Reply};

impl Engine {
    pub(super) fn on_channel_request(
        &mut self,
        id: ChannelId,
        request: ChannelRequest<'_>,
    ) -> Result {
        use ChannelRequest as R;
        self.flush_confirms(id);
        match request {
            R::Open => return Err(Code::ChannelError.because("second 'channel.open' seen")),
            R::CloseOk => return Err(Code::CommandInvalid.because("unimplemented method")),
            R::Flow { active: false } => return Err(Code::NotImplemented.because("active=false")),
            R::Flow { active: true } => self.send(id, Reply::FlowOk),
            R::Access => self.send(id, Reply::AccessOk),
            R::Close => {
                self.release_channel(id);
                self.send(id, Reply::ChannelCloseOk);
                self.remove_channel(id);
            }
            R::DeclareExchange(declare) => {
                self.declare_exchange(self.channels[id].vhost, &declare)?;
                self.answer(id, declare.no_wait, Reply::ExchangeDeclareOk);
            }
            R::DeleteExchange {
                name,
                if_unused,
                no_wait,
            } => {
                self.delete_exchange(self.channels[id].vhost, name, if_unused)?;
                self.answer(id, no_wait, Reply::ExchangeDeleteOk);
            }
            R::BindExchange(bind) => {
                self.bind(id, &self.exchange_binding(&bind)?)?;
                self.answer(id, bind.no_wait, Reply::ExchangeBindOk);
            }
            R::UnbindExchange(bind) => {
                self.unbind(id, &self.exchange_binding(&bind)?)?;
                self.answer(id, bind.no_wait, Reply::ExchangeUnbindOk);
            }
            R::BindQueue(bind) => {
                self.bind(id, &self.queue_binding(id, &bind)?)?;
                self.answer(id, bind.no_wait, Reply::QueueBindOk);
            }
            R::UnbindQueue(bind) => {
                self.unbind(id, &self.queue_binding(id, &bind)?)?;
                self.send(id, Reply::QueueUnbindOk);
            }
            R::DeclareQueue(declare) => self.declare_queue(id, &declare)?,
            R::Purge { queue, no_wait } => {
                let messages = self.purge(id, queue)?;
                self.answer(id, no_wait, Reply::PurgeOk { messages });
            }
            R::DeleteQueue {
                queue,
                if_unused,
                if_empty,
                no_wait,
            } => {
                let messages = self.delete_queue(id, queue, if_unused, if_empty)?;
                self.answer(id, no_wait, Reply::QueueDeleteOk { messages });
            }
            R::Qos {
                size,
                count,
                global,
            } => self.set_prefetch(id, size, count, global)?,
            R::Consume(consume) => self.consume(id, &consume)?,
            R::Cancel { tag, no_wait } => self.cancel(id, tag, no_wait),
            R::Get { queue, no_ack } => self.get(id, queue, no_ack)?,
            R::Ack { tag, multiple } => self.acknowledge(id, tag, multiple, Outcome::Ack)?,
            R::Nack {
                tag,
                multiple,
                requeue,
            } => {
                let outcome = if requeue {
                    Outcome::Requeue
                } else {
                    Outcome::Reject
                };
                self.acknowledge(id, tag, multiple, outcome)?;
            }
            R::Recover { requeue, no_wait } => self.recover(id, requeue, no_wait)?,
            R::SelectConfirms { no_wait } => {
                self.select_confirms(id)?;
                self.answer(id, no_wait, Reply::ConfirmSelectOk);
            }
            R::SelectTransactions => {
                self.select_transactions(id)?;
                self.send(id, Reply::TxSelectOk);
            }
            R::Commit => self.commit(id)?,
            R::Rollback => {
                self.channels[id].transaction()?;
                self.channels[id].roll_back();
                self.watch_consumer_timeout(id);
                self.send(id, Reply::RollbackOk);
            }
        }
        Ok(())
    }

    fn select_confirms(&mut self, id: ChannelId) -> Result {
        match &mut self.channels[id].mode {
            Mode::Transactional(_) => precondition_failed("cannot switch from tx to confirm mode")?,
            Mode::Confirming(_) => {}
            plain => *plain = Mode::Confirming(Default::default()),
        }
        Ok(())
    }

    fn select_transactions(&mut self, id: ChannelId) -> Result {
        match &mut self.channels[id].mode {
            Mode::Confirming(_) => precondition_failed("cannot switch from confirm to tx mode")?,
            Mode::Transactional(_) => {}
            plain => *plain = Mode::Transactional(Default::default()),
        }
        Ok(())
    }

    /// A refused message fails the commit, but as on RabbitMQ the rest of it has taken effect.
    fn commit(&mut self, id: ChannelId) -> Result {
        let publishes = std::mem::take(&mut self.channels[id].transaction()?.publishes);
        let mut all_taken = true;
        for routed in publishes {
            // It was routed when it was published.
            if !routed
                .targets
                .queues
                .iter()
                .all(|queue| self.queues.contains_key(*queue))
            {
                return Err(
                    Code::ResourceError.because("failed to deliver message: {not_found,queue}")
                );
            }
            all_taken &= self.dispatch(id, routed);
        }
        // Taken only now: after an error above, closing the channel has to requeue them.
        let settlements = std::mem::take(&mut self.channels[id].transaction()?.settlements);
        for (outcome, mut deliveries) in settlements {
            deliveries.sort_by_key(|delivery| delivery.tag);
            self.settle(id, deliveries, outcome);
        }
        if !all_taken {
            return precondition_failed("partial tx completion");
        }
        self.send(id, Reply::CommitOk);
        Ok(())
    }

    /// Closes a channel from the broker's side. Confirms not yet sent are lost with it, so a
    /// publisher cannot tell which of its earlier messages arrived.
    pub(super) fn fail_channel(&mut self, id: ChannelId, exception: &Exception, cause: MethodId) {
        let channel = &self.channels[id];
        let peer = self.connections[channel.connection].peer;
        tracing::info!(%peer, channel = channel.number, reason = ?exception.text, "closing a channel");
        let (code, text) = (exception.code as u16, &exception.text);
        self.send(id, Reply::ChannelClose { code, text, cause });
        self.release_channel(id);
    }

    /// Cancels the channel's consumers, and then requeues what it has not settled.
    pub(super) fn release_channel(&mut self, id: ChannelId) {
        let channel = &mut self.channels[id];
        channel.closing = true;
        channel.roll_back();
        channel.mode = Mode::Plain;
        let content: Content = std::mem::take(&mut channel.content);
        self.connections[channel.connection].unfinished -= content.buffered();
        let consumers = std::mem::take(&mut channel.consumers);
        let unacked = std::mem::take(&mut channel.unacked);

        self.cancel_replies(id);
        let queues: Vec<_> = consumers
            .into_values()
            .map(|consumer| self.retire(consumer))
            .collect();
        queues
            .iter()
            .for_each(|queue| self.delete_if_abandoned(*queue));
        self.abandon(id, unacked.into_values().collect());
        queues
            .into_iter()
            .for_each(|queue| self.carry_on_without_consumer(queue));
    }

    /// Frees the number of a channel that has been released.
    pub(super) fn remove_channel(&mut self, id: ChannelId) {
        if let Some(channel) = self.channels.remove(id) {
            self.connections[channel.connection]
                .channels
                .remove(&channel.number);
        }
    }
}
