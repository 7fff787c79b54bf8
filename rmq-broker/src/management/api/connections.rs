//! Connections, with their channels and consumers: list, show and close.

use serde_json::{Value, json};

use super::{NODE, merged};
use crate::engine::{Engine, View};
use crate::management::call::{Answer, Call};
use crate::management::fields::table_json;
use crate::management::refusal::{Refusal, Result};
use crate::model::channel::{Channel, Mode};
use crate::model::connection::Connection;
use crate::model::ids::{ConnectionId, ConsumerId};

fn name(connection: &Connection, call: &Call) -> String {
    format!("{} -> {}", connection.peer, call.amqp)
}

fn channel_name(view: View<'_>, call: &Call, channel: &Channel) -> String {
    format!(
        "{} ({})",
        name(&view.connections[channel.connection], call),
        channel.number
    )
}

fn peer(connection: &Connection, name: String) -> Value {
    json!({ "name": name, "peer_host": connection.peer.ip(), "peer_port": connection.peer.port() })
}

fn describe(view: View<'_>, call: &Call, connection: &Connection) -> Value {
    let mut facts = json!({
        "node": NODE,
        "type": "network",
        "protocol": "AMQP 0-9-1",
        "state": if connection.blocked { "blocked" } else { "running" },
        "host": call.amqp.ip(),
        "port": call.amqp.port(),
        "ssl": false,
        "user": &*connection.user,
        "vhost": &*view.vhosts[connection.vhost].name,
        "auth_mechanism": connection.login.mechanism,
        "client_properties": table_json(connection.login.client_properties.view()),
        "connected_at": connection.login.at.as_millis() as u64,
        "channels": connection.channels.len(),
        "channel_max": connection.channel_max,
        "frame_max": connection.frame_max,
        "timeout": connection.heartbeat.unwrap_or_default().as_secs(),
    });
    if let Some(name) = &connection.name {
        facts["user_provided_name"] = name.as_str().into();
    }
    merged(facts, peer(connection, name(connection, call)))
}

fn describe_channel(view: View<'_>, call: &Call, channel: &Channel) -> Value {
    let connection = &view.connections[channel.connection];
    json!({
        "name": channel_name(view, call, channel),
        "number": channel.number,
        "node": NODE,
        "state": "running",
        "user": &*connection.user,
        "vhost": &*view.vhosts[channel.vhost].name,
        "connection_details": peer(connection, name(connection, call)),
        "confirm": matches!(channel.mode, Mode::Confirming(_)),
        "transactional": matches!(channel.mode, Mode::Transactional(_)),
        "consumer_count": channel.consumers.len(),
        "prefetch_count": channel.prefetch,
        "messages_unacknowledged": channel.unacked.len(),
    })
}

fn describe_consumer(view: View<'_>, call: &Call, id: ConsumerId) -> Value {
    let consumer = &view.consumers[id];
    let (queue, channel) = (
        &view.queues[consumer.queue],
        &view.channels[consumer.channel],
    );
    let connection = &view.connections[channel.connection];
    let (is_single, is_holder) = (
        queue.settings.single_active_consumer,
        queue.roster.holder == Some(id),
    );
    let details = json!({
        "connection_name": name(connection, call),
        "node": NODE,
        "number": channel.number,
        "user": &*connection.user,
    });
    json!({
        "consumer_tag": &*consumer.tag,
        "queue": { "name": &*queue.name, "vhost": &*view.vhosts[queue.vhost].name },
        "channel_details": merged(details, peer(connection, channel_name(view, call, channel))),
        "ack_required": !consumer.no_ack,
        "exclusive": is_holder && !is_single,
        "active": is_holder || !is_single,
        "activity_status": match (is_single, is_holder) {
            (false, _) => "up",
            (true, true) => "single_active",
            (true, false) => "waiting",
        },
        "prefetch_count": consumer.asked_prefetch,
        "arguments": table_json(consumer.arguments.view()),
    })
}

pub(super) fn consumer_details<'a>(
    view: View<'_>,
    call: &Call,
    ids: impl IntoIterator<Item = &'a ConsumerId>,
) -> Value {
    let details: Value = ids
        .into_iter()
        .map(|id| describe_consumer(view, call, *id))
        .collect();
    json!({ "consumer_details": details })
}

fn find<'a>(view: View<'a>, call: &Call) -> Result<(ConnectionId, &'a Connection)> {
    let found = view
        .open_connections()
        .find(|(_, connection)| name(connection, call) == call.segment("name"));
    found.ok_or(Refusal::Missing)
}

fn open_channels(view: View<'_>) -> impl Iterator<Item = &Channel> {
    view.channels.values().filter(|channel| !channel.closing)
}

pub(in crate::management) fn list(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (view, covers) = (engine.view(), call.scope(engine)?);
    let connections = view
        .open_connections()
        .filter(|(_, connection)| covers(connection.vhost));
    Ok(Answer::Many(
        connections
            .map(|(_, connection)| describe(view, call, connection))
            .collect(),
    ))
}

pub(in crate::management) fn show(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let view = engine.view();
    Ok(Answer::One(describe(view, call, find(view, call)?.1)))
}

pub(in crate::management) fn close(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (id, connection) = find(engine.view(), call)?;
    if *connection.user != call.caller.name {
        call.caller.require_administrator()?;
    }
    engine.force_close(
        id,
        call.header("x-reason")
            .unwrap_or("Closed via management plugin"),
    );
    Ok(Answer::Done)
}

pub(in crate::management) fn channels(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (view, covers) = (engine.view(), call.scope(engine)?);
    let only = call.has("name").then(|| find(view, call)).transpose()?;
    let channels = open_channels(view).filter(|channel| {
        covers(channel.vhost) && only.is_none_or(|(id, _)| id == channel.connection)
    });
    Ok(Answer::Many(
        channels
            .map(|channel| describe_channel(view, call, channel))
            .collect(),
    ))
}

pub(in crate::management) fn channel(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let view = engine.view();
    let channel = open_channels(view)
        .find(|channel| channel_name(view, call, channel) == call.segment("name"));
    let channel = channel.ok_or(Refusal::Missing)?;
    let details = consumer_details(view, call, channel.consumers.values());
    Ok(Answer::One(merged(
        describe_channel(view, call, channel),
        details,
    )))
}

pub(in crate::management) fn consumers(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (view, covers) = (engine.view(), call.scope(engine)?);
    let queues = view.queues.values().filter(|queue| covers(queue.vhost));
    let ids = queues.flat_map(|queue| &queue.roster.members);
    Ok(Answer::Many(
        ids.map(|id| describe_consumer(view, call, *id)).collect(),
    ))
}
