//! A message as queues share it, and what its properties mean to the broker.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::death::{Cascade, Death};
use super::exception::{Result, precondition_failed};
use super::ids::Name;
use super::memory::{Charge, Gauge};
use crate::wire::{Field, Properties, Route, Table};

/// What a queued message costs beside its own bytes, roughly: its struct, its place in a
/// queue, and the allocator's share.
const OVERHEAD: usize = 320;
/// The longest TTL, in milliseconds: ten years.
const MAX_TTL: i128 = 315_360_000_000;

pub(crate) struct Message {
    pub(crate) exchange: Name,
    pub(crate) keys: Keys,
    /// Encoded as they are delivered.
    pub(crate) properties: Bytes,
    pub(crate) body: Bytes,
    pub(crate) priority: u8,
    pub(crate) persistent: bool,
    pub(crate) ttl: Option<Duration>,
    /// The latest first.
    pub(crate) deaths: Box<[Death]>,
    pub(crate) cascade: Cascade,
    /// Failed deliveries from the quorum queues that dead-lettered it.
    pub(crate) failures: u32,
    _charge: Charge,
}

impl Message {
    pub(crate) fn new(
        exchange: Name,
        keys: Keys,
        properties: &Properties<'_>,
        extra_headers: &[(&str, Field<'_>)],
        body: Bytes,
        memory: &Gauge,
    ) -> Self {
        let encoded = properties.encode(extra_headers).into_boxed_slice();
        Self {
            _charge: memory.charge(OVERHEAD + keys.size() + encoded.len() + body.len()),
            exchange,
            keys,
            properties: encoded.into(),
            body,
            priority: properties.priority(),
            persistent: properties.is_persistent(),
            ttl: None,
            deaths: Box::default(),
            cascade: Cascade::default(),
            failures: 0,
        }
    }

    pub(crate) fn route(&self) -> Route<'_> {
        Route {
            exchange: &self.exchange,
            key: &self.keys.first,
        }
    }

    pub(crate) fn read_properties(&self) -> Properties<'_> {
        // These bytes were written from properties that had been checked.
        Properties::parse(&self.properties).unwrap_or_default()
    }
}

/// The routing key, and the further keys from the `CC` and `BCC` headers.
#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) first: Bytes,
    copies: Option<Arc<Copies>>,
}

struct Copies {
    keys: Vec<Bytes>,
    /// The `BCC` keys, which no consumer may learn from `x-death` either.
    blind: Vec<Bytes>,
}

impl Keys {
    pub(crate) fn new(first: Bytes, headers: Table<'_>) -> Result<Self> {
        let (mut keys, blind) = (header_keys(headers, "CC")?, header_keys(headers, "BCC")?);
        keys.extend_from_slice(&blind);
        let copies = (!keys.is_empty()).then(|| Arc::new(Copies { keys, blind }));
        Ok(Self { first, copies })
    }

    /// One key in the place of all of these.
    pub(crate) fn replaced_by(&self, first: Bytes) -> Self {
        let copies = self.copies.as_ref().map(|copies| {
            Arc::new(Copies {
                keys: Vec::new(),
                blind: copies.blind.clone(),
            })
        });
        Self { first, copies }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Bytes> {
        std::iter::once(&self.first).chain(self.copies.iter().flat_map(|copies| &copies.keys))
    }

    /// The keys, less one occurrence of each blind one.
    pub(crate) fn visible(&self) -> Vec<Bytes> {
        let mut blind = std::collections::HashMap::<_, usize>::new();
        for key in self.copies.iter().flat_map(|copies| &copies.blind) {
            *blind.entry(&key[..]).or_default() += 1;
        }
        let is_visible = |key: &&Bytes| match blind.get_mut(&key[..]) {
            Some(count @ 1..) => {
                *count -= 1;
                false
            }
            _ => true,
        };
        self.iter().filter(is_visible).cloned().collect()
    }

    fn size(&self) -> usize {
        self.iter().map(|key| size_of::<Bytes>() + key.len()).sum()
    }
}

fn header_keys(headers: Table<'_>, name: &str) -> Result<Vec<Bytes>> {
    let Some(field) = headers.get(name) else {
        return Ok(Vec::new());
    };
    match field.as_array() {
        Some(items) => Ok(items
            .filter_map(Field::as_text)
            .map(Bytes::copy_from_slice)
            .collect()),
        None => precondition_failed(format_args!(
            "invalid message: {{unacceptable_type_in_header,\"{name}\",{}}}",
            field.type_name()
        )),
    }
}

/// Checks a TTL in milliseconds. The error is RabbitMQ's term for what is wrong with it.
pub(crate) fn check_ttl(millis: i128) -> std::result::Result<Duration, String> {
    match millis {
        ..0 => Err(format!("{{value_negative,{millis}}}")),
        0..=MAX_TTL => Ok(Duration::from_millis(millis as u64)),
        _ => Err(format!("{{value_too_large,{millis}}}")),
    }
}

/// Reads the `expiration` property: a whole number of milliseconds, with or without a sign.
pub(crate) fn parse_expiration(expiration: &[u8]) -> Result<Duration> {
    let text = String::from_utf8_lossy(expiration);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let leftover = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let ttl = if leftover.len() == unsigned.len() {
        Err("no_integer".to_owned())
    } else if leftover.is_empty() {
        text.parse()
            .map_or_else(|_| Err(format!("{{value_too_large,{text}}}")), check_ttl)
    } else {
        Err(format!("{{leftover_string,\"{leftover}\"}}"))
    };
    ttl.or_else(|why| precondition_failed(format_args!("invalid expiration '{text}': {why}")))
}
