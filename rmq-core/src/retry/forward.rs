//! Takes delayed messages to their destinations when they are due, and parks those that have none.
//!
//! One process in a virtual host does this at a time. Whatever it does not deal with, the broker
//! forwards instead.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};

use super::{Failure, Fate, Placement, Reason, Unplaced};
use crate::amqp::{CallError, Channel, Delivery, Link, Route, Settlement, spell};
use crate::client::{Client, Outgoing, SendError};
use crate::message::propagated::logged;
use crate::message::{Envelope, Message, names};
use crate::support::backoff::Backoff;
use crate::topology::Class;
use crate::topology::delay::{self, READY};

/// For each class.
const PREFETCH: u16 = 128;
/// An account that may not forward asks again after this long.
const AFTER_REFUSAL: Duration = Duration::from_hours(1);
/// The time that a stopping process has for the messages that it holds.
const PARTING: Duration = Duration::from_secs(2);

pub(crate) async fn forward_due_messages(client: Arc<Client>) {
    let (delays, mut backoff) = (&client.delays, Backoff::new());
    let stop = &delays.stop_forwarding;
    delays.start_forwarding.cancelled().await;
    while let Some(Some(link)) = stop.run_until_cancelled(client.consuming.link()).await {
        match stop.run_until_cancelled(subscribe(&client, &link)).await {
            Some(Ok(channel)) => {
                backoff = Backoff::new();
                (delays.forwarding.track_future(serve(&client, &channel))).await;
            }
            Some(Err(CallError::Refused(_, why))) => {
                tracing::debug!("this process does not forward delayed messages: {why}");
                sleep(AFTER_REFUSAL).await;
            }
            _ => {}
        }
        backoff.pause().await;
    }
}

async fn subscribe(client: &Client, link: &Arc<Link>) -> Result<Channel, CallError> {
    let mut topology = client.publisher.topology.empty_part();
    delay::add_ready_queues(&mut topology).map_err(CallError::Lost)?;
    topology.declare(link).await?;
    let channel = link.channel().await?;
    channel.qos(PREFETCH).await?;
    for class in Class::ALL {
        channel.consume(&delay::ready_queue(class)).await?;
    }
    Ok(channel)
}

async fn serve(client: &Client, channel: &Channel) {
    let mut held = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            () = client.delays.stop_forwarding.cancelled() => break,
            Some(settlement) = held.next() => channel.settle([settlement]),
            delivery = channel.next_delivery() => match delivery {
                Ok(delivery) => held.push(settle(client, delivery, channel.frame_max())),
                Err(_) => break,
            },
        }
    }
    let finish = async {
        while let Some(settlement) = held.next().await {
            channel.settle([settlement]);
        }
        channel.close().await;
    };
    if channel.is_open() {
        let _ = timeout(PARTING, finish).await;
    }
}

async fn settle(client: &Client, delivery: Delivery, frame_max: usize) -> Settlement {
    let (tag, mut backoff) = (delivery.tag, Backoff::new());
    let message = Message::received(delivery.body, delivery.properties);
    loop {
        match forward(client, &message, frame_max).await {
            Ok(()) => return Settlement::Ack(tag),
            Err(Unplaced::Send(error)) if error.is_outage() => backoff.pause().await,
            Err(Unplaced::Declare(CallError::Lost(_))) => backoff.pause().await,
            // A queue is full, or this account may not send there. The broker keeps trying.
            Err(_) => return Settlement::Reject(tag),
        }
    }
}

async fn forward(client: &Client, due: &Message, frame_max: usize) -> Result<(), Unplaced> {
    let (exchange, key) = delay::destination(due).unwrap_or_default();
    let mut message = without_its_way(due, &[]);
    if let Some(keys) = due.header(names::DELAY_BCC) {
        message = message.with_header(names::BCC, keys);
    }
    let outgoing = Outgoing::new(exchange.into(), key.into(), message);
    let sent = match time_left(due) {
        Some(left) => client.publish_delayed(outgoing, left).await,
        None => {
            let deadline = Instant::now() + client.settings.send_timeout;
            (client.outcome(&client.publisher.submit(outgoing, deadline).await?)).await
        }
    };
    let Err(SendError::Unroutable(why) | SendError::Invalid(why)) = sent else {
        return Ok(sent?);
    };
    let orphan = without_its_way(due, &[names::DELAY_EXCHANGE, names::DELAY_KEY]);
    let route = Route::new(exchange.as_bytes(), key.as_bytes());
    let envelope = Envelope::new(orphan.clone(), READY.into(), route, false);
    let failure = ("delayed sends", &Failure::new(None, &why));
    let fate = Fate::Dead(Reason::Unroutable);
    let mut letter = Placement::of_failure(&envelope, &orphan, failure, fate, frame_max);
    letter.place(client, true).await?;
    let (message_id, dead) = (due.message_id(), &letter.queue.name);
    tracing::warn!(
        message_id,
        headers = logged(&client.settings.propagate, due),
        "a delayed message is due, but {why}; parked in {dead}"
    );
    Ok(())
}

fn without_its_way(message: &Message, kept: &[&str]) -> Message {
    let mut table = message.table();
    table.retain(|name| {
        let name = &*spell(name);
        let is_count = [names::DELIVERY_COUNT, names::ACQUIRED_COUNT].contains(&name);
        kept.contains(&name) || !is_count && !names::describes_dead_lettering(name)
    });
    message.clone().with_table(&table)
}

/// Under a `delivery-limit` policy, renewing a delay queue's lease can push a message out early.
/// Only then are two machines' clocks compared.
fn time_left(message: &Message) -> Option<Duration> {
    let until = message.header(names::DELAY_UNTIL)?.as_i64()?;
    let left = Duration::from_secs(until.try_into().ok()?)
        .checked_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?)?;
    let deaths = message.header(names::DEATHS)?.to_json();
    let mut deaths = deaths.as_array()?.iter();
    (deaths.any(|death| death["reason"] == "delivery_limit")).then_some(left)
}
