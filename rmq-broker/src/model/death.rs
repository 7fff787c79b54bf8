//! The record of where and why a message was dead-lettered: the `x-death` header, and the rule
//! that ends a cycle. The broker trusts its own record only, never a header from a publisher.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;

use super::ids::Name;
use crate::wire::{Field, put_entry};

/// How many dead letters one message may become before those that die again are dropped.
const MAX_CASCADE: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

impl Reason {
    /// Whether a consumer had the message, so that it dies no faster than a client works.
    pub(crate) fn follows_delivery(self) -> bool {
        matches!(self, Self::Rejected | Self::DeliveryLimit)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

/// All deaths in one queue for one reason. But for the count, it describes the first of them.
#[derive(Clone)]
pub(crate) struct Death {
    pub(crate) queue: Name,
    pub(crate) reason: Reason,
    pub(crate) count: u64,
    pub(crate) unix_seconds: u64,
    pub(crate) exchange: Name,
    pub(crate) keys: Vec<Bytes>,
    pub(crate) ttl: Option<Duration>,
}

impl Death {
    /// The history once this death is added to it.
    pub(crate) fn after(mut self, history: &[Death]) -> Box<[Death]> {
        let mut deaths = history.to_vec();
        let is_same = |death: &Death| death.queue == self.queue && death.reason == self.reason;
        if let Some(position) = deaths.iter().position(is_same) {
            self = deaths.remove(position);
            self.count += 1;
        }
        deaths.insert(0, self);
        deaths.into()
    }

    fn put_entries(&self, out: &mut Vec<u8>) {
        if let Some(ttl) = self.ttl {
            put_entry(
                out,
                "original-expiration",
                Field::text(&ttl.as_millis().to_string()),
            );
        }
        put_entry(out, "count", Field::long(&self.count.to_be_bytes()));
        put_entry(out, "reason", Field::text(self.reason.name()));
        put_entry(out, "queue", Field::text(&*self.queue));
        put_entry(
            out,
            "time",
            Field::timestamp(&self.unix_seconds.to_be_bytes()),
        );
        put_entry(out, "exchange", Field::text(&*self.exchange));
        let mut keys = Vec::new();
        self.keys
            .iter()
            .for_each(|key| Field::text(key).put(&mut keys));
        put_entry(out, "routing-keys", Field::array(&keys));
    }
}

/// The items of the `x-death` array.
pub(crate) fn encode(history: &[Death]) -> Vec<u8> {
    let mut items = Vec::new();
    for death in history {
        let mut entries = Vec::new();
        death.put_entries(&mut entries);
        Field::table(&entries).put(&mut items);
    }
    items
}

/// Whether the message would return to a queue it died in, with no consumer rejecting it since.
pub(crate) fn is_cycle(history: &[Death], target: &str) -> bool {
    let mut automatic = history
        .iter()
        .take_while(|death| death.reason != Reason::Rejected);
    automatic.any(|death| &*death.queue == target)
}

/// Counts the dead letters that descend from one message. The cycle rule ends each path, but `n`
/// queues that dead-letter into one fanout make `n!` paths.
#[derive(Default)]
pub(crate) struct Cascade(OnceLock<Arc<AtomicUsize>>);

impl Cascade {
    /// The same count, for a descendant. A message that never dies allocates none.
    pub(crate) fn share(&self) -> Self {
        Self(self.count().clone().into())
    }

    /// Says whether these are the ones that reach the limit.
    pub(crate) fn add(&self, copies: usize) -> bool {
        let before = self.count().fetch_add(copies, Relaxed);
        before < MAX_CASCADE && self.is_spent()
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.count().load(Relaxed) >= MAX_CASCADE
    }

    fn count(&self) -> &Arc<AtomicUsize> {
        self.0.get_or_init(Arc::default)
    }
}
