//! The channels of one broker: its queues, and the keys of its exchanges.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{BINDING_VERSION, insert};
use crate::contract::Contract;
use crate::error::Error;
use crate::listener::{Plan, Route};
use crate::template::Destination;
use crate::topology::{PRIVATE, Role, Topology};

pub(super) struct Channels<'a> {
    contract: &'a Contract,
    topology: Topology,
    /// The topology as plain data.
    definitions: Value,
    all: &'a mut Map<String, Value>,
    /// By exchange and key, or by no exchange and queue.
    ids: BTreeMap<(String, String), String>,
    /// The channels that are bound to each queue's, by id.
    sources: BTreeMap<String, Vec<String>>,
}

impl<'a> Channels<'a> {
    /// Adds all that is stated, but for the queues that are rmq's own.
    pub(super) fn of(
        contract: &'a Contract,
        all: &'a mut Map<String, Value>,
    ) -> Result<Self, Error> {
        let (topology, (ids, sources)) = (contract.topology()?, Default::default());
        let definitions = topology.definitions(contract.vhost());
        let mut this = Self {
            contract,
            topology,
            definitions: definitions.clone(),
            all,
            ids,
            sources,
        };
        for queue in items(&definitions["queues"]).filter(|q| Role::of(text(&q["name"])).is_none())
        {
            this.of_queue(text(&queue["name"]));
        }
        items(&definitions["bindings"]).for_each(|binding| this.bind(binding));
        Ok(this)
    }

    /// Gives a channel to each exchange that has none by now.
    pub(super) fn finish(mut self) {
        let exchanges = self.definitions["exchanges"].clone();
        for name in items(&exchanges).map(|exchange| text(&exchange["name"])) {
            if !self.ids.keys().any(|(exchange, _)| exchange == name) {
                self.of_key(name, "#");
            }
        }
    }

    pub(super) fn of_listener(&mut self, plan: &Plan) -> String {
        if !plan.private {
            return self.of_queue(&plan.queue.name);
        }
        let name = format!("{PRIVATE}{}", plan.id);
        let id = self.of_queue(&name);
        let queue = json!({ "durable": false, "exclusive": true, "autoDelete": true, "vhost": self.contract.vhost() });
        self.all[&id]["bindings"]["amqp"]["queue"] = queue;
        self.all[&id]["address"] = Value::Null;
        let own = self
            .topology
            .empty_part()
            .with_private_queue(&name, &plan.queue, &plan.bindings);
        items(&own.definitions("")["bindings"]).for_each(|binding| self.bind(binding));
        id
    }

    pub(super) fn of_destination(&mut self, to: &Destination) -> String {
        match &*to.exchange {
            "" => self.of_queue(&to.routing_key),
            exchange => self.of_key(exchange, &to.routing_key),
        }
    }

    pub(super) fn of_replies(&mut self, operation: &str) -> String {
        self.add(&format!("{operation}.reply"), json!({ "address": null }))
    }

    /// Puts a message on the keys that a function is bound by, or else on all those of its queue.
    pub(super) fn carry_upstream(&mut self, queue: &str, route: &Route, message: &str) {
        let keys = (route.bindings.iter()).flat_map(|b| b.keys().map(|key| (&b.source, key)));
        let mut sources = Vec::from_iter(keys.map(|(exchange, key)| self.of_key(exchange, key)));
        if sources.is_empty() {
            sources = self.sources.get(queue).cloned().unwrap_or_default();
        }
        sources
            .iter()
            .for_each(|source| _ = self.carry(source, message));
    }

    /// Puts a message on a channel. Gives how an operation refers to both.
    pub(super) fn carry(&mut self, channel: &str, message: &str) -> Value {
        self.all[channel]["messages"][message] =
            json!({ "$ref": format!("#/components/messages/{message}") });
        json!({
            "channel": { "$ref": format!("#/channels/{channel}") },
            "messages": [{ "$ref": format!("#/channels/{channel}/messages/{message}") }],
        })
    }

    fn bind(&mut self, binding: &Value) {
        let [source, key, kind, destination] =
            ["source", "routing_key", "destination_type", "destination"]
                .map(|field| text(&binding[field]));
        let id = self.of_key(source, key);
        let mut target = json!({ kind: destination });
        if binding["arguments"] != json!({}) {
            target["arguments"] = binding["arguments"].clone();
        }
        let known = items(&self.all[&id]["x-rmq-routes-to"]).cloned();
        self.all[&id]["x-rmq-routes-to"] = known.chain([target]).collect();
        if kind == "queue" {
            let queue = self.of_queue(destination);
            self.sources.entry(queue).or_default().push(id);
        }
    }

    fn of_queue(&mut self, name: &str) -> String {
        let channel = json!({ "title": name, "address": is_address(name).then_some(name) });
        self.of_route(("", name), ("queue", "queue", name), channel)
    }

    /// A wildcard becomes a parameter, as AsyncAPI allows no `#` in an address.
    fn of_key(&mut self, exchange: &str, key: &str) -> String {
        let (mut words, mut parameters) = (Vec::new(), Map::new());
        for word in key.split('.') {
            let (name, meaning) = match word {
                "*" => ("word", "One word."),
                "#" => ("words", "Any number of words, with dots between."),
                _ => {
                    words.push(is_address(word).then(|| word.to_owned()));
                    continue;
                }
            };
            let name = insert(&mut parameters, name, json!({ "description": meaning }));
            words.push(Some(format!("{{{name}}}")));
        }
        let address = Option::<Vec<_>>::from_iter(words).map(|words| words.join("."));
        let mut channel = json!({ "title": format!("{exchange} [{key}]"), "address": address, "x-rmq-routing-key": key });
        if address.is_some() && !parameters.is_empty() {
            channel["parameters"] = parameters.into();
        }
        self.of_route(
            (exchange, key),
            ("routingKey", "exchange", exchange),
            channel,
        )
    }

    /// Gives the id of a route's channel, which is `channel` if it has none yet.
    fn of_route(
        &mut self,
        (exchange, key): (&str, &str),
        (is, kind, name): (&str, &str, &str),
        mut channel: Value,
    ) -> String {
        let route = (exchange.to_owned(), key.to_owned());
        if let Some(id) = self.ids.get(&route) {
            return id.clone();
        }
        let mut properties = json!({ "name": name, "vhost": self.contract.vhost() });
        if let Some(stated) =
            items(&self.definitions[format!("{kind}s")]).find(|each| each["name"] == name)
        {
            properties["durable"] = stated["durable"].clone();
            properties["autoDelete"] = stated["auto_delete"].clone();
            match stated["type"].as_str() {
                None => properties["exclusive"] = false.into(),
                Some(plugin) if plugin.starts_with("x-") => {
                    channel["x-rmq-exchange-type"] = plugin.into()
                }
                Some(usual) => properties["type"] = usual.into(),
            }
            if stated["arguments"] != json!({}) {
                channel["x-rmq-arguments"] = stated["arguments"].clone();
            }
        }
        channel["bindings"] =
            json!({ "amqp": { "is": is, kind: properties, "bindingVersion": BINDING_VERSION } });
        let id = self.add(&format!("{exchange} {key}"), channel);
        self.ids.insert(route, id.clone());
        id
    }

    fn add(&mut self, name: &str, mut channel: Value) -> String {
        let settings = self.contract.config.settings();
        channel["servers"] = json!([{ "$ref": format!("#/servers/{}", settings.broker_name()) }]);
        insert(self.all, &settings.on_broker(name), channel)
    }
}

/// Whether AsyncAPI would read it as it is written.
fn is_address(text: &str) -> bool {
    !text.contains(['{', '}', '?', '#'])
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
