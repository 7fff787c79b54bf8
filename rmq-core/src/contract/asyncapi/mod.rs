//! Describes an application as an AsyncAPI 3 document, with the AMQP bindings.
//!
//! A listener's function is an operation that receives from its queue's channel. Each key of an
//! exchange is a channel too.

mod channels;
mod schemas;

use serde_json::{Map, Value, json};

use super::{Contract, Sends};
use crate::config::duration;
use crate::error::Error;
use crate::listener::{Key, Plan, Route};
use crate::message::names::TYPE_ID;
use crate::message::shape::{PROTOBUF, Shape, short};
use channels::Channels;
use schemas::{Schemas, Way};

const BINDING_VERSION: &str = "0.3.0";

/// There is a contract for each broker, the default one first.
pub(crate) fn document(contracts: &[&Contract]) -> Result<Value, Error> {
    let mut document = Document {
        schemas: Schemas::of(&Vec::from_iter(contracts.iter().flat_map(|c| shapes(c)))),
        ..Document::default()
    };
    let mut servers = Map::new();
    for contract in contracts {
        let mut channels = Channels::of(contract, &mut document.channels)?;
        let mut operations = Operations {
            contract,
            channels: &mut channels,
            schemas: &document.schemas,
            messages: &mut document.messages,
            all: &mut document.operations,
        };
        for plan in &contract.listeners {
            plan.routes
                .iter()
                .for_each(|route| operations.receive(plan, route));
        }
        contract
            .sends
            .iter()
            .for_each(|sends| operations.send(sends));
        channels.finish();
        servers.insert(
            contract.config.settings().broker_name().into(),
            server(contract),
        );
    }
    let config = &contracts[0].config;
    let version: Option<String> = config.get("spring.application.version").unwrap_or_default();
    let settings = config.settings();
    Ok(json!({
        "asyncapi": "3.0.0",
        "info": {
            "title": settings.shared_name.clone().unwrap_or_else(|| settings.service_name()),
            "version": version.unwrap_or("0.0.0".into()),
        },
        "servers": servers,
        "channels": document.channels,
        "operations": document.operations,
        "components": { "messages": document.messages, "schemas": document.schemas.components },
    }))
}

#[derive(Default)]
struct Document {
    schemas: Schemas,
    channels: Map<String, Value>,
    operations: Map<String, Value>,
    messages: Map<String, Value>,
}

fn shapes(contract: &Contract) -> impl Iterator<Item = (&Shape, Way)> {
    let functions = contract
        .listeners
        .iter()
        .flat_map(|plan| &plan.routes)
        .map(|r| &r.callable);
    let taken = functions.flat_map(|f| {
        [
            (Some(&f.payload), Way::Received),
            (f.reply.as_ref(), Way::Sent),
        ]
    });
    let stated = (contract.sends.iter()).flat_map(|s| {
        [
            (Some(&s.payload), Way::Sent),
            (s.reply.as_ref(), Way::Received),
        ]
    });
    taken
        .chain(stated)
        .filter_map(|(shape, way)| Some((shape?, way)))
}

/// With no account in it.
fn server(contract: &Contract) -> Value {
    let (host, tls) = match contract.endpoint() {
        Some(at) if at.host.contains(':') => (format!("[{}]:{}", at.host, at.port), at.tls),
        Some(at) => (format!("{}:{}", at.host, at.port), at.tls),
        None => ("localhost".into(), false),
    };
    json!({ "host": host, "protocol": if tls { "amqps" } else { "amqp" }, "protocolVersion": "0.9.1" })
}

/// Adds the operations of one broker.
struct Operations<'a, 'b> {
    contract: &'a Contract,
    channels: &'a mut Channels<'b>,
    schemas: &'a Schemas,
    messages: &'a mut Map<String, Value>,
    all: &'a mut Map<String, Value>,
}

impl Operations<'_, '_> {
    fn receive(&mut self, plan: &Plan, route: &Route) {
        let (channel, name) = (self.channels.of_listener(plan), route.origin.name());
        let message = self.message(&route.callable.payload, &route.type_ids);
        let mut operation = self.channels.carry(&channel, &message);
        self.channels.carry_upstream(&channel, route, &message);
        operation["action"] = "receive".into();
        operation["bindings"] =
            json!({ "amqp": { "ack": true, "bindingVersion": BINDING_VERSION } });
        operation["x-rmq-concurrency"] = plan.rules.concurrency.into();
        operation["x-rmq-retry"] = retry(plan);
        if plan.takes_batches {
            operation["x-rmq-batch"] = plan.rules.batch.into();
        }
        match &plan.key {
            Some(Key::Queue) => operation["x-rmq-ordered"] = true.into(),
            Some(key) => operation["x-rmq-ordered-by"] = key.to_string().into(),
            None => {}
        }
        if let Some(reply) = &route.callable.reply {
            let channel = route
                .send_to
                .as_ref()
                .map(|to| self.channels.of_destination(to));
            operation["reply"] = self.reply(reply, name, channel);
        }
        let name = if plan.routes.len() == 1 {
            &plan.id
        } else {
            name
        };
        self.add(name, operation, &route.description);
    }

    fn send(&mut self, sends: &Sends) {
        let channel = self.channels.of_destination(&sends.to);
        let message = self.message(&sends.payload, &[]);
        let (name, mut operation) = (
            format!("send{}", short(sends.payload.name())),
            self.channels.carry(&channel, &message),
        );
        operation["action"] = "send".into();
        if let Some(reply) = &sends.reply {
            operation["reply"] = self.reply(reply, &name, None);
        }
        self.add(&name, operation, &sends.description);
    }

    /// With no channel, it goes where each request says.
    fn reply(&mut self, shape: &Shape, operation: &str, channel: Option<String>) -> Value {
        let message = self.message(shape, &[]);
        if let Some(channel) = channel {
            return self.channels.carry(&channel, &message);
        }
        let channel = self.channels.of_replies(operation);
        let mut reply = self.channels.carry(&channel, &message);
        reply["address"] = json!({
            "location": "$message.header#/reply_to",
            "description": "The request's `reply_to` property.",
        });
        reply
    }

    /// Gives its id. `type_ids` are those that it is picked by, if not the type's own.
    fn message(&mut self, shape: &Shape, type_ids: &[String]) -> String {
        let name = short(shape.name());
        let mut message = json!({ "name": name });
        if !shape.is_raw() {
            let usual = self.contract.format.content_type();
            message["contentType"] = shape.protobuf().map_or(usual, |_| PROTOBUF).into();
        }
        if let Some(schema) = self.schemas.payload(shape) {
            message["payload"] = schema.clone();
        }
        let mut type_ids = Vec::from_iter(type_ids.iter().map(String::as_str));
        type_ids.extend(shape.type_id.filter(|_| type_ids.is_empty()));
        if !type_ids.is_empty() {
            let header = json!({ TYPE_ID: { "type": "string", "enum": type_ids } });
            message["headers"] = json!({ "type": "object", "properties": header });
        }
        match self.messages.iter().find(|(_, known)| **known == message) {
            Some((id, _)) => id.clone(),
            None => insert(self.messages, &name, message),
        }
    }

    /// The first paragraph of a description is its summary.
    fn add(&mut self, name: &str, mut operation: Value, description: &str) {
        let lines = description
            .lines()
            .map(|line| line.strip_prefix(' ').unwrap_or(line));
        let text = Vec::from_iter(lines).join("\n");
        if let Some(summary) = text.trim().split("\n\n").next().filter(|s| !s.is_empty()) {
            operation["summary"] = summary.replace('\n', " ").into();
            operation["description"] = text.trim().into();
        }
        insert(self.all, name, operation);
    }
}

fn retry(plan: &Plan) -> Value {
    let (policy, mut queues) = (&plan.rules.retry, plan.queues().split_off(1));
    let dead = queues.pop().map(|queue| queue.name);
    json!({
        "attempts": (!policy.hold).then(|| policy.retries() + 1),
        "waits": Vec::from_iter(policy.waits.iter().map(|wait| duration::format(*wait))),
        "waitQueues": Vec::from_iter(queues.into_iter().map(|queue| queue.name)),
        "deadQueue": dead,
        "onExhausted": if policy.hold { "hold" } else if plan.private { "drop" } else { "park" },
    })
}

/// Adds a value under an id that is like `name`, needs no escaping and is free. Gives the id.
fn insert(all: &mut Map<String, Value>, name: &str, value: Value) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !".-_".contains(c));
    let mut stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    stem = stem.trim_end_matches('.').into();
    if stem.is_empty() {
        stem.push('_');
    }
    let numbered = (2..).map(|number| format!("{stem}_{number}"));
    let mut ids = [stem.clone()].into_iter().chain(numbered);
    let id = ids.find(|id| !all.contains_key(id)).unwrap_or_default();
    all.insert(id.clone(), value);
    id
}
