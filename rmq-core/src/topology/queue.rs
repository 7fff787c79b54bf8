//! A queue to declare, and the wait and dead queues that belong to a work queue.

use std::fmt;
use std::time::Duration;

use super::Class;
use super::arguments::Arguments;
use crate::config::duration;
use crate::message::{HeaderValue, check_short, names};

/// A delivery limit that is never reached. It is not -1, "unlimited" to RabbitMQ 4, because 3.13
/// reads that as "drop at the first return".
pub(crate) const NO_DELIVERY_LIMIT: i32 = i32::MAX;

/// How the name of a listener's private queue begins.
pub(crate) const PRIVATE: &str = "rmq.private.";

/// A queue to declare: durable, with the arguments stated here. A quorum queue that rmq creates
/// also gets a delivery limit that is never reached, unless you state one.
///
/// A queue that states nothing is used as it is if it exists. One that states anything must
/// match what exists, or start-up fails; rmq never deletes a queue.
///
/// ```
/// # use rmq_core::prelude::*;
/// # use std::time::Duration;
/// let app = App::new().register(Queue::new("q.audit").quorum().ttl(Duration::from_secs(60)));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Queue {
    pub(crate) name: String,
    pub(super) durable: bool,
    pub(crate) auto_delete: bool,
    pub(super) exclusive: bool,
    pub(crate) arguments: Arguments,
    /// Added where rmq creates the queue. One that exists without them is used as it is.
    pub(super) safeguards: Arguments,
    /// It holds a message too briefly for a delivery limit to be reached.
    pub(super) brief: bool,
}

impl Queue {
    /// A durable queue with no arguments.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            durable: true,
            auto_delete: false,
            exclusive: false,
            arguments: Arguments::default(),
            safeguards: Arguments::default(),
            brief: false,
        }
    }

    /// The queue and its messages do not survive a broker restart.
    pub fn transient(self) -> Self {
        Self {
            durable: false,
            ..self
        }
    }

    /// The broker deletes the queue, with its messages, when its last consumer leaves.
    pub fn auto_delete(self) -> Self {
        Self {
            auto_delete: true,
            ..self
        }
    }

    /// Makes it a replicated quorum queue.
    pub fn quorum(self) -> Self {
        self.queue_type("quorum")
    }

    /// `x-queue-type`: `"classic"` or `"quorum"`.
    pub fn queue_type(self, queue_type: &str) -> Self {
        self.argument("x-queue-type", queue_type)
    }

    /// `x-max-priority`: messages with a higher priority, up to this, go first.
    pub fn max_priority(self, priority: u8) -> Self {
        self.argument("x-max-priority", priority)
    }

    /// `x-message-ttl`: a message that waits longer is dead-lettered, or else dropped.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.argument(
            "x-message-ttl",
            i64::try_from(ttl.as_millis()).unwrap_or(i64::MAX),
        )
    }

    /// `x-dead-letter-exchange`: where the broker sends what expires or overflows.
    pub fn dead_letter_exchange(self, exchange: &str) -> Self {
        self.argument("x-dead-letter-exchange", exchange)
    }

    /// `x-dead-letter-routing-key`: replaces the key of what the broker dead-letters.
    pub fn dead_letter_key(self, key: &str) -> Self {
        self.argument("x-dead-letter-routing-key", key)
    }

    /// Any other argument, such as `x-max-length`.
    pub fn argument(mut self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.arguments.set(name, value);
        self
    }

    pub(crate) fn single_active_consumer(self) -> Self {
        self.argument("x-single-active-consumer", true)
    }

    /// A queue that lives and dies with one consumer.
    pub(crate) fn private(self) -> Self {
        Self {
            exclusive: true,
            ..self.transient().auto_delete()
        }
    }

    /// A quorum queue that never drops a message for being delivered too often.
    pub(crate) fn lasting(name: String) -> Self {
        (Self::new(name).quorum()).argument("x-delivery-limit", NO_DELIVERY_LIMIT)
    }

    fn safeguard(mut self, name: &str, value: impl Into<HeaderValue>) -> Self {
        self.safeguards.set(name, value);
        self
    }

    /// For a queue whose consumer takes over from another. RabbitMQ 4.3 would otherwise wait a
    /// minute for one whose node has died; earlier releases ignore this.
    pub(crate) fn quick_to_hand_over(self) -> Self {
        (self.single_active_consumer()).safeguard("x-consumer-disconnected-timeout", 1000)
    }

    /// The queue as rmq would create it, if that is not as stated. One with no type may be a
    /// quorum queue too, by its virtual host's default; where order rests on it, that is worth a try.
    pub(super) fn guarded(&self) -> Option<Self> {
        let mut guarded = self.clone();
        let counts = self.is_quorum() || self.is_untyped() && self.has_single_active_consumer();
        if counts && !self.brief {
            guarded = guarded.safeguard("x-delivery-limit", NO_DELIVERY_LIMIT);
        }
        guarded.arguments.fill(&guarded.safeguards);
        (guarded.arguments != self.arguments).then_some(guarded)
    }

    /// Whether it states no type, but something that only a classic queue can have.
    pub(super) fn implies_classic(&self) -> bool {
        const CLASSIC: [&str; 3] = ["x-max-priority", "x-queue-mode", "x-queue-version"];
        self.is_untyped()
            && CLASSIC
                .iter()
                .any(|name| self.arguments.get(name).is_some())
    }

    fn is_untyped(&self) -> bool {
        self.arguments.get("x-queue-type").is_none()
    }

    pub(crate) fn is_quorum(&self) -> bool {
        (self.arguments.get("x-queue-type")).is_some_and(|kind| kind == "quorum")
    }

    pub(crate) fn has_single_active_consumer(&self) -> bool {
        let argument = self.arguments.get("x-single-active-consumer");
        argument.and_then(|on| on.as_bool()) == Some(true)
    }

    pub(crate) fn delivery_limit(&self) -> Option<i64> {
        self.arguments.get("x-delivery-limit")?.as_i64()
    }

    /// A queue that holds each message for `delay`, then hands it to `exchange`. Anything less
    /// than these four arguments loses messages when the broker crashes during the hand-over.
    pub(super) fn holding(name: String, delay: Duration, exchange: &str) -> Self {
        let queue = Self {
            brief: delay <= Duration::from_mins(1),
            ..Self::new(name)
        };
        (queue.quorum().ttl(delay).dead_letter_exchange(exchange))
            .argument("x-dead-letter-strategy", "at-least-once")
            .argument("x-overflow", "reject-publish")
    }

    /// Where a message from `work` waits for `delay` before its next attempt.
    pub(crate) fn wait(work: &str, delay: Duration, class: Class) -> Self {
        let name = format!("{work}.wait.{}{}", duration::format(delay), class.suffix());
        Self::holding(name, delay, "").dead_letter_key(work)
    }

    /// Where a message from `work` rests once it has failed for good. If a policy limits its
    /// length, it refuses a letter rather than drop an older one.
    pub(crate) fn dead(work: &str) -> Self {
        Self::lasting(dead_queue_name(work)).safeguard("x-overflow", "reject-publish")
    }

    /// Where the deaths of the processes that consume `work` are recorded, for a day.
    pub(crate) fn quarantine(work: &str) -> Self {
        Self::lasting(format!("{work}.quarantine")).ttl(Duration::from_hours(24))
    }

    pub(super) fn states_nothing(&self) -> bool {
        self.durable && !self.auto_delete && self.arguments.is_empty()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.name.is_empty() {
            return Err("a queue needs a name".into());
        }
        check_name("queue", &self.name)?;
        self.arguments
            .check()
            .map_err(|flaw| format!("queue {:?}: {flaw}", self.name))
    }

    pub(super) fn merge(&mut self, other: Self) -> Result<(), String> {
        self.durable &= other.durable;
        self.auto_delete |= other.auto_delete;
        self.brief |= other.brief;
        self.safeguards.fill(&other.safeguards);
        let merged = self.arguments.merge(other.arguments);
        merged.map_err(|clash| format!("queue {:?}: {clash}; keep one", self.name))
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let life = if self.durable { "durable" } else { "transient" };
        write!(f, "{life} queue {:?}", self.name)?;
        if self.arguments.is_empty() {
            Ok(())
        } else {
            write!(f, " with {}", self.arguments)
        }
    }
}

pub(crate) fn dead_queue_name(work: &str) -> String {
    format!("{work}{}", names::DEAD_SUFFIX)
}

pub(crate) fn is_dead_queue(name: &str) -> bool {
    name.ends_with(names::DEAD_SUFFIX)
}

/// RabbitMQ strips line breaks from a name when it declares, but not when it routes.
pub(super) fn check_name(kind: &str, name: &str) -> Result<(), String> {
    check_short(&format!("name of the {kind} {name:?}"), name)?;
    if name.contains(['\r', '\n']) {
        return Err(format!(
            "the name of the {kind} {name:?} contains a line break"
        ));
    }
    Ok(())
}
