//! Gives messages their turn: which call begins next, and what it must wait for.

use super::calls::Running;
use super::line::{Held, State};
use super::{Call, ChannelCommand, Command, Delivery, Dispatcher, Few, Id, Order, SubscriptionId};
use crate::message::Fingerprint;
use crate::retry::Ruling;
use crate::support::clock::Time;

/// The `Ack`s that may be unused at once, unless `prefetch` is a number.
const UNSETTLED: usize = 250;

impl Dispatcher {
    pub(super) fn admit(&mut self, id: SubscriptionId, delivery: Delivery, now: Time) {
        let Some(subscription) = self.subscription(id) else {
            return;
        };
        if !subscription.takes_messages() {
            return subscription.refuse(delivery.tag);
        }
        let count = delivery.messages.len();
        let place = subscription.open(delivery.tag, count, delivery.current, now);
        self.window.arrived(delivery.bytes, count);
        for arrival in delivery.messages {
            self.count += 1;
            let mut held = Held {
                number: self.count,
                subscription: id,
                tag: delivery.tag,
                place,
                bytes: delivery.bytes / count,
                key: arrival.key,
                state: State::Waiting,
                unproven: arrival.envelope.redelivered() && !self.rules.private,
                envelope: arrival.envelope,
                alone: false,
                due: Time::ZERO,
                doom: arrival.failure,
                error: None,
                given_up: false,
            };
            self.memory.recall(&mut held);
            if let (id, true) = self.line.join(held) {
                self.take_turn(id, now);
            }
        }
    }

    /// Nothing of its key is ahead of this message.
    pub(super) fn take_turn(&mut self, id: Id, now: Time) {
        match self.line[id].doom.take() {
            Some(failure) => self.fail(id, *failure, now),
            None => self.line.enqueue(id, now),
        }
    }

    /// Begins one call, or else notes what it waits for.
    pub(super) fn next_call(&mut self, now: Time) -> Option<()> {
        self.line.next().next()?;
        if !self.has_free_call() || self.marker.is_asked() {
            return None;
        }
        let mut due = self.breaker.next_probe();
        if let Some(rate) = &mut self.rate {
            let (begins_count, slot) = (rate.begins_count(now), rate.due(now));
            if begins_count && self.window.is_single_active() {
                // The other consumers only stand by.
                rate.counted(1, now);
                return Some(());
            } else if begins_count {
                self.command_newest(ChannelCommand::CountConsumers);
            }
            due = due.max(slot?);
        }
        self.wait_until(due, now)?;
        // After a restart, the first to come back are those that were holding up their keys.
        if self.breaker.is_open() && self.rules.order == Order::Keys {
            self.line.put_newest_before_redelivered();
        }
        let count = self.next_batch(now)?;
        let ids = (0..count).filter_map(|_| self.line.pop()).collect();
        self.begin_call(ids, None, now);
        Some(())
    }

    /// How many of the next messages go into a call now.
    fn next_batch(&mut self, now: Time) -> Option<usize> {
        let is_probe = self.breaker.is_open();
        let (mut most, mut count) = (if is_probe { 1 } else { self.rules.batch }, 0);
        let mut first_ruling = None;
        for id in self.line.next().take(most) {
            let held = &self.line[id];
            let ruling = held.unproven.then(|| self.suspects.rule(&held.envelope));
            let is_apart = held.alone || matches!(ruling, Some(Ruling::Alone(..)));
            if count == 0 || !is_apart {
                (count, first_ruling) = (count + 1, first_ruling.or(ruling));
            }
            if is_apart {
                most = count;
                break;
            }
        }
        match first_ruling {
            Some(Ruling::Alone(suspect, due)) => {
                self.wait_until(due, now)
                    .filter(|()| self.calls.len() == 0)?;
                let id = self.line.pop()?;
                self.marker.ask(Some((id, suspect)), &mut self.commands);
                return None;
            }
            Some(Ruling::Run) if !self.marker.covers_all() => {
                self.marker.ask(None, &mut self.commands);
                return None;
            }
            _ => {}
        }
        if count < most && self.is_open() {
            let until = *(self.gather_until).get_or_insert(now + self.rules.batch_wait);
            self.wait_until(until, now)?;
        }
        Some(count)
    }

    fn wait_until(&mut self, due: Time, now: Time) -> Option<()> {
        self.call_at = Some(due).filter(|due| *due > now);
        self.call_at.is_none().then_some(())
    }

    pub(super) fn has_free_call(&self) -> bool {
        let is_bounded = self.rules.manual && self.rules.prefetch.is_none();
        // With no keys to keep them in order, messages that wait in place keep their call's place.
        let asleep = match self.rules.order {
            Order::None => self.line.sleeping(),
            Order::Queue | Order::Keys => 0,
        };
        self.calls.len() + asleep < self.rules.concurrency.min(self.breaker.allowed())
            && !self.calls.has_suspect()
            && !(is_bounded && self.line.called() >= UNSETTLED.max(self.rules.concurrency))
    }

    pub(super) fn begin_call(&mut self, ids: Few<Id>, suspect: Option<Fingerprint>, now: Time) {
        let (mut envelopes, mut marked) = (Few::with_capacity(ids.len()), false);
        for &id in &ids {
            self.line.set(id, State::Called(now));
            let held = &mut self.line[id];
            marked |= std::mem::take(&mut held.unproven);
            envelopes.push(held.envelope.clone());
        }
        self.gather_until = None;
        self.breaker.call_begins(now);
        self.reserve(now);
        let subscription = self.line[ids[0]].subscription;
        let number = self.calls.begin(Running {
            since: now,
            subscription,
            first: envelopes[0].clone(),
            messages: ids.len(),
            marked,
            suspect,
            stuck: false,
            overtaken: false,
        });
        self.commands.push(Command::Call(Call {
            number,
            subscription,
            ids,
            envelopes,
        }));
    }
}
