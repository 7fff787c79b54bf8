//! Follows a scenario from the client's side, to find the delivery that an operation means, and
//! to leave out what has no single right outcome on RabbitMQ. Each such rule gives its reason.

use std::collections::{BTreeMap, BTreeSet};

use super::generate::Operation;
use super::stage::{Act, SEATS, Step};
use crate::client::Method;

#[derive(Clone, Copy, Default)]
struct Queue {
    is_quorum: bool,
    dead_letters: bool,
}

/// What a seat's channel has under way.
#[derive(Default)]
struct Seat {
    last_declared: String,
    /// The queue of each consumer.
    consumers: BTreeMap<String, String>,
    /// The tags that it has used, and whether that consumer acknowledges.
    tags: BTreeMap<String, bool>,
    unacked: Vec<i64>,
    /// The queues that it took from or, in a transaction, published to.
    touched: BTreeSet<String>,
    in_transaction: bool,
    /// What the open transaction holds. A quorum queue may act on the two in either order.
    uncommitted_quorum_publish: bool,
    uncommitted_settlement: bool,
}

#[derive(Default)]
pub struct Ledger {
    seats: [Seat; SEATS.len()],
    queues: BTreeMap<String, Queue>,
}

impl Seat {
    fn queue_of(&self, method: &Method) -> String {
        match method
            .values
            .get("queue")
            .unwrap_or_else(|| &method["key"])
            .text()
        {
            name if name.is_empty() => self.last_declared.clone(),
            name => name,
        }
    }
}

/// Whether it may reach queues beside the one that its key names.
fn copies(publish: &Method) -> bool {
    let headers = publish.values.get("headers");
    headers.is_some_and(|headers| headers.get("CC").or(headers.get("BCC")).is_some())
}

impl Ledger {
    pub fn queue_names(&self) -> Vec<String> {
        self.queues.keys().cloned().collect()
    }

    pub fn forget_queue(&mut self, name: &str) {
        self.queues.remove(name);
    }

    /// What to send for an operation, if anything.
    pub fn resolve(&self, operation: &Operation) -> Option<Act> {
        let seat = &self.seats[operation.seat];
        match (&operation.act, operation.nth_unacked) {
            (Act::Send(method), _) if !self.is_fair(seat, method) => None,
            (Act::Send(settle), Some(nth)) => {
                let tag = seat.unacked[nth.checked_rem(seat.unacked.len())?];
                Some(Act::Send(settle.clone().with("tag", tag)))
            }
            (act, _) => Some(act.clone()),
        }
    }

    fn is_fair(&self, seat: &Seat, method: &Method) -> bool {
        let queue = |name: &String| self.queues.get(name).copied().unwrap_or_default();
        // One ack, commit or close can reach several queues. They act on it in no fixed order,
        // which would show if one of them dead-letters into another.
        let stays_orderly = || {
            let name = seat.queue_of(method);
            let mut others = seat.touched.iter().filter(|other| **other != name);
            others.all(|other| !queue(other).dead_letters && !queue(&name).dead_letters)
        };
        match method.name {
            "basic.get" => stays_orderly(),
            "basic.publish" if seat.in_transaction => {
                let may_be_overtaken =
                    seat.uncommitted_settlement && queue(&seat.queue_of(method)).is_quorum;
                method["exchange"] == "".into()
                    && !copies(method)
                    && !may_be_overtaken
                    && stays_orderly()
            }
            "basic.ack" | "basic.nack" | "basic.reject" => !seat.uncommitted_quorum_publish,
            "basic.consume" => {
                let (name, tag) = (seat.queue_of(method), method["consumer"].text());
                // Deliveries from several queues reach one channel in no fixed order, and so do
                // those of a quorum queue to several consumers.
                let is_alone = seat
                    .consumers
                    .values()
                    .all(|other| *other == name && !queue(&name).is_quorum);
                // RabbitMQ credits a new consumer with the acks for an old one of the same tag.
                let is_new = !seat.tags.contains_key(&tag);
                seat.consumers.contains_key(&tag) || is_alone && is_new && stays_orderly()
            }
            // And it applies the acks for a deleted queue to a new one of the same name.
            "queue.declare" => {
                let name = method["queue"].text().replace(['\r', '\n'], "");
                self.queues.contains_key(&name)
                    || self.seats.iter().all(|seat| !seat.touched.contains(&name))
            }
            // This binding would outlast the scenario, and be there for the next.
            "exchange.bind" => !["exchange", "destination"]
                .iter()
                .all(|end| method[end].text().starts_with("amq.")),
            _ => true,
        }
    }

    /// RabbitMQ ends a connection's channels all at once, so what one of them gives up may or may
    /// not pass through another.
    pub fn is_left_to_chance(&self, step: &Step) -> bool {
        let siblings = self
            .seats
            .iter()
            .zip(SEATS)
            .filter(|(_, place)| place.0 == SEATS[step.seat].0);
        step.ends_connection()
            && siblings
                .filter(|(seat, _)| !seat.touched.is_empty())
                .count()
                > 1
    }

    pub fn note(&mut self, step: &Step) {
        if let Act::Send(sent) = &step.act
            && !step.ends_channel()
        {
            self.note_sent(step, sent);
        }
        let own = SEATS[step.seat];
        for (seat, place) in self.seats.iter_mut().zip(SEATS) {
            let lanes = step
                .seen
                .iter()
                .filter(|(lane, _)| (lane.0, lane.1) == place);
            for method in lanes.flat_map(|(_, methods)| methods) {
                let awaits_ack = match method.name {
                    "basic.deliver" => seat.tags.get(&method["consumer"].text()) == Some(&true),
                    "basic.get-ok" => matches!(&step.act, Act::Send(get) if !get.is_set("no-ack")),
                    _ => false,
                };
                if awaits_ack {
                    seat.unacked.push(method["tag"].number());
                } else if method.name == "basic.cancel" {
                    seat.consumers.remove(&method["consumer"].text());
                }
            }
            if step.ends_channel() && place == own || step.ends_connection() && place.0 == own.0 {
                *seat = Seat::default();
            }
        }
    }

    fn note_sent(&mut self, step: &Step, sent: &Method) {
        let seat = &mut self.seats[step.seat];
        // The broker's answer has the name that it made up or corrected.
        let named = |field: &str| {
            let answer = step
                .seen
                .values()
                .flatten()
                .find(|m| m.name == format!("{}-ok", sent.name));
            answer.unwrap_or(sent)[field]
                .text()
                .replace(['\r', '\n'], "")
        };
        match sent.name {
            "queue.declare" => {
                seat.last_declared = named("queue");
                self.queues.entry(named("queue")).or_insert(Queue {
                    is_quorum: sent["arguments"].get("x-queue-type") == Some(&"quorum".into()),
                    dead_letters: sent["arguments"].get("x-dead-letter-exchange").is_some(),
                });
            }
            "basic.consume" => {
                seat.touched.insert(seat.queue_of(sent));
                seat.tags.insert(named("consumer"), !sent.is_set("no-ack"));
                seat.consumers
                    .insert(named("consumer"), seat.queue_of(sent));
            }
            "basic.cancel" => {
                seat.consumers.remove(&sent["consumer"].text());
            }
            "basic.get" if step.saw("basic.get-ok") => {
                seat.touched.insert(seat.queue_of(sent));
            }
            "basic.publish" if seat.in_transaction => {
                let name = seat.queue_of(sent);
                seat.uncommitted_quorum_publish |=
                    self.queues.get(&name).is_some_and(|queue| queue.is_quorum);
                seat.touched.insert(name);
            }
            "tx.commit" | "tx.rollback" => {
                (seat.uncommitted_quorum_publish, seat.uncommitted_settlement) = (false, false);
            }
            "tx.select" => seat.in_transaction = true,
            "basic.recover" | "basic.recover-async" => seat.unacked.clear(),
            "basic.ack" | "basic.nack" | "basic.reject" => {
                seat.uncommitted_settlement = seat.in_transaction;
                let (tag, multiple) = (sent["tag"].number(), sent.is_set("multiple"));
                seat.unacked.retain(|other| {
                    if multiple {
                        tag != 0 && *other > tag
                    } else {
                        *other != tag
                    }
                });
            }
            _ => {}
        }
    }
}
