//! Republishes what a queue gives up on: at most once, or keeping each message until its
//! targets have taken it.

use std::sync::Arc;
use std::time::Duration;

use super::{Engine, Followup};
use crate::model::arguments::DeadLettering;
use crate::model::backlog::Entry;
use crate::model::channel::Targets;
use crate::model::death::{self, Death, Reason};
use crate::model::ids::QueueId;
use crate::model::message::Message;
use crate::model::queue::{Held, Sender};
use crate::model::timers::Timer;
use crate::wire::Field;

/// RabbitMQ's `dead_letter_worker_publisher_confirm_timeout`.
const RETRY_INTERVAL: Duration = Duration::from_secs(180);
/// Its `dead_letter_worker_consumer_prefetch`: this many stuck messages hold up all the rest.
const MAX_STUCK: usize = 32;

impl Engine {
    /// With no dead-letter exchange, the message is dropped.
    pub(super) fn dead_letter(&mut self, id: QueueId, entry: &Entry, reason: Reason) {
        let Some(settings) = &self.queues[id].settings.dead_lettering else {
            return;
        };
        let old = &entry.message;
        if !reason.follows_delivery() && !old.deaths.is_empty() && old.cascade.is_spent() {
            return;
        }
        let message = Arc::new(self.record_death(id, settings, entry, reason));
        if settings.at_least_once {
            let held = &mut self.queues[id].held;
            held.bytes += message.body.len();
            held.letters.push_back(Held {
                message,
                taken_by: Vec::new(),
            });
            self.followups.push_back(Followup::Forward(id));
        } else {
            let targets = self.dead_letter_targets(id, &message);
            self.deliver_replies(&targets, &message);
            let offers = targets
                .queues
                .into_iter()
                .map(|to| Followup::Offer(to, message.clone()));
            self.followups.extend(offers);
        }
    }

    pub(super) fn offer_dead_letter(&mut self, id: QueueId, message: Arc<Message>) {
        self.offer(id, message, Sender::Forgetting);
    }

    /// The message as its next queue gets it: with its history, a new route and no TTL.
    fn record_death(
        &self,
        id: QueueId,
        to: &DeadLettering,
        entry: &Entry,
        reason: Reason,
    ) -> Message {
        let (old, queue) = (&entry.message, &self.queues[id].name);
        let death = Death {
            queue: queue.clone(),
            reason,
            count: 1,
            unix_seconds: self.now.as_secs(),
            exchange: old.exchange.clone(),
            keys: old.keys.visible(),
            ttl: old.ttl,
        };
        let deaths = death.after(&old.deaths);
        let history = death::encode(&deaths);
        let facts = [reason.name(), queue, &old.exchange].map(Field::text);
        let mut headers = vec![("x-death", Field::array(&history))];
        headers.extend(
            [
                "x-last-death-reason",
                "x-last-death-queue",
                "x-last-death-exchange",
            ]
            .into_iter()
            .zip(facts),
        );
        if old.deaths.is_empty() {
            headers.extend(
                [
                    "x-first-death-reason",
                    "x-first-death-queue",
                    "x-first-death-exchange",
                ]
                .into_iter()
                .zip(facts),
            );
        }

        let mut properties = old.read_properties();
        properties.set_expiration(None);
        let keys = match &to.routing_key {
            Some(key) => old.keys.replaced_by(key.clone()),
            None => old.keys.clone(),
        };
        let exchange = String::from_utf8_lossy(&to.exchange).into();
        let mut message = Message::new(
            exchange,
            keys,
            &properties,
            &headers,
            old.body.clone(),
            &self.memory,
        );
        (message.deaths, message.failures) = (deaths, entry.failures);
        if !reason.follows_delivery() {
            message.cascade = old.cascade.share();
        }
        message
    }

    fn dead_letter_targets(&self, from: QueueId, message: &Message) -> Targets {
        let exchange = self.vhosts[self.queues[from].vhost]
            .exchanges
            .get(&message.exchange);
        let mut targets = exchange
            .map(|id| self.route(*id, message))
            .unwrap_or_default();
        if message.cascade.add(targets.queues.len()) {
            tracing::warn!(
                queue = ?self.queues[from].name,
                exchange = ?message.exchange,
                "one message has become too many dead letters; those that die again are dropped"
            );
        }
        targets
            .queues
            .retain(|id| !death::is_cycle(&message.deaths, &self.queues[*id].name));
        targets
    }

    pub(super) fn retry_held(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        queue.held.stuck = 0;
        self.timers
            .set(&mut queue.retry_timer, Timer::DeadLetterRetry(id), None);
        self.forward_held(id);
    }

    /// Tries the held messages that are not waiting for a retry.
    pub(super) fn forward_held(&mut self, id: QueueId) {
        if !self.queues.contains_key(id) {
            return;
        }
        while let held = &mut self.queues[id].held
            && held.stuck < MAX_STUCK
            && let Some(mut letter) = held.letters.remove(held.stuck)
        {
            let placed = self.place(id, &mut letter);
            let held = &mut self.queues[id].held;
            if placed {
                held.bytes -= letter.message.body.len();
            } else {
                held.letters.insert(held.stuck, letter);
                held.stuck += 1;
            }
        }
        let queue = &mut self.queues[id];
        if queue.held.stuck > 0 && !queue.retry_timer.is_set() {
            let at = self.now + RETRY_INTERVAL;
            self.timers
                .set(&mut queue.retry_timer, Timer::DeadLetterRetry(id), Some(at));
        }
        queue.signal_publishers();
    }

    /// Says whether the message now rests in at least one queue, and none is still to take it.
    fn place(&mut self, from: QueueId, letter: &mut Held) -> bool {
        let targets = self.dead_letter_targets(from, &letter.message);
        self.deliver_replies(&targets, &letter.message);
        let mut all_taken = true;
        for &queue in &targets.queues {
            if letter.taken_by.contains(&queue) {
                continue;
            }
            match self.offer(queue, letter.message.clone(), Sender::Insisting) {
                true => letter.taken_by.push(queue),
                false => all_taken = false,
            }
        }
        all_taken && !(targets.is_empty() && letter.taken_by.is_empty())
    }
}
