//! Carries out a schedule on a real application: lets one call run at a time, and brings on outages.
//!
//! Each listener may begin as many calls as several replicas could, and each waits for its turn. So
//! only an order that the listener's own dispatcher allows can be chosen.

use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rmq_broker::Broker;
use tokio::sync::{mpsc, oneshot};

use super::gate::Gate;
use super::run::{Paused, Run};
use super::story::Event;
use crate::app::{App, Blueprint};
use crate::listener::{Container, Order, Plan};
use crate::support::sync::lock;
use crate::testing::rig::Rig;

/// How many messages of a queue can wait for their turn.
const WINDOW: u16 = 1024;

pub(in crate::testing) struct Script {
    pub(super) run: Arc<Mutex<Run>>,
    /// Asks for the application to be built again.
    pub(super) rebuild: mpsc::Sender<oneshot::Sender<App>>,
}

pub(in crate::testing) struct Director {
    script: Script,
    brokers: Arc<Vec<Broker>>,
}

impl Director {
    pub(in crate::testing) fn new(script: Script, brokers: Arc<Vec<Broker>>) -> Arc<Self> {
        Arc::new(Self { script, brokers })
    }

    pub(in crate::testing) fn take_over(self: &Arc<Self>, blueprints: &mut [Blueprint]) {
        for (broker, blueprint) in blueprints.iter_mut().enumerate() {
            blueprint.listeners.iter_mut().for_each(widen);
            Gate::install(self.clone(), broker, blueprint);
        }
    }

    /// How many calls of this queue wait.
    pub(in crate::testing) fn paused(&self, broker: usize, queue: &str) -> usize {
        let (run, is_its) = (self.run(), |p: &&Paused| p.is_of(broker, queue));
        run.paused.iter().chain(&run.cut).filter(is_its).count()
    }

    /// Makes the next thing happen to an application that is at rest. False if there is none.
    pub(in crate::testing) async fn step(&self, rig: &Rig) -> bool {
        let outage = self.run().due_outage();
        if let Some(outage) = outage {
            self.interrupt(rig, outage.restarts).await;
            return true;
        }
        let next = self.run().next_call();
        self.lose_acks_until_the_outage();
        next.map(|(paused, turn)| paused.go.send(turn)).is_some()
    }

    pub(super) fn lose_acks_until_the_outage(&self) {
        let on = self.run().outage.is_some();
        self.brokers.iter().for_each(|broker| broker.lose_acks(on));
    }

    async fn interrupt(&self, rig: &Rig, restarts: bool) {
        self.lose_acks_until_the_outage();
        // These return once their channel has gone. Any sooner, they would make way for others on it.
        let _waiting = take(&mut self.run().paused);
        let _cut = take(&mut self.run().cut);
        if restarts {
            self.run().events.push(Event::Restarted);
            rig.kill().await;
            let (ask, built) = oneshot::channel();
            let _ = self.script.rebuild.send(ask).await;
            let app = built.await.expect("the exploration outlives its runs");
            return (rig.start_again(app).await).unwrap_or_else(|error| panic!("{error}"));
        }
        self.run().events.push(Event::Reconnected);
        let subscription = |c: &Arc<Container>| c.dispatch(|d, _| d.newest_subscription());
        for service in &rig.app().services {
            let before = Vec::from_iter(service.containers.iter().map(|c| (c, subscription(c))));
            let link = service.services.rabbit.client().consuming.current();
            link.inspect(|link| link.kill());
            while (before.iter()).any(|(c, old)| old.is_some() && subscription(c) == *old) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    pub(super) fn run(&self) -> MutexGuard<'_, Run> {
        lock(&self.script.run)
    }
}

fn widen(plan: &mut Plan) {
    let rules = &mut plan.rules;
    // A private queue has no other replica, and retries in place.
    if rules.order != Order::Queue && !(plan.private && rules.concurrency == 1) {
        rules.concurrency = WINDOW.into();
    }
    (rules.batch, rules.prefetch, rules.rate) = (1, Some(WINDOW), None);
    // No message is to blame for these restarts, so none goes through the quarantine.
    (rules.retry.breaker, rules.private) = (None, true);
}
