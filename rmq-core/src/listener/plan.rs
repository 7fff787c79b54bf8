//! A listener's options once they are resolved and checked: all that its container needs.

use std::sync::Arc;
use std::time::Duration;

use super::dispatch::{Order, Rules, Traits};
use super::key::Key;
use crate::client::Outgoing;
use crate::handler::{Callable, HandlerError, HandlerResult, Interceptor, Origin, Transactor};
use crate::message::Message;
use crate::retry::{DeliveryLimit, Reason};
use crate::template::{Destination, reply};
use crate::topology::{Binding, Class, Exchange, Form, NO_DELIVERY_LIMIT, Queue, Topology};

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) id: String,
    pub(crate) queue: Queue,
    /// The queue is this process's own, and gets a new name with each connection.
    pub(crate) private: bool,
    pub(crate) exchanges: Vec<Exchange>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) routes: Vec<Route>,
    pub(crate) rules: Rules,
    /// What its order is kept within.
    pub(crate) key: Option<Key>,
    /// What a function with a `Tx` knows a repeat by, unless it accepts them.
    pub(crate) dedupe_by: Option<Key>,
    pub(crate) takes_batches: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) delivery_limit: Option<u16>,
    pub(crate) auto_start: bool,
    pub(crate) declare: bool,
}

/// One of the functions that share a queue.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) origin: Origin,
    pub(crate) callable: Callable,
    /// Empty for the function that takes whatever no other does.
    pub(crate) type_ids: Vec<String>,
    pub(crate) send_to: Option<Destination>,
    pub(crate) interceptors: Vec<Arc<dyn Interceptor>>,
    #[cfg_attr(
        not(feature = "asyncapi"),
        allow(dead_code, reason = "it is for the contract")
    )]
    pub(crate) description: String,
    /// Those that this function states.
    pub(crate) bindings: Vec<Binding>,
    /// The database of its `Tx`.
    pub(crate) transactor: Option<Arc<dyn Transactor>>,
}

impl Route {
    pub(super) fn address(&self, request: &Message, reply: Message) -> HandlerResult<Outgoing> {
        let why = "its reply has nowhere to go: no reply_to, and the listener has no `send_to`";
        reply::address(request, self.send_to.as_ref(), reply)
            .ok_or_else(|| HandlerError::fatal(why))
    }
}

impl Plan {
    /// The work queue, then its wait queues and its dead queue.
    pub(crate) fn queues(&self) -> Vec<Queue> {
        let mut queues = vec![self.queue.clone()];
        if self.private {
            return queues;
        }
        let retry = &self.rules.retry;
        for wait in retry.waits.iter().filter(|_| !retry.in_place) {
            let queue = Queue::wait(&self.queue.name, *wait, Class::Normal);
            if !queues.contains(&queue) {
                queues.push(queue);
            }
        }
        queues.push(Queue::dead(&self.queue.name));
        queues
    }

    /// The wait and dead queues that may hold its messages.
    pub(crate) fn retry_queues(&self, topology: &Topology) -> impl Iterator<Item = Queue> {
        let arguments = &self.queue_in(topology).arguments;
        let has_high = arguments.get("x-max-priority").is_some();
        let high = self.high_wait_queues().filter(move |_| has_high);
        self.queues().into_iter().skip(1).chain(high)
    }

    pub(crate) fn high_wait_queues(&self) -> impl Iterator<Item = Queue> {
        let waits = self
            .rules
            .retry
            .waits
            .iter()
            .filter(|_| !self.rules.retry.in_place);
        waits.map(|wait| Queue::wait(&self.queue.name, *wait, Class::High))
    }

    /// The bindings of its queue: those in the topology, and its own that are not declared there.
    pub(crate) fn bindings_in<'a>(
        &'a self,
        topology: &'a Topology,
    ) -> impl Iterator<Item = &'a Binding> {
        let own = self.bindings.iter();
        own.filter(|_| self.private || !self.declare)
            .chain(topology.bindings_of(&self.queue.name))
    }

    /// Adds what this listener declares to the application's topology; gives the clashes.
    pub(crate) fn contribute(&self, topology: &mut Topology) -> Vec<String> {
        let mut results = Vec::new();
        let mut scratch = Topology::default();
        if !self.declare {
            // Nothing is declared, but the names must still be fit to use.
            return self
                .queues()
                .iter()
                .filter_map(|queue| queue.check().err())
                .take(1)
                .collect();
        }
        results.extend(
            self.exchanges
                .iter()
                .map(|x| topology.add_exchange(x.clone())),
        );
        let topology = if self.private { &mut scratch } else { topology };
        results.push(
            self.queues()
                .into_iter()
                .try_for_each(|queue| topology.add_queue(queue)),
        );
        if results.iter().all(Result::is_ok) {
            results.extend(
                self.bindings
                    .iter()
                    .map(|b| topology.add_binding(b.clone())),
            );
        }
        results.into_iter().filter_map(Result::err).collect()
    }

    /// What the application's statements and its last declaration say of the queue.
    pub(super) fn traits(&self, topology: &Topology) -> Traits {
        let (queue, form) = (self.queue_in(topology), topology.form(&self.queue.name));
        let limit = self.known_limit(topology);
        Traits {
            single_active: queue.has_single_active_consumer(),
            auto_delete: queue.auto_delete || form == Some(Form::Found { lasting: false }),
            counts_deliveries: queue.is_quorum() && limit.is_none_or(|n| (0..1000).contains(&n)),
        }
    }

    /// Whether to read the quarantine before subscribing: to say what must be created, or because
    /// starts that keep failing would cost messages their place in the order.
    pub(super) fn looks_first(&self, topology: &Topology) -> bool {
        !self.declare || self.key.is_some() && self.traits(topology).counts_deliveries
    }

    pub(super) fn delivery_limit(&self, topology: &Topology) -> DeliveryLimit {
        DeliveryLimit::new(self.known_limit(topology), self.rules.order != Order::None)
    }

    fn known_limit(&self, topology: &Topology) -> Option<i64> {
        // A policy may set a lower one unseen. That is only risked where there is order to keep.
        let keeps_order = self.rules.concurrency == 1 || self.rules.order != Order::None;
        let unlimited = keeps_order && topology.form(&self.queue.name) == Some(Form::Guarded);
        (self.delivery_limit.map(i64::from))
            .or(self.queue_in(topology).delivery_limit())
            .or(unlimited.then_some(NO_DELIVERY_LIMIT.into()))
    }

    /// Its queue, with all that the rest of the application states of it.
    fn queue_in<'a>(&'a self, topology: &'a Topology) -> &'a Queue {
        topology.queue(&self.queue.name).unwrap_or(&self.queue)
    }

    /// The function that takes this message.
    pub(crate) fn route(&self, message: &Message) -> HandlerResult<&Route> {
        let default = self.routes.iter().find(|route| route.type_ids.is_empty());
        if let (Some(only), 1) = (default, self.routes.len()) {
            return Ok(only);
        }
        let id = message.type_id();
        let takes = |route: &&Route| {
            route
                .type_ids
                .iter()
                .any(|known| Some(known.as_str()) == id)
        };
        self.routes.iter().find(takes).or(default).ok_or_else(|| {
            let why = match id {
                Some(id) => format!("no listener on this queue takes the type {id:?}"),
                None => "the message has neither a __TypeId__ header nor a type property".into(),
            };
            HandlerError::because(Reason::Undecodable, why)
        })
    }
}
