//! A topology in the form of RabbitMQ's definitions file.

use serde_json::{Value, json};

use super::{Binding, Exchange, Queue, Target, Topology};

impl Topology {
    /// It does not list the virtual host itself, as importing that would replace its settings.
    pub(crate) fn definitions(&self, vhost: &str) -> Value {
        // The broker's own cannot be declared.
        let exchanges = self
            .exchanges
            .values()
            .filter(|x| !x.name.starts_with("amq."));
        json!({
            "exchanges": Vec::from_iter(exchanges.map(|x| exchange(x, vhost))),
            "queues": Vec::from_iter(self.queues.values().map(|q| queue(q, vhost))),
            "bindings": Vec::from_iter(self.bindings.iter().flat_map(|b| bindings(b, vhost))),
        })
    }
}

fn exchange(exchange: &Exchange, vhost: &str) -> Value {
    json!({
        "name": exchange.name,
        "vhost": vhost,
        "type": exchange.kind.clone().unwrap_or_default().name(),
        "durable": exchange.durable,
        "auto_delete": false,
        "internal": false,
        "arguments": exchange.arguments.to_json(),
    })
}

/// Declaring can try one form and then another; this must be one that cannot be refused.
fn queue(stated: &Queue, vhost: &str) -> Value {
    let mut queue = stated
        .guarded()
        .filter(Queue::is_quorum)
        .unwrap_or(stated.clone());
    if queue.implies_classic() {
        queue = queue.queue_type("classic");
    }
    json!({
        "name": queue.name,
        "vhost": vhost,
        "durable": queue.durable,
        "auto_delete": queue.auto_delete,
        "arguments": queue.arguments.to_json(),
    })
}

fn bindings(binding: &Binding, vhost: &str) -> impl Iterator<Item = Value> {
    let (destination, kind) = match &binding.target {
        Target::Queue(name) => (name, "queue"),
        Target::Exchange(name) => (name, "exchange"),
    };
    binding.keys().map(move |key| {
        json!({
            "source": binding.source,
            "vhost": vhost,
            "destination": destination,
            "destination_type": kind,
            "routing_key": key,
            "arguments": binding.arguments.to_json(),
        })
    })
}
