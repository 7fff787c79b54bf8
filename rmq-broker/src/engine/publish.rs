//! A publish, from its last frame to its confirm: check it, route it, and hand it to its queues.

use std::sync::Arc;

use bytes::Bytes;

use super::Engine;
use super::faults::Fate;
use crate::model::channel::{Mode, Routed};
use crate::model::confirms::Confirms;
use crate::model::exception::{Code, Exception, Result, precondition_failed};
use crate::model::ids::{ChannelId, ExchangeId};
use crate::model::message::{Keys, Message, parse_expiration};
use crate::model::queue::Sender;
use crate::wire::{Malformed, MethodId, Properties, Reply};

impl Engine {
    pub(super) fn publish(&mut self, id: ChannelId) -> Result {
        let routed = self.admit(id)?;
        match &mut self.channels[id].mode {
            Mode::Plain => drop(self.dispatch(id, routed)),
            Mode::Transactional(transaction) => transaction.publishes.push(routed),
            Mode::Confirming(confirms) => {
                let tag = confirms.next_tag();
                self.dispatch_confirmed(id, tag, routed);
            }
        }
        Ok(())
    }

    /// The checks are in RabbitMQ's order, which decides the error when several would fail.
    pub(super) fn admit(&mut self, id: ChannelId) -> Result<Routed> {
        let content = &mut self.channels[id].content;
        let body = content.take_body();
        if content.immediate {
            return Err(Code::NotImplemented.because("immediate=true"));
        }
        let body = body?;
        let channel = &self.channels[id];
        let content = &channel.content;
        let exchange = self.publishable_exchange(id)?;

        let mut properties = Properties::parse(&content.properties).map_err(undecodable)?;
        if let Some(address) = self.reply_address_for(id, &properties)? {
            properties.set_reply_to(address.as_bytes());
        }
        let ttl = properties.expiration().map(parse_expiration).transpose()?;
        let plain_ttl = ttl.map(|ttl| ttl.as_millis().to_string());
        properties.set_expiration(plain_ttl.as_deref().map(str::as_bytes));
        let keys = Keys::new(
            Bytes::copy_from_slice(&content.routing_key),
            properties.headers(),
        )?;
        let user = &self.connections[channel.connection].user;
        if let Some(claimed) = properties
            .user_id()
            .filter(|claimed| *claimed != user.as_bytes())
        {
            return precondition_failed(format_args!(
                "user_id property set to '{}' but authenticated user was '{user}'",
                String::from_utf8_lossy(claimed)
            ));
        }

        let name = self.exchanges[exchange].name.clone();
        let mut message = Message::new(name, keys, &properties, &[], body, &self.memory);
        message.ttl = ttl;
        let is_recorded = self.config.record_published && channel.vhost == self.default_vhost;
        Ok(Routed {
            targets: self.route(exchange, &message),
            message: Arc::new(message),
            mandatory: content.mandatory,
            original_properties: is_recorded.then(|| Bytes::copy_from_slice(&content.properties)),
        })
    }

    fn publishable_exchange(&self, id: ChannelId) -> Result<ExchangeId> {
        let channel = &self.channels[id];
        let (vhost, name) = (&self.vhosts[channel.vhost], &channel.content.exchange);
        match vhost.find_exchange(name) {
            None => Err(vhost.exchange(&String::from_utf8_lossy(name)).not_found()),
            Some(id) if self.exchanges[id].internal => {
                let resource = vhost.exchange(&self.exchanges[id].name);
                Err(Code::AccessRefused
                    .because(format_args!("cannot publish to internal {resource}")))
            }
            Some(id) => Ok(id),
        }
    }

    /// Says whether every queue took the message. Those that did keep it either way.
    pub(super) fn dispatch(&mut self, id: ChannelId, routed: Routed) -> bool {
        self.recording.note(&routed);
        let Routed {
            message,
            targets,
            mandatory,
            ..
        } = routed;
        if mandatory && targets.is_empty() {
            let reply = Reply::Return {
                route: message.route(),
            };
            self.send_content(id, reply, &message.properties, &message.body);
        }
        self.deliver_replies(&targets, &message);
        let mut all_taken = true;
        for queue in targets.queues {
            all_taken &= self.offer(queue, message.clone(), Sender::Channel(id));
        }
        all_taken
    }

    fn dispatch_confirmed(&mut self, id: ChannelId, tag: u64, routed: Routed) {
        let (fate, unroutable) = (self.faults.next_fate(), routed.targets.is_empty());
        let taken = if fate == Fate::Nacked {
            self.recording.note(&routed);
            false
        } else {
            self.dispatch(id, routed)
        };
        if fate == Fate::Lost {
            self.flush_confirms(id);
            self.confirms(id).map(Confirms::leave_gap);
        } else if !taken {
            self.flush_confirms(id);
            // RabbitMQ sets `multiple` on a nack whenever nothing before it is unconfirmed.
            let multiple = self
                .confirms(id)
                .is_some_and(|confirms| !confirms.has_gap());
            self.send(id, Reply::Nack { tag, multiple });
        } else if unroutable {
            // With no queue to wait for, RabbitMQ confirms it ahead of earlier messages.
            self.send(
                id,
                Reply::Ack {
                    tag,
                    multiple: false,
                },
            );
        } else if let Some(ack) = self.confirms(id).and_then(|confirms| confirms.gather(tag)) {
            self.send(id, ack);
        } else if self.confirming.last() != Some(&id) {
            self.confirming.push(id);
        }
    }

    fn confirms(&mut self, id: ChannelId) -> Option<&mut Confirms> {
        match &mut self.channels.get_mut(id)?.mode {
            Mode::Confirming(confirms) => Some(confirms),
            _ => None,
        }
    }

    pub(super) fn flush_confirms(&mut self, id: ChannelId) {
        if let Some(ack) = self.confirms(id).and_then(Confirms::flush) {
            self.send(id, ack);
        }
    }

    pub(super) fn flush_all_confirms(&mut self) {
        while let Some(id) = self.confirming.pop() {
            self.flush_confirms(id);
        }
    }
}

/// RabbitMQ's channel crashes on properties that it cannot read, whatever is wrong with them.
fn undecodable(malformed: Malformed) -> Exception {
    let exception = match malformed {
        Malformed::TooDeep => malformed.into(),
        _ => Code::InternalError.because("cannot decode the message's properties"),
    };
    exception.blaming(MethodId::default())
}
