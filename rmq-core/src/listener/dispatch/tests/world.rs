//! A broker, a quarantine and a function for a dispatcher to run against, on a clock of their own.
//! Every command is checked against the dispatcher's invariants as it comes out.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use super::super::*;
use crate::message::{Envelope, Fingerprint, Message};
use crate::retry::Fate;

const MILLI: Duration = Duration::from_millis(1);

/// What the function does with a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Does {
    Succeed,
    Fail,
    Kill,
}

#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub(super) number: u64,
    attempt: u32,
    first_failed: Option<Time>,
    redelivered: bool,
}

#[derive(Default)]
struct Channel {
    prefetch: usize,
    consumer: u32,
    cancelled: bool,
    released: bool,
    last_tag: u64,
    /// Each with its consumer, and whether it may be acked.
    unacked: BTreeMap<u64, (Stored, u32, bool)>,
}

enum Pending {
    Finish(Call),
    Copy(Copy),
    Answer(SubscriptionId, ChannelCommand),
    Mark(u64, Option<Fingerprint>),
}

pub(super) struct World {
    pub(super) rules: Rules,
    pub(super) keys: u64,
    pub(super) bytes: usize,
    pub(super) call_time: Duration,
    pub(super) does: Box<dyn Fn(u64, u32, Time) -> Does>,
    pub(super) now: Time,
    pub(super) running: bool,
    pub(super) dispatcher: Dispatcher,
    random: fastrand::Rng,
    pub(super) queue: VecDeque<Stored>,
    waiting: Vec<(Time, Stored)>,
    channels: BTreeMap<SubscriptionId, Channel>,
    pending: BTreeMap<(Time, u64), Pending>,
    count: u64,
    /// The suspect in the marker that is held, and in those that came back.
    marker: Option<Option<Fingerprint>>,
    markers: Vec<Option<Fingerprint>>,
    in_calls: BTreeMap<usize, Vec<u64>>,
    pub(super) calls: Vec<(Time, Vec<u64>)>,
    pub(super) handled: BTreeSet<u64>,
    pub(super) parked: BTreeMap<u64, Reason>,
    pub(super) deaths: u32,
    pub(super) most_held: usize,
}

impl World {
    pub(super) fn new(rules: Rules, messages: u64, seed: u64) -> Self {
        let now = Duration::from_hours(1);
        let stored = |number| Stored {
            number,
            attempt: 1,
            first_failed: None,
            redelivered: false,
        };
        Self {
            dispatcher: Dispatcher::new(rules.clone(), now),
            keys: if rules.order == Order::Keys { 5 } else { 1 },
            rules,
            bytes: 1000,
            call_time: MILLI,
            does: Box::new(|_, _, _| Does::Succeed),
            now,
            running: true,
            random: fastrand::Rng::with_seed(seed),
            queue: (0..messages).map(stored).collect(),
            waiting: Vec::new(),
            channels: BTreeMap::new(),
            pending: BTreeMap::new(),
            count: 0,
            marker: None,
            markers: Vec::new(),
            in_calls: BTreeMap::new(),
            calls: Vec::new(),
            handled: BTreeSet::new(),
            parked: BTreeMap::new(),
            deaths: 0,
            most_held: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        let unacked = self.channels.values().any(|c| !c.unacked.is_empty());
        self.queue.is_empty() && self.waiting.is_empty() && !unacked
    }

    /// Goes from event to event for so long, or until every message is acked.
    pub(super) fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end && !self.is_empty() {
            self.subscribe_and_deliver();
            let pending = self.pending.keys().next().map(|(at, _)| *at);
            let waits = self.waiting.iter().map(|(at, _)| *at).min();
            let next = [
                pending,
                waits,
                self.dispatcher.deadline(self.now),
                Some(end),
            ];
            self.now = self.now.max(next.into_iter().flatten().min().unwrap());
            let now = self.now;
            let due = self.waiting.extract_if(.., |(at, _)| *at <= now);
            self.queue.extend(due.map(|(_, stored)| stored));
            match self
                .pending
                .first_entry()
                .filter(|first| first.key().0 <= now)
            {
                Some(first) => {
                    let pending = first.remove();
                    self.happen(pending);
                }
                None => self.dispatcher.step(now),
            }
            self.obey();
        }
    }

    pub(super) fn stop(&mut self) {
        self.running = false;
        self.dispatcher.stop(self.now);
        self.obey();
    }

    pub(super) fn lose_connection(&mut self, timed_out: bool) {
        for id in Vec::from_iter(self.channels.keys().copied()) {
            self.close(id);
            self.dispatcher.lost(id, timed_out, self.now);
            self.obey();
        }
    }

    pub(super) fn crash(&mut self) {
        Vec::from_iter(self.channels.keys().copied())
            .into_iter()
            .for_each(|id| self.close(id));
        self.markers.extend(self.marker.take());
        (self.pending, self.in_calls) = Default::default();
        self.dispatcher = Dispatcher::new(self.rules.clone(), self.now);
        self.deaths += 1;
    }

    fn subscribe_and_deliver(&mut self) {
        let single_active = self.rules.order != Order::None;
        if self.running && self.channels.values().all(|channel| channel.released) {
            let traits = Traits {
                single_active,
                ..Traits::default()
            };
            let channel = Channel {
                prefetch: self.dispatcher.subscribing(traits).into(),
                ..Channel::default()
            };
            let id = self.dispatcher.subscribed(MILLI, self.now);
            self.channels.insert(id, channel);
        }
        let mut channels = self.channels.iter_mut();
        let Some((&id, channel)) = channels.find(|(_, c)| single_active || !c.cancelled) else {
            return;
        };
        let used = channel.unacked.values().filter(|u| u.1 == channel.consumer);
        let credit = channel.prefetch.saturating_sub(used.count());
        let mut deliveries = Vec::new();
        for stored in self.queue.drain(..credit.min(self.queue.len())) {
            let message = Message::text(stored.number.to_string());
            let mut envelope =
                Envelope::new(message, "q".into(), Default::default(), stored.redelivered);
            (envelope.attempt, envelope.first_failed) = (stored.attempt, stored.first_failed);
            let key = single_active.then(|| (stored.number % self.keys).to_string().into());
            channel.last_tag += 1;
            (channel.unacked).insert(channel.last_tag, (stored, channel.consumer, false));
            let failure = None;
            deliveries.push(Delivery {
                tag: channel.last_tag,
                current: true,
                bytes: self.bytes,
                messages: smallvec::smallvec![Arrival {
                    envelope,
                    key,
                    failure,
                }],
            });
        }
        if !deliveries.is_empty() {
            let held = channel.unacked.len();
            assert!(self.rules.prefetch.is_none_or(|fixed| held <= fixed.into()));
            self.most_held = self.most_held.max(held);
            self.dispatcher.delivered(id, deliveries, self.now);
            self.obey();
        }
    }

    fn happen(&mut self, pending: Pending) {
        let now = self.now;
        match pending {
            Pending::Finish(call) => {
                let mut handled = None;
                for (id, envelope) in call.ids.iter().zip(&call.envelopes) {
                    let number = number_of(envelope);
                    let outcome = match (self.does)(number, envelope.attempt(), now) {
                        Does::Kill => return self.crash(),
                        Does::Fail => Err(Failure::new(None, "told to fail")),
                        Does::Succeed => {
                            self.handled.insert(number);
                            self.may_ack(call.subscription, number);
                            Ok(())
                        }
                    };
                    self.in_calls
                        .get_mut(&call.number)
                        .unwrap()
                        .retain(|n| *n != number);
                    match (outcome, call.ids.len()) {
                        (Ok(()), 1) => handled = Some(*id),
                        (outcome, _) => self.dispatcher.finished(*id, outcome, now),
                    }
                    self.obey();
                }
                self.in_calls.remove(&call.number);
                self.dispatcher.returned(call.number, handled, now);
            }
            Pending::Copy(copy) => {
                let (envelope, number) = (&copy.envelope, number_of(&copy.envelope));
                let spent = copy.failure.as_ref().is_some_and(|(f, _)| !f.spared);
                let stored = Stored {
                    number,
                    attempt: envelope.attempt() + u32::from(spent),
                    first_failed: envelope.first_failed,
                    redelivered: false,
                };
                match copy.failure.map_or(Fate::Back, |(_, fate)| fate) {
                    Fate::Back => self.queue.push_back(stored),
                    Fate::Wait(wait) | Fate::Delay(wait) => self.waiting.push((now + wait, stored)),
                    Fate::Dead(reason) => drop(self.parked.insert(number, reason)),
                }
                self.may_ack(copy.subscription, number);
                self.dispatcher.copied(copy.id, true, now);
            }
            Pending::Answer(id, command) => match (self.channels.get_mut(&id), command) {
                (None, _) => {}
                (Some(channel), ChannelCommand::Resize(prefetch)) => {
                    (channel.prefetch, channel.consumer) = (prefetch.into(), channel.consumer + 1);
                    self.dispatcher.resized(id, Resized::Done, now);
                }
                (Some(channel), ChannelCommand::Cancel) => {
                    channel.cancelled = true;
                    self.dispatcher.cancelled(id, now);
                }
                _ => self.dispatcher.counted(1, now),
            },
            Pending::Mark(number, suspect) => {
                self.marker = Some(suspect);
                let mut deaths = HashMap::new();
                for suspect in self.markers.iter().flatten() {
                    *deaths.entry(*suspect).or_default() += 1;
                }
                let unexplained = self.markers.extract_if(.., |m| m.is_none()).count() > 0;
                self.dispatcher.marked(
                    number,
                    Evidence {
                        unexplained,
                        deaths,
                    },
                    now,
                );
            }
        }
    }

    fn obey(&mut self) {
        for command in Vec::from_iter(self.dispatcher.commands()) {
            match command {
                Command::Call(call) => self.begin(call),
                Command::Copy(copy) => self.later(3 * MILLI, Pending::Copy(copy)),
                Command::Channel(id, command) => self.on_channel(id, command),
                Command::Quarantine(QuarantineCommand::Mark(number, suspect)) => {
                    self.later(3 * MILLI, Pending::Mark(number, suspect));
                }
                Command::Quarantine(QuarantineCommand::Unmark) => {
                    self.pending
                        .retain(|_, pending| !matches!(pending, Pending::Mark(..)));
                    self.marker = None;
                }
                Command::Quarantine(QuarantineCommand::Forget(suspect)) => {
                    self.markers.retain(|marker| *marker != Some(suspect));
                }
                Command::Abort | Command::Report(_) => {}
            }
        }
    }

    fn begin(&mut self, call: Call) {
        let numbers = Vec::from_iter(call.envelopes.iter().map(number_of));
        assert!(self.in_calls.len() < self.rules.concurrency && numbers.len() <= self.rules.batch);
        assert!(
            !self.channels[&call.subscription].released,
            "a call began after a stop"
        );
        if let Some(Some(suspect)) = self.marker {
            assert!(self.in_calls.is_empty(), "a suspect does not run alone");
            assert_eq!(
                Vec::from_iter(call.envelopes.iter().map(Envelope::fingerprint)),
                [suspect]
            );
        }
        for &number in numbers.iter().filter(|_| self.rules.order != Order::None) {
            let mut running = self.in_calls.values().flatten();
            assert!(running.all(|other| other % self.keys != number % self.keys));
            let is_done = |n| self.handled.contains(&n) || self.parked.contains_key(&n);
            assert!(
                number.checked_sub(self.keys).is_none_or(is_done),
                "{number} is out of order"
            );
        }
        self.in_calls.insert(call.number, numbers.clone());
        self.calls.push((self.now, numbers));
        self.later(self.call_time, Pending::Finish(call));
    }

    fn on_channel(&mut self, id: SubscriptionId, command: ChannelCommand) {
        let Some(channel) = self.channels.get_mut(&id) else {
            return;
        };
        match command {
            ChannelCommand::Settle(_, Verdict::Soon)
            | ChannelCommand::Resume
            | ChannelCommand::Closing => {}
            ChannelCommand::Settle(tag, verdict) => {
                let (stored, _, may_ack) = channel.unacked.remove(&tag).expect("an open tag");
                match verdict {
                    Verdict::Ack => assert!(may_ack, "{stored:?} was acked unhandled"),
                    _ => self.give_back([stored]),
                }
            }
            ChannelCommand::Release => channel.released = true,
            ChannelCommand::Close => self.close(id),
            _ => {
                let is_unsafe = command != ChannelCommand::CountConsumers;
                assert!(
                    !is_unsafe || self.rules.order == Order::None,
                    "it would hand over"
                );
                self.later(MILLI, Pending::Answer(id, command));
            }
        }
    }

    fn may_ack(&mut self, id: SubscriptionId, number: u64) {
        let unacked = self
            .channels
            .get_mut(&id)
            .into_iter()
            .flat_map(|c| c.unacked.values_mut());
        unacked.for_each(|(stored, _, may_ack)| *may_ack |= stored.number == number);
    }

    fn close(&mut self, id: SubscriptionId) {
        let unacked = self.channels.remove(&id).unwrap().unacked;
        self.give_back(unacked.into_values().rev().map(|(stored, ..)| stored));
    }

    fn give_back(&mut self, newest_first: impl IntoIterator<Item = Stored>) {
        for stored in newest_first {
            let redelivered = true;
            self.queue.push_front(Stored {
                redelivered,
                ..stored
            });
        }
    }

    /// After half to one and a half times `delay`.
    fn later(&mut self, delay: Duration, pending: Pending) {
        self.count += 1;
        let at = self.now + delay.mul_f64(0.5 + self.random.f64());
        self.pending.insert((at, self.count), pending);
    }
}

fn number_of(envelope: &Envelope) -> u64 {
    str::from_utf8(envelope.message().body())
        .unwrap()
        .parse()
        .unwrap()
}
