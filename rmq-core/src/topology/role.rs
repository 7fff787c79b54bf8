//! What each of rmq's own queues is for, as its name tells.

use std::time::Duration;

use super::is_dead_queue;
use crate::config::duration;
use crate::message::Message;

/// Only a quorum queue's next message can expire, and it takes priorities above 4 first. So those
/// wait in queues of their own, or a trickle of them would keep all others waiting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    Normal,
    High,
}

impl Class {
    pub(crate) const ALL: [Self; 2] = [Self::Normal, Self::High];

    pub(crate) fn of(message: &Message) -> Self {
        Self::ALL[usize::from(message.priority() > Some(4))]
    }

    pub(super) fn suffix(self) -> &'static str {
        match self {
            Self::Normal => "",
            Self::High => ".high",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Dead,
    /// With how long it holds a message.
    Wait(Duration),
    Delay(Duration),
    Singleton,
    Quarantine,
}

impl Role {
    pub(crate) fn of(queue: &str) -> Option<Self> {
        let name = queue.strip_suffix(Class::High.suffix()).unwrap_or(queue);
        if is_dead_queue(queue) {
            Some(Self::Dead)
        } else if let Some(level) = name.strip_prefix("rmq.delay.") {
            Some(Self::Delay(duration::parse(level).unwrap_or_default()))
        } else if queue.starts_with("rmq.singleton.") {
            Some(Self::Singleton)
        } else if queue.ends_with(".quarantine") {
            Some(Self::Quarantine)
        } else {
            duration::parse(name.rsplit_once(".wait.")?.1).map(Self::Wait)
        }
    }
}
