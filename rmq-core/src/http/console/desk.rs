//! The console's work on one dead queue: each viewer's readings, and the actions taken on them.
//!
//! An action names letters of a reading, so it reaches only those that its viewer was shown.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;

use super::sample;
use super::task::{Task, Work};
use super::{Refusal, Service};
use crate::admin::named::{Body, Key, Named};
use crate::listener::Container;
use crate::support::sync::lock;

/// Past this many tasks, the ended one that nobody has asked about for longest is forgotten.
const MOST_TASKS: usize = 24;
const UNWATCHED: Duration = Duration::from_mins(10);

/// What to do with one letter of a reading, with one of its groups, or with all that it found.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Order {
    pub(super) queue: String,
    reading: String,
    group: Option<String>,
    letter: Option<Key>,
    /// For one letter: the text to replay it with.
    payload: Option<String>,
    #[serde(default)]
    pub(super) discard: bool,
}

pub(super) struct Desk {
    pub(super) service: Arc<Service>,
    pub(super) container: Arc<Container>,
    tasks: Mutex<Vec<Arc<Task>>>,
    /// Held by the task that is on the broker.
    pub(super) turn: tokio::sync::Mutex<()>,
}

impl Desk {
    pub(super) fn new(service: &Arc<Service>, container: &Arc<Container>) -> Arc<Self> {
        let (service, container, (tasks, turn)) =
            (service.clone(), container.clone(), Default::default());
        Arc::new(Self {
            service,
            container,
            tasks,
            turn,
        })
    }

    pub(super) fn task(&self, id: &str) -> Result<Arc<Task>, Refusal> {
        let tasks = lock(&self.tasks);
        let task = tasks.iter().find(|task| task.id == id);
        let gone = || {
            (
                StatusCode::GONE,
                "That list is out of date. Read the queue again.".into(),
            )
        };
        task.inspect(|task| task.touch()).cloned().ok_or_else(gone)
    }

    /// How many letters the queue has, if a task is on it and so knows better than the broker.
    pub(super) fn depth(&self) -> Option<u64> {
        lock(&self.tasks)
            .iter()
            .filter_map(|task| task.depth())
            .max()
    }

    /// Gives the id of the reading.
    pub(super) fn read(self: &Arc<Self>, search: String) -> Result<String, Refusal> {
        self.start(&mut lock(&self.tasks), Work::Read(search), None)
    }

    /// Gives the id of the action. The same order again is the same action.
    pub(super) fn act(self: &Arc<Self>, order: Order) -> Result<String, Refusal> {
        let reading = self.task(&order.reading)?;
        let mut named = Named::default();
        match (order.letter, &order.payload) {
            (Some(key), Some(payload)) if !order.discard => {
                self.check(key, payload)?;
                named.add(key, Body::Text(payload.clone()));
            }
            (Some(key), None) => named.add(key, Body::Unchanged),
            (None, None) if !order.discard => {
                let unfinished = || (StatusCode::CONFLICT, "The reading has not ended.".into());
                (reading.keys(order.group.as_deref()))
                    .ok_or_else(unfinished)?
                    .into_iter()
                    .for_each(|key| named.add(key, Body::Unchanged));
            }
            _ => {
                return Err((
                    StatusCode::BAD_REQUEST,
                    "Letters are edited and discarded one at a time.".into(),
                ));
            }
        }
        let mut tasks = lock(&self.tasks);
        let work = Work::Act(order);
        match tasks
            .iter()
            .find(|task| task.work == work && !task.fell_short())
        {
            Some(same) => Ok(same.id.clone()),
            None => self.start(&mut tasks, work, Some(named)),
        }
    }

    /// Whether the letter would decode with this payload.
    pub(super) fn check(&self, key: Key, payload: &str) -> Result<(), Refusal> {
        let message = lock(&self.tasks).iter().find_map(|task| task.emptied(key));
        let message = message.ok_or((
            StatusCode::GONE,
            "That letter is no longer in the list.".into(),
        ))?;
        let (message, converters) = (
            Body::Text(payload.into()).put_in(message),
            self.service.services.rabbit.converters(),
        );
        sample::undecodable(&message, &self.container.plan, converters).map_or(Ok(()), |why| {
            Err((StatusCode::UNPROCESSABLE_ENTITY, why.into()))
        })
    }

    fn start(
        self: &Arc<Self>,
        tasks: &mut Vec<Arc<Task>>,
        work: Work,
        named: Option<Named>,
    ) -> Result<String, Refusal> {
        if self.service.stopping.is_cancelled() {
            return Err((
                StatusCode::SERVICE_UNAVAILABLE,
                "The application is shutting down.".into(),
            ));
        }
        tasks.retain(|task| task.is_running() || task.touched().elapsed() < UNWATCHED);
        if tasks.len() >= MOST_TASKS {
            let ended = (0..tasks.len()).filter(|index| !tasks[*index].is_running());
            let busy = (
                StatusCode::TOO_MANY_REQUESTS,
                "Too many readings of this queue are waiting.".into(),
            );
            tasks.remove(
                ended
                    .min_by_key(|index| tasks[*index].touched())
                    .ok_or(busy)?,
            );
        }
        let task = Arc::new(Task::new(work, self.service.stopping.child_token()));
        tasks.push(task.clone());
        let run = self
            .service
            .awaited
            .track_future(task.clone().run(self.clone(), named));
        self.service.services.tasks.spawn(run);
        Ok(task.id.clone())
    }
}
