//! Publishing a message, and getting messages from a queue.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::{exchanges, node, queues};
use crate::engine::{Draft, Engine, Got};
use crate::management::call::{Answer, Call};
use crate::management::fields::text;
use crate::management::properties;
use crate::management::refusal::{Refusal, Result, bad, with_code};
use crate::model::ids::VhostId;
use crate::wire::ChannelRequest;

/// A get stops early at either of these.
const MAX_GOT: usize = 50_000;
const MAX_GOT_BYTES: usize = 64 << 20;
const ACK_MODES: &str =
    "ack_requeue_true, ack_requeue_false, reject_requeue_true, reject_requeue_false";

/// The virtual host of the exchange that is published to.
pub(super) fn vhost_of_exchange(engine: &Engine, call: &Call) -> Result<VhostId> {
    let vhost = call.target_vhost(engine)?;
    exchanges::find(engine, call).map_err(|_| Refusal::NotFound("exchange_not_found"))?;
    Ok(vhost)
}

pub(in crate::management) fn publish(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (vhost, body) = (vhost_of_exchange(engine, call)?, call.body()?);
    body.require(&["routing_key", "properties", "payload", "payload_encoding"])?;
    let payload = body
        .text("payload")
        .map_err(|_| bad("payload_not_string"))?
        .unwrap_or_default();
    let payload = match body.text("payload_encoding")?.unwrap_or_default() {
        "string" => Cow::Borrowed(payload.as_bytes()),
        "base64" => {
            let digits = payload.replace(|c: char| c.is_ascii_whitespace(), "");
            BASE64_STANDARD
                .decode(digits)
                .map_err(|_| bad(json!(["not_base64", payload])))?
                .into()
        }
        other => return Err(bad(json!(["unsupported_encoding", other]))),
    };
    let draft = Draft {
        exchange: call.exchange("name"),
        routing_key: body.short("routing_key")?.unwrap_or_default(),
        properties: &properties::encode(body.object("properties")?)?,
        body: &payload,
    };
    node::require_no_alarm(engine)?;
    match engine
        .operator(vhost, &call.caller.name)
        .publish(&draft)
        .map_err(with_code)?
    {
        Some(routed) => Ok(Answer::One(json!({ "routed": routed }))),
        None => Err(bad(
            "rejected Unable to publish message. Check queue limits.",
        )),
    }
}

pub(in crate::management) fn get(engine: &mut Engine, call: &Call) -> Result<Answer> {
    let (vhost, body) = (call.target_vhost(engine)?, call.body()?);
    queues::find(engine, call).map_err(|_| Refusal::NotFound("queue_not_found"))?;
    body.require(&["ackmode", "count", "encoding"])?;
    let settlement: fn(u64) -> Option<ChannelRequest<'static>> =
        match body.text("ackmode")?.unwrap_or_default() {
            // Closing the channel requeues them.
            "ack_requeue_true" => |_| None,
            "ack_requeue_false" => |tag| {
                Some(ChannelRequest::Ack {
                    tag,
                    multiple: false,
                })
            },
            "reject_requeue_true" => |tag| Some(reject(tag, true)),
            "reject_requeue_false" => |tag| Some(reject(tag, false)),
            other => {
                return Err(bad(format!(
                    "Invalid ackmode value: {other}. Valid values are: {ACK_MODES}"
                )));
            }
        };
    let may_be_text = match body.text("encoding")? {
        Some("auto") => true,
        Some("base64") => false,
        _ => return Err(bad("Unsupported encoding. Please use auto or base64.")),
    };
    let count = body.count("count")?.unwrap_or_default().min(MAX_GOT);
    let longest = body.count("truncate")?.unwrap_or(usize::MAX);

    let mut operator = engine.operator(vhost, &call.caller.name);
    let (mut all, mut bytes) = (Vec::new(), 0);
    while all.len() < count
        && bytes < MAX_GOT_BYTES
        && let Some(got) = operator.get(call.segment("name")).map_err(with_code)?
    {
        bytes += got.properties.len() + got.message.body.len();
        all.push(got);
    }
    for request in all.iter().filter_map(|got| settlement(got.tag)) {
        operator.request(request).map_err(with_code)?;
    }
    Ok(Answer::One(
        all.iter()
            .map(|got| describe(got, may_be_text, longest))
            .collect(),
    ))
}

fn reject(tag: u64, requeue: bool) -> ChannelRequest<'static> {
    ChannelRequest::Nack {
        tag,
        multiple: false,
        requeue,
    }
}

fn describe(got: &Got, may_be_text: bool, longest: usize) -> Value {
    let message = &got.message;
    let shown = &message.body[..longest.min(message.body.len())];
    let (payload, encoding) = match str::from_utf8(shown) {
        Ok(text) if may_be_text => (text.to_owned(), "string"),
        _ => (BASE64_STANDARD.encode(shown), "base64"),
    };
    json!({
        "exchange": &*message.exchange,
        "routing_key": text(&message.keys.first),
        "redelivered": got.redelivered,
        "message_count": got.remaining,
        "properties": properties::decode(&got.properties),
        "payload_bytes": message.body.len(),
        "payload": payload,
        "payload_encoding": encoding,
    })
}
