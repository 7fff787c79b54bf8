//! Decides when an application has nothing left to do, and describes it if it never gets there.
//!
//! A message is unacknowledged on the broker from its delivery until all that follows from it
//! is confirmed. So the broker's counts, taken at one instant, cover every step between.

use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rmq_broker::{Broker, QueueInfo};

use super::TestApp;
use crate::listener::{Container, ListenerStatus};
use crate::service::Service;
use crate::support::sync::lock;
use crate::support::text::Printable;
use crate::topology::{Class, delay};

/// A wait that keeps making progress still ends, at this many times its limit.
const PATIENCE: u32 = 6;
/// An exploration waits this long for an `Ack` to be used, before it goes on to the next call.
const ACK_WAIT: Duration = Duration::from_millis(250);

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
        let wait_limit = *lock(&self.rig.wait_limit);
        loop {
            let awaits_acks = self.rig.director.is_some() && changed.elapsed() < ACK_WAIT;
            let is_waiting = || awaits_acks && self.containers().any(|c| c.unsettled.get() > 0);
            if done() && self.is_quiet() && !is_waiting() && self.is_relayed().await {
                let hurry = |container: &&Arc<Container>| container.dispatch(|d, now| d.hurry(now));
                if self.containers().filter(hurry).count() == 0 {
                    let Some(director) = &self.rig.director else {
                        return;
                    };
                    if !director.step(&self.rig).await {
                        return;
                    }
                    changed = Instant::now();
                }
            }
            let queues = self.rig.brokers.iter().flat_map(Broker::queues);
            let counts: Vec<_> = queues.map(|q| (q.ready, q.unacked)).collect();
            if counts != last {
                (changed, last) = (Instant::now(), counts);
            }
            if changed.elapsed() > wait_limit || start.elapsed() > PATIENCE * wait_limit {
                panic!(
                    "the application has not settled in {:.1?}\n{}",
                    start.elapsed(),
                    self.picture()
                );
            }
            // Most waits are over in less than the millisecond that tokio's timer would take.
            match changed.elapsed() < Duration::from_millis(3) {
                true => tokio::task::yield_now().await,
                false => tokio::time::sleep(Duration::from_micros(200)).await,
            }
        }
    }

    /// Whether the outbox is empty, and what was last in it has led to no more.
    async fn is_relayed(&self) -> bool {
        let Service {
            database: Some(database),
            services,
            ..
        } = self.rig.app().service()
        else {
            return true;
        };
        let sends = || database.sends_if_relayed(services);
        let before = sends().await;
        before.is_some() && self.is_quiet() && sends().await == before
    }

    fn is_quiet(&self) -> bool {
        let ended = |c: &Arc<Container>| c.meters.handled.get() + c.meters.failed.get();
        let calls = || self.containers().map(ended).sum::<u64>();
        let (before, all_are) = (calls(), || {
            (0..self.rig.brokers.len()).all(|i| self.is_quiet_on(i))
        });
        // A call may end between a look at a broker and one at the listeners; not twice. Before it
        // did, it may have sent to a broker that has been looked at.
        all_are() && all_are() && calls() == before
    }

    fn is_quiet_on(&self, index: usize) -> bool {
        let service = &self.rig.app().services[index];
        let clients = [&service.services.rabbit, &self.rig.rabbits[index]].map(|r| r.client());
        let sent = clients.iter().all(|client| client.publisher.is_idle());
        let queues = self.rig.brokers[index].queues();
        let forwards = (clients.iter()).any(|client| client.delays.start_forwarding.is_cancelled());
        let ready = Class::ALL.map(delay::ready_queue);
        let is_forwarding =
            |q: &QueueInfo| ready.contains(&q.name) && forwards && q.ready + q.unacked > 0;
        let rests = |container| self.is_at_rest(index, container, &queues);
        sent && !queues.iter().any(is_forwarding) && service.containers.iter().all(rests)
    }

    fn is_at_rest(&self, index: usize, container: &Arc<Container>, queues: &[QueueInfo]) -> bool {
        let Container { control, .. } = &**container;
        let (name, unsettled) = (lock(&container.queue).clone(), container.unsettled.get());
        let paused =
            (self.rig.director.as_ref()).map_or(0, |director| director.paused(index, &name));
        if !control.should_run() {
            let running = || container.dispatch(|dispatcher, _| dispatcher.snapshot().running);
            return match control.status() {
                ListenerStatus::Stopping => paused > 0 && running() <= paused,
                status => status == ListenerStatus::Stopped,
            };
        }
        let rest = container.dispatch(|dispatcher, now| dispatcher.at_rest(unsettled, paused, now));
        let Some((queue, (held, is_full))) = queues.iter().find(|q| q.name == *name).zip(rest)
        else {
            return false;
        };
        control.is_subscribed()
            && queue.consumers > 0
            && queue.unacked <= held
            && (queue.ready == 0 || is_full)
    }

    pub(super) fn picture(&self) -> String {
        Vec::from_iter(self.parts().map(picture)).join("\n")
    }
}

fn picture((service, broker): (&Service, &Broker)) -> String {
    let mut text = (service.services.config.settings()).about_broker("queues:".into());
    for QueueInfo {
        name,
        ready,
        unacked,
        consumers,
        ..
    } in broker.queues()
    {
        let name = Printable(&name);
        let _ = write!(
            text,
            "\n  {name}: {ready} ready, {unacked} unacknowledged, {consumers} consumers"
        );
    }
    text += "\nlisteners:";
    for container in &service.containers {
        let (origin, status) = (&container.plan.routes[0].origin, container.control.status());
        let running = container.dispatch(|dispatcher, _| dispatcher.snapshot().running);
        let _ = write!(text, "\n  {origin}: {status}, {running} running");
    }
    for job in service.jobs.iter().filter(|job| job.running.get() > 0) {
        let _ = write!(text, "\nthe job {} is running", job.plan.origin);
    }
    let publisher = &service.services.rabbit.client().publisher;
    if !publisher.is_idle() {
        let why = publisher.connector.trouble().map(|why| format!(": {why}"));
        text += &format!("\nsends are unconfirmed{}", why.unwrap_or_default());
    }
    text
}
