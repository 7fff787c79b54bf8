//! The messages that a listener holds, and the order in which they get their turn.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use slab::Slab;

use super::{Blocked, Id, SubscriptionId};
use crate::message::Envelope;
use crate::retry::Failure;
use crate::support::clock::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    /// For a call, for its key, or for its time.
    Waiting,
    /// Since then, it has been in a call or its `Ack` has been unused.
    Called(Time),
    /// Its reply or its copy awaits a confirm.
    Sending,
    /// The broker took it back from a call that ran too long.
    Overtaken,
}

pub(super) struct Held {
    pub(super) number: u64,
    pub(super) envelope: Envelope,
    pub(super) subscription: SubscriptionId,
    pub(super) tag: u64,
    /// Of its delivery, among those that are open on the subscription.
    pub(super) place: usize,
    pub(super) bytes: usize,
    pub(super) key: Option<Arc<str>>,
    pub(super) state: State,
    /// It was redelivered, and this process has not yet survived a call with it.
    pub(super) unproven: bool,
    /// It must not share a batch.
    pub(super) alone: bool,
    /// The earliest time for its next attempt.
    pub(super) due: Time,
    /// Takes the place of its next call.
    pub(super) doom: Option<Box<Failure>>,
    /// How it last failed, while it is retried in place.
    pub(super) error: Option<String>,
    /// An operator has asked for it to be parked.
    pub(super) given_up: bool,
}

#[derive(Default)]
pub(super) struct Line {
    held: Slab<Held>,
    /// Oldest first.
    ready: VecDeque<Id>,
    /// Failed probes, which get a turn only when nothing else is ready.
    benched: VecDeque<Id>,
    sleeping: BTreeSet<(Time, Id)>,
    /// For each key whose oldest message is not done, those behind it.
    keys: HashMap<Arc<str>, VecDeque<Id>>,
    /// How many are [`State::Called`], and the bytes of all the others.
    called: usize,
    bytes: usize,
}

impl Line {
    /// Gives its id, and whether it is the oldest of its key.
    pub(super) fn join(&mut self, held: Held) -> (Id, bool) {
        let (number, key) = (held.number, held.key.clone());
        self.bytes += held.bytes;
        let slot = self.held.insert(held);
        let id = Id { number, slot };
        match key.map(|key| self.keys.entry(key)) {
            Some(Entry::Occupied(mut behind)) => {
                behind.get_mut().push_back(id);
                return (id, false);
            }
            Some(Entry::Vacant(free)) => drop(free.insert(VecDeque::new())),
            None => {}
        }
        (id, true)
    }

    /// Removes the oldest message of a key, and gives the one that now is.
    pub(super) fn leave(&mut self, id: Id) -> (Held, Option<Id>) {
        let held = self.remove(id);
        let next = held.key.as_ref().and_then(|key| {
            let next = self.keys.get_mut(key)?.pop_front();
            next.or_else(|| self.keys.remove(key).and(None))
        });
        (held, next)
    }

    /// Removes all that wait, oldest first.
    pub(super) fn clear(&mut self) -> Vec<Held> {
        let mut ids: Vec<Id> = self.find(|held| held.state == State::Waiting).collect();
        ids.sort();
        let cleared = ids.into_iter().map(|id| self.remove(id)).collect();
        (self.ready, self.benched, self.sleeping) = Default::default();
        let busy = self.held.iter().filter_map(|(_, held)| held.key.clone());
        self.keys = busy.map(|key| (key, VecDeque::new())).collect();
        cleared
    }

    fn remove(&mut self, id: Id) -> Held {
        self.set(id, State::Waiting);
        let held = self.held.remove(id.slot);
        self.bytes -= held.bytes;
        held
    }

    pub(super) fn set(&mut self, id: Id, state: State) {
        let held = &mut self.held[id.slot];
        if let State::Called(_) = std::mem::replace(&mut held.state, state) {
            (self.called, self.bytes) = (self.called - 1, self.bytes + held.bytes);
        }
        if let State::Called(_) = state {
            (self.called, self.bytes) = (self.called + 1, self.bytes - held.bytes);
        }
    }

    /// Gives a message a turn, once it is due.
    pub(super) fn enqueue(&mut self, id: Id, now: Time) {
        self.set(id, State::Waiting);
        if self[id].due > now {
            self.sleeping.insert((self[id].due, id));
        } else if self.ready.back().is_none_or(|last| *last < id) {
            self.ready.push_back(id);
        } else {
            let place = self.ready.partition_point(|other| *other < id);
            self.ready.insert(place, id);
        }
    }

    pub(super) fn bench(&mut self, id: Id) {
        self.set(id, State::Waiting);
        self.benched.push_back(id);
    }

    /// Readies those that are due, and unless `probing` those on the bench.
    pub(super) fn wake(&mut self, probing: bool, now: Time) {
        while let Some(&(due, id)) = self.sleeping.first().filter(|(due, _)| *due <= now) {
            self.sleeping.remove(&(due, id));
            self.enqueue(id, now);
        }
        while !probing && let Some(id) = self.benched.pop_front() {
            self.enqueue(id, now);
        }
    }

    /// Takes the oldest message of a key out of wherever it waits. False if it is not there.
    pub(super) fn withdraw(&mut self, id: Id) -> bool {
        let before = self.ready.len() + self.benched.len();
        self.ready.retain(|other| *other != id);
        self.benched.retain(|other| *other != id);
        self.sleeping.remove(&(self[id].due, id)) || self.ready.len() + self.benched.len() < before
    }

    /// Those whose turn it is, in order.
    pub(super) fn next(&self) -> impl Iterator<Item = Id> {
        self.ready.iter().chain(&self.benched).copied()
    }

    pub(super) fn put_newest_before_redelivered(&mut self) {
        if self
            .ready
            .front()
            .is_some_and(|id| self[*id].envelope.redelivered())
        {
            self.ready.rotate_right(1);
        }
    }

    pub(super) fn pop(&mut self) -> Option<Id> {
        self.ready.pop_front().or_else(|| self.benched.pop_front())
    }

    /// Takes all that are ready but the first `kept`.
    pub(super) fn surplus(&mut self, kept: usize) -> VecDeque<Id> {
        self.ready.split_off(kept.min(self.ready.len()))
    }

    pub(super) fn find(&self, wanted: impl Fn(&Held) -> bool) -> impl Iterator<Item = Id> {
        let found = self.held.iter().filter(move |(_, held)| wanted(held));
        found.map(|(slot, held)| Id {
            number: held.number,
            slot,
        })
    }

    pub(super) fn blocked(&self) -> impl Iterator<Item = Blocked> {
        self.held.iter().filter_map(|(_, held)| {
            let (error, key) = held.error.clone().zip(held.key.clone())?;
            Some(Blocked {
                number: held.number,
                behind: self.keys.get(&key)?.len(),
                envelope: held.envelope.clone(),
                key,
                error,
            })
        })
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.sleeping.first().map(|(due, _)| *due)
    }

    pub(super) fn len(&self) -> usize {
        self.held.len()
    }

    pub(super) fn ready(&self) -> usize {
        self.ready.len()
    }

    pub(super) fn sleeping(&self) -> usize {
        self.sleeping.len()
    }

    pub(super) fn benched(&self) -> usize {
        self.benched.len()
    }

    pub(super) fn called(&self) -> usize {
        self.called
    }

    /// The memory of the messages that are not with the function.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Index<Id> for Line {
    type Output = Held;

    fn index(&self, id: Id) -> &Held {
        &self.held[id.slot]
    }
}

impl IndexMut<Id> for Line {
    fn index_mut(&mut self, id: Id) -> &mut Held {
        &mut self.held[id.slot]
    }
}
