//! Keeps an `expires` policy from deleting rmq's queues, with their messages, while a service runs.
//!
//! Only a consumer or a get renews a quorum queue's lease. A get takes a message if there is one,
//! and giving it back counts as a delivery, towards a limit that a policy may have set unseen.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::lock::{Attempt, Lock};
use crate::amqp::{CallError, Channel, Link, Settlement};
use crate::client::Client;
use crate::message::{Message, names};
use crate::retry::Placement;
use crate::support::sync::lock;
use crate::topology::{Class, Form, Role, dead_queue_name, delay, exchange_exists};

/// A dead queue within both of these is renewed whole, and so keeps its order.
const MOST_LETTERS: u32 = 256;
const MOST_BYTES: usize = 4 << 20;
/// A queue without rmq's safeguards allows 20, and every replica must look once to see the count.
const MOST_RETURNS: i64 = 4;

pub(crate) async fn keep(client: &Client) {
    let mut knows_ladder = !client.settings.declare;
    loop {
        tokio::time::sleep(client.settings.heartbeat).await;
        let Some(link) = client.consuming.current() else {
            continue;
        };
        knows_ladder = knows_ladder || lease_ladder(client, &link).await.is_ok();
        let leases = lock(&client.leases).clone();
        for (queue, _) in leases.into_iter().filter(|(_, at)| *at <= Instant::now()) {
            let renewed = renew(client, &link, &queue).await;
            let mut leases = lock(&client.leases);
            match renewed {
                Ok(rest) => drop(leases.insert(queue, Instant::now() + rest)),
                Err(CallError::Lost(why)) if !why.starts_with("NOT_IMPLEMENTED") => {}
                // It is missing, or not one that can be renewed. The next use brings it back here.
                Err(_) => drop(leases.remove(&queue)),
            }
        }
    }
}

/// Takes on the delay queues that earlier processes may have filled.
async fn lease_ladder(client: &Client, link: &Arc<Link>) -> Result<(), CallError> {
    for level in 0..u32::BITS {
        match exchange_exists(link, &delay::level_exchange(level)).await {
            Err(CallError::Refused(..)) => break,
            found => found?,
        }
        (Class::ALL.into_iter()).for_each(|class| client.lease(delay::level_queue(level, class)));
        client.lease(dead_queue_name(delay::READY));
    }
    Ok(())
}

/// Gives how long the queue is then to be left alone.
async fn renew(client: &Client, link: &Arc<Link>, queue: &str) -> Result<Duration, CallError> {
    let channel = link.channel().await?;
    let mut rest = Duration::ZERO;
    match (Role::of(queue), channel.inspect(queue).await?) {
        (Some(Role::Wait(wait) | Role::Delay(wait)), (_, 0)) => {
            if let Some((head, _)) = channel.get(queue).await? {
                channel.settle([Settlement::Requeue(head.tag)]);
                let head = Message::received(head.body, head.properties);
                // Past the limit, its wait would end early.
                if is_near_a_limit(client, queue, &head) {
                    rest = wait;
                }
            }
        }
        (Some(Role::Dead), _) if client.publisher.connector.trouble().is_some() => {}
        (Some(Role::Dead), (0, 0)) => renew_letters(client, &channel, queue).await?,
        (Some(Role::Dead), (_, 0)) => match Lock::attempt(link, queue).await? {
            Attempt::Won(lock) => {
                let renewed = renew_letters(client, &channel, queue).await;
                lock.release().await;
                renewed?;
            }
            Attempt::Forbidden => renew_letters(client, &channel, queue).await?,
            Attempt::Taken => {}
        },
        _ => {}
    }
    channel.close().await;
    Ok(rest)
}

/// A letter that was given back could be dropped for that, so each is sent to the queue anew.
async fn renew_letters(client: &Client, channel: &Channel, queue: &str) -> Result<(), CallError> {
    let (mut letters, mut bytes) = (Vec::new(), 0);
    while let Some((letter, more)) = channel.get(queue).await? {
        bytes += letter.body.len();
        letters.push((
            letter.tag,
            Message::received(letter.body, letter.properties),
        ));
        let count = letters.len() as u32 + more;
        if more == 0 || count > MOST_LETTERS || bytes / letters.len() * count as usize > MOST_BYTES
        {
            break;
        }
    }
    let renew =
        |letter| Placement::renew_letter(queue, letter, &client.publisher, channel.frame_max());
    let renewed = join_all(letters.iter().map(|(_, letter)| renew(letter))).await;
    let (mut acks, mut is_worn) = (Vec::new(), false);
    for ((tag, letter), is_renewed) in letters.iter().zip(renewed) {
        acks.extend(is_renewed.then_some(Settlement::Ack(*tag)));
        is_worn |= !is_renewed && is_near_a_limit(client, queue, letter);
    }
    if !acks.is_empty() {
        // The channel is about to close, and would forget acks that were sent singly.
        channel.select_transactions().await?;
        channel.settle(acks);
        channel.commit().await?;
    }
    if is_worn {
        let why = format!("{queue:?} does not take its letters anew");
        tracing::warn!("{why}; it is left alone, so an `expires` policy could delete it");
        return Err(CallError::Refused(CallError::PRECONDITION_FAILED, why));
    }
    Ok(())
}

/// Whether giving a message back again and again could have the queue drop it.
fn is_near_a_limit(client: &Client, queue: &str, message: &Message) -> bool {
    let returns = (message.header(names::DELIVERY_COUNT)).and_then(|count| count.as_i64());
    returns >= Some(MOST_RETURNS) && client.publisher.topology.form(queue) != Some(Form::Guarded)
}
