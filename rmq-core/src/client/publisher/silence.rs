//! Keeps a destination that does not confirm from stalling the others.
//!
//! RabbitMQ's flow control is for a whole connection: after a few hundred messages to a silent
//! queue, it reads nothing more. When a channel answers neither publishes nor a ping, sending goes
//! on over a fresh connection. The old one stays with the destination of the oldest unconfirmed
//! message, and sends to that wait apart until it answers.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::flight::Flight;
use super::{Outgoing, Publisher};
use crate::amqp::{Channel, Event};
use crate::support::sync::lock;

/// How long a channel may go without a confirm, and then without answering a ping.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
/// Each has a connection.
const MOST_SILENT: usize = 8;
/// One queue may be bound by any number of keys. From this many on, their exchange counts as one.
const MOST_KEYS: usize = 3;

#[derive(Clone)]
pub(super) struct Silent {
    exchange: String,
    /// `None` for all of the exchange.
    routing_key: Option<String>,
    pub(super) answered: CancellationToken,
}

impl Silent {
    pub(super) fn has(&self, outgoing: &Outgoing) -> bool {
        self.exchange == outgoing.exchange
            && (self.routing_key.as_ref()).is_none_or(|key| *key == outgoing.routing_key)
    }

    /// Collects the confirms that the old channel still owes, if it ever answers.
    pub(super) async fn await_answer(
        self,
        publisher: &Publisher,
        channel: &Channel,
        mut flight: Flight,
    ) {
        let _answered = self.answered.drop_guard();
        flight.give_up_room();
        let confirms = async {
            let mut events = VecDeque::new();
            while !flight.is_empty() && channel.wait().await.is_ok() {
                channel.take_events(&mut events);
                for event in events.drain(..) {
                    match event {
                        Event::Confirm { tag, multiple, ack } => {
                            flight.confirm(tag, multiple, ack, Instant::now())
                        }
                        Event::Return(returned) => flight.mark_returned(&returned),
                        Event::Deliver(reply) => publisher.replies.deliver(reply),
                        _ => {}
                    }
                }
            }
        };
        let gives_up = async {
            let _ = channel.ping().await;
            sleep(publisher.send_timeout).await;
        };
        tokio::select! {
            () = confirms => {}
            () = gives_up => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Silence {
    /// For each lane that is pinging, the link and when its oldest message was published.
    doubts: Mutex<Vec<Arc<(u64, Instant)>>>,
    silent: Mutex<Vec<Silent>>,
}

/// A lane's doubt of its channel, until this is dropped.
pub(super) struct Doubt(Arc<(u64, Instant)>);

impl Silence {
    pub(super) fn doubt(&self, link: u64, oldest: Instant) -> Doubt {
        let (doubt, mut doubts) = (Arc::new((link, oldest)), lock(&self.doubts));
        doubts.retain(|doubt| Arc::strong_count(doubt) > 1);
        doubts.push(doubt.clone());
        Doubt(doubt)
    }

    pub(super) fn has_room(&self) -> bool {
        self.all().len() < MOST_SILENT
    }

    /// The link has been replaced. If no other lane has an older message on it than `oldest`, sets
    /// its destination apart.
    pub(super) fn blame(&self, Doubt(own): &Doubt, oldest: &Outgoing) -> Option<Silent> {
        let mut doubts = lock(&self.doubts);
        let is_older = |other: &Arc<(u64, Instant)>| {
            other.0 == own.0 && other.1 < own.1 && Arc::strong_count(other) > 1
        };
        if doubts.iter().any(is_older) || !doubts.iter().any(|other| Arc::ptr_eq(other, own)) {
            return None;
        }
        // The other lanes of that link are innocent, whenever they ask.
        doubts.retain(|other| other.0 != own.0);
        let Outgoing {
            exchange,
            routing_key,
            ..
        } = oldest;
        let keys = self
            .all()
            .iter()
            .filter(|other| other.exchange == *exchange)
            .count();
        let silent = Silent {
            exchange: exchange.clone(),
            routing_key: (exchange.is_empty() || keys < MOST_KEYS).then(|| routing_key.clone()),
            answered: CancellationToken::new(),
        };
        tracing::warn!(
            "{}; sending goes on over a fresh connection",
            describe(&silent)
        );
        lock(&self.silent).push(silent.clone());
        Some(silent)
    }

    /// Each silent destination in words, or only those that have this message.
    pub(super) fn report(&self, of: Option<&Outgoing>) -> Vec<String> {
        let all = self.all().into_iter();
        let wanted = all.filter(|silent| of.is_none_or(|outgoing| silent.has(outgoing)));
        wanted.map(|silent| describe(&silent)).collect()
    }

    fn all(&self) -> Vec<Silent> {
        let mut silent = lock(&self.silent);
        silent.retain(|silent| !silent.answered.is_cancelled());
        silent.clone()
    }
}

fn describe(
    Silent {
        exchange,
        routing_key,
        ..
    }: &Silent,
) -> String {
    match (exchange.as_str(), routing_key) {
        ("", Some(queue)) => format!("the queue {queue:?} does not confirm"),
        (_, Some(key)) => {
            format!("a queue on the exchange {exchange:?}, by the key {key:?}, does not confirm")
        }
        (_, None) => format!("a queue on the exchange {exchange:?} does not confirm"),
    }
}
