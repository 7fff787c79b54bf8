//! All that the page draws each second: routes, depths, listeners and jobs.
//!
//! Counts are totals since the start; the page turns them into rates.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use chrono::Utc;
use serde_json::{Value, json};

use super::Console;
use crate::admin::report::timestamp;
use crate::config::duration;
use crate::http::health;
use crate::listener::{Container, ListenerStatus};
use crate::schedule::Runner;
use crate::support::sync::lock;
use crate::support::text::{LONGEST_ERROR, shorten};
use crate::topology::{Binding, Topology};

/// Of a listener's stuck calls, and of its blocked keys, the page lists this many.
const LISTED: usize = 50;

/// A queue that leads a row of the picture, with its listener if it has one here.
struct Lane<'a> {
    queue: String,
    listener: Option<&'a Arc<Container>>,
    bindings: Vec<&'a Binding>,
    /// Its wait queues, then its dead queue.
    derived: Vec<String>,
}

pub(super) async fn of(console: &Console) -> Value {
    let service = &*console.service;
    let topology = &*service.topology;
    let mut lanes: Vec<Lane> = (service.containers.iter())
        .map(|container| Lane::of_listener(container, topology))
        .collect();
    let drawn: BTreeSet<String> = lanes.iter().flat_map(Lane::queues).collect();
    let others = topology.queue_names().filter(|q| !drawn.contains(*q));
    lanes.extend(others.map(|queue| Lane {
        queue: queue.into(),
        listener: None,
        bindings: topology.bindings_of(queue).collect(),
        derived: Vec::new(),
    }));
    let queues = lanes.iter().flat_map(Lane::queues).collect();
    let depths = console.counts.of(service, queues).await;
    let each_lane = lanes.iter().map(|lane| lane.describe(console, &depths));
    // With no connection, all else that is wrong follows from that.
    let client = service.services.rabbit.client();
    let consuming = client
        .consuming
        .trouble()
        .filter(|_| !service.containers.is_empty());
    let outages = Vec::from_iter(consuming.filter(|_| !service.stopping.is_cancelled()));
    json!({
        "name": service.services.config.settings().service_name(),
        "brokers": console.brokers,
        "now": timestamp(Utc::now()),
        "disconnected": !outages.is_empty(),
        "problems": if outages.is_empty() { health::problems(service) } else { outages },
        "exchanges": exchanges(topology, &lanes),
        "lanes": each_lane.collect::<Value>(),
        "outbox": service.database.as_ref().map(|database| database.backlog()),
        "jobs": service.jobs.iter().map(|runner| job(runner)).collect::<Value>(),
    })
}

impl<'a> Lane<'a> {
    fn of_listener(container: &'a Arc<Container>, topology: &'a Topology) -> Self {
        let plan = &container.plan;
        let derived = plan.queues().into_iter().skip(1);
        Self {
            queue: lock(&container.queue).to_string(),
            listener: Some(container),
            bindings: plan.bindings_in(topology).collect(),
            derived: derived.map(|queue| queue.name).collect(),
        }
    }

    /// A private queue exists only while it is consumed, and the broker logs each miss.
    fn queues(&self) -> impl Iterator<Item = String> {
        let is_gone = |c: &Arc<Container>| c.plan.private && !c.control.is_subscribed();
        let own = (!self.listener.is_some_and(is_gone)).then_some(&self.queue);
        own.into_iter().chain(&self.derived).cloned()
    }

    fn describe(&self, console: &Console, depths: &HashMap<String, u64>) -> Value {
        let (dead, waits) = self.derived.split_last().unzip();
        let wait = |name: &String| {
            let delay = name.rsplit('.').next();
            json!({ "name": name, "delay": delay, "depth": depths.get(name) })
        };
        // The broker does not count the letters that the console is holding.
        let dead = dead.map(|name| {
            let held = console.desks.get(&self.queue).and_then(|desk| desk.depth());
            json!({ "name": name, "depth": depths.get(name).copied().max(held) })
        });
        json!({
            "queue": self.queue,
            "depth": depths.get(&self.queue),
            "bindings": self.bindings.iter().map(|b| binding(b)).collect::<Value>(),
            "listener": self.listener.map(listener),
            "waits": waits.into_iter().flatten().map(wait).collect::<Value>(),
            "dead": dead,
        })
    }
}

fn binding(binding: &Binding) -> Value {
    json!({ "exchange": binding.source, "pattern": binding.pattern() })
}

fn exchanges(topology: &Topology, lanes: &[Lane]) -> Value {
    let to_queues = lanes.iter().flat_map(|lane| lane.bindings.iter().copied());
    let bound = to_queues.chain(topology.exchange_bindings().map(|(_, b)| b));
    let mut kinds: BTreeMap<&str, _> = bound.map(|b| (b.source.as_str(), None)).collect();
    kinds.extend(topology.exchange_kinds());
    let describe = |(name, kind): (&str, Option<&str>)| {
        let sources = topology.exchange_bindings().filter(|(to, _)| *to == name);
        json!({
            "name": name,
            "kind": kind,
            "bindings": sources.map(|(_, b)| binding(b)).collect::<Value>(),
        })
    };
    kinds.into_iter().map(describe).collect()
}

fn listener(container: &Arc<Container>) -> Value {
    let Container { plan, meters, .. } = &**container;
    let (status, why) = match container.control.status() {
        ListenerStatus::Recovering(why) => ("recovering".into(), Some(why)),
        ListenerStatus::Probing(error) => ("probing".into(), Some(error)),
        status => (status.to_string(), None),
    };
    let (snapshot, now) = container.dispatch(|dispatcher, now| (dispatcher.snapshot(), now));
    let retry = &plan.rules.retry;
    let in_place = retry.waits.iter().filter(|_| retry.in_place);
    let stuck = snapshot.stuck.iter().take(LISTED).map(|(envelope, since)| {
        json!({ "message_id": envelope.message_id(), "ran": duration::rough(now - *since) })
    });
    let blocked = snapshot.blocked.iter().take(LISTED).map(|blocked| {
        let attempts = blocked.envelope.attempt() - 1;
        json!({
            "number": blocked.number,
            "key": shorten(&blocked.key, 256),
            "message_id": blocked.envelope.message_id(),
            "attempts": attempts,
            "held": attempts > retry.retries(),
            "error": shorten(&blocked.error, LONGEST_ERROR),
            "behind": blocked.behind,
        })
    });
    json!({
        "id": plan.id,
        "status": status,
        "why": why,
        "wanted": container.control.should_run(),
        "private": plan.private,
        "in_place": in_place.map(|wait| duration::format(*wait)).collect::<Value>(),
        "concurrency": plan.rules.concurrency,
        "prefetch": snapshot.prefetch,
        "running": snapshot.running,
        "stuck": stuck.collect::<Value>(),
        "blocked": blocked.collect::<Value>(),
        "blocked_keys": snapshot.blocked.len(),
        "handled": meters.handled.get(),
        "failed": meters.failed.get(),
    })
}

fn job(runner: &Runner) -> Value {
    let history = lock(&runner.history).clone();
    let (failed_at, error) = history.failure.unzip();
    json!({
        "id": runner.plan.id,
        "schedule": runner.plan.trigger.to_string(),
        "singleton": runner.plan.singleton.is_some(),
        "running": runner.running.get() > 0,
        "stuck": history.stuck,
        "last": history.last.map(timestamp),
        "failures": history.failures,
        "failed_at": failed_at.map(timestamp),
        "error": error,
        "next": history.next.map(timestamp),
    })
}
