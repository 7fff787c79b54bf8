//! Runs a job on one replica, using nothing but a queue with a single active consumer.
//!
//! The queue is a log of claims, each to one tick. A replica runs a tick only after its claim
//! has come back to it as the first for that number. Only the active consumer gets anything
//! back, so one that is cut off stops by itself, and no tick runs twice. The active replica
//! leaves the newest claim unacked: when it dies, that claim tells the next where to go on.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::StreamExt;
use lapin::{Channel, Consumer};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::plan::Trigger;
use super::runner::{Runner, next_multiple};
use crate::backoff::Backoff;
use crate::connection::{CallError, Link};
use crate::message::{Format, PERSISTENT, unique_id};
use crate::publisher::Outgoing;
use crate::topology::{Queue, Topology};

/// The held claim is replaced this often, well within RabbitMQ's consumer timeout.
const RENEWAL: Duration = Duration::from_secs(5 * 60);

/// Claim 0 stands for no tick: it only lets a first replica see that it is the active one.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Claim {
    tick: u64,
    /// When the tick was due, in microseconds since 1970.
    due: i64,
    replica: String,
}

impl Runner {
    pub(super) async fn follow_as_singleton(&self, queue: &Queue, stop: &CancellationToken) {
        let (mut backoff, mut logged) = (Backoff::new(), String::new());
        let connector = &self.services.rabbit.client().consuming;
        while let Some(Some(link)) = stop.run_until_cancelled(connector.link()).await {
            let why = match stop.run_until_cancelled(self.subscribe(&link, queue)).await {
                Some(Ok((channel, consumer))) => {
                    backoff = Backoff::new();
                    let why = self
                        .contend(&link, &channel, consumer, &queue.name, stop)
                        .await;
                    link.close_channel(&channel).await;
                    why
                }
                subscribed => subscribed.and_then(Result::err),
            };
            if let Some(why) = why.map(|why| why.to_string()).filter(|why| *why != logged) {
                tracing::warn!(job = self.plan.id, "the singleton needs the {queue}: {why}");
                logged = why;
            }
            stop.run_until_cancelled(backoff.pause()).await;
        }
    }

    async fn subscribe(
        &self,
        link: &Link,
        queue: &Queue,
    ) -> Result<(Channel, Consumer), CallError> {
        if self.services.rabbit.client().settings.declare {
            Topology::of_queue(queue.clone()).declare(link).await?;
        }
        let channel = link.channel().await?;
        let (name, options, arguments) = (
            queue.name.as_str().into(),
            Default::default(),
            Default::default(),
        );
        let consumer = link
            .call(channel.basic_consume(name, "".into(), options, arguments))
            .await?;
        Ok((channel, consumer))
    }

    /// Takes part until `stop`, or until the log is lost, and then says why. A run that has begun
    /// is finished in either case.
    async fn contend(
        &self,
        link: &Link,
        channel: &Channel,
        consumer: Consumer,
        queue: &str,
        stop: &CancellationToken,
    ) -> Option<CallError> {
        let (newest, halt) = (watch::Sender::new(None), stop.child_token());
        let mut lost = None;
        let read = async {
            lost = self
                .read_log(link, channel, consumer, queue, &newest)
                .await
                .err();
            halt.cancel();
            std::future::pending().await
        };
        tokio::select! {
            () = read => {}
            _ = self.claim_ticks(queue, newest.subscribe(), &halt) => {}
        }
        lost
    }

    /// Keeps `newest` at the first claim to the highest tick, and acks all but one such claim.
    async fn read_log(
        &self,
        link: &Link,
        channel: &Channel,
        mut consumer: Consumer,
        queue: &str,
        newest: &watch::Sender<Option<Claim>>,
    ) -> Result<(), CallError> {
        let (mut held, mut renewal) = (None, tokio::time::interval(RENEWAL));
        loop {
            let known = newest.borrow().clone();
            let delivery = tokio::select! {
                delivery = consumer.next() => delivery.ok_or_else(CallError::lost)??,
                _ = renewal.tick() => {
                    self.publish(queue, &known.unwrap_or_default()).await.map_err(CallError::Lost)?;
                    continue;
                }
            };
            let claim: Claim = serde_json::from_slice(&delivery.data).unwrap_or_default();
            let spare = match known {
                Some(known) if claim.tick < known.tick => Some(delivery.delivery_tag),
                Some(known) if claim.tick == known.tick => held.replace(delivery.delivery_tag),
                _ => {
                    if newest.send_replace(Some(claim)).is_none() {
                        tracing::info!(job = self.plan.id, "this replica now runs the singleton");
                    }
                    held.replace(delivery.delivery_tag)
                }
            };
            if let Some(tag) = spare {
                link.call(channel.basic_ack(tag, Default::default()))
                    .await?;
            }
        }
    }

    async fn claim_ticks(
        &self,
        queue: &str,
        mut newest: watch::Receiver<Option<Claim>>,
        halt: &CancellationToken,
    ) -> Option<()> {
        let (replica, mut ended, mut backoff) = (unique_id(), DateTime::UNIX_EPOCH, Backoff::new());
        loop {
            let claim = async {
                let last = newest.wait_for(Option::is_some).await.ok()?.clone()?;
                let due = self.due_after(&last, ended)?;
                tokio::select! {
                    () = self.until(due) => {}
                    _ = newest.changed() => return Some(None),
                }
                let (tick, due) = (last.tick.saturating_add(1), due.timestamp_micros());
                if self
                    .publish(
                        queue,
                        &Claim {
                            tick,
                            due,
                            replica: replica.clone(),
                        },
                    )
                    .await
                    .is_err()
                {
                    backoff.pause().await;
                    return Some(None);
                }
                let decided =
                    newest.wait_for(|claim| claim.as_ref().is_some_and(|c| c.tick >= tick));
                let winner = decided.await.ok()?.clone()?;
                Some((winner.tick == tick && winner.replica == replica).then_some(tick))
            };
            if let Some(tick) = halt.run_until_cancelled(claim).await?? {
                let _ = self.run(Some(tick)).await;
                ended = Utc::now();
            }
        }
    }

    /// When the tick after `last` is due, given when this replica's own last run `ended`.
    fn due_after(&self, last: &Claim, ended: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let now = Utc::now();
        let last_due = DateTime::from_timestamp_micros(last.due).unwrap_or(now);
        match &self.plan.trigger {
            Trigger::Cron(cron, _) => cron.next_after(now.max(last_due)),
            _ if last.tick == 0 => Some(now),
            Trigger::Rate(period) => Some(
                last_due + next_multiple((now - last_due).to_std().unwrap_or_default(), *period),
            ),
            Trigger::Delay(delay) => Some(now.max(last_due.max(ended) + *delay)),
            Trigger::Disabled => None,
        }
    }

    async fn publish(&self, queue: &str, claim: &Claim) -> Result<(), String> {
        let mut message = Format::default().encode(claim)?;
        *message.properties = message.properties.with_delivery_mode(PERSISTENT);
        let publisher = &self.services.rabbit.client().publisher;
        publisher
            .publish(Outgoing::to_queue(queue, message))
            .await
            .map_err(|error| error.to_string())
    }
}
