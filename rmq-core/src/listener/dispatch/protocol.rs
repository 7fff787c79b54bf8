//! What goes into a dispatcher and what comes out of it.

use std::sync::Arc;
use std::time::Duration;

use crate::message::{Envelope, Fingerprint};
use crate::retry::{Failure, Fate, Outage, Policy};
use crate::support::clock::Time;

/// The options that a dispatcher goes by.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) concurrency: usize,
    /// The most messages in one call.
    pub(crate) batch: usize,
    pub(crate) batch_wait: Duration,
    /// `None` is `"auto"`.
    pub(crate) prefetch: Option<u16>,
    pub(crate) manual: bool,
    /// The queue dies with the process, so none of its messages can kill a second one.
    pub(crate) private: bool,
    pub(crate) order: Order,
    pub(crate) retry: Policy,
    /// The time between two calls, over all replicas.
    pub(crate) rate: Option<Duration>,
    pub(crate) stuck_after: Duration,
}

impl Rules {
    /// How many messages can be in calls at once.
    pub(crate) fn in_hand(&self) -> usize {
        self.concurrency * self.batch
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    None,
    Queue,
    Keys,
}

/// What is known of the queue that bears on how it can be consumed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traits {
    /// Cancelling a consumer hands the queue to another.
    pub(crate) single_active: bool,
    /// The queue may go with its last consumer.
    pub(crate) auto_delete: bool,
    /// A message that is held too often has to leave its place in the order.
    pub(crate) counts_deliveries: bool,
}

/// Numbers a listener's subscriptions, each of which has a channel.
pub(crate) type SubscriptionId = u64;

/// Names a held message. Those that arrived earlier are less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    pub(super) number: u64,
    pub(super) slot: usize,
}

pub(crate) struct Delivery {
    pub(crate) tag: u64,
    /// It came to the newest consumer, and so takes a place in the window.
    pub(crate) current: bool,
    pub(crate) bytes: usize,
    /// One, or those of a Spring batch.
    pub(crate) messages: Few<Arrival>,
}

/// Most often one, which then needs no allocation.
pub(crate) type Few<T> = smallvec::SmallVec<[T; 1]>;

pub(crate) struct Arrival {
    pub(crate) envelope: Envelope,
    /// Messages with the same key are handled one at a time, in order.
    pub(crate) key: Option<Arc<str>>,
    /// It is not fit to be called with.
    pub(crate) failure: Option<Box<Failure>>,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) number: usize,
    pub(crate) subscription: SubscriptionId,
    pub(crate) ids: Few<Id>,
    pub(crate) envelopes: Few<Envelope>,
}

/// A copy to place, after which the original is acked.
#[derive(Debug)]
pub(crate) struct Copy {
    pub(crate) id: Id,
    pub(crate) subscription: SubscriptionId,
    pub(crate) envelope: Envelope,
    /// `None` sends a message that has not failed to the back of its queue.
    pub(crate) failure: Option<(Failure, Fate)>,
}

#[derive(Debug)]
pub(crate) enum Command {
    Call(Call),
    /// Drop the calls that are now overtaken.
    Abort,
    Copy(Copy),
    Channel(SubscriptionId, ChannelCommand),
    Quarantine(QuarantineCommand),
    Report(Notice),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChannelCommand {
    Settle(u64, Verdict),
    /// Replace the consumer with one of this prefetch, and answer with `resized`.
    Resize(u16),
    /// Answer with `counted`.
    CountConsumers,
    /// There is room for deliveries again.
    Resume,
    /// It is on its way out, so nothing is worth a long wait.
    Closing,
    /// Stop the deliveries, and answer with `cancelled`.
    Cancel,
    /// No more calls begin, and another subscription may.
    Release,
    /// Send the verdicts and close, which gives back the rest in order.
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    /// No verdict yet, but an ack will follow a confirm.
    Soon,
    Ack,
    Requeue,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resized {
    Done,
    /// It could not be done safely just now.
    NotNow,
    /// The queue turns out to have a single active consumer.
    SingleActive,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum QuarantineCommand {
    /// Hold a marker, and answer with `marked` and this number.
    Mark(u64, Option<Fingerprint>),
    Unmark,
    Forget(Fingerprint),
}

#[derive(Debug)]
pub(crate) enum Notice {
    /// It will be tried again in place, after this long.
    Retrying(Envelope, Failure, Duration),
    /// It failed, and its channel is gone.
    Left(Envelope, Failure),
    BreakerOpened(Outage),
    StillOpen(Outage),
    BreakerClosed(Outage),
    /// A call has run for so long.
    Stuck(Envelope, Duration),
    /// One that was stuck has returned.
    Unstuck,
}

/// What a listener is doing, for people and for health checks.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) prefetch: u16,
    pub(crate) running: usize,
    /// The first message of each stuck call, and when the call began.
    pub(crate) stuck: Vec<(Envelope, Time)>,
    pub(crate) blocked: Vec<Blocked>,
}

/// A key whose oldest message has failed and is not parked.
#[derive(Debug)]
pub(crate) struct Blocked {
    /// What `park` knows the message by.
    pub(crate) number: u64,
    pub(crate) key: Arc<str>,
    pub(crate) envelope: Envelope,
    pub(crate) error: String,
    /// The messages behind it that this process holds.
    pub(crate) behind: usize,
}
