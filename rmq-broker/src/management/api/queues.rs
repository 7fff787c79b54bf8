//! Queues: list, show, declare, purge and delete.

use serde_json::{Value, json};

use super::{NODE, connections, merged};
use crate::engine::{Engine, Operator, View};
use crate::management::call::{Answer, Call};
use crate::management::fields::{Object, table_json};
use crate::management::refusal::{Refusal, Result};
use crate::model::queue::Queue;
use crate::wire::{ChannelRequest, DeclareQueue};

pub(in crate::management) fn definition(view: View<'_>, queue: &Queue) -> Value {
    json!({
        "name": &*queue.name,
        "vhost": &*view.vhosts[queue.vhost].name,
        "durable": queue.durable,
        "auto_delete": queue.auto_delete,
        "arguments": table_json(queue.arguments.view()),
    })
}

pub(super) fn depths<'a>(queues: impl IntoIterator<Item = &'a Queue>) -> Value {
    let (mut ready, mut unacked, mut held) = (0, 0, 0);
    for queue in queues {
        ready += queue.backlog.len();
        unacked += queue.unacked;
        held += queue.held.letters.len();
    }
    json!({ "messages": ready + unacked + held, "messages_ready": ready, "messages_unacknowledged": unacked })
}

fn describe(view: View<'_>, queue: &Queue) -> Value {
    let state = json!({
        "type": if queue.is_quorum() { "quorum" } else { "classic" },
        "node": NODE,
        "state": "running",
        "exclusive": queue.owner.is_some(),
        "consumers": queue.roster.members.len(),
        "message_bytes_ready": queue.backlog.bytes(),
    });
    merged(merged(definition(view, queue), state), depths([queue]))
}

/// `durable` applies if the settings do not say.
pub(in crate::management) fn declare(
    mut operator: Operator<'_>,
    name: &str,
    settings: Object<'_>,
    durable: bool,
) -> Result<()> {
    let arguments = settings.table("arguments")?;
    Ok(operator.request(ChannelRequest::DeclareQueue(DeclareQueue {
        name,
        passive: false,
        durable: settings.flag("durable", durable)?,
        exclusive: false,
        auto_delete: settings.flag("auto_delete", false)?,
        no_wait: true,
        arguments: arguments.view(),
    }))?)
}

pub(super) fn find<'a>(engine: &'a Engine, call: &Call) -> Result<&'a Queue> {
    let view = engine.view();
    let id = view.vhosts[call.vhost(engine)?]
        .queues
        .get(call.segment("name"));
    id.map(|id| &view.queues[*id]).ok_or(Refusal::Missing)
}

pub(in crate::management) fn list(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (view, covers) = (engine.view(), call.scope(engine)?);
    let queues = view.queues.values().filter(|queue| covers(queue.vhost));
    Ok(Answer::Many(
        queues.map(|queue| describe(view, queue)).collect(),
    ))
}

pub(in crate::management) fn show(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (view, queue) = (engine.view(), find(engine, call)?);
    let details = connections::consumer_details(view, call, &queue.roster.members);
    Ok(Answer::One(merged(describe(view, queue), details)))
}

pub(in crate::management) fn put(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (vhost, existed) = (call.target_vhost(engine)?, find(engine, call).is_ok());
    declare(
        engine.operator(vhost, &call.caller.name),
        call.segment("name"),
        call.body()?,
        false,
    )?;
    Ok(Answer::declared(existed))
}

pub(in crate::management) fn purge(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let queue = call.segment("name");
    act_on_existing(
        engine,
        call,
        ChannelRequest::Purge {
            queue,
            no_wait: true,
        },
    )
}

pub(in crate::management) fn delete(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let request = ChannelRequest::DeleteQueue {
        queue: call.segment("name"),
        if_unused: call.is_set("if-unused"),
        if_empty: call.is_set("if-empty"),
        no_wait: true,
    };
    act_on_existing(engine, call, request)
}

fn act_on_existing(
    engine: &mut Engine,
    call: &Call,
    request: ChannelRequest<'_>,
) -> Result<Answer> {
    let vhost = find(engine, call)?.vhost;
    engine.operator(vhost, &call.caller.name).request(request)?;
    Ok(Answer::Done)
}
