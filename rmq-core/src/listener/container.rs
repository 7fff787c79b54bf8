//! Runs one listener: keeps it subscribed while it should be, and owns its workers.

use std::sync::{Arc, Mutex};

use tokio_util::task::TaskTracker;

use super::control::{Control, ListenerStatus};
use super::inbox::Inbox;
use super::plan::Plan;
use super::subscription::Subscription;
use crate::backoff::Backoff;
use crate::handler::Services;
use crate::message::unique_id;
use crate::sync::Gauge;
use crate::telemetry::meters::ListenerMeters;
use crate::topology::Topology;

pub(crate) struct Container {
    pub(crate) plan: Plan,
    pub(crate) control: Arc<Control>,
    /// The name of the queue; a private one's changes with each connection.
    pub(crate) queue: Mutex<Arc<str>>,
    pub(crate) meters: ListenerMeters,
    /// Calls of the function that have not returned.
    pub(crate) running: Gauge,
    /// Messages whose `Ack` the function has not used yet.
    pub(super) unsettled: Gauge,
    /// Messages that wait in place for their next attempt.
    pub(super) sleeping: Gauge,
    /// Messages in the batch that is filling.
    pub(super) gathered: Gauge,
    /// Tells this listener's private queues from those of others.
    pub(super) private_id: String,
    pub(super) services: Arc<Services>,
    pub(super) topology: Arc<Topology>,
    pub(super) inbox: Inbox,
    /// Held by the worker that is filling a batch, so that batches fill one at a time.
    pub(super) gathering: tokio::sync::Mutex<()>,
    /// Counts the subscriptions that still have deliveries about.
    pub(super) sessions: TaskTracker,
}

impl Container {
    pub(crate) fn new(
        plan: Plan,
        control: Arc<Control>,
        services: Arc<Services>,
        topology: Arc<Topology>,
    ) -> Arc<Self> {
        let sessions = TaskTracker::new();
        sessions.close();
        let (running, unsettled, sleeping, gathered, gathering) = Default::default();
        let (queue, inbox) = (Mutex::new(plan.queue.name.as_str().into()), Inbox::new());
        let meters = ListenerMeters::new(&plan.id, &plan.queue.name);
        Arc::new(Self {
            plan,
            control,
            queue,
            meters,
            running,
            unsettled,
            sleeping,
            gathered,
            private_id: unique_id(),
            services,
            topology,
            inbox,
            gathering,
            sessions,
        })
    }

    /// Workers outlive subscriptions, so `concurrency` holds across a reconnect too.
    pub(crate) fn spawn(self: &Arc<Self>) {
        for _ in 0..self.plan.concurrency {
            self.services.tasks.spawn(self.clone().work());
        }
        self.services.tasks.spawn(self.clone().supervise());
    }

    async fn supervise(self: Arc<Self>) {
        // The application has just declared all but private queues.
        let mut declared = self.control.should_run() && !self.plan.private;
        loop {
            if self.control.should_run() {
                self.control.report(ListenerStatus::Starting);
                self.consume(std::mem::take(&mut declared)).await;
            }
            self.control.report(ListenerStatus::Stopping);
            tokio::select! {
                () = self.sessions.wait() => { self.control.report(ListenerStatus::Stopped); }
                () = self.control.until_should_run(true) => {}
            }
            self.control.until_should_run(true).await;
        }
    }

    /// Subscribes again and again, until the listener is told to stop.
    async fn consume(self: &Arc<Self>, mut declared: bool) {
        let mut backoff = None::<Backoff>;
        loop {
            let subscribe = async {
                if let Some(backoff) = &mut backoff {
                    backoff.pause().await;
                }
                let connector = &self.services.rabbit.client().consuming;
                if connector.current().is_none() {
                    let why = "not connected to the broker".to_owned();
                    self.control.report(ListenerStatus::Recovering(why));
                }
                let link = connector.link().await?;
                // Dropped half way, it would leave lapin with a consumer that nobody reads.
                let (this, declared) = (self.clone(), std::mem::take(&mut declared));
                tokio::spawn(async move { Subscription::open(&this, link, declared).await })
                    .await
                    .ok()
            };
            let subscribed = tokio::select! {
                biased;
                () = self.control.until_should_run(false) => return,
                subscribed = subscribe => subscribed,
            };
            let why = match subscribed {
                None => return self.control.until_should_run(false).await,
                Some(Err(why)) => why,
                Some(Ok(subscription)) => {
                    if matches!(self.control.status(), ListenerStatus::Recovering(_)) {
                        tracing::info!(listener = self.plan.id, "consuming again");
                    }
                    self.control.report(ListenerStatus::Consuming);
                    backoff = None;
                    match subscription.run(self).await {
                        Ok(()) => return,
                        Err(why) => why,
                    }
                }
            };
            if self
                .control
                .report(ListenerStatus::Recovering(why.to_string()))
            {
                tracing::warn!(
                    listener = self.plan.id,
                    "not consuming: {why}; trying again"
                );
            }
            backoff.get_or_insert_with(Backoff::new);
        }
    }
}

#[cfg(feature = "testing")]
impl Container {
    pub(crate) fn gathered(&self) -> usize {
        self.gathered.get()
    }

    /// How many of the messages that it holds cannot move until time passes or a test acts.
    pub(crate) fn resting(&self) -> usize {
        let (sleeping, unsettled) = (self.sleeping.get(), self.unsettled.get());
        let occupied = if self.plan.ordered {
            sleeping + unsettled
        } else {
            sleeping
        };
        let stuck = if occupied >= self.plan.concurrency.into() {
            self.inbox.len()
        } else {
            0
        };
        sleeping + unsettled + stuck
    }
}
