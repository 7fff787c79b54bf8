//! A queue: what it was declared as, what it holds, and when it counts as full.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use slotmap::SparseSecondaryMap;

use super::arguments::{Overflow, QueueType, Settings};
use super::backlog::{Backlog, Entry};
use super::consumer::Roster;
use super::exchange::Binding;
use super::ids::{ChannelId, ConnectionId, Name, QueueId, VhostId};
use super::message::Message;
use super::timers::{Slot, Time};
use crate::wire::{DeclareQueue, OwnedTable};

/// Who offers a message. A full quorum queue tells them apart.
#[derive(Clone, Copy)]
pub(crate) enum Sender {
    Channel(ChannelId),
    /// A queue that dead-letters at least once, and keeps what is refused.
    Insisting,
    /// A queue that dead-letters at most once, and hears no refusal.
    Forgetting,
}

/// A dead letter that its queue keeps until every target has taken it.
pub(crate) struct Held {
    pub(crate) message: Arc<Message>,
    pub(crate) taken_by: Vec<QueueId>,
}

#[derive(Default)]
pub(crate) struct HeldLetters {
    pub(crate) letters: VecDeque<Held>,
    pub(crate) bytes: usize,
    /// How many at the front have been tried, and wait for the retry timer.
    pub(crate) stuck: usize,
}

pub(crate) struct Queue {
    pub(crate) name: Name,
    pub(crate) vhost: VhostId,
    pub(crate) durable: bool,
    pub(crate) auto_delete: bool,
    pub(crate) owner: Option<ConnectionId>,
    pub(crate) arguments: OwnedTable,
    pub(crate) settings: Settings,
    pub(crate) bindings: BTreeSet<Binding>,
    pub(crate) backlog: Backlog,
    pub(crate) unacked: usize,
    pub(crate) roster: Roster,
    /// Unsettled gets, and cancelled consumers with unsettled deliveries. A quorum queue counts
    /// them among its consumers.
    pub(crate) lingering: usize,
    pub(crate) held: HeldLetters,
    pub(crate) ttl_timer: Slot,
    pub(crate) expiry_timer: Slot,
    pub(crate) retry_timer: Slot,
    /// A quorum queue that went over its limit and has not drained enough since.
    refusing: bool,
    /// The channels that publish to a limited quorum queue, and whether each was told to stop.
    publishers: SparseSecondaryMap<ChannelId, bool>,
}

impl Queue {
    pub(crate) fn new(
        name: Name,
        vhost: VhostId,
        owner: Option<ConnectionId>,
        declare: &DeclareQueue<'_>,
        arguments: OwnedTable,
        settings: Settings,
    ) -> Self {
        Self {
            name,
            vhost,
            durable: declare.durable && owner.is_none(),
            auto_delete: declare.auto_delete,
            owner,
            arguments,
            backlog: Backlog::new(&settings),
            settings,
            bindings: BTreeSet::new(),
            unacked: 0,
            roster: Roster::default(),
            lingering: 0,
            held: HeldLetters::default(),
            ttl_timer: Slot::default(),
            expiry_timer: Slot::default(),
            retry_timer: Slot::default(),
            refusing: false,
            publishers: SparseSecondaryMap::new(),
        }
    }

    pub(crate) fn is_quorum(&self) -> bool {
        self.settings.kind == QueueType::Quorum
    }

    /// The consumer count of `queue.declare-ok`.
    pub(crate) fn reported_consumers(&self) -> usize {
        let members = self.roster.members.len();
        match (self.is_quorum(), self.settings.single_active_consumer) {
            (false, _) => members,
            (true, false) => members + self.lingering,
            (true, true) => members.min(1) + self.lingering,
        }
    }

    pub(crate) fn entry_for(&self, message: Arc<Message>, now: Time) -> Entry {
        let ttl = [self.settings.message_ttl, message.ttl]
            .into_iter()
            .flatten()
            .min();
        // A quorum queue enqueues before it delivers, so it lets a TTL of zero last a moment.
        let shortest = Duration::from_millis(self.is_quorum().into());
        Entry::new(message, ttl.map(|ttl| now + ttl.max(shortest)))
    }

    pub(crate) fn is_over_limit(&self) -> bool {
        self.exceeds(0, 0, |limit| limit)
    }

    /// A classic queue refuses the message that would not fit. A quorum queue takes that one,
    /// and only then tells its publishers to stop.
    pub(crate) fn refuses(&mut self, message: &Message, sender: Sender) -> bool {
        if self.settings.overflow == Overflow::DropHead {
            return false;
        }
        if !self.is_quorum() {
            return self.exceeds(1, message.body.len(), |limit| limit);
        }
        let over = self.is_over_limit();
        match sender {
            Sender::Channel(id) => self
                .publishers
                .entry(id)
                .is_some_and(|told| *told.or_insert(over)),
            Sender::Insisting => self.refusing,
            Sender::Forgetting => false,
        }
    }

    /// Tells the publishers of a quorum queue to stop above its limit, and to resume at 80% of it.
    pub(crate) fn signal_publishers(&mut self) {
        let over = self.is_over_limit();
        let drained = || !self.exceeds(0, 0, |limit| limit - limit.div_ceil(5));
        if over || self.refusing && drained() {
            self.refusing = over;
            self.publishers.values_mut().for_each(|told| *told = over);
        }
    }

    fn exceeds(&self, more: usize, more_bytes: usize, scale: fn(usize) -> usize) -> bool {
        let length = self.backlog.len() + self.held.letters.len() + more;
        let bytes = self.backlog.bytes() + self.held.bytes + more_bytes;
        self.settings
            .max_length
            .is_some_and(|max| length > scale(max))
            || self
                .settings
                .max_bytes
                .is_some_and(|max| bytes > scale(max))
    }
}
