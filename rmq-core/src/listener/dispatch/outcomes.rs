//! What follows for a message that has succeeded or failed.

use std::time::Duration;

use super::line::{Held, State};
use super::window::Change;
use super::{ChannelCommand, Command, Copy, Dispatcher, Id, Notice, QuarantineCommand, Verdict};
use crate::message::Fingerprint;
use crate::retry::{Failure, Fate, Policy, Reason};
use crate::support::clock::Time;

/// From then on probes are too few to get through a wide window. Before, the queue keeps its order,
/// so that good messages still follow a run of bad ones and show it for what it is.
const LONG_OUTAGE: Duration = Duration::from_mins(3);

impl Dispatcher {
    pub(super) fn fail(&mut self, id: Id, mut failure: Failure, now: Time) {
        let held = &self.line[id];
        let (subscription, in_place) = (held.subscription, self.rules.retry.in_place);
        if held.given_up {
            failure.hopeless.get_or_insert(Reason::Exhausted);
        }
        if Policy::hopeless(&held.envelope, &failure).is_none() {
            failure.spared = self.tell_breaker(id, &failure, now);
        }
        let envelope = self.line[id].envelope.clone();
        let wait = match self.rules.retry.fate(&envelope, &failure) {
            Fate::Wait(wait) | Fate::Delay(wait) if in_place => wait,
            Fate::Back if in_place => Duration::ZERO,
            fate if self.subscription(subscription).is_some() => {
                return self.copy(id, Some((failure, fate)));
            }
            _ => {
                self.report(Notice::Left(envelope, failure));
                return self.release(id, false, now);
            }
        };
        let held = &mut self.line[id];
        held.envelope.attempt = held
            .envelope
            .attempt
            .saturating_add((!failure.spared).into());
        (held.due, held.error) = (now + wait, Some(failure.error.clone()));
        self.report(Notice::Retrying(envelope, failure, wait));
        if !self.takes_messages(subscription) {
            self.memory.remember(&self.line[id]);
            self.release(id, false, now);
        } else if wait.is_zero() {
            self.line.bench(id);
        } else {
            self.line.enqueue(id, now);
        }
    }

    /// Gives whether the failure is put down to an outage, and so costs no attempt.
    fn tell_breaker(&mut self, id: Id, failure: &Failure, now: Time) -> bool {
        let first_failed = &mut self.line[id].envelope.first_failed;
        let outage = self.breaker.failed(first_failed, &failure.error, now);
        let Some(outage) = outage.cloned() else {
            return false;
        };
        if outage.lasted >= LONG_OUTAGE && !self.rules.retry.in_place {
            self.let_go();
        }
        let spares = outage.spares();
        if outage.failures == 1 {
            self.report(Notice::BreakerOpened(outage));
        } else if let Some(outage) = self.breaker.summary(now) {
            self.report(Notice::StillOpen(outage));
        }
        spares
    }

    /// Held through an outage, messages would run into the consumer timeout. Given back, they
    /// would be counted. So they go to the back of the queue.
    fn let_go(&mut self) {
        if !self.is_open() || self.line.benched() > 0 {
            return;
        }
        if let Some(Change::Resize(size)) = self.window.narrow() {
            self.command_newest(ChannelCommand::Resize(size));
        } else if self.window.is_narrow() {
            for id in self.line.surplus(self.rules.in_hand()) {
                self.copy(id, None);
            }
        }
    }

    fn copy(&mut self, id: Id, failure: Option<(Failure, Fate)>) {
        self.line.set(id, State::Sending);
        let held = &self.line[id];
        let soon = ChannelCommand::Settle(held.tag, Verdict::Soon);
        self.commands
            .push(Command::Channel(held.subscription, soon));
        self.commands.push(Command::Copy(Copy {
            id,
            subscription: held.subscription,
            envelope: held.envelope.clone(),
            failure,
        }));
    }

    /// Has the calls that began by then count as failed, once their messages come again. No channel
    /// would ever time out for one whose own was lost earlier, so those count too.
    pub(super) fn overtake(&mut self, began_by: Time) {
        let open = Vec::from_iter(self.subscriptions.iter().map(|open| open.id));
        let is_late = |subscription, since| since <= began_by && !open.contains(&subscription);
        let is_in_late_call = |held: &Held| matches!(held.state, State::Called(since) if is_late(held.subscription, since));
        let ids: Vec<Id> = self.line.find(is_in_late_call).collect();
        for &id in &ids {
            self.line.set(id, State::Overtaken);
            let held = &mut self.line[id];
            // A batch does not say which of its messages is to blame.
            if self.rules.batch > 1 && !held.alone {
                held.alone = true;
            } else {
                let why = "the call outlasted the broker's consumer timeout";
                held.doom = Some(Failure::new(None, why).into());
            }
            self.memory.remember(held);
        }
        self.calls.overtake(is_late);
        self.commands.push(Command::Abort);
    }

    /// Lets go of a message, and gives the next of its key a turn.
    pub(super) fn release(&mut self, id: Id, handled: bool, now: Time) {
        let (held, next) = self.line.leave(id);
        self.settle(&held, handled);
        if let Some(next) = next {
            self.take_turn(next, now);
        }
    }

    pub(super) fn settle(&mut self, held: &Held, handled: bool) {
        let mut subscriptions = self.subscriptions.iter_mut();
        if let Some(subscription) = subscriptions.find(|s| s.id == held.subscription) {
            subscription.settle(held.place, handled, &mut self.commands);
        }
    }

    pub(super) fn forget(&mut self, suspect: Fingerprint) {
        if self.suspects.forget(suspect) {
            (self.commands).push(Command::Quarantine(QuarantineCommand::Forget(suspect)));
        }
    }
}
