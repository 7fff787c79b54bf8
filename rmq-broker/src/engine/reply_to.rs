//! Direct reply-to: a channel gets a private address, and what is published to that address goes
//! straight to the channel, through no queue.

use super::{Engine, Followup};
use crate::model::channel::{ReplyConsumer, Targets};
use crate::model::exception::{Code, Result, precondition_failed};
use crate::model::ids::{ChannelId, ConnectionId, Name};
use crate::model::message::Message;
use crate::wire::{MethodId, Properties, Reply};

pub(super) const REPLY_TO: &str = "amq.rabbitmq.reply-to";
/// RabbitMQ has the requester's node and process here. It takes a message for any address of
/// the right form as routed, whether or not anyone still waits there.
const ADDRESS_PREFIX: &str = "amq.rabbitmq.reply-to.cm1xLWJyb2tlcg==.";

pub(super) fn is_reply_address(name: &str) -> bool {
    name.starts_with(ADDRESS_PREFIX)
}

impl Engine {
    pub(super) fn consume_replies(&mut self, id: ChannelId, tag: Name, no_ack: bool) -> Result {
        if !no_ack {
            return precondition_failed("reply consumer cannot acknowledge");
        }
        if self.channels[id].reply_consumer.is_some() {
            return precondition_failed("reply consumer already set");
        }
        let address = self.unique_name(ADDRESS_PREFIX);
        let channel = &mut self.channels[id];
        self.vhosts[channel.vhost]
            .reply_addresses
            .insert(address.clone(), id);
        channel.reply_consumer = Some(ReplyConsumer { tag, address });
        Ok(())
    }

    pub(super) fn cancel_replies(&mut self, id: ChannelId) {
        let channel = &mut self.channels[id];
        if let Some(consumer) = channel.reply_consumer.take() {
            self.vhosts[channel.vhost]
                .reply_addresses
                .remove(&consumer.address);
        }
    }

    /// A responder declares an address to learn whether the requester is still there.
    pub(super) fn check_reply_address(&self, id: ChannelId, name: &str) -> Result {
        let vhost = &self.vhosts[self.channels[id].vhost];
        if name == REPLY_TO || vhost.reply_addresses.contains_key(name) {
            Ok(())
        } else if is_reply_address(name) {
            Err(vhost.queue(name).not_found())
        } else {
            // RabbitMQ's channel crashes on it.
            let exception = Code::InternalError.because("not a direct reply-to address");
            Err(exception.blaming(MethodId::default()))
        }
    }

    /// The address that is to replace a request's `reply_to`, if it asks for a direct reply.
    pub(super) fn reply_address_for(
        &self,
        id: ChannelId,
        request: &Properties<'_>,
    ) -> Result<Option<&str>> {
        match &self.channels[id].reply_consumer {
            _ if request.reply_to() != Some(REPLY_TO.as_bytes()) => Ok(None),
            Some(consumer) => Ok(Some(&consumer.address)),
            None => precondition_failed("fast reply consumer does not exist"),
        }
    }

    pub(super) fn deliver_replies(&mut self, targets: &Targets, message: &Message) {
        for &id in targets.replies.iter().flatten() {
            // A transaction can commit after the requester has left.
            let Some(channel) = self.channels.get_mut(id) else {
                continue;
            };
            let Some(consumer) = channel.reply_consumer.as_ref().map(|c| c.tag.clone()) else {
                continue;
            };
            if self.connections[channel.connection].is_full() {
                self.followups
                    .push_back(Followup::Evict(channel.connection));
                continue;
            }
            let (tag, route) = (channel.next_delivery_tag(), message.route());
            let reply = Reply::Deliver {
                consumer: &consumer,
                tag,
                redelivered: false,
                route,
            };
            self.send_content(id, reply, &message.properties, &message.body);
        }
    }

    /// Replies have no queue to wait in, so a requester that does not read them has to go.
    pub(super) fn evict(&mut self, id: ConnectionId) {
        let exception = Code::ResourceError.because("too many direct replies are unread");
        self.close_connection(id, &exception, MethodId::default());
    }
}
