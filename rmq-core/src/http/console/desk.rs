//! The console's work on one dead queue: its latest reading, and its latest replay.
//!
//! Both run in the background, so no request waits for a long queue; the page polls their progress.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use chrono::Utc;
use serde::Deserialize;
use serde_json::{Value, json};

use super::sample::{Sample, key_of};
use super::{Refusal, Service};
use crate::admin::DeadLetter;
use crate::admin::report::{Filter, Survey, timestamp};
use crate::admin::sweep::{Action, Sweep, Watch};
use crate::listener::Container;
use crate::message::{names, unique_id};
use crate::support::sync::lock;

const SAMPLES_PER_GROUP: u64 = 50;
/// Past this many bytes of samples, a group keeps only its first.
const SAMPLE_BYTES: usize = 8 << 20;
/// What a sweep gets to end its step when the application shuts down.
const GRACE: Duration = Duration::from_secs(2);

/// Which letters to replay: one, a group, or all that the search finds.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Order {
    pub(super) queue: String,
    #[serde(default)]
    search: String,
    group: Option<String>,
    letter: Option<String>,
    /// As many as the page showed, so that none goes that nobody has seen.
    limit: u64,
}

pub(super) struct Desk {
    service: Arc<Service>,
    container: Arc<Container>,
    latest: Mutex<Latest>,
    /// Held by the task that is on the broker.
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Latest {
    reading: Option<Arc<Task>>,
    replay: Option<Arc<Task>>,
}

struct Task {
    id: String,
    filter: Filter,
    /// Only a replay has one.
    order: Option<Order>,
    watch: Watch,
    found: Mutex<Found>,
    /// The most times that any of the letters had been looked at before.
    looks: AtomicI64,
    /// When it ended, and the error that ended it.
    end: Mutex<Option<(String, Option<String>)>>,
}

#[derive(Default)]
struct Found {
    survey: Survey,
    samples: HashMap<String, Vec<Sample>>,
    bytes: usize,
}

impl Desk {
    pub(super) fn new(service: &Arc<Service>, container: &Arc<Container>) -> Self {
        Self {
            service: service.clone(),
            container: container.clone(),
            latest: Mutex::default(),
            turn: Arc::default(),
        }
    }

    pub(super) fn state(&self) -> Value {
        let latest = lock(&self.latest);
        let [reading, replay] = [&latest.reading, &latest.replay].map(|task| task.as_deref());
        json!({ "reading": reading.map(Task::describe), "replay": replay.map(Task::describe) })
    }

    /// The first letters of a group in the latest reading.
    pub(super) fn letters(&self, group: &str) -> Value {
        let reading = lock(&self.latest).reading.clone();
        let samples = |task: Arc<Task>| Some(json!(lock(&task.found).samples.get(group)?));
        reading.and_then(samples).unwrap_or(json!([]))
    }

    /// How many letters the queue has, if a task is on it and so knows better than the broker.
    pub(super) fn depth(&self) -> Option<u64> {
        let latest = lock(&self.latest);
        let left = |task: &Arc<Task>| {
            let progress = task.watch.progress();
            progress.total - task.order.as_ref().map_or(0, |_| progress.done)
        };
        let tasks = latest.reading.iter().chain(&latest.replay);
        tasks.filter(|task| task.is_running()).map(left).max()
    }

    pub(super) fn read(&self, search: String) -> Result<(), Refusal> {
        self.start(filter(&search, None), None)
    }

    pub(super) fn replay(&self, order: Order) -> Result<(), Refusal> {
        self.start(filter(&order.search, order.group.clone()), Some(order))
    }

    pub(super) fn stop(&self) {
        let latest = lock(&self.latest);
        (latest.reading.iter().chain(&latest.replay)).for_each(|task| task.stop());
    }

    /// A reading makes way for whatever comes next. A replay does not.
    fn start(&self, filter: Filter, order: Option<Order>) -> Result<(), Refusal> {
        let mut latest = lock(&self.latest);
        if self.service.stopping.is_cancelled() {
            let why = "The application is shutting down.";
            return Err((StatusCode::SERVICE_UNAVAILABLE, why));
        }
        if latest.replay.as_ref().is_some_and(|task| task.is_running()) {
            return Err((StatusCode::CONFLICT, "A replay of this queue is running."));
        }
        latest.reading.iter().for_each(|task| task.stop());
        let task = Arc::new(Task {
            id: unique_id(),
            filter,
            order,
            watch: Watch::until(self.service.stopping.child_token()),
            found: Mutex::default(),
            looks: AtomicI64::new(0),
            end: Mutex::default(),
        });
        match task.order {
            Some(_) => latest.replay = Some(task.clone()),
            None => latest.reading = Some(task.clone()),
        }
        let run = task.run(
            self.service.clone(),
            self.container.clone(),
            self.turn.clone(),
        );
        (self.service.services.tasks).spawn(self.service.awaited.track_future(run));
        Ok(())
    }
}

fn filter(search: &str, group: Option<String>) -> Filter {
    Filter {
        search: (!search.is_empty()).then(|| search.to_owned()),
        group,
        ..Filter::default()
    }
}

impl Task {
    fn is_running(&self) -> bool {
        lock(&self.end).is_none()
    }

    fn stop(&self) {
        if self.is_running() {
            self.watch.stop.cancel();
        }
    }

    async fn run(
        self: Arc<Self>,
        service: Arc<Service>,
        container: Arc<Container>,
        turn: Arc<tokio::sync::Mutex<()>>,
    ) {
        let (rabbit, queue) = (&service.services.rabbit, &*container.plan.queue.name);
        let key = self.order.as_ref().and_then(|order| order.letter.as_ref());
        let wanted = |letter: &DeadLetter| {
            let count = letter.message().header(names::DELIVERY_COUNT);
            let looks = count.and_then(|count| count.as_i64()).unwrap_or(0);
            self.looks.fetch_max(looks, Ordering::Relaxed);
            self.filter.matches(letter) && key.is_none_or(|key| *key == key_of(letter))
        };
        let sweep = Sweep {
            client: rabbit.client(),
            queue,
            foreign: None,
            wanted: &wanted,
            limit: self.order.as_ref().map(|order| order.limit),
            watch: &self.watch,
        };
        let mut collect = |letter: &DeadLetter| {
            let sample = || Sample::new(letter, &container.plan, rabbit.converters());
            lock(&self.found).add(letter, sample);
        };
        let action = match self.order {
            Some(_) => Action::Replay(queue, None),
            None => Action::Look(&mut collect),
        };
        let swept = async {
            let _turn = self.watch.stop.run_until_cancelled(turn.lock()).await?;
            sweep.run(action).await.err().map(|error| error.to_string())
        };
        let overdue = async {
            service.stopping.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let error = tokio::select! {
            error = swept => error,
            () = overdue => Some("the application shut down".into()),
        };
        if self.order.is_some() {
            let (letters, error) = (self.watch.progress().done, error.as_deref());
            tracing::info!(queue, letters, error, "replayed from the console");
        }
        *lock(&self.end) = Some((timestamp(Utc::now()), error));
    }

    fn describe(&self) -> Value {
        // The end is read first, so that the rest is final if there is one.
        let (ended, error) = lock(&self.end).clone().unzip();
        let (progress, found) = (self.watch.progress(), lock(&self.found));
        json!({
            "id": self.id,
            "search": self.filter.search.as_deref().unwrap_or_default(),
            "progress": progress,
            "looks": self.looks.load(Ordering::Relaxed),
            "stopped": self.watch.stop.is_cancelled(),
            "ended": ended,
            "error": error.flatten(),
            "groups": found.survey.groups(),
            "ungrouped": found.survey.ungrouped,
        })
    }
}

impl Found {
    fn add(&mut self, letter: &DeadLetter, sample: impl FnOnce() -> Sample) {
        let Some(group) = self.survey.add(letter) else {
            return;
        };
        if group.count == 1 || group.count <= SAMPLES_PER_GROUP && self.bytes < SAMPLE_BYTES {
            let sample = sample();
            self.bytes += sample.weight();
            let samples = self.samples.entry(group.group.clone()).or_default();
            samples.push(sample);
        }
    }
}
