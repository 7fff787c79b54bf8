//! The calls that have not returned, and which of them have run for too long.

use std::time::Duration;

use slab::Slab;

use super::{Command, Notice, SubscriptionId};
use crate::message::{Envelope, Fingerprint};
use crate::support::clock::Time;

pub(super) struct Running {
    pub(super) since: Time,
    pub(super) subscription: SubscriptionId,
    pub(super) first: Envelope,
    pub(super) messages: usize,
    /// It has a redelivered message, and so needs the marker to be held.
    pub(super) marked: bool,
    /// The suspect that it runs alone.
    pub(super) suspect: Option<Fingerprint>,
    pub(super) stuck: bool,
    pub(super) overtaken: bool,
}

pub(super) struct Calls {
    running: Slab<Running>,
    stuck_after: Duration,
    /// No call becomes stuck before this.
    watch_at: Option<Time>,
    marked: usize,
    has_suspect: bool,
}

impl Calls {
    pub(super) fn new(stuck_after: Duration) -> Self {
        Self {
            running: Slab::new(),
            stuck_after,
            watch_at: None,
            marked: 0,
            has_suspect: false,
        }
    }

    pub(super) fn begin(&mut self, call: Running) -> usize {
        self.watch_at.get_or_insert(call.since + self.stuck_after);
        self.marked += usize::from(call.marked);
        self.has_suspect |= call.suspect.is_some();
        self.running.insert(call)
    }

    pub(super) fn end(&mut self, number: usize, commands: &mut Vec<Command>) -> Running {
        let call = self.running.remove(number);
        self.marked -= usize::from(call.marked);
        self.has_suspect &= call.suspect.is_none();
        commands.extend(call.stuck.then_some(Command::Report(Notice::Unstuck)));
        call
    }

    /// Reports each call that has become stuck.
    pub(super) fn watch(&mut self, now: Time, commands: &mut Vec<Command>) {
        if self.watch_at.take_if(|at| *at <= now).is_none() {
            return;
        }
        for (_, call) in self.running.iter_mut().filter(|(_, call)| !call.stuck) {
            let at = call.since + self.stuck_after;
            call.stuck = at <= now;
            if call.stuck {
                let notice = Notice::Stuck(call.first.clone(), now - call.since);
                commands.push(Command::Report(notice));
            } else {
                self.watch_at = Some(self.watch_at.map_or(at, |other| other.min(at)));
            }
        }
    }

    /// Marks the calls that are late, going by their subscription and when they began.
    pub(super) fn overtake(&mut self, is_late: impl Fn(SubscriptionId, Time) -> bool) {
        for (_, call) in &mut self.running {
            call.overtaken |= is_late(call.subscription, call.since);
        }
    }

    pub(super) fn is_overtaken(&self, number: usize) -> bool {
        self.running.get(number).is_some_and(|call| call.overtaken)
    }

    pub(super) fn stuck(&self) -> impl Iterator<Item = (Envelope, Time)> {
        let stuck = self.running.iter().filter(|(_, call)| call.stuck);
        stuck.map(|(_, call)| (call.first.clone(), call.since))
    }

    pub(super) fn len(&self) -> usize {
        self.running.len()
    }

    pub(super) fn needs_marker(&self) -> bool {
        self.marked > 0
    }

    pub(super) fn has_suspect(&self) -> bool {
        self.has_suspect
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.watch_at
    }
}
