//! Writes definitions as RabbitMQ does: without exclusive queues, their bindings, or the exchanges
//! that every virtual host has.

use serde_json::{Value, json};

use crate::engine::{RABBITMQ_VERSION, View};
use crate::management::api::bindings::Named;
use crate::management::api::{exchanges, merged, node, queues, users, vhosts};
use crate::management::listing::sort;
use crate::model::exchange::Destination;
use crate::model::ids::VhostId;

pub(super) fn everything(view: View<'_>) -> Value {
    let outer = json!({
        "rabbitmq_definition_format": "cluster",
        "users": users::all(view),
        "permissions": users::all_permissions(view),
        "vhosts": view.vhosts.values().map(vhosts::definition).collect::<Value>(),
        "topic_permissions": [],
        "global_parameters": [],
    });
    merged(contents(view, None), outer)
}

pub(super) fn vhost(view: View<'_>, id: VhostId) -> Value {
    let vhost = vhosts::definition(&view.vhosts[id]);
    let outer = json!({
        "rabbitmq_definition_format": "single_virtual_host",
        "original_vhost_name": vhost["name"],
        "description": vhost["description"],
        "metadata": vhost["metadata"],
    });
    merged(contents(view, Some(id)), outer)
}

fn contents(view: View<'_>, only: Option<VhostId>) -> Value {
    let covers = |vhost| only.is_none_or(|only| only == vhost);
    let list = |mut items: Vec<Value>| {
        sort(&mut items, None);
        // The definitions of one virtual host can be imported into any other.
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.retain(|field, _| only.is_none() || field != "vhost");
        }
        items
    };
    let shared = view
        .queues
        .values()
        .filter(|queue| covers(queue.vhost) && queue.owner.is_none());
    let sources = view
        .exchanges
        .values()
        .filter(|exchange| covers(exchange.vhost));
    let bindings = sources
        .clone()
        .flat_map(|exchange| exchange.outbound())
        .filter(|binding| match binding.destination {
            Destination::Queue(id) => view.queues[id].owner.is_none(),
            Destination::Exchange(_) => true,
        });
    let declared =
        sources.filter(|exchange| !exchange.name.is_empty() && !exchange.name.starts_with("amq."));
    let contents = json!({
        "rabbit_version": RABBITMQ_VERSION,
        "parameters": [],
        "policies": [],
        "queues": list(shared.map(|queue| queues::definition(view, queue)).collect()),
        "exchanges": list(declared.map(|exchange| exchanges::definition(view, exchange)).collect()),
        "bindings": list(bindings.map(|binding| Named::new(view, binding).definition()).collect()),
    });
    merged(contents, node::versions())
}
