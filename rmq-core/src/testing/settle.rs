//! Decides when an application has nothing left to do, and describes it if it never gets there.
//!
//! A message is unacknowledged on the broker from its delivery until all that follows from it
//! is confirmed. So the broker's counts, taken at one instant, cover every step between.

use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rmq_broker::QueueInfo;

use super::TestApp;
use crate::listener::{Container, ListenerStatus};
use crate::support::sync::lock;
use crate::support::text::Printable;
use crate::topology::{Class, delay};

/// A wait that keeps making progress still ends, at this many times its limit.
const PATIENCE: u32 = 6;

impl TestApp {
    /// Waits until every call has finished and nothing is in flight or in the outbox. A batch that
    /// is not full is handled at once; a message that waits for a retry, or for its `Ack`, goes on
    /// waiting.
    ///
    /// If that does not come about, it panics with a picture of the queues and the listeners.
    pub async fn settle(&self) {
        self.settle_until(|| true).await;
    }

    pub(super) async fn settle_until(&self, done: impl Fn() -> bool) {
        let (start, mut changed, mut last) = (Instant::now(), Instant::now(), Vec::new());
        loop {
            // A call may end between a look at the broker and one at the listeners; not twice.
            if done() && self.is_quiet() && self.is_quiet() && self.is_relayed().await {
                let hurry = |container: &&Arc<Container>| container.dispatch(|d, now| d.hurry(now));
                if self.app.service.containers.iter().filter(hurry).count() == 0 {
                    return;
                }
            }
            let counts: Vec<_> = self
                .broker
                .queues()
                .iter()
                .map(|q| (q.ready, q.unacked))
                .collect();
            if counts != last {
                (changed, last) = (Instant::now(), counts);
            }
            if changed.elapsed() > self.wait_limit || start.elapsed() > PATIENCE * self.wait_limit {
                panic!(
                    "the application has not settled in {:.1?}\n{}",
                    start.elapsed(),
                    self.picture()
                );
            }
            // Most waits are over in less than the millisecond that tokio's timer would take.
            match start.elapsed() < Duration::from_millis(3) {
                true => tokio::task::yield_now().await,
                false => tokio::time::sleep(Duration::from_micros(200)).await,
            }
        }
    }

    /// Whether the outbox is empty, and what was last in it has led to no more.
    async fn is_relayed(&self) -> bool {
        let Some(database) = &self.app.service.database else {
            return true;
        };
        let sends = || database.sends_if_relayed(&self.app.service.services);
        let before = sends().await;
        before.is_some() && self.is_quiet() && self.is_quiet() && sends().await == before
    }

    fn is_quiet(&self) -> bool {
        let services = &self.app.service.services;
        let sent = services.rabbit.client().publisher.is_idle();
        let queues = self.broker.queues();
        let forwards = services
            .rabbit
            .client()
            .delays
            .start_forwarding
            .is_cancelled();
        let ready = Class::ALL.map(delay::ready_queue);
        let is_forwarding =
            |q: &QueueInfo| ready.contains(&q.name) && forwards && q.ready + q.unacked > 0;
        sent && !queues.iter().any(is_forwarding)
            && self
                .app
                .service
                .containers
                .iter()
                .all(|container| is_at_rest(container, &queues))
    }

    pub(super) fn picture(&self) -> String {
        let mut text = String::from("queues:");
        for QueueInfo {
            name,
            ready,
            unacked,
            consumers,
            ..
        } in self.broker.queues()
        {
            let name = Printable(&name);
            let _ = write!(
                text,
                "\n  {name}: {ready} ready, {unacked} unacknowledged, {consumers} consumers"
            );
        }
        text += "\nlisteners:";
        for container in &self.app.service.containers {
            let (status, running) = (
                container.control.status(),
                container.dispatch(|dispatcher, _| dispatcher.snapshot().running),
            );
            let _ = write!(
                text,
                "\n  {}: {status}, {running} running",
                container.plan.routes[0].origin
            );
        }
        for job in self
            .app
            .service
            .jobs
            .iter()
            .filter(|job| job.running.get() > 0)
        {
            let _ = write!(text, "\nthe job {} is running", job.plan.origin);
        }
        let publisher = &self.app.service.services.rabbit.client().publisher;
        if !publisher.is_idle() {
            let why = publisher.connector.trouble().map(|why| format!(": {why}"));
            text += &format!("\nsends are unconfirmed{}", why.unwrap_or_default());
        }
        text
    }
}

fn is_at_rest(container: &Arc<Container>, queues: &[QueueInfo]) -> bool {
    let Container { control, .. } = &**container;
    if !control.should_run() {
        return control.status() == ListenerStatus::Stopped;
    }
    let (name, unsettled) = (lock(&container.queue).clone(), container.unsettled.get());
    let rest = container.dispatch(|dispatcher, now| dispatcher.at_rest(unsettled, now));
    let Some((queue, (held, is_full))) = queues.iter().find(|q| q.name == *name).zip(rest) else {
        return false;
    };
    control.is_subscribed()
        && queue.consumers > 0
        && queue.unacked <= held
        && (queue.ready == 0 || is_full)
}
