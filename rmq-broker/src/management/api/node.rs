//! The broker as a whole: the overview, health checks, and the policies that it does not have.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{NODE, merged, queues};
use crate::engine::{Engine, RABBITMQ_VERSION};
use crate::management::call::{Answer, Call};
use crate::management::refusal::{Refusal, Result, bad};

pub(in crate::management) fn versions() -> Value {
    json!({ "rabbitmq_version": RABBITMQ_VERSION, "product_name": "RabbitMQ", "product_version": RABBITMQ_VERSION })
}

pub(in crate::management) fn overview(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let view = engine.view();
    let types = ["direct", "fanout", "headers", "topic"]
        .map(|name| json!({ "name": name, "enabled": true }));
    let overview = json!({
        "management_version": RABBITMQ_VERSION,
        "rmq_broker_version": env!("CARGO_PKG_VERSION"),
        "cluster_name": "rmq-broker",
        "node": NODE,
        "rates_mode": "none",
        "exchange_types": types,
        "queue_totals": queues::depths(view.queues.values()),
        "object_totals": {
            "connections": view.open_connections().count(),
            "channels": view.channels.values().filter(|channel| !channel.closing).count(),
            "exchanges": view.exchanges.len(),
            "queues": view.queues.len(),
            "consumers": view.consumers.values().filter(|consumer| !consumer.cancelled).count(),
        },
        "listeners": [{ "node": NODE, "protocol": "amqp", "ip_address": call.amqp.ip(), "port": call.amqp.port() }],
    });
    Ok(Answer::One(merged(overview, versions())))
}

pub(in crate::management) fn list(engine: &mut Engine, _: &Call) -> Result<Answer> {
    Ok(Answer::Many(vec![json!({
        "name": NODE,
        "type": "ram",
        "running": true,
        "mem_used": engine.memory_used(),
        "mem_alarm": engine.is_alarmed(),
    })]))
}

pub(super) fn require_no_alarm(engine: &Engine) -> Result<()> {
    if engine.is_alarmed() {
        let reason = "a memory alarm is in effect, and publishers are blocked".to_owned();
        return Err(Refusal::Other(
            StatusCode::SERVICE_UNAVAILABLE,
            "service_unavailable",
            reason,
        ));
    }
    Ok(())
}

pub(in crate::management) fn alarms(engine: &mut Engine, _: &Call) -> Result<Answer> {
    require_no_alarm(engine).map(|()| Answer::One(json!({ "status": "ok" })))
}

pub(in crate::management) fn aliveness(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.vhost(engine)?;
    alarms(engine, call)
}

pub(in crate::management) fn no_policies(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.scope(engine).map(|_| Answer::Many(Vec::new()))
}

pub(in crate::management) fn change_policy(_: &mut Engine, _: &Call) -> Result<Answer> {
    Err(bad(
        "rmq-broker has no policies; declare the queue or exchange with arguments instead",
    ))
}
