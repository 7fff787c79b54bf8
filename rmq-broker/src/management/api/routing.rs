//! The routing tester, which RabbitMQ does not have: where a message would go, and by which
//! bindings, without publishing it.

use serde_json::{Value, json};

use super::bindings::Named;
use super::{merged, messages};
use crate::engine::{Draft, Engine};
use crate::management::call::{Answer, Call};
use crate::management::properties;
use crate::management::refusal::{Result, with_code};

pub(in crate::management) fn test(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (vhost, body) = (messages::vhost_of_exchange(engine, call)?, call.body()?);
    let draft = Draft {
        exchange: call.exchange("name"),
        routing_key: body.short("routing_key")?.unwrap_or_default(),
        properties: &properties::encode(body.object("properties")?)?,
        body: &[],
    };
    let trace = engine
        .operator(vhost, &call.caller.name)
        .trace(&draft)
        .map_err(with_code)?;

    let view = engine.view();
    let mut queues: Vec<_> = trace
        .queues
        .iter()
        .map(|id| &*view.queues[*id].name)
        .collect();
    queues.sort_unstable();
    let verdict =
        |binding: Named<'_>, matches| merged(binding.definition(), json!({ "matches": matches }));
    let steps = trace.steps.iter().map(|&(id, alternate)| {
        let exchange = &view.exchanges[id];
        let bindings = exchange.outbound().iter().map(|binding| {
            verdict(
                Named::new(view, binding),
                exchange.matches(binding, &trace.message),
            )
        });
        let alternate = alternate.map(|id| &*view.exchanges[id].name);
        step(&exchange.name, exchange.kind.name(), bindings, alternate)
    });
    let mut steps: Vec<_> = steps.collect();
    if draft.exchange.is_empty() {
        let by_name = queues
            .iter()
            .map(|queue| verdict(Named::implicit(call.segment("vhost"), queue), true));
        steps.push(step("", "direct", by_name, None));
    }
    Ok(Answer::One(json!({ "queues": queues, "exchanges": steps })))
}

fn step(
    name: &str,
    kind: &str,
    bindings: impl Iterator<Item = Value>,
    alternate: Option<&str>,
) -> Value {
    json!({ "name": name, "type": kind, "bindings": bindings.collect::<Value>(), "alternate": alternate })
}
