//! Queues, exchanges and bindings: what an application states, and declaring it on a broker.

mod arguments;
mod binding;
mod declare;
mod definitions;
pub(crate) mod delay;
mod exchange;
mod queue;
mod role;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use binding::Target;
pub use binding::{Binding, BindingTarget};
pub(crate) use declare::{Form, exchange_exists, is_delayed_exchange, queue_exists};
pub use exchange::Exchange;
pub(crate) use exchange::{DELAYED_MESSAGE, EXCHANGE_TYPES, Kind};
pub use queue::Queue;
pub(crate) use queue::{NO_DELIVERY_LIMIT, PRIVATE, dead_queue_name, is_dead_queue};
pub(crate) use role::{Class, Role};

/// A set of declarations in which each name stands once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Topology {
    exchanges: BTreeMap<String, Exchange>,
    queues: BTreeMap<String, Queue>,
    bindings: Vec<Binding>,
    /// Every part of a topology shares this with the whole.
    learnt: Arc<Mutex<declare::Learnt>>,
}

impl Topology {
    /// Adds a queue, or what it states to an earlier mention; fails if the two disagree.
    pub(crate) fn add_queue(&mut self, queue: Queue) -> Result<(), String> {
        queue.check()?;
        let known = self
            .queues
            .entry(queue.name.clone())
            .or_insert_with(|| queue.clone());
        known.merge(queue)
    }

    pub(crate) fn add_exchange(&mut self, exchange: Exchange) -> Result<(), String> {
        exchange.check()?;
        let known = self
            .exchanges
            .entry(exchange.name.clone())
            .or_insert_with(|| exchange.clone());
        known.merge(exchange)
    }

    pub(crate) fn add_binding(&mut self, binding: Binding) -> Result<(), String> {
        binding.check()?;
        if !self.bindings.contains(&binding) {
            self.bindings.push(binding);
        }
        Ok(())
    }

    /// A part that is only this queue, which need not be one of the whole.
    pub(crate) fn of_queue(&self, queue: Queue) -> Self {
        Self {
            queues: [(queue.name.clone(), queue)].into(),
            ..self.empty_part()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.exchanges.is_empty() && self.queues.is_empty() && self.bindings.is_empty()
    }

    pub(crate) fn queue(&self, name: &str) -> Option<&Queue> {
        self.queues.get(name)
    }

    /// The bindings that deliver to this queue.
    pub(crate) fn bindings_of(&self, queue: &str) -> impl Iterator<Item = &Binding> {
        let target = Target::Queue(queue.to_owned());
        self.bindings
            .iter()
            .filter(move |binding| binding.target == target)
    }

    pub(crate) fn has_exchange(&self, name: &str) -> bool {
        self.exchanges.contains_key(name)
    }

    pub(crate) fn exchange_kind(&self, name: &str) -> Option<&Kind> {
        self.exchanges.get(name)?.kind.as_ref()
    }

    /// Why `binding` could never do what it says, given the type of its exchange.
    pub(crate) fn check_routing(&self, binding: &Binding) -> Result<(), String> {
        let exchange = self.exchanges.get(&binding.source);
        exchange.map_or(Ok(()), |exchange| {
            binding.check_routing(&exchange.kind.clone().unwrap_or_default())
        })
    }

    /// A topology to add to, which knows what this one has learnt of the broker.
    pub(crate) fn empty_part(&self) -> Self {
        Self {
            learnt: self.learnt.clone(),
            ..Self::default()
        }
    }

    /// The part that these queues need: themselves, and every exchange and binding upstream.
    pub(crate) fn around<'a>(&self, queues: impl IntoIterator<Item = &'a str>) -> Self {
        let mut part = self.empty_part();
        let mut targets: Vec<Target> = queues
            .into_iter()
            .map(|q| Target::Queue(q.into()))
            .collect();
        let mut seen = BTreeSet::new();
        while let Some(target) = targets.pop() {
            if !seen.insert(target.clone()) {
                continue;
            }
            for binding in self
                .bindings
                .iter()
                .filter(|binding| binding.target == target)
            {
                targets.push(Target::Exchange(binding.source.clone()));
                part.bindings.push(binding.clone());
            }
            match target {
                Target::Queue(name) => {
                    part.queues
                        .extend(self.queues.get(&name).map(|q| (name, q.clone())));
                }
                Target::Exchange(name) => {
                    part.exchanges
                        .extend(self.exchanges.get(&name).map(|x| (name, x.clone())));
                }
            }
        }
        part
    }

    pub(crate) fn without_queues(self) -> Self {
        Self {
            queues: BTreeMap::new(),
            ..self
        }
    }

    /// Adds a private queue, bound as `bindings` say whichever queue they name.
    pub(crate) fn with_private_queue(
        &self,
        name: &str,
        queue: &Queue,
        bindings: &[Binding],
    ) -> Self {
        let mut whole = self.clone();
        whole.queues.insert(
            name.into(),
            Queue {
                name: name.into(),
                ..queue.clone()
            },
        );
        let target = Target::Queue(name.into());
        let bound = bindings.iter().map(|b| Binding {
            target: target.clone(),
            ..b.clone()
        });
        whole.bindings.extend(bound);
        whole.around([name])
    }
}

#[cfg(feature = "http")]
impl Topology {
    pub(crate) fn queue_names(&self) -> impl Iterator<Item = &str> {
        self.queues.keys().map(String::as_str)
    }

    /// Each exchange's name, and its type if that is stated.
    pub(crate) fn exchange_kinds(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        (self.exchanges.values()).map(|x| (x.name.as_str(), x.kind.as_ref().map(Kind::name)))
    }

    /// The bindings that deliver to an exchange, each with that exchange's name.
    pub(crate) fn exchange_bindings(&self) -> impl Iterator<Item = (&str, &Binding)> {
        self.bindings.iter().filter_map(|b| match &b.target {
            Target::Exchange(name) => Some((name.as_str(), b)),
            Target::Queue(_) => None,
        })
    }
}
