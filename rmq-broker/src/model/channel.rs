//! A channel: its mode, its consumers, and the deliveries that await an acknowledgement.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::backlog::Entry;
use super::confirms::Confirms;
use super::content::Content;
use super::exception::{Code, Result, precondition_failed};
use super::ids::{ChannelId, ConnectionId, ConsumerId, Name, QueueId, VhostId};
use super::message::Message;
use super::timers::{Slot, Time};

/// A delivery that the client has not settled.
pub(crate) struct Unacked {
    pub(crate) tag: u64,
    pub(crate) queue: QueueId,
    /// None for a get.
    pub(crate) consumer: Option<ConsumerId>,
    pub(crate) entry: Entry,
    pub(crate) sent: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Ack,
    Requeue,
    Reject,
    /// The channel closed while it held the message.
    Abandon,
}

/// Where a message is bound for.
#[derive(Default)]
pub(crate) struct Targets {
    pub(crate) queues: Vec<QueueId>,
    /// Direct reply-to addresses, with the channel that still waits at each, if one does.
    pub(crate) replies: Vec<Option<ChannelId>>,
}

impl Targets {
    pub(crate) fn is_empty(&self) -> bool {
        self.queues.is_empty() && self.replies.is_empty()
    }
}

/// A publish that has been checked and routed.
pub(crate) struct Routed {
    pub(crate) message: Arc<Message>,
    pub(crate) targets: Targets,
    pub(crate) mandatory: bool,
    /// The properties as they came, if publishes are recorded.
    pub(crate) original_properties: Option<Bytes>,
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub(crate) publishes: Vec<Routed>,
    pub(crate) settlements: Vec<(Outcome, Vec<Unacked>)>,
}

#[derive(Default)]
pub(crate) enum Mode {
    #[default]
    Plain,
    Confirming(Confirms),
    Transactional(Transaction),
}

/// The consumer of `amq.rabbitmq.reply-to`.
pub(crate) struct ReplyConsumer {
    pub(crate) tag: Name,
    pub(crate) address: Name,
}

/// The prefetch that `basic.qos` sets with `global`, shared by the channel's consumers.
#[derive(Default)]
pub(crate) struct SharedPrefetch {
    pub(crate) limit: usize,
    pub(crate) used: usize,
}

impl SharedPrefetch {
    pub(crate) fn is_spent(&self) -> bool {
        self.limit != 0 && self.used >= self.limit
    }
}

#[derive(Default)]
pub(crate) struct Channel {
    pub(crate) connection: ConnectionId,
    pub(crate) vhost: VhostId,
    pub(crate) number: u16,
    /// The broker has sent `channel.close`, and ignores all but the answer.
    pub(crate) closing: bool,
    pub(crate) mode: Mode,
    pub(crate) content: Content,
    pub(crate) last_declared: Option<Name>,
    /// For consumers yet to come.
    pub(crate) prefetch: u16,
    pub(crate) shared_prefetch: SharedPrefetch,
    pub(crate) consumers: BTreeMap<Name, ConsumerId>,
    pub(crate) reply_consumer: Option<ReplyConsumer>,
    pub(crate) unacked: BTreeMap<u64, Unacked>,
    /// By tag, the deliveries that a test has made come back when the channel closes, though acked.
    pub(crate) lost_acks: BTreeMap<u64, (QueueId, Entry)>,
    pub(crate) timeout_timer: Slot,
    deliveries: u64,
}

impl Channel {
    pub(crate) fn new(connection: ConnectionId, vhost: VhostId, number: u16) -> Self {
        Self {
            connection,
            vhost,
            number,
            ..Self::default()
        }
    }

    pub(crate) fn next_delivery_tag(&mut self) -> u64 {
        self.deliveries += 1;
        self.deliveries
    }

    /// The empty name stands for the queue that was last declared on the channel.
    pub(crate) fn queue_name(&self, name: &str) -> Result<Name> {
        match name {
            "" => self.last_declared.clone(),
            _ => Some(name.into()),
        }
        .ok_or_else(|| Code::NotFound.because("no previously declared queue"))
    }

    /// Takes the deliveries that an ack or nack names, oldest first.
    pub(crate) fn take_unacked(&mut self, tag: u64, multiple: bool) -> Result<Vec<Unacked>> {
        if multiple && tag == 0 {
            return Ok(std::mem::take(&mut self.unacked).into_values().collect());
        }
        let Some(named) = self.unacked.remove(&tag) else {
            return precondition_failed(format_args!("unknown delivery tag {tag}"));
        };
        let mut taken = Vec::new();
        while multiple && let Some(older) = self.unacked.first_entry().filter(|e| *e.key() < tag) {
            taken.push(older.remove());
        }
        taken.push(named);
        Ok(taken)
    }

    pub(crate) fn transaction(&mut self) -> Result<&mut Transaction> {
        match &mut self.mode {
            Mode::Transactional(transaction) => Ok(transaction),
            _ => precondition_failed("channel is not transactional"),
        }
    }

    /// Forgets the open transaction's publishes, and makes what it settled unsettled again.
    pub(crate) fn roll_back(&mut self) {
        if let Mode::Transactional(transaction) = &mut self.mode {
            let settlements = std::mem::take(transaction).settlements;
            let deliveries = settlements
                .into_iter()
                .flat_map(|(_, deliveries)| deliveries);
            self.unacked
                .extend(deliveries.map(|delivery| (delivery.tag, delivery)));
        }
    }
}
