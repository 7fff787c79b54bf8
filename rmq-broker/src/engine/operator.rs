//! A channel without a socket, through which the management API acts. As on RabbitMQ, it meets
//! the same checks and errors as any client, because it runs the same code.

use std::net::Ipv4Addr;
use std::sync::Arc;

use super::{Engine, Phase};
use crate::model::channel::{Channel, Routed};
use crate::model::exception::Result;
use crate::model::ids::{ChannelId, ConnectionId, ExchangeId, QueueId, VhostId};
use crate::model::message::Message;
use crate::wire::{BASIC_CLASS, ChannelRequest, ContentHeader, Publish};

pub(crate) struct Operator<'a> {
    engine: &'a mut Engine,
    connection: ConnectionId,
    channel: ChannelId,
}

/// A message that is yet to be published.
pub(crate) struct Draft<'a> {
    pub(crate) exchange: &'a str,
    pub(crate) routing_key: &'a str,
    /// As in a content header.
    pub(crate) properties: &'a [u8],
    pub(crate) body: &'a [u8],
}

/// A message that the operator holds, unsettled.
pub(crate) struct Got {
    pub(crate) tag: u64,
    pub(crate) message: Arc<Message>,
    pub(crate) redelivered: bool,
    pub(crate) properties: Vec<u8>,
    pub(crate) remaining: usize,
}

/// The way that a message would take.
pub(crate) struct Trace {
    pub(crate) message: Arc<Message>,
    pub(crate) queues: Vec<QueueId>,
    /// Each exchange that is asked, with the alternate exchange that it falls back on.
    pub(crate) steps: Vec<(ExchangeId, Option<ExchangeId>)>,
}

impl Engine {
    /// The channel closes when it is dropped, which requeues what it has not settled.
    pub(crate) fn operator(&mut self, vhost: VhostId, user: &str) -> Operator<'_> {
        let id = self.connect((Ipv4Addr::LOCALHOST, 0).into());
        let channel = self.channels.insert(Channel::new(id, vhost, 1));
        let connection = &mut self.connections[id];
        (connection.phase, connection.vhost, connection.user) =
            (Phase::Running, vhost, user.into());
        connection.channels.insert(1, channel);
        Operator {
            engine: self,
            connection: id,
            channel,
        }
    }
}

impl Operator<'_> {
    pub(crate) fn request(&mut self, request: ChannelRequest<'_>) -> Result {
        let outcome = self.engine.on_channel_request(self.channel, request);
        self.engine.finish_step();
        // Nobody reads the replies.
        self.engine.connections[self.connection].output.clear();
        outcome
    }

    /// Says whether the message was routed, or `None` if a queue refused it.
    pub(crate) fn publish(mut self, draft: &Draft<'_>) -> Result<Option<bool>> {
        let routed = self.admit(draft)?;
        let is_routed = !routed.targets.is_empty();
        Ok(self
            .engine
            .dispatch(self.channel, routed)
            .then_some(is_routed))
    }

    /// Checks and routes a message as a publish does, and enqueues nothing.
    pub(crate) fn trace(mut self, draft: &Draft<'_>) -> Result<Trace> {
        let Routed {
            message, targets, ..
        } = self.admit(draft)?;
        let (engine, mut steps) = (&*self.engine, Vec::new());
        let start = engine.vhosts[engine.channels[self.channel].vhost].exchanges[&message.exchange];
        engine.route_watched(start, &message, |id, alternate| steps.push((id, alternate)));
        Ok(Trace {
            message,
            queues: targets.queues,
            steps,
        })
    }

    pub(crate) fn get(&mut self, queue: &str) -> Result<Option<Got>> {
        let held = self.engine.channels[self.channel].unacked.len();
        self.request(ChannelRequest::Get {
            queue,
            no_ack: false,
        })?;
        let unacked = &self.engine.channels[self.channel].unacked;
        let newest = unacked
            .values()
            .next_back()
            .filter(|_| unacked.len() > held);
        Ok(newest.and_then(|delivery| {
            let queue = self.engine.queues.get(delivery.queue)?;
            let (redelivered, properties) = delivery.entry.presented_by(queue.settings.kind);
            Some(Got {
                tag: delivery.tag,
                message: delivery.entry.message.clone(),
                redelivered,
                properties: properties.into_owned(),
                remaining: queue.backlog.len(),
            })
        }))
    }

    fn admit(&mut self, draft: &Draft<'_>) -> Result<Routed> {
        let content = &mut self.engine.channels[self.channel].content;
        content.start(&Publish {
            exchange: draft.exchange.as_bytes(),
            routing_key: draft.routing_key.as_bytes(),
            mandatory: false,
            immediate: false,
        });
        let header = ContentHeader {
            class: BASIC_CLASS,
            body_size: draft.body.len() as u64,
            properties: draft.properties,
        };
        if !content.header(&header)? {
            content.body(draft.body)?;
        }
        self.engine.admit(self.channel)
    }
}

impl Drop for Operator<'_> {
    fn drop(&mut self) {
        self.engine.disconnect(self.connection);
    }
}
