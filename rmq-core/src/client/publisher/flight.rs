//! The messages that one channel has published and the broker has yet to answer.

use std::collections::VecDeque;
use std::sync::Arc;

use metrics::Histogram;
use tokio::time::Instant;

use super::SendError;
use super::publish::{Publish, gather};
use crate::amqp::Delivery;
use crate::telemetry::meters;

struct Unconfirmed {
    /// A channel in confirm mode numbers its publishes from 1.
    number: u64,
    publish: Arc<Publish>,
    since: Instant,
    returned: bool,
}

pub(super) struct Flight {
    unconfirmed: VecDeque<Unconfirmed>,
    published: u64,
    /// When the broker last answered on this channel.
    pub(super) last_answer: Option<Instant>,
    confirm_seconds: Histogram,
}

impl Default for Flight {
    fn default() -> Self {
        Self {
            unconfirmed: VecDeque::new(),
            published: 0,
            last_answer: None,
            confirm_seconds: meters::confirm_seconds(),
        }
    }
}

impl Flight {
    pub(super) fn is_empty(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    /// The first, and when it was published.
    pub(super) fn oldest(&self) -> Option<(&Publish, Instant)> {
        (self.unconfirmed.front()).map(|first| (&*first.publish, first.since))
    }

    /// Newest first.
    pub(super) fn latest(&self) -> impl DoubleEndedIterator<Item = &Publish> + ExactSizeIterator {
        self.unconfirmed.iter().rev().map(|each| &*each.publish)
    }

    pub(super) fn add(&mut self, publish: Arc<Publish>, since: Instant) {
        self.published += 1;
        self.unconfirmed.push_back(Unconfirmed {
            number: self.published,
            publish,
            since,
            returned: false,
        });
    }

    /// Gives the senders that a confirm covers their outcome.
    pub(super) fn confirm(&mut self, number: u64, multiple: bool, ack: bool, now: Instant) {
        self.last_answer = Some(now);
        let end = self
            .unconfirmed
            .partition_point(|each| each.number <= number);
        let start = match multiple {
            true => 0,
            false => self
                .unconfirmed
                .partition_point(|each| each.number < number),
        };
        let mut room = None;
        for each in self.unconfirmed.drain(start..end) {
            self.confirm_seconds.record(now - each.since);
            let outcome = match (each.returned, ack) {
                (true, _) => Err(each.publish.outgoing.no_route()),
                (false, true) => Ok(()),
                (false, false) => Err(SendError::Refused("a queue is full or unavailable".into())),
            };
            gather(&mut room, each.publish.resolve(outcome));
        }
    }

    /// Finds the message that came back. Several may share an id, so all that routing looks at
    /// is compared; headers only break ties, because a broker may add its own.
    pub(super) fn mark_returned(&mut self, returned: &Delivery) {
        let mut chosen = None;
        for each in &mut self.unconfirmed {
            let outgoing = &each.publish.outgoing;
            if !each.returned && outgoing.resembles(returned) {
                if outgoing.has_headers_of(returned) {
                    chosen = Some(each);
                    break;
                }
                chosen.get_or_insert(each);
            }
        }
        if let Some(each) = chosen {
            each.returned = true;
        }
    }

    /// Takes out those that are `wanted`, in order. Their confirms then mean nothing.
    pub(super) fn take(&mut self, wanted: impl Fn(&Publish) -> bool) -> Vec<Arc<Publish>> {
        let all = std::mem::take(&mut self.unconfirmed).into_iter();
        let (taken, kept): (VecDeque<_>, _) = all.partition(|each| wanted(&each.publish));
        self.unconfirmed = kept;
        taken.into_iter().map(|each| each.publish).collect()
    }

    pub(super) fn give_up_room(&self) {
        (self.unconfirmed.iter()).for_each(|each| each.publish.give_up_room());
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        for each in self.unconfirmed.drain(..) {
            each.publish.cut_short("the connection was lost");
        }
    }
}
