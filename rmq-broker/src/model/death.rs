//! The record of where and why a message was dead-lettered: the `x-death` header, and the rule
//! that ends a cycle. The broker trusts its own record only, never a header from a publisher.

use std::time::Duration;

use bytes::Bytes;

use super::ids::Name;
use crate::wire::{Field, put_entry};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

impl Reason {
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
