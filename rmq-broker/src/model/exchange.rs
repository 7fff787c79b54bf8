//! An exchange and its bindings, indexed as its type needs: one step of routing.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::exception::{Code, Result, precondition_failed};
use super::headers;
use super::ids::{ExchangeId, Name, QueueId, VhostId};
use super::message::Message;
use super::topic::Trie;
use crate::wire::{Field, OwnedTable, Table};

pub(crate) const ALTERNATE: &str = "alternate-exchange";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExchangeType {
    Direct,
    Fanout,
    Topic,
    Headers,
    /// From the plugin of that name, which RabbitMQ ships.
    ConsistentHash,
}

impl ExchangeType {
    pub(crate) fn parse(name: &str) -> Result<Self> {
        match name {
            "direct" => Ok(Self::Direct),
            "fanout" => Ok(Self::Fanout),
            "topic" => Ok(Self::Topic),
            "headers" => Ok(Self::Headers),
            "x-consistent-hash" => Ok(Self::ConsistentHash),
            "x-local-random" => Err(Code::NotImplemented
                .because(format_args!("rmq-broker has no exchange type '{name}'"))),
            _ => precondition_failed(format_args!("unknown exchange type '{name}'")),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::ConsistentHash => "x-consistent-hash",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Destination {
    Queue(QueueId),
    Exchange(ExchangeId),
}

/// Both of its ends keep a copy, so that deleting either finds it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Binding {
    pub(crate) source: ExchangeId,
    pub(crate) destination: Destination,
    pub(crate) key: Name,
    pub(crate) arguments: OwnedTable,
}

pub(crate) struct Exchange {
    pub(crate) name: Name,
    pub(crate) vhost: VhostId,
    pub(crate) kind: ExchangeType,
    pub(crate) durable: bool,
    pub(crate) auto_delete: bool,
    pub(crate) internal: bool,
    pub(crate) arguments: OwnedTable,
    /// The bindings that lead here from other exchanges.
    pub(crate) inbound: BTreeSet<Binding>,
    outbound: BTreeSet<Binding>,
    by_key: HashMap<Box<[u8]>, Vec<Destination>>,
    by_pattern: Trie<Destination>,
}

impl Exchange {
    /// A durable exchange with no arguments.
    pub(crate) fn new(name: Name, vhost: VhostId, kind: ExchangeType) -> Self {
        Self {
            name,
            vhost,
            kind,
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: OwnedTable::default(),
            inbound: BTreeSet::new(),
            outbound: BTreeSet::new(),
            by_key: HashMap::new(),
            by_pattern: Trie::default(),
        }
    }

    pub(crate) fn outbound(&self) -> &BTreeSet<Binding> {
        &self.outbound
    }

    pub(crate) fn alternate(&self) -> Option<&[u8]> {
        self.arguments
            .view()
            .get(ALTERNATE)
            .and_then(Field::as_text)
    }

    pub(crate) fn check_binding(&self, key: &str, arguments: Table<'_>) -> Result {
        match self.kind {
            ExchangeType::Headers => headers::check_binding(arguments),
            ExchangeType::ConsistentHash if !key.parse::<u32>().is_ok_and(|weight| weight > 0) => {
                precondition_failed(format_args!("The binding key must be an integer: {key:?}"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn bind(&mut self, binding: &Binding) {
        if !self.outbound.insert(binding.clone()) {
            return;
        }
        let key = binding.key.as_bytes();
        match self.kind {
            ExchangeType::Direct => self
                .by_key
                .entry(key.into())
                .or_default()
                .push(binding.destination),
            ExchangeType::Topic => self.by_pattern.insert(key, binding.destination),
            ExchangeType::Fanout | ExchangeType::Headers | ExchangeType::ConsistentHash => {}
        }
    }

    /// Says whether there was such a binding.
    pub(crate) fn unbind(&mut self, binding: &Binding) -> bool {
        if !self.outbound.remove(binding) {
            return false;
        }
        let key = binding.key.as_bytes();
        if self.kind == ExchangeType::Topic {
            self.by_pattern.remove(key, binding.destination);
        } else if let Some(bound) = self.by_key.get_mut(key) {
            if let Some(position) = bound.iter().position(|other| *other == binding.destination) {
                bound.swap_remove(position);
            }
            if bound.is_empty() {
                self.by_key.remove(key);
            }
        }
        true
    }

    /// Whether this one binding matches, by the very rules that [`Self::route`] applies.
    #[cfg(feature = "management")]
    pub(crate) fn matches(&self, binding: &Binding, message: &Message) -> bool {
        if self.kind == ExchangeType::ConsistentHash {
            return self.by_hash(message) == Some(binding.destination);
        }
        let (mut alone, mut found) = (Self::new(self.name.clone(), self.vhost, self.kind), vec![]);
        alone.bind(binding);
        alone.route(message, &mut found);
        !found.is_empty()
    }

    /// Adds the destination of each binding that matches. One may come more than once.
    pub(crate) fn route(&self, message: &Message, found: &mut Vec<Destination>) {
        let keys = message.keys.iter();
        match self.kind {
            ExchangeType::Direct => {
                found.extend(keys.filter_map(|key| self.by_key.get(&key[..])).flatten());
            }
            ExchangeType::Topic => keys.for_each(|key| self.by_pattern.matches(key, found)),
            ExchangeType::Fanout => found.extend(self.outbound.iter().map(|b| b.destination)),
            ExchangeType::Headers => {
                let table = message.read_properties().headers();
                let fits = |binding: &&Binding| headers::matches(binding.arguments.view(), table);
                found.extend(self.outbound.iter().filter(fits).map(|b| b.destination));
            }
            ExchangeType::ConsistentHash => found.extend(self.by_hash(message)),
        }
    }

    /// Each binding has as many buckets as its key says.
    fn by_hash(&self, message: &Message) -> Option<Destination> {
        let text = |name| self.arguments.view().get(name).and_then(Field::as_text);
        let (properties, mut hasher) = (message.read_properties(), DefaultHasher::new());
        match text("hash-header").and_then(|name| str::from_utf8(name).ok()) {
            Some(name) => {
                (properties.headers().get(name).and_then(Field::as_text)).hash(&mut hasher)
            }
            None => message.keys.first.hash(&mut hasher),
        }
        let weight = |binding: &Binding| binding.key.parse::<u64>().unwrap_or(0);
        let mut bucket = (hasher.finish()).checked_rem(self.outbound.iter().map(weight).sum())?;
        let holds = |binding: &&Binding| {
            bucket
                .checked_sub(weight(binding))
                .map(|rest| bucket = rest)
                .is_none()
        };
        Some(self.outbound.iter().find(holds)?.destination)
    }
}
