//! The deliveries that are open on one channel, and the steps by which it is given up.

use slab::Slab;

use super::{ChannelCommand, Command, SubscriptionId, Verdict};
use crate::support::clock::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Open,
    /// Deliveries are being stopped, and those that came are quick enough to finish.
    Draining {
        until: Time,
        cancelled: bool,
    },
    /// No call begins. If the running ones end in time, closing gives the rest back in order.
    Leaving {
        until: Time,
    },
    /// The rest is given back at once, unless the queue is to be handed over whole.
    Released {
        requeues: bool,
    },
}

struct Open {
    tag: u64,
    /// Its messages that are still held.
    left: usize,
    /// One of its messages was let go unhandled.
    unhandled: bool,
    consumer: Option<u32>,
    since: Time,
}

pub(super) struct Subscription {
    pub(super) id: SubscriptionId,
    pub(super) phase: Phase,
    open: Slab<Open>,
    /// Deliveries that are no longer held, and have had no verdict.
    unhandled: Vec<u64>,
    /// Each consumer has a prefetch of its own, which the deliveries to earlier ones do not use.
    consumer: u32,
    in_window: usize,
}

impl Subscription {
    pub(super) fn new(id: SubscriptionId) -> Self {
        Self {
            id,
            phase: Phase::Open,
            open: Slab::new(),
            unhandled: Vec::new(),
            consumer: 0,
            in_window: 0,
        }
    }

    pub(super) fn command(&self, command: ChannelCommand) -> Command {
        Command::Channel(self.id, command)
    }

    pub(super) fn takes_messages(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Draining { .. })
    }

    pub(super) fn in_window(&self) -> usize {
        self.in_window
    }

    pub(super) fn unsettled(&self) -> usize {
        self.open.len() + self.unhandled.len()
    }

    /// When the oldest open delivery arrived.
    pub(super) fn oldest(&self) -> Option<Time> {
        self.open.iter().map(|(_, open)| open.since).min()
    }

    pub(super) fn replace_consumer(&mut self) {
        (self.consumer, self.in_window) = (self.consumer + 1, 0);
    }

    /// Gives the number by which it is settled.
    pub(super) fn open(&mut self, tag: u64, messages: usize, current: bool, now: Time) -> usize {
        self.in_window += usize::from(current);
        self.open.insert(Open {
            tag,
            left: messages,
            unhandled: false,
            consumer: current.then_some(self.consumer),
            since: now,
        })
    }

    /// One message of a delivery is no longer held. The delivery is acked if all were `handled`.
    pub(super) fn settle(&mut self, delivery: usize, handled: bool, commands: &mut Vec<Command>) {
        let open = &mut self.open[delivery];
        (open.left, open.unhandled) = (open.left - 1, open.unhandled || !handled);
        if open.left > 0 {
            return;
        }
        let open = self.open.remove(delivery);
        self.in_window -= usize::from(open.consumer == Some(self.consumer));
        match open.unhandled {
            true => self.refuse(open.tag),
            false => commands.push(self.command(ChannelCommand::Settle(open.tag, Verdict::Ack))),
        }
    }

    pub(super) fn refuse(&mut self, tag: u64) {
        self.unhandled.push(tag);
    }

    /// Takes the steps that are due once no call may begin. Gives whether it has closed.
    pub(super) fn wind_down(
        &mut self,
        single_active: bool,
        now: Time,
        commands: &mut Vec<Command>,
    ) -> bool {
        if self.open.is_empty() {
            commands.push(self.command(ChannelCommand::Close));
            return true;
        }
        if let Phase::Leaving { until } = self.phase
            && (until <= now || single_active || self.unhandled.is_empty())
        {
            let requeues = !single_active;
            self.phase = Phase::Released { requeues };
            // Not before: a quorum queue puts what was on its way ahead of what a close gives back.
            // And not at all if that would wake the next single active consumer.
            commands.extend(requeues.then(|| self.command(ChannelCommand::Cancel)));
            commands.push(self.command(ChannelCommand::Release));
        }
        if self.phase == (Phase::Released { requeues: true }) {
            for tag in std::mem::take(&mut self.unhandled) {
                commands.push(self.command(ChannelCommand::Settle(tag, Verdict::Requeue)));
            }
        }
        false
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        match self.phase {
            Phase::Draining { until, .. } | Phase::Leaving { until } => {
                Some(until).filter(|until| *until < Time::MAX)
            }
            Phase::Open | Phase::Released { .. } => None,
        }
    }
}
