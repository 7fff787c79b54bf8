//! Widens, narrows and ends the flow of deliveries.

use super::subscription::{Phase, Subscription};
use super::window::{BUDGET, Change, Load};
use super::{ChannelCommand, Dispatcher, Order, SubscriptionId};
use crate::support::clock::Time;

impl Dispatcher {
    pub(super) fn subscription(&mut self, id: SubscriptionId) -> Option<&mut Subscription> {
        self.subscriptions.iter_mut().find(|s| s.id == id)
    }

    pub(super) fn takes_messages(&self, id: SubscriptionId) -> bool {
        (self.subscriptions.last()).is_some_and(|newest| newest.id == id && newest.takes_messages())
    }

    pub(super) fn is_open(&self) -> bool {
        (self.subscriptions.last()).is_some_and(|newest| newest.phase == Phase::Open)
    }

    pub(super) fn command_newest(&mut self, command: ChannelCommand) {
        (self.commands).extend(self.subscriptions.last().map(|s| s.command(command)));
    }

    /// Whether the intake should wait, as the window cannot bound the memory.
    pub(super) fn is_full(&self) -> bool {
        self.line.bytes() > BUDGET && self.line.ready() >= self.rules.batch
    }

    pub(super) fn review_window(&mut self, now: Time) {
        let (line, size) = (&self.line, self.window.size().into());
        let waiting = match self.rules.order {
            Order::Queue => line.len() - line.called(),
            Order::Keys | Order::None => line.ready(),
        };
        let starved = line.ready() < self.rules.batch
            && self
                .subscriptions
                .last()
                .is_some_and(|s| s.in_window() >= size)
            && self.has_free_call()
            && self.rules.order != Order::Queue
            && !self.marker.is_asked()
            && (!self.breaker.is_open() || line.benched() > 0 && line.ready() == 0);
        let load = Load {
            waiting: if self.breaker.is_open() { 0 } else { waiting },
            occupied: line.len() - waiting,
            bytes: line.bytes(),
            starved,
        };
        match self.window.review(&load, now) {
            Some(Change::Resize(size)) => self.command_newest(ChannelCommand::Resize(size)),
            Some(Change::Resubscribe) => self.resubscribe(now),
            None => {}
        }
    }

    pub(super) fn resubscribe(&mut self, now: Time) {
        // With one call at a time, what goes back must keep its order.
        self.leave(if self.rules.concurrency == 1 {
            Time::MAX
        } else {
            now
        });
    }

    /// Begins no more calls on the newest subscription, and gives up what waits by `until`.
    pub(super) fn leave(&mut self, until: Time) {
        let Some(newest) = self.subscriptions.last_mut() else {
            return;
        };
        if let Phase::Released { .. } = newest.phase {
            return;
        }
        newest.phase = Phase::Leaving { until };
        self.command_newest(ChannelCommand::Closing);
        self.clear_line();
    }

    /// The marker goes too: a call that outlasts a shutdown has killed nothing.
    pub(super) fn clear_line(&mut self) {
        self.marker.give_up(&mut self.commands);
        self.gather_until = None;
        for held in self.line.clear() {
            self.memory.remember(&held);
            self.settle(&held, false);
        }
    }
}
