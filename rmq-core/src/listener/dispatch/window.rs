//! `prefetch = "auto"`: how many deliveries the broker may have out with this consumer.
//!
//! It starts at what the calls can take. It grows to cover the time that the broker needs to
//! replace a message, and to make room beside messages that are held up. It shrinks only when
//! it holds too many bytes or too much work, since that means giving messages back.

use std::time::Duration;

use super::{Resized, Rules, Traits};
use crate::support::clock::Time;

/// The most memory for messages that are not in a call. A window aims at half of it.
pub(crate) const BUDGET: usize = 64 << 20;
/// The most deliveries that speed alone calls for, beyond those in calls. An ordered listener
/// starts with as many, because a single active consumer cannot be resized in place.
const WIDE: usize = 4096;
/// The same where nothing can be given back, as a new subscription would find the queue gone.
const NARROW: usize = 250;
/// Beside the round trip, the time for an ack to leave and for a busy queue to act on it.
const TURNAROUND: Duration = Duration::from_millis(10);
/// One step is at most this many times the last, in case the next messages are unlike the first.
const GROWTH: usize = 8;
/// A window that takes longer than this to turn over is judged on the calls that there were.
const PERIOD: Duration = Duration::from_secs(2);
/// The most work that may wait here: if other replicas could have it, and if they could not.
const HOARD: [Duration; 2] = [Duration::from_secs(5), Duration::from_mins(10)];
const AFTER_REFUSAL: Duration = Duration::from_millis(100);

/// What the dispatcher holds.
pub(super) struct Load {
    /// Messages that only need a free call.
    pub(super) waiting: usize,
    /// All the other messages.
    pub(super) occupied: usize,
    pub(super) bytes: usize,
    /// A call could begin, but every delivery in the window is held up.
    pub(super) starved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Change {
    /// A new consumer on the same channel, which gives nothing back.
    Resize(u16),
    /// A new channel, after all that waits has been given back.
    Resubscribe,
}

#[derive(Default)]
struct Period {
    since: Time,
    calls: usize,
    messages: usize,
    busy: Duration,
}

pub(super) struct Window {
    fixed: Option<u16>,
    concurrency: usize,
    batch: usize,
    least: usize,
    traits: Traits,
    /// Zero while the next subscription is to start afresh.
    size: usize,
    resizing_to: Option<usize>,
    not_before: Time,
    round_trip: Duration,
    /// Recent means: the bytes and the messages of a delivery, and the call time of a message.
    bytes: f64,
    parts: f64,
    per_message: Option<Duration>,
    period: Period,
    hoarded_before: bool,
}

impl Window {
    pub(super) fn new(rules: &Rules) -> Self {
        Self {
            fixed: rules.prefetch,
            concurrency: rules.concurrency,
            batch: rules.batch,
            // Under a rate, the calls may never all be needed.
            least: rules.rate.map_or(rules.in_hand(), |_| rules.batch),
            traits: Traits::default(),
            size: 0,
            resizing_to: None,
            not_before: Time::ZERO,
            round_trip: Duration::ZERO,
            bytes: 1.0,
            parts: 1.0,
            per_message: None,
            period: Period::default(),
            hoarded_before: false,
        }
    }

    pub(super) fn size(&self) -> u16 {
        (self.fixed).unwrap_or(self.size.try_into().unwrap_or(u16::MAX))
    }

    pub(super) fn is_single_active(&self) -> bool {
        self.traits.single_active
    }

    pub(super) fn is_resizing(&self) -> bool {
        self.resizing_to.is_some()
    }

    /// The prefetch for a new subscription.
    pub(super) fn open(&mut self, traits: Traits) -> u16 {
        self.traits = Traits {
            single_active: traits.single_active || self.traits.single_active,
            ..traits
        };
        if self.size == 0 {
            let wide = traits.single_active && !traits.counts_deliveries;
            self.size = self.least + if wide { WIDE } else { 0 };
        }
        self.size()
    }

    pub(super) fn subscribed(&mut self, round_trip: Duration, now: Time) {
        (self.round_trip, self.resizing_to) = (round_trip, None);
        self.begin_period(now);
    }

    pub(super) fn reset(&mut self) {
        self.size = 0;
    }

    pub(super) fn resized(&mut self, outcome: Resized, now: Time) {
        match (outcome, self.resizing_to.take()) {
            (Resized::Done, Some(size)) => self.size = size,
            (Resized::SingleActive, _) => self.traits.single_active = true,
            _ => self.not_before = now + AFTER_REFUSAL,
        }
        self.begin_period(now);
    }

    pub(super) fn arrived(&mut self, bytes: usize, messages: usize) {
        // Quick to believe in large deliveries, and slow to believe in small ones.
        let weight = if bytes as f64 > self.bytes { 0.5 } else { 0.1 };
        self.bytes += (bytes as f64 - self.bytes) * weight;
        self.parts += (messages as f64 - self.parts) * 0.5;
    }

    pub(super) fn shed(&mut self, bytes: usize) {
        self.arrived(bytes, 1);
        self.size = (self.fitting(BUDGET / 2).min(self.size / 2)).max(self.least);
    }

    pub(super) fn returned(&mut self, messages: usize, took: Duration) {
        self.period.calls += 1;
        self.period.messages += messages;
        self.period.busy += took;
    }

    /// How long the calls would need for so many messages, if that is known.
    pub(super) fn time_for(&self, messages: usize) -> Option<Duration> {
        Some((self.per_message?).mul_f64(messages as f64 / self.concurrency as f64))
    }

    /// When a change that was refused may be tried again.
    pub(super) fn deadline(&self, now: Time) -> Option<Time> {
        Some(self.not_before).filter(|at| *at > now)
    }

    pub(super) fn review(&mut self, load: &Load, now: Time) -> Option<Change> {
        if self.fixed.is_some() || self.is_resizing() {
            return None;
        }
        if load.bytes > BUDGET && self.size > self.least {
            return self.shrink(self.fitting(BUDGET / 2).min(self.size / 2));
        }
        if load.starved && self.not_before <= now {
            let room = self.fitting((BUDGET / 2).saturating_sub(load.bytes));
            return match self.traits.single_active {
                true if room >= self.size => self.grow(self.size + room.min(3 * self.size)),
                // A new consumer has all its prefetch to itself.
                false if room > 0 => self.grow(room.min(2 * self.size).max(self.least)),
                _ => None,
            };
        }
        self.judge_period(load, now)
    }

    /// While calls are only probes, more than they can take is of no use here.
    pub(super) fn narrow(&mut self) -> Option<Change> {
        let can = self.fixed.is_none() && !self.traits.single_active && !self.is_resizing();
        (can && self.size > self.least).then(|| self.resize(self.least))
    }

    /// Whether it is as narrow as [`Self::narrow`] makes it.
    pub(super) fn is_narrow(&self) -> bool {
        self.fixed.is_none() && self.size <= self.least
    }

    fn judge_period(&mut self, load: &Load, now: Time) -> Option<Change> {
        let Period {
            since,
            calls,
            messages,
            busy,
        } = self.period;
        // A new subscription costs a single active consumer its place, so it needs more reason.
        let turn = self
            .size
            .max(if self.traits.single_active { 64 } else { 0 });
        let turned = messages as f64 >= turn as f64 * self.parts;
        if !turned && (calls < 4 || now < since + PERIOD) {
            return None;
        }
        self.begin_period(now);
        self.per_message = Some(busy.div_f64(messages as f64));
        let speed = messages as f64 / (now - since).as_secs_f64().max(1e-9);
        let capacity = (messages * self.concurrency) as f64 / busy.as_secs_f64().max(1e-9);
        let aim = self.aim(capacity.min(4.0 * speed));
        let most = HOARD[usize::from(self.traits.single_active)];
        let hoards = load.waiting as f64 > speed * most.as_secs_f64()
            && self.size > 4 * (aim + (load.occupied as f64 / self.parts) as usize);
        // One slow call among quick ones spoils one period, and not the next.
        if std::mem::replace(&mut self.hoarded_before, hoards) && hoards {
            return self.shrink(aim);
        }
        match self.traits.single_active {
            _ if self.not_before > now => None,
            true if aim >= 2 * self.size => self.grow(aim),
            false if aim > self.size + self.size / 4 => self.grow(aim.min(GROWTH * self.size)),
            _ => None,
        }
    }

    /// The size that keeps the calls fed at so many messages a second.
    fn aim(&self, speed: f64) -> usize {
        let refill = (2 * (self.round_trip + TURNAROUND)).as_secs_f64();
        let ahead = speed * refill.min(1.0);
        // A slow call loses next to nothing by waiting, and another replica may be free.
        let batches = match ahead < 0.1 * self.least as f64 {
            true => 0,
            false => (ahead / self.parts / self.batch as f64).ceil() as usize,
        };
        let most = if self.traits.auto_delete {
            NARROW
        } else {
            WIDE
        };
        let ahead = (batches * self.batch).min(most.max(self.batch));
        (self.least + ahead).min(self.fitting(BUDGET / 2).max(self.least))
    }

    fn fitting(&self, bytes: usize) -> usize {
        (bytes as f64 / self.bytes) as usize
    }

    fn grow(&mut self, size: usize) -> Option<Change> {
        if !self.traits.single_active {
            return Some(self.resize(size));
        }
        let can = !self.traits.auto_delete && self.size < u16::MAX.into();
        can.then(|| self.resubscribe(size))
    }

    fn shrink(&mut self, size: usize) -> Option<Change> {
        let size = size.max(self.least);
        self.hoarded_before = false;
        match (self.traits.auto_delete, self.traits.single_active) {
            (false, _) => Some(self.resubscribe(size)),
            (true, false) => Some(self.resize(size)),
            (true, true) => None,
        }
    }

    fn resize(&mut self, size: usize) -> Change {
        let size = size.try_into().unwrap_or(u16::MAX);
        self.resizing_to = Some(size.into());
        Change::Resize(size)
    }

    fn resubscribe(&mut self, size: usize) -> Change {
        self.size = size.min(u16::MAX.into());
        Change::Resubscribe
    }

    fn begin_period(&mut self, now: Time) {
        self.period = Period {
            since: now,
            ..Period::default()
        };
    }
}
