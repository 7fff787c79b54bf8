//! A listener's options once they are resolved and checked: all that its container needs.

use std::time::Duration;

use crate::handler::{Callable, HandlerError, HandlerResult, Origin};
use crate::message::Message;
use crate::retry::Reason;
use crate::template::Destination;
use crate::topology::{Binding, Exchange, Queue, Topology};

/// RabbitMQ 4's limit on redeliveries from a quorum queue that states none.
const DEFAULT_DELIVERY_LIMIT: i64 = 20;

pub(crate) struct Plan {
    pub(crate) id: String,
    pub(crate) queue: Queue,
    /// The queue is this process's own, and gets a new name with each connection.
    pub(crate) private: bool,
    pub(crate) exchanges: Vec<Exchange>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) routes: Vec<Route>,
    pub(crate) concurrency: u16,
    pub(crate) prefetch: u16,
    pub(crate) retry: Vec<Duration>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) batch: Option<Batching>,
    pub(crate) delivery_limit: Option<u16>,
    pub(crate) auto_start: bool,
    pub(crate) declare: bool,
    pub(crate) ordered: bool,
    pub(crate) manual: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Batching {
    pub(crate) size: usize,
    pub(crate) wait: Duration,
}

/// One of the functions that share a queue.
pub(crate) struct Route {
    pub(crate) origin: Origin,
    pub(crate) callable: Callable,
    /// Empty for the function that takes whatever no other does.
    pub(crate) type_ids: Vec<String>,
    pub(crate) send_to: Option<Destination>,
}

impl Plan {
    /// Whether a failed message waits in this process rather than in a wait queue.
    pub(crate) fn retries_in_place(&self) -> bool {
        self.ordered || self.private
    }

    /// The work queue, then its wait queues and its dead queue.
    pub(crate) fn queues(&self) -> Vec<Queue> {
        let mut queues = vec![self.queue.clone()];
        if self.private {
            return queues;
        }
        for wait in self.retry.iter().filter(|_| !self.ordered) {
            let queue = Queue::wait(&self.queue.name, *wait);
            if !queues.contains(&queue) {
                queues.push(queue);
            }
        }
        queues.push(Queue::dead(&self.queue.name));
        queues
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

    /// How many finished messages may await their ack without starving the workers: a quarter of
    /// what the prefetch holds beyond their needs.
    pub(super) fn acks_at_once(&self) -> usize {
        let in_hand = usize::from(self.concurrency) * self.batch.map_or(1, |batch| batch.size);
        usize::from(self.prefetch).saturating_sub(in_hand) / 4
    }

    /// How many earlier deliveries send a message to the dead queue. The margin allows for
    /// further crashes before the copy is confirmed.
    pub(super) fn parks_at(&self, topology: &Topology) -> i64 {
        let queue = topology.queue(&self.queue.name);
        let stated = queue.and_then(|queue| queue.arguments.get("x-delivery-limit")?.as_i64());
        match self
            .delivery_limit
            .map(i64::from)
            .or(stated)
            .unwrap_or(DEFAULT_DELIVERY_LIMIT)
        {
            ..0 => i64::MAX,
            limit => limit - (limit / 2).min(5),
        }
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
