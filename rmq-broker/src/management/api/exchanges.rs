//! Exchanges: list, show, declare and delete.

use serde_json::{Value, json};

use crate::engine::{Engine, Operator, View};
use crate::management::call::{Answer, Call};
use crate::management::fields::{Object, table_json};
use crate::management::refusal::{Refusal, Result};
use crate::model::exchange::Exchange;
use crate::wire::{ChannelRequest, DeclareExchange};

pub(in crate::management) fn definition(view: View<'_>, exchange: &Exchange) -> Value {
    json!({
        "name": &*exchange.name,
        "vhost": &*view.vhosts[exchange.vhost].name,
        "type": exchange.kind.name(),
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": table_json(exchange.arguments.view()),
    })
}

/// `durable` applies if the settings do not say.
pub(in crate::management) fn declare(
    mut operator: Operator<'_>,
    name: &str,
    settings: Object<'_>,
    durable: bool,
) -> Result<()> {
    let arguments = settings.table("arguments")?;
    Ok(
        operator.request(ChannelRequest::DeclareExchange(DeclareExchange {
            name,
            kind: settings.short("type")?.unwrap_or("direct"),
            passive: false,
            durable: settings.flag("durable", durable)?,
            auto_delete: settings.flag("auto_delete", false)?,
            internal: settings.flag("internal", false)?,
            no_wait: true,
            arguments: arguments.view(),
        }))?,
    )
}

pub(super) fn find<'a>(engine: &'a Engine, call: &Call) -> Result<&'a Exchange> {
    let view = engine.view();
    let id = view.vhosts[call.vhost(engine)?]
        .exchanges
        .get(call.exchange("name"));
    id.map(|id| &view.exchanges[*id]).ok_or(Refusal::Missing)
}

pub(in crate::management) fn list(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (view, covers) = (engine.view(), call.scope(engine)?);
    let exchanges = view
        .exchanges
        .values()
        .filter(|exchange| covers(exchange.vhost));
    Ok(Answer::Many(
        exchanges
            .map(|exchange| definition(view, exchange))
            .collect(),
    ))
}

pub(in crate::management) fn show(engine: &mut Engine, call: &Call) -> Result<Answer> {
    Ok(Answer::One(definition(engine.view(), find(engine, call)?)))
}

pub(in crate::management) fn put(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (vhost, body) = (call.target_vhost(engine)?, call.body()?);
    let existed = find(engine, call).is_ok();
    declare(
        engine.operator(vhost, &call.caller.name),
        call.exchange("name"),
        body,
        false,
    )?;
    Ok(Answer::declared(existed))
}

pub(in crate::management) fn delete(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let vhost = find(engine, call)?.vhost;
    engine
        .operator(vhost, &call.caller.name)
        .request(ChannelRequest::DeleteExchange {
            name: call.exchange("name"),
            if_unused: call.is_set("if-unused"),
            no_wait: true,
        })?;
    Ok(Answer::Done)
}
