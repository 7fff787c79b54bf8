//! Virtual hosts: list, show, create and delete.

use serde_json::{Value, json};

use super::{merged, queues};
use crate::engine::{DEFAULT_VHOST, Engine, View};
use crate::management::call::{Answer, Call};
use crate::management::fields::Object;
use crate::management::refusal::{Result, bad};
use crate::model::vhost::Vhost;

pub(in crate::management) fn definition(vhost: &Vhost) -> Value {
    let (description, tags) = (&vhost.description, &vhost.tags);
    json!({
        "name": &*vhost.name,
        "description": description,
        "tags": tags,
        "metadata": { "description": description, "tags": tags, "default_queue_type": "classic" },
    })
}

fn describe(view: View<'_>, vhost: &Vhost) -> Value {
    let depths = queues::depths(vhost.queues.values().map(|id| &view.queues[*id]));
    let settings = json!({ "default_queue_type": "classic", "tracing": false });
    merged(merged(definition(vhost), settings), depths)
}

/// The default queue type that is asked for, if it is not the one that the broker has.
pub(in crate::management) fn other_queue_type(settings: Object<'_>) -> Result<Option<&str>> {
    let kind = settings.text("default_queue_type")?;
    Ok(kind.filter(|kind| !matches!(*kind, "classic" | "undefined")))
}

pub(in crate::management) fn declare(
    engine: &mut Engine,
    name: &str,
    settings: Object<'_>,
) -> Result<()> {
    let (description, tags) = (settings.text("description")?, settings.tags()?);
    let id = engine.ensure_vhost(name);
    engine.describe_vhost(id, description, tags);
    Ok(())
}

pub(in crate::management) fn list(engine: &mut Engine, _: &Call) -> Result<Answer> {
    let view = engine.view();
    Ok(Answer::Many(
        view.vhosts
            .values()
            .map(|vhost| describe(view, vhost))
            .collect(),
    ))
}

pub(in crate::management) fn show(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.caller.require_administrator()?;
    let view = engine.view();
    Ok(Answer::One(describe(
        view,
        &view.vhosts[call.vhost(engine)?],
    )))
}

pub(in crate::management) fn put(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.caller.require_administrator()?;
    let (body, existed) = (call.body()?, call.vhost(engine).is_ok());
    if other_queue_type(body)?.is_some() || body.flag("tracing", false)? {
        return Err(bad(
            "rmq-broker has no tracing, and no default queue type but classic",
        ));
    }
    let name = call.segment("vhost");
    declare(engine, name, body)?;
    // As on RabbitMQ, whoever creates a virtual host is permitted everything in it.
    if !existed && let Some(user) = engine.users_mut().get_mut(&call.caller.name) {
        user.rights
            .permissions
            .insert(name.to_owned(), [".*"; 3].map(str::to_owned));
    }
    Ok(Answer::declared(existed))
}

pub(in crate::management) fn delete(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.caller.require_administrator()?;
    if call.segment("vhost") == DEFAULT_VHOST {
        return Err(bad("rmq-broker cannot delete the virtual host '/'"));
    }
    engine.delete_vhost(call.vhost(engine)?);
    Ok(Answer::Done)
}
