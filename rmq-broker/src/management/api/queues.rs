//! Queues: list, show, declare, purge and delete.

use std::ops::Range;

use serde_json::{Value, json};

use super::{NODE, connections, merged};
use crate::engine::{Engine, Operator, View};
use crate::management::call::{Answer, Call};
use crate::management::fields::{Object, table_json};
use crate::management::listing;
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
    let column = call.query.get("sort").map_or("vhost", String::as_str);
    let Some(first) = sorted_by(column).filter(|_| call.query.contains_key("page")) else {
        return Ok(Answer::Many(
            queues.map(|queue| describe(view, queue)).collect(),
        ));
    };
    // The engine waits meanwhile, so only the queues on the page are sorted and described.
    let is_reversed = call.is_set("sort_reverse");
    let order = |a: &&Queue, b: &&Queue| {
        let (a, b) = if is_reversed { (*b, *a) } else { (*a, *b) };
        let vhost = |queue: &Queue| &view.vhosts[queue.vhost].name;
        let by_vhost = || (a.vhost != b.vhost).then(|| vhost(a).cmp(vhost(b)));
        (first(a).cmp(&first(b))).then_with(|| by_vhost().unwrap_or_else(|| a.name.cmp(&b.name)))
    };
    let cut = |mut queues: Vec<&Queue>, Range { start, end }| {
        if start < end {
            queues.select_nth_unstable_by(end - 1, order);
            queues[..end].select_nth_unstable_by(start, order);
            queues[start..end].sort_unstable_by(order);
        }
        queues[start..end]
            .iter()
            .map(|queue| describe(view, queue))
            .collect()
    };
    listing::page(queues.collect(), &call.query, |queue| &queue.name, cut).map(Answer::Page)
}

type SortKey = fn(&Queue) -> (usize, &str);

/// What a column of [`describe`] sorts by, where that is quick to find.
fn sorted_by(column: &str) -> Option<SortKey> {
    Some(match column {
        "name" => |queue| (0, &queue.name),
        "messages" => |queue| {
            (
                queue.backlog.len() + queue.unacked + queue.held.letters.len(),
                "",
            )
        },
        "messages_ready" => |queue| (queue.backlog.len(), ""),
        "messages_unacknowledged" => |queue| (queue.unacked, ""),
        "message_bytes_ready" => |queue| (queue.backlog.bytes(), ""),
        "consumers" => |queue| (queue.roster.members.len(), ""),
        "type" => |queue| (queue.is_quorum().into(), ""),
        "durable" => |queue| (queue.durable.into(), ""),
        "auto_delete" => |queue| (queue.auto_delete.into(), ""),
        "exclusive" => |queue| (queue.owner.is_some().into(), ""),
        _ if column.starts_with("arguments.") => return None,
        // The rest are the same for all, or follow anyway.
        _ => |_| (0, ""),
    })
}

pub(in crate::management) fn show(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (view, queue) = (engine.view(), find(engine, call)?);
    let mut details = connections::consumer_details(view, call, &queue.roster.members);
    // The page must tell a queue from an earlier one of its name.
    if call.is_set("identity") {
        details["identity"] = format!("{:?}", view.vhosts[queue.vhost].queues[&queue.name]).into();
    }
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
