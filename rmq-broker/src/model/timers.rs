//! Deadlines in broker time. A timer is moved or removed as soon as its cause changes, so the
//! first one is always something that will happen.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ids::{ChannelId, QueueId};

/// Broker time, counted from the Unix epoch.
pub(crate) type Time = Duration;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    MessageTtl(QueueId),
    DeadLetterRetry(QueueId),
    QueueExpiry(QueueId),
    ConsumerTimeout(ChannelId),
}

/// Kept by a timer's owner: when it is set for, if it is set.
#[derive(Default)]
pub(crate) struct Slot(Option<Time>);

impl Slot {
    pub(crate) fn is_set(&self) -> bool {
        self.0.is_some()
    }
}

#[derive(Default)]
pub(crate) struct Timers(BTreeSet<(Time, Timer)>);

impl Timers {
    pub(crate) fn set(&mut self, slot: &mut Slot, timer: Timer, at: Option<Time>) {
        if slot.0 == at {
            return;
        }
        if let Some(old) = std::mem::replace(&mut slot.0, at) {
            self.0.remove(&(old, timer));
        }
        self.0.extend(at.map(|at| (at, timer)));
    }

    /// It stays first until whoever handles it sets it again or clears it.
    pub(crate) fn first(&self) -> Option<(Time, Timer)> {
        self.0.first().copied()
    }
}
