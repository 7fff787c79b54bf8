//! Bindings: the lists, bind and unbind. Every queue is shown as bound to the default exchange by
//! its name, though the engine keeps no such binding.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::engine::{Engine, Operator, View};
use crate::management::call::{Answer, Call};
use crate::management::fields::{Object, table_json};
use crate::management::refusal::{Refusal, Result};
use crate::model::exchange::{Binding, Destination};
use crate::model::ids::VhostId;
use crate::wire::{Bind, ChannelRequest, OwnedTable, Table};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b' ');

#[derive(Clone, Copy, PartialEq)]
pub(in crate::management) struct Ends<'a> {
    pub(in crate::management) source: &'a str,
    pub(in crate::management) destination: &'a str,
    pub(in crate::management) to_queue: bool,
}

/// A binding by the names of its ends.
pub(in crate::management) struct Named<'a> {
    vhost: &'a str,
    ends: Ends<'a>,
    key: &'a str,
    arguments: Table<'a>,
}

impl<'a> Named<'a> {
    pub(in crate::management) fn new(view: View<'a>, binding: &'a Binding) -> Self {
        let source = &view.exchanges[binding.source];
        let (destination, to_queue) = match binding.destination {
            Destination::Queue(id) => (&view.queues[id].name, true),
            Destination::Exchange(id) => (&view.exchanges[id].name, false),
        };
        Self {
            vhost: &view.vhosts[source.vhost].name,
            ends: Ends {
                source: &source.name,
                destination,
                to_queue,
            },
            key: &binding.key,
            arguments: binding.arguments.view(),
        }
    }

    pub(super) fn implicit(vhost: &'a str, queue: &'a str) -> Self {
        let ends = Ends {
            source: "",
            destination: queue,
            to_queue: true,
        };
        Self {
            vhost,
            ends,
            key: queue,
            arguments: Table::default(),
        }
    }

    pub(in crate::management) fn definition(&self) -> Value {
        json!({
            "vhost": self.vhost,
            "source": self.ends.source,
            "destination": self.ends.destination,
            "destination_type": if self.ends.to_queue { "queue" } else { "exchange" },
            "routing_key": self.key,
            "arguments": table_json(self.arguments),
        })
    }

    fn describe(&self) -> Value {
        let mut binding = self.definition();
        binding["properties_key"] = properties_key(self.key, self.arguments).into();
        binding
    }
}

impl<'a> Ends<'a> {
    fn of(call: &'a Call) -> Result<Self> {
        let (destination, to_queue) = match call.segment("type") {
            "q" => (call.segment("destination"), true),
            "e" => (call.exchange("destination"), false),
            _ => return Err(Refusal::Missing),
        };
        Ok(Self {
            source: call.exchange("source"),
            destination,
            to_queue,
        })
    }

    fn with(self, key: &'a str, arguments: Table<'a>) -> Bind<'a> {
        Bind {
            source: self.source,
            destination: self.destination,
            key,
            arguments,
            no_wait: true,
        }
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED)
        .to_string()
        .replace(' ', "+")
}

/// What tells apart the bindings between the same two ends.
fn properties_key(key: &str, arguments: Table<'_>) -> String {
    match (key, arguments.entries().next()) {
        ("", None) => "~".to_owned(),
        (_, None) => escape(key),
        (_, Some(_)) => {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            format!(
                "{}~{:x}",
                escape(key),
                hasher.hash_one(table_json(arguments))
            )
        }
    }
}

fn all(view: View<'_>, covers: impl Fn(VhostId) -> bool + Copy) -> impl Iterator<Item = Named<'_>> {
    let queues = view
        .queues
        .values()
        .filter(move |queue| covers(queue.vhost));
    let implicit =
        queues.map(move |queue| Named::implicit(&view.vhosts[queue.vhost].name, &queue.name));
    let exchanges = view
        .exchanges
        .values()
        .filter(move |exchange| covers(exchange.vhost));
    let declared = exchanges.flat_map(|exchange| exchange.outbound());
    implicit.chain(declared.map(move |binding| Named::new(view, binding)))
}

fn select(engine: &Engine, call: &Call, wanted: impl Fn(Ends<'_>) -> bool) -> Result<Answer> {
    let bindings = all(engine.view(), call.scope(engine)?).filter(|binding| wanted(binding.ends));
    Ok(Answer::Many(
        bindings.map(|binding| binding.describe()).collect(),
    ))
}

fn find<'a>(engine: &'a Engine, call: &Call) -> Result<Named<'a>> {
    let ends = Ends::of(call)?;
    let found = all(engine.view(), call.scope(engine)?).find(|binding| {
        binding.ends == ends
            && properties_key(binding.key, binding.arguments) == call.segment("key")
    });
    found.ok_or(Refusal::Missing)
}

/// Gives the binding's properties key.
pub(in crate::management) fn declare(
    mut operator: Operator<'_>,
    ends: Ends<'_>,
    settings: Object<'_>,
) -> Result<String> {
    let (key, arguments) = (
        settings.short("routing_key")?.unwrap_or_default(),
        settings.table("arguments")?,
    );
    let bind = ends.with(key, arguments.view());
    operator.request(match ends.to_queue {
        true => ChannelRequest::BindQueue(bind),
        false => ChannelRequest::BindExchange(bind),
    })?;
    Ok(properties_key(key, arguments.view()))
}

pub(in crate::management) fn list(engine: &mut Engine, call: &Call) -> Result<Answer> {
    // The page leaves out the default exchange, which has a binding for every queue.
    let only_declared = call.is_set("declared");
    select(engine, call, |ends| {
        !(only_declared && ends.source.is_empty())
    })
}

pub(in crate::management) fn from_exchange(engine: &mut Engine, call: &Call) -> Result<Answer> {
    select(engine, call, |ends| ends.source == call.exchange("name"))
}

pub(in crate::management) fn to_exchange(engine: &mut Engine, call: &Call) -> Result<Answer> {
    select(engine, call, |ends| {
        !ends.to_queue && ends.destination == call.exchange("name")
    })
}

pub(in crate::management) fn to_queue(engine: &mut Engine, call: &Call) -> Result<Answer> {
    select(engine, call, |ends| {
        ends.to_queue && ends.destination == call.segment("name")
    })
}

pub(in crate::management) fn between(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let wanted = Ends::of(call)?;
    select(engine, call, |ends| ends == wanted)
}

pub(in crate::management) fn show(engine: &mut Engine, call: &Call) -> Result<Answer> {
    Ok(Answer::One(find(engine, call)?.describe()))
}

pub(in crate::management) fn post(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (vhost, ends) = (call.target_vhost(engine)?, Ends::of(call)?);
    let key = declare(
        engine.operator(vhost, &call.caller.name),
        ends,
        call.body()?,
    )?;
    let [destination, key] = [ends.destination, &key].map(|part| escape(part).replace('+', "%20"));
    Ok(Answer::CreatedAt(format!(
        "{destination}/{}",
        key.replace("%7E", "~")
    )))
}

pub(in crate::management) fn delete(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (vhost, ends, found) = (call.vhost(engine)?, Ends::of(call)?, find(engine, call)?);
    // The stored arguments have their own types, which JSON would not give back.
    let (key, arguments) = (
        found.key.to_owned(),
        OwnedTable::new(found.arguments.entries()),
    );
    let bind = ends.with(&key, arguments.view());
    engine
        .operator(vhost, &call.caller.name)
        .request(match ends.to_queue {
            true => ChannelRequest::UnbindQueue(bind),
            false => ChannelRequest::UnbindExchange(bind),
        })?;
    Ok(Answer::Done)
}
