//! Runs a job on one replica, using nothing but a queue with a single active consumer.
//!
//! The queue is a log of claims, each to one tick. A replica runs a tick only after its claim
//! has come back to it as the first for that number. Only the active consumer gets anything
//! back, so one that is cut off stops by itself, and no tick runs twice. The active replica
//! leaves the newest claim unacked: when it dies, that claim tells the next where to go on.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::drift;
use super::plan::Trigger;
use super::runner::{Runner, next_multiple};
use crate::amqp::{CallError, Channel, Link};
use crate::client::Outgoing;
use crate::message::{Format, unique_id};
use crate::support::backoff::Backoff;
use crate::topology::Queue;

/// The held claim is replaced this often, well within RabbitMQ's consumer timeout.
const RENEWAL: Duration = Duration::from_secs(5 * 60);
/// The longest that a replica tries to record the end of a run.
const RECORDING: Duration = Duration::from_secs(1);

/// Claim 0 stands for no tick: it lets a first replica see that it is the active one, and says since
/// when ticks have been due.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Claim {
    tick: u64,
    /// When the tick was due, in microseconds since 1970.
    due: i64,
    replica: String,
    /// When its run ended, for a `fixed_delay`. The claim is then made once more, with this.
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<i64>,
}

impl Claim {
    fn ends(&self, run: &Self) -> bool {
        (self.tick, &self.replica) == (run.tick, &run.replica) && self.ended > run.ended
    }
}

/// What this process knows of its own part, from one connection to the next.
struct Replica {
    id: String,
    /// The last of its claims that it has acted on.
    tick: u64,
    joined: DateTime<Utc>,
    /// When its last run began and ended.
    began: DateTime<Utc>,
    ended: DateTime<Utc>,
}

impl Runner {
    pub(super) async fn follow_as_singleton(
        self: &Arc<Self>,
        queue: &Queue,
        stop: &CancellationToken,
    ) {
        let mut replica = Replica {
            id: unique_id(),
            tick: 0,
            joined: Utc::now(),
            began: DateTime::UNIX_EPOCH,
            ended: DateTime::UNIX_EPOCH,
        };
        let (mut backoff, mut logged) = (Backoff::new(), String::new());
        let connector = &self.services.rabbit.client().consuming;
        while let Some(Some(link)) = stop.run_until_cancelled(connector.link()).await {
            let why = match stop.run_until_cancelled(self.subscribe(&link, queue)).await {
                Some(Ok(channel)) => {
                    backoff = Backoff::new();
                    let why = self
                        .contend(&channel, &queue.name, &mut replica, stop)
                        .await;
                    channel.close().await;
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

    async fn subscribe(&self, link: &Arc<Link>, queue: &Queue) -> Result<Channel, CallError> {
        let client = self.services.rabbit.client();
        if client.settings.declare {
            let topology = client.publisher.topology.of_queue(queue.clone());
            topology.declare(link).await?;
        }
        let channel = link.channel().await?;
        channel.consume(&queue.name).await?;
        Ok(channel)
    }

    /// Takes part until `stop`, or until the log is lost, and then says why. A run that has begun
    /// is finished in either case.
    async fn contend(
        self: &Arc<Self>,
        channel: &Channel,
        queue: &str,
        replica: &mut Replica,
        stop: &CancellationToken,
    ) -> Option<CallError> {
        let (newest, halt) = (watch::Sender::new(None), stop.child_token());
        let mut lost = None;
        let read = async {
            lost = self.read_log(channel, queue, &newest).await.err();
            halt.cancel();
            std::future::pending().await
        };
        tokio::select! {
            () = read => {}
            _ = self.claim_ticks(queue, newest.subscribe(), replica, &halt) => {}
        }
        lost
    }

    /// Keeps `newest` at the first claim to the highest tick, and acks all but one such claim.
    async fn read_log(
        &self,
        channel: &Channel,
        queue: &str,
        newest: &watch::Sender<Option<Claim>>,
    ) -> Result<(), CallError> {
        let (mut held, mut renewal) = (None, tokio::time::interval(RENEWAL));
        loop {
            let known = newest.borrow().clone();
            let delivery = tokio::select! {
                delivery = channel.next_delivery() => delivery?,
                _ = renewal.tick() => {
                    let first = || Claim { due: Utc::now().timestamp_micros(), ..Claim::default() };
                    self.publish(queue, &known.unwrap_or_else(first)).await.map_err(CallError::Lost)?;
                    continue;
                }
            };
            let claim: Claim = serde_json::from_slice(&delivery.body).unwrap_or_default();
            let spare = match known {
                Some(known) if claim == known => held.replace(delivery.tag),
                Some(known) if claim.tick <= known.tick && !claim.ends(&known) => {
                    Some(delivery.tag)
                }
                _ => {
                    if newest.send_replace(Some(claim)).is_none() {
                        tracing::info!(job = self.plan.id, "this replica now runs the singleton");
                    }
                    held.replace(delivery.tag)
                }
            };
            if let Some(tag) = spare {
                channel.ack(tag);
            }
        }
    }

    async fn claim_ticks(
        self: &Arc<Self>,
        queue: &str,
        mut newest: watch::Receiver<Option<Claim>>,
        replica: &mut Replica,
        halt: &CancellationToken,
    ) -> Option<()> {
        let mut backoff = Backoff::new();
        loop {
            let claim = async {
                let last = newest.wait_for(Option::is_some).await.ok()?.clone()?;
                // Its own claim was recorded, but the connection was lost before that was known.
                if last.replica == replica.id && last.tick > replica.tick {
                    replica.tick = last.tick;
                    let due = DateTime::from_timestamp_micros(last.due)?;
                    return Some(self.catches_up(due).then_some(last));
                }
                let due = self.due_after(&last, replica)?;
                tokio::select! {
                    is_due = self.until(due) => if !is_due {
                        return Some(None);
                    },
                    _ = newest.changed() => return Some(None),
                }
                let claim = Claim {
                    tick: last.tick.saturating_add(1),
                    due: due.timestamp_micros(),
                    replica: replica.id.clone(),
                    ended: None,
                };
                if self.publish(queue, &claim).await.is_err() {
                    backoff.pause().await;
                    return Some(None);
                }
                let decided = newest.wait_for(|c| c.as_ref().is_some_and(|c| c.tick >= claim.tick));
                let winner = decided.await.ok()?.clone()?;
                Some((winner.tick == claim.tick && winner.replica == replica.id).then_some(claim))
            };
            if let Some(claim) = halt.run_until_cancelled(claim).await?? {
                (replica.tick, replica.began) = (claim.tick, Utc::now());
                let _ = self.run(Some(claim.tick)).await;
                replica.ended = Utc::now();
                if let Trigger::Delay(_) = self.plan.trigger {
                    let ended = Some(replica.ended.timestamp_micros());
                    let record = self.record_end(queue, Claim { ended, ..claim }, &mut newest);
                    let _ = tokio::time::timeout(RECORDING, record).await;
                }
            }
        }
    }

    /// Returns once that is the claim held, which is the first that the next replica would read.
    async fn record_end(
        &self,
        queue: &str,
        claim: Claim,
        newest: &mut watch::Receiver<Option<Claim>>,
    ) {
        if self.publish(queue, &claim).await.is_ok() {
            let _ = (newest.wait_for(|held| held.as_ref() == Some(&claim))).await;
        }
    }

    /// When the tick after `last` is due.
    fn due_after(&self, last: &Claim, replica: &Replica) -> Option<DateTime<Utc>> {
        let now = Utc::now();
        let last_due = DateTime::from_timestamp_micros(last.due).filter(|_| last.due > 0);
        let last_due = last_due.unwrap_or(replica.joined.min(now));
        // A run that began late stands for all the ticks before it.
        let covered = last_due.max(replica.began.min(now));
        match &self.plan.trigger {
            Trigger::Cron(cron, _) => match cron.next_after(covered) {
                Some(next) if next < now && self.catches_up(next) => Some(now),
                _ => drift::next_firing(cron, last_due, now),
            },
            Trigger::Rate(period) | Trigger::Delay(period)
                if last.tick == 0 || drift::is_far_ahead(last_due, now, *period) =>
            {
                Some(now)
            }
            Trigger::Rate(period) => {
                let after = |time: DateTime<Utc>| {
                    last_due
                        + next_multiple((time - last_due).to_std().unwrap_or_default(), *period)
                };
                let is_late = after(covered) <= now && self.catches_up(after(covered));
                Some(if is_late {
                    after(now) - *period
                } else {
                    after(now)
                })
            }
            Trigger::Delay(delay) => {
                let ended = last
                    .ended
                    .and_then(DateTime::from_timestamp_micros)
                    .unwrap_or_default();
                Some(now.max(last_due.max(ended.max(replica.ended).min(now)) + *delay))
            }
            Trigger::Disabled => None,
        }
    }

    async fn publish(&self, queue: &str, claim: &Claim) -> Result<(), String> {
        let message = Format::default().encode(claim)?.persistent();
        let publisher = &self.services.rabbit.client().publisher;
        publisher
            .publish(Outgoing::to_queue(queue, message))
            .await
            .map_err(|error| error.to_string())
    }
}
