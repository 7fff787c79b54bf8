//! Every decision of a listener, as a state machine with no sockets, tasks or clock.
//!
//! Events and the time go in, and [`Command`]s come out. Each event ends in [`Dispatcher::step`],
//! which begins all the calls that may begin and takes every step that is due.
//!
//! - A delivery is acked only once each of its messages was handled, or has a confirmed copy.
//! - The messages of a key are called one at a time, in order.
//! - No call begins past `concurrency`, the rate or the breaker, nor beside a suspect.
//! - Whatever is held is at last acked, or given back.

mod calls;
mod flow;
mod line;
mod marker;
mod memory;
mod outcomes;
mod protocol;
mod rate;
mod subscription;
#[cfg(test)]
mod tests;
mod turns;
mod window;

use std::time::Duration;

use calls::Calls;
use line::{Held, Line, State};
use marker::Marker;
use memory::Memory;
pub(crate) use protocol::*;
use rate::Rate;
use subscription::{Phase, Subscription};
pub(crate) use window::BUDGET;
use window::Window;

use crate::retry::{Breaker, Evidence, Failure, Reason, Suspects};
use crate::support::clock::Time;

/// A listener that stops has this long to finish what it holds, and again to give the rest back in order.
const GRACE: Duration = Duration::from_millis(200);

pub(crate) struct Dispatcher {
    rules: Rules,
    /// Oldest first. Only the newest can be taking messages.
    subscriptions: Vec<Subscription>,
    line: Line,
    calls: Calls,
    window: Window,
    rate: Option<Rate>,
    breaker: Breaker,
    suspects: Suspects,
    marker: Marker,
    memory: Memory,
    /// Numbers subscriptions and messages.
    count: u64,
    /// When the next call may begin, if only time holds it up.
    call_at: Option<Time>,
    /// When a batch stops waiting to fill.
    gather_until: Option<Time>,
    /// The intake has been told that there is no room.
    paused: bool,
    commands: Vec<Command>,
}

/// The events.
impl Dispatcher {
    pub(crate) fn new(rules: Rules, now: Time) -> Self {
        Self {
            subscriptions: Vec::new(),
            line: Line::default(),
            calls: Calls::new(rules.stuck_after),
            window: Window::new(&rules),
            rate: rules.rate.map(Rate::new),
            breaker: Breaker::new(rules.retry.breaker),
            suspects: Suspects::new(rules.in_hand(), now),
            marker: Marker::default(),
            memory: Memory::default(),
            count: 0,
            call_at: None,
            gather_until: None,
            paused: false,
            commands: Vec::new(),
            rules,
        }
    }

    pub(crate) fn commands(&mut self) -> impl Iterator<Item = Command> {
        self.commands.drain(..)
    }

    /// The application has started.
    pub(crate) fn started(&mut self, now: Time) {
        self.suspects.started(now);
    }

    /// The quarantine has been read.
    pub(crate) fn learn(&mut self, evidence: Evidence) {
        self.suspects.learn(evidence);
    }

    /// The prefetch for a new subscription.
    pub(crate) fn subscribing(&mut self, traits: Traits) -> u16 {
        self.window.open(traits)
    }

    pub(crate) fn subscribed(&mut self, round_trip: Duration, now: Time) -> SubscriptionId {
        self.count += 1;
        self.subscriptions.push(Subscription::new(self.count));
        self.window.subscribed(round_trip, now);
        self.rate.iter_mut().for_each(Rate::subscribed);
        self.paused = false;
        self.count
    }

    /// Gives whether there is room for more. If not, a `Resume` follows when there is.
    pub(crate) fn delivered(
        &mut self,
        id: SubscriptionId,
        deliveries: impl IntoIterator<Item = Delivery>,
        now: Time,
    ) -> bool {
        for delivery in deliveries {
            self.admit(id, delivery, now);
        }
        self.step(now);
        self.paused = self.is_full();
        !self.paused
    }

    /// Deliveries came faster than they could be taken in, and from one of this size on they were
    /// not kept. Only a new subscription gets those again.
    pub(crate) fn shed(&mut self, id: SubscriptionId, bytes: usize, now: Time) {
        if self.is_open() && self.takes_messages(id) {
            self.window.shed(bytes);
            self.resubscribe(now);
        }
        self.step(now);
    }

    /// The function is done with a message, which has only its reply to wait for.
    pub(crate) fn replying(&mut self, id: Id) {
        if self.line[id].state != State::Overtaken {
            self.line.set(id, State::Sending);
        }
    }

    pub(crate) fn finished(&mut self, id: Id, outcome: Result<(), Failure>, now: Time) {
        self.conclude(id, outcome, now);
        self.step(now);
    }

    fn conclude(&mut self, id: Id, outcome: Result<(), Failure>, now: Time) {
        match outcome {
            _ if self.line[id].state == State::Overtaken => self.release(id, false, now),
            Ok(()) => {
                if let Some(outage) = self.breaker.succeeded(now) {
                    self.report(Notice::BreakerClosed(outage));
                }
                self.release(id, true, now);
            }
            Err(failure) => self.fail(id, failure, now),
        }
    }

    /// A call has returned. Its messages but the `handled` one finished before, or do so later.
    pub(crate) fn returned(&mut self, call: usize, handled: Option<Id>, now: Time) {
        if let Some(id) = handled {
            self.conclude(id, Ok(()), now);
        }
        let call = self.calls.end(call, &mut self.commands);
        self.window.returned(call.messages, now - call.since);
        if let Some(suspect) = call.suspect {
            self.marker.give_up(&mut self.commands);
            self.forget(suspect);
        } else if call.marked {
            self.marker.used(now);
        }
        self.step(now);
    }

    /// A message's copy or reply is confirmed, or else could not be sent.
    pub(crate) fn copied(&mut self, id: Id, confirmed: bool, now: Time) {
        let held = &self.line[id];
        if !confirmed && self.is_open() && self.takes_messages(held.subscription) {
            self.line.bench(id);
        } else {
            if confirmed && held.unproven {
                self.forget(held.envelope.fingerprint());
            }
            self.release(id, confirmed, now);
        }
        self.step(now);
    }

    pub(crate) fn marked(&mut self, number: u64, evidence: Evidence, now: Time) {
        self.suspects.learn(evidence);
        if let Some((id, suspect)) = self.marker.answered(number, now) {
            if self.suspects.convicts(&self.line[id].envelope) {
                self.marker.give_up(&mut self.commands);
                let why = "the process died twice while it was handling this message alone";
                self.fail(id, Failure::new(Some(Reason::Crashed), why), now);
            } else {
                self.begin_call([id].into(), Some(suspect), now);
            }
        }
        self.step(now);
    }

    /// A request for a marker was set aside for another.
    pub(crate) fn ask_again(&mut self, number: u64) {
        self.marker.ask_again(number, &mut self.commands);
    }

    pub(crate) fn resized(&mut self, id: SubscriptionId, outcome: Resized, now: Time) {
        if let Some(newest) = self.subscriptions.last_mut().filter(|s| s.id == id) {
            if outcome == Resized::Done {
                newest.replace_consumer();
            }
            self.window.resized(outcome, now);
        }
        self.step(now);
    }

    pub(crate) fn counted(&mut self, consumers: u32, now: Time) {
        (self.rate.iter_mut()).for_each(|rate| rate.counted(consumers, now));
        self.step(now);
    }

    pub(crate) fn cancelled(&mut self, id: SubscriptionId, now: Time) {
        if let Some(Phase::Draining { cancelled, .. }) = self.subscription(id).map(|s| &mut s.phase)
        {
            *cancelled = true;
        }
        self.step(now);
    }

    /// The listener is to take no more messages.
    pub(crate) fn stop(&mut self, now: Time) {
        let work = self.window.time_for(self.line.ready());
        let is_quick = work.is_some_and(|work| work <= GRACE / 2)
            && self.rules.batch == 1
            && !(self.window.is_single_active() || self.rate.is_some() || self.breaker.is_open());
        let until = now + GRACE;
        match self.subscriptions.last_mut() {
            Some(newest) if newest.phase == Phase::Open && is_quick => {
                let cancelled = false;
                newest.phase = Phase::Draining { until, cancelled };
                self.commands.push(newest.command(ChannelCommand::Cancel));
            }
            _ => self.leave(until),
        }
        self.window.reset();
        self.step(now);
    }

    /// A channel is gone, perhaps because the broker's consumer timeout passed.
    pub(crate) fn lost(&mut self, id: SubscriptionId, timed_out: bool, now: Time) {
        let Some(index) = self.subscriptions.iter().position(|s| s.id == id) else {
            return;
        };
        let lost = self.subscriptions.remove(index);
        if lost.takes_messages() {
            self.clear_line();
        }
        // A call that only began late in that time is not to blame.
        if let Some(oldest) = lost.oldest().filter(|_| timed_out) {
            self.overtake(oldest + (now - oldest) / 2);
        }
        self.step(now);
    }

    /// Parks the message that blocks a key, now or when its call has failed. False if it is gone.
    pub(crate) fn park(&mut self, number: u64, now: Time) -> bool {
        let blocks = |held: &Held| held.number == number && held.error.is_some();
        let Some(id) = self.line.find(blocks).next() else {
            return false;
        };
        self.line[id].given_up = true;
        if self.line.withdraw(id) {
            let held = &mut self.line[id];
            // It is parked with the attempts that it has had, and not the one that was to come.
            held.envelope.attempt = (held.envelope.attempt - 1).max(1);
            let failure = Failure::new(None, held.error.clone().unwrap_or_default());
            self.fail(id, failure, now);
        }
        self.step(now);
        true
    }

    /// Takes a place in the rate for one more call within a call, and gives when it may begin.
    pub(crate) fn reserve(&mut self, now: Time) -> Time {
        self.rate.as_mut().map_or(now, |rate| rate.take(now))
    }

    /// Does all that can be done now. The caller does this again at the [`Self::deadline`].
    pub(crate) fn step(&mut self, now: Time) {
        self.calls.watch(now, &mut self.commands);
        self.line.wake(self.breaker.is_open(), now);
        self.call_at = None;
        while self.next_call(now).is_some() {}
        if self.marker_deadline().is_some_and(|at| at <= now) {
            self.marker.give_up(&mut self.commands);
        }
        match self.subscriptions.last().map(|newest| newest.phase) {
            Some(Phase::Open) => self.review_window(now),
            Some(Phase::Draining { until, cancelled })
                if until <= now || cancelled && self.line.ready() == 0 =>
            {
                // The running call has time of its own. A close keeps order, and nacks do not.
                self.leave(now + GRACE);
            }
            _ => {}
        }
        if self.paused && !self.is_full() {
            self.paused = false;
            self.command_newest(ChannelCommand::Resume);
        }
        let (single_active, commands) = (self.window.is_single_active(), &mut self.commands);
        (self.subscriptions)
            .retain_mut(|s| s.takes_messages() || !s.wind_down(single_active, now, commands));
    }
}

/// The questions.
impl Dispatcher {
    pub(crate) fn deadline(&self, now: Time) -> Option<Time> {
        let own = [
            self.call_at,
            self.line.next_due(),
            self.calls.deadline(),
            self.marker_deadline(),
            self.window.deadline(now),
        ];
        let closing = self.subscriptions.iter().map(Subscription::deadline);
        own.into_iter().chain(closing).flatten().min()
    }

    /// Until when it should not subscribe, as the last process died and this one is young.
    pub(crate) fn probation(&self, now: Time) -> Option<Time> {
        self.suspects.probation().filter(|until| *until > now)
    }

    pub(crate) fn is_overtaken(&self, call: usize) -> bool {
        self.calls.is_overtaken(call)
    }

    /// The number of its last message, if the subscription has had any and now holds none. One that
    /// has had none may be standing by for a single active consumer.
    pub(crate) fn idle_after(&self, id: SubscriptionId) -> Option<u64> {
        let newest = self.subscriptions.last().filter(|newest| newest.id == id)?;
        (self.is_open() && newest.unsettled() == 0 && self.count > id).then_some(self.count)
    }

    pub(crate) fn newest_subscription(&self) -> Option<SubscriptionId> {
        self.subscriptions.last().map(|newest| newest.id)
    }

    pub(crate) fn awaits_marker(&self) -> bool {
        self.marker.is_asked()
    }

    /// How many finished messages may await their ack without starving the calls: a quarter of
    /// what the window holds beyond their needs.
    pub(crate) fn acks_at_once(&self) -> usize {
        usize::from(self.window.size()).saturating_sub(self.rules.in_hand()) / 4
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let mut blocked: Vec<Blocked> = self.line.blocked().collect();
        blocked.sort_by_key(|blocked| blocked.number);
        Snapshot {
            prefetch: self.window.size(),
            running: self.calls.len(),
            stuck: self.calls.stuck().collect(),
            blocked,
        }
    }

    /// Unless something is under way: how many deliveries it holds, and whether they fill the
    /// window. `unsettled` messages are with a user, who holds their `Ack`, and `paused` calls of
    /// one message each are held up by a test.
    pub(crate) fn at_rest(
        &self,
        unsettled: usize,
        paused: usize,
        now: Time,
    ) -> Option<(usize, bool)> {
        let newest = (self.subscriptions.last()).filter(|newest| newest.phase == Phase::Open)?;
        let mut sending = self.line.find(|held| held.state == State::Sending);
        let is_busy = self.calls.len() > paused
            || self.line.called() > unsettled + paused
            || sending.next().is_some()
            || self.marker.is_asked()
            || self.window.is_resizing()
            || self.rate.as_ref().is_some_and(Rate::is_counting)
            || self.deadline(now).is_some_and(|at| at <= now);
        let held = self.subscriptions.iter().map(Subscription::unsettled).sum();
        (!is_busy).then_some((held, newest.in_window() >= self.window.size().into()))
    }

    /// Ends the wait of a batch that is not full. Gives whether there was one.
    pub(crate) fn hurry(&mut self, now: Time) -> bool {
        let is_gathering = self.gather_until.is_some_and(|until| until > now);
        if is_gathering {
            self.gather_until = Some(now);
            self.step(now);
        }
        is_gathering
    }

    fn marker_deadline(&self) -> Option<Time> {
        self.marker
            .deadline()
            .filter(|_| !self.calls.needs_marker())
    }

    fn report(&mut self, notice: Notice) {
        self.commands.push(Command::Report(notice));
    }
}
