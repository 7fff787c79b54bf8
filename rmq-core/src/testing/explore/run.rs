//! The decisions of one run: which call is next, where a fault strikes, and where others could have.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash};

use fnv::FnvBuildHasher;
use tokio::sync::oneshot;

use super::fault::{Fault, Kind, Name, Schedule};
use super::story::{Call, Event, quote};
use crate::message::{Envelope, Message};
use crate::retry::waiting_caller;
use crate::topology::PRIVATE;

/// What causes the sends that no call does.
const SCENARIO: Name = 0;
/// A call is not cut off later than this.
const LAST_AWAIT: u8 = 32;

#[derive(Default)]
pub(super) struct Run {
    schedule: Schedule,
    /// The most calls that may overtake a message, and the most acks that are lost at once.
    reach: u8,
    pub(super) events: Vec<Event>,
    /// Each fault that could be added to the schedule, earliest first.
    pub(super) chances: Vec<Fault>,
    /// By message id: its number among the sends, and its name.
    sends: HashMap<String, (usize, Name)>,
    /// How many sends each call has made, and how many calls each delivery has had.
    sends_of: HashMap<Name, u32>,
    calls_of: HashMap<Name, u32>,
    called: BTreeSet<Name>,
    cause: Name,
    pub(super) paused: Vec<Paused>,
    /// The calls that were cut off, and wait for their channel to be lost.
    pub(super) cut: Vec<Paused>,
    /// The id of each request that is on its way to an ordered queue, with that broker and queue.
    requests: Vec<(Option<String>, usize, String)>,
    /// The calls since the application was last idle, each with whether another could have gone first.
    recent: Vec<(Name, bool)>,
    pub(super) outage: Option<Outage>,
}

/// A call that waits for its turn.
pub(super) struct Paused {
    pub(super) broker: usize,
    pub(super) envelope: Envelope,
    pub(super) overtaken: u8,
    /// If this is dropped, the message is to come again.
    pub(super) go: oneshot::Sender<Turn>,
}

impl Paused {
    pub(super) fn is_of(&self, broker: usize, queue: &str) -> bool {
        self.broker == broker && self.envelope.queue() == queue
    }
}

/// A call that has begun.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) name: Name,
    delivery: Name,
    /// A caller waits for it, or for a request behind it, so it is not cut off.
    is_urgent: bool,
    /// Where it is among the events, unless it is cut off before it begins.
    pub(super) event: Option<usize>,
}

/// A lost connection or a restart that is to come.
#[derive(Clone, Copy)]
pub(super) struct Outage {
    calls_left: u8,
    pub(super) restarts: bool,
}

impl Run {
    pub(super) fn new(schedule: Schedule, reach: u8) -> Self {
        Self {
            schedule,
            reach,
            ..Self::default()
        }
    }

    pub(super) fn due_outage(&mut self) -> Option<Outage> {
        self.outage
            .take_if(|outage| outage.calls_left == 0 || self.paused.is_empty())
    }

    /// Gives the call back, with its turn, if it must not wait.
    pub(super) fn arrive(&mut self, call: Paused) -> Option<(Paused, Turn)> {
        let envelope = &call.envelope;
        let is_awaited = waiting_caller(envelope).is_some() && !envelope.redelivered();
        if is_awaited || (self.requests.iter()).any(|(_, broker, queue)| call.is_of(*broker, queue))
        {
            self.requests
                .retain(|(id, ..)| id.as_deref() != envelope.message_id());
            let turn = self.begin(&call, true, false);
            return Some((call, turn));
        }
        self.paused.push(call);
        None
    }

    /// Gives the calls of a queue their turns, and so it will those that come before the request.
    pub(super) fn make_way(
        &mut self,
        request: &Message,
        broker: usize,
        queue: &str,
    ) -> Vec<(Paused, Turn)> {
        self.requests
            .push((request.message_id().map(String::from), broker, queue.into()));
        let ahead = Vec::from_iter(self.paused.extract_if(.., |p| p.is_of(broker, queue)));
        ahead
            .into_iter()
            .filter_map(|call| self.arrive(call))
            .collect()
    }

    /// Chooses the call whose message was sent first, unless that is to be overtaken.
    pub(super) fn next_call(&mut self) -> Option<(Paused, Turn)> {
        if self.paused.is_empty() {
            (self.cause, self.recent) = (SCENARIO, Vec::new());
            return None;
        }
        let mut paused = std::mem::take(&mut self.paused);
        paused.sort_by_cached_key(|p| {
            (
                self.send_of(p.envelope.message()),
                self.delivery(p.broker, &p.envelope),
            )
        });
        let is_due = |p: &Paused| {
            let name = self.next_name(self.delivery(p.broker, &p.envelope));
            self.fault(Kind::Overtaken, name)
                .is_none_or(|fault| p.overtaken >= fault.count)
        };
        let index = paused.iter().position(is_due).unwrap_or_default();
        let chosen = paused.remove(index);
        let turn = self.begin(&chosen, false, !paused.is_empty());
        paused[..index].iter_mut().for_each(|p| p.overtaken += 1);
        if let Some(call) = self.call(turn) {
            call.overtook =
                Vec::from_iter(paused[..index].iter().map(|p| quote(p.envelope.message())));
            call.was_overtaken = chosen.overtaken > 0;
        }
        self.paused = paused;
        Some((chosen, turn))
    }

    fn begin(&mut self, call: &Paused, is_urgent: bool, has_rivals: bool) -> Turn {
        let (envelope, delivery) = (&call.envelope, self.delivery(call.broker, &call.envelope));
        let name = self.next_name(delivery);
        *self.calls_of.entry(delivery).or_default() += 1;
        let unbegun = Fault::new(Kind::CutAtAwait, 0, name).restarting();
        let turn = |event| Turn {
            name,
            delivery,
            is_urgent,
            event,
        };
        if !is_urgent && self.schedule.contains(&unbegun) {
            self.plan_outage(0, true);
            return turn(None);
        }
        self.recent.push((name, has_rivals));
        for (&(earlier, had_rivals), since) in self.recent.iter().rev().zip(0..=self.reach) {
            let overtaken =
                (had_rivals && since > 0).then(|| Fault::new(Kind::Overtaken, since, earlier));
            let lost =
                (since < self.reach.max(1)).then(|| Fault::new(Kind::LostAcks, since + 1, earlier));
            self.chances.extend(overtaken.into_iter().chain(lost));
        }
        self.chances
            .push(Fault::new(Kind::LostAcks, 1, name).restarting());
        self.chances.extend((!is_urgent).then_some(unbegun));
        if let Some(fault) = self.fault(Kind::LostAcks, name) {
            self.plan_outage(fault.count, fault.restarts);
        }
        if let Some(outage) = &mut self.outage {
            outage.calls_left = outage.calls_left.saturating_sub(1);
        }
        self.cause = name;
        self.events.push(Event::Call(Call {
            message: format!("{} from {}", quote(envelope.message()), envelope.queue()),
            is_repeat: self.called.contains(&delivery),
            loses_ack: self.outage.is_some(),
            ..Call::default()
        }));
        turn(Some(self.events.len() - 1))
    }

    pub(super) fn reach_function(&mut self, turn: Turn, function: &str) {
        self.called.insert(turn.delivery);
        self.call(turn)
            .into_iter()
            .for_each(|call| call.function = Some(function.into()));
    }

    /// Names a send.
    pub(super) fn send(&mut self, message: &Message) -> Name {
        let count = self.sends_of.entry(self.cause).or_default();
        *count += 1;
        let (name, number) = (name_of((self.cause, *count)), self.sends.len());
        let id = message.message_id().unwrap_or_default();
        self.sends.entry(id.into()).or_insert((number, name));
        name
    }

    pub(super) fn loses_confirm(&mut self, send: Name) -> bool {
        let fault = Fault::new(Kind::LostConfirm, 1, send);
        self.chances.push(fault);
        self.schedule.contains(&fault)
    }

    pub(super) fn cuts_at_await(&mut self, turn: Turn, count: u8) -> bool {
        let place = || format!("while it waited, at its `await` number {count}");
        count <= LAST_AWAIT
            && self.cuts(turn, Fault::new(Kind::CutAtAwait, count, turn.name), place)
    }

    /// Gives whether the call is cut off here, with a restart or without.
    pub(super) fn cuts(&mut self, turn: Turn, fault: Fault, place: impl Fn() -> String) -> bool {
        if turn.is_urgent {
            return false;
        }
        let both = [fault, fault.restarting()];
        self.chances.extend(both);
        let Some(fault) = both.into_iter().find(|fault| self.schedule.contains(fault)) else {
            return false;
        };
        self.plan_outage(0, fault.restarts);
        self.call(turn)
            .into_iter()
            .for_each(|call| call.cut = Some(place()));
        true
    }

    pub(super) fn dies_in(&mut self, turn: Turn) -> bool {
        let is_cut = self.call(turn).is_some_and(|call| call.cut.is_some());
        is_cut && self.outage.is_some_and(|outage| outage.restarts)
    }

    pub(super) fn call(&mut self, turn: Turn) -> Option<&mut Call> {
        match &mut self.events[turn.event?] {
            Event::Call(call) => Some(call),
            _ => None,
        }
    }

    fn plan_outage(&mut self, calls_left: u8, restarts: bool) {
        let outage = self.outage.get_or_insert(Outage {
            calls_left,
            restarts,
        });
        outage.calls_left = outage.calls_left.min(calls_left);
        outage.restarts |= restarts;
    }

    fn fault(&self, kind: Kind, target: Name) -> Option<Fault> {
        (self.schedule.iter().copied()).find(|fault| fault.kind == kind && fault.target == target)
    }

    /// What another client has sent comes last, and is known by its body.
    fn send_of(&self, message: &Message) -> (usize, Name) {
        let known = message.message_id().and_then(|id| self.sends.get(id));
        known
            .copied()
            .unwrap_or_else(|| (usize::MAX, name_of(message.body())))
    }

    fn delivery(&self, broker: usize, envelope: &Envelope) -> Name {
        // A private queue has a random name.
        let queue = Some(envelope.queue()).filter(|queue| !queue.starts_with(PRIVATE));
        name_of((self.send_of(envelope.message()).1, broker as u32, queue))
    }

    fn next_name(&self, delivery: Name) -> Name {
        delivery.wrapping_add(self.calls_of.get(&delivery).copied().unwrap_or_default())
    }
}

fn name_of(parts: impl Hash) -> Name {
    let hash = FnvBuildHasher::default().hash_one(parts);
    (hash ^ hash >> 32) as Name
}
