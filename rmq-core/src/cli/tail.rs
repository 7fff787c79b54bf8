//! `rmq tail`: prints copies of what passes through an exchange, from a queue of its own.

use std::num::NonZeroU64;

use chrono::{Local, Utc};
use serde_json::json;

use super::arguments::Tail;
use super::describe::{self, Record};
use super::failure::Failure;
use super::output::{note, print, print_json};
use crate::admin::report::timestamp;
use crate::amqp::{CallError, Delivery};
use crate::client::Client;
use crate::message::{Message, unique_id};
use crate::support::text::Printable;
use crate::topology::{Binding, Queue, Topology, exchange_exists};

/// A reader that falls further behind loses the oldest copies, rather than fill the broker.
const MOST_WAITING: i32 = 10_000;
const MOST_WAITING_BYTES: i32 = 64 << 20;
const PREFETCH: u16 = 16;

pub(super) async fn run(client: &Client, command: Tail, json: bool) -> Result<(), Failure> {
    let Tail { exchange, key, .. } = &command;
    let link = client.consuming.current().ok_or_else(CallError::lost)?;
    exchange_exists(&link, exchange).await?;
    let name = format!("rmq.tail.{}", unique_id());
    let queue = (Queue::new(&name).private())
        .argument("x-max-length", MOST_WAITING)
        .argument("x-max-length-bytes", MOST_WAITING_BYTES);
    let binding = Binding::queue(&name).to(exchange).key(key);
    let topology = Topology::default().with_private_queue(&name, &queue, &[binding]);
    topology.declare(&link).await?;

    let channel = link.channel().await?;
    channel.qos(PREFETCH).await?;
    channel.consume(&name).await?;
    note(&format!(
        "Watching {exchange} [{key}]. Meanwhile a sender is not told if no other queue takes \
         its message."
    ));
    for _ in 0..command.limit.map_or(u64::MAX, NonZeroU64::get) {
        let delivery = channel.next_delivery().await?;
        channel.ack(delivery.tag);
        show(delivery, json)?;
    }
    channel.close().await;
    Ok(())
}

fn show(delivery: Delivery, json: bool) -> Result<(), Failure> {
    let message = Message::received(delivery.body, delivery.properties);
    let key = delivery.route.routing_key.as_str();
    if json {
        let about = json!({
            "id": message.message_id(),
            "exchange": delivery.route.exchange,
            "routing_key": key,
            "seen_at": timestamp(Utc::now()),
        });
        return print_json(&Record::new(about, &message));
    }
    let (time, body) = (Local::now().format("%T%.3f"), describe::body(&message));
    print(&format!("{time}  {}  {}", Printable(key), Printable(&body)))
}
