//! The ready messages of a queue, in the order in which they will leave. Classic and quorum
//! queues differ in how they treat priorities and in where a requeued message goes.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::arguments::{QueueType, Settings};
use super::message::Message;
use super::timers::Time;
use crate::wire::Field;

/// A quorum queue has two priorities; this is the highest that counts as the lower one.
const QUORUM_NORMAL_PRIORITY: u8 = 4;
/// After this many messages, a quorum queue lets an older one of lower priority go first.
const QUORUM_PRIORITY_RUN: u8 = 2;

/// A message's stay in one queue.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) message: Arc<Message>,
    pub(crate) expires: Option<Time>,
    /// How often it was delivered and came back.
    pub(crate) returns: u32,
    /// How often a consumer rejected it for good or vanished while holding it.
    pub(crate) failures: u32,
    arrival: u64,
}

impl Entry {
    pub(crate) fn new(message: Arc<Message>, expires: Option<Time>) -> Self {
        Self {
            failures: message.failures,
            message,
            expires,
            returns: 0,
            arrival: 0,
        }
    }

    /// The redelivered flag and the properties with which a queue of this type delivers it.
    pub(crate) fn presented_by(&self, kind: QueueType) -> (bool, Cow<'_, [u8]>) {
        let count = match (kind, self.returns) {
            (QueueType::Quorum, 0) => self.failures,
            (_, returns) => returns,
        };
        if kind == QueueType::Classic || count == 0 {
            return (count > 0, Cow::Borrowed(&self.message.properties));
        }
        let count = u64::from(count).to_be_bytes();
        let header = [("x-delivery-count", Field::long(&count))];
        (true, self.message.read_properties().encode(&header).into())
    }
}

/// The messages of one priority. Whatever came back had left before all that is still fresh.
#[derive(Clone, Default)]
struct Lane {
    returned: BTreeMap<u64, Entry>,
    fresh: VecDeque<Entry>,
}

impl Lane {
    fn front(&self) -> Option<&Entry> {
        self.returned.values().next().or(self.fresh.front())
    }

    fn pop(&mut self) -> Option<Entry> {
        let returned = self.returned.pop_first().map(|(_, entry)| entry);
        let entry = returned.or_else(|| self.fresh.pop_front());
        if self.fresh.is_empty() {
            self.fresh.shrink_to(4096);
        }
        entry
    }
}

#[derive(Clone)]
pub(crate) struct Backlog {
    kind: QueueType,
    /// By priority. A quorum queue has three: normal, high, and what came back.
    lanes: Vec<Lane>,
    run: u8,
    arrivals: u64,
    len: usize,
    bytes: usize,
}

const NORMAL: usize = 0;
const HIGH: usize = 1;
const RETURNED: usize = 2;

impl Backlog {
    pub(crate) fn new(settings: &Settings) -> Self {
        let top = match settings.kind {
            QueueType::Classic => settings.max_priority.into(),
            QueueType::Quorum => RETURNED,
        };
        let lanes = vec![Lane::default(); top + 1];
        Self {
            kind: settings.kind,
            lanes,
            run: 0,
            arrivals: 0,
            len: 0,
            bytes: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size of the bodies.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        self.append(self.lane_of(&entry), entry);
    }

    /// Puts a delivered message back: in its old place in a classic queue, and in a quorum
    /// queue ahead of all but those that came back before it.
    pub(crate) fn put_back(&mut self, entry: Entry) {
        if self.kind == QueueType::Quorum {
            return self.append(RETURNED, entry);
        }
        self.count_in(&entry);
        let lane = self.lane_of(&entry);
        self.lanes[lane].returned.insert(entry.arrival, entry);
    }

    /// Puts a delivered message behind all others, whatever its priority.
    pub(crate) fn put_last(&mut self, entry: Entry) {
        self.append(NORMAL, entry);
    }

    /// Gives a message that goes straight to a consumer a place to come back to.
    pub(crate) fn number(&mut self, entry: &mut Entry) {
        self.arrivals += 1;
        entry.arrival = self.arrivals;
    }

    pub(crate) fn front(&self) -> Option<&Entry> {
        self.lanes[self.next_lane()?].front()
    }

    pub(crate) fn pop(&mut self) -> Option<Entry> {
        let lane = self.next_lane()?;
        let entry = self.lanes[lane].pop()?;
        if lane != RETURNED {
            self.run = (self.run + 1) % (QUORUM_PRIORITY_RUN + 1);
        }
        self.len -= 1;
        self.bytes -= entry.message.body.len();
        Some(entry)
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Entry> {
        std::iter::from_fn(|| self.pop())
    }

    /// Says how many messages there were.
    pub(crate) fn purge(&mut self) -> usize {
        self.lanes.fill_with(Lane::default);
        (self.run, self.bytes) = (0, 0);
        std::mem::take(&mut self.len)
    }

    fn append(&mut self, lane: usize, mut entry: Entry) {
        self.number(&mut entry);
        self.count_in(&entry);
        self.lanes[lane].fresh.push_back(entry);
    }

    fn count_in(&mut self, entry: &Entry) {
        self.len += 1;
        self.bytes += entry.message.body.len();
    }

    fn lane_of(&self, entry: &Entry) -> usize {
        match self.kind {
            QueueType::Classic => usize::from(entry.message.priority).min(self.lanes.len() - 1),
            QueueType::Quorum if entry.message.priority > QUORUM_NORMAL_PRIORITY => HIGH,
            QueueType::Quorum => NORMAL,
        }
    }

    fn next_lane(&self) -> Option<usize> {
        if self.is_empty() {
            return None;
        }
        let top = self.lanes.iter().rposition(|lane| lane.front().is_some())?;
        let arrival = |lane: usize| {
            self.lanes[lane]
                .front()
                .map_or(u64::MAX, |entry| entry.arrival)
        };
        let yields = self.kind == QueueType::Quorum
            && top == HIGH
            && self.run == QUORUM_PRIORITY_RUN
            && arrival(NORMAL) < arrival(HIGH);
        Some(if yields { NORMAL } else { top })
    }
}
