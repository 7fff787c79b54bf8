//! One pass over a dead queue. It runs in the background, and the page polls its progress.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::desk::{Desk, Order};
use super::sample::Sample;
use crate::admin::DeadLetter;
use crate::admin::named::{Key, Named};
use crate::admin::report::{Filter, Survey, timestamp};
use crate::admin::sweep::{Action, Renewal, Sweep, Watch};
use crate::message::{Message, unique_id};
use crate::support::sync::lock;

const SAMPLES_PER_GROUP: u64 = 50;
/// Past this many bytes of samples, a group keeps only its first.
const SAMPLE_BYTES: usize = 4 << 20;
/// The page reads a queue of up to this many letters whenever it changes. A policy may limit how
/// often a letter is delivered, so those readings renew the letters.
const RENEWAL: Renewal = Renewal {
    after_looks: 2,
    up_to: 2000,
};
/// What a sweep gets to end its step when the application shuts down.
const GRACE: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
pub(super) enum Work {
    /// Those that this search finds.
    Read(String),
    Act(Order),
}

pub(super) struct Task {
    pub(super) id: String,
    pub(super) work: Work,
    watch: Watch,
    found: Mutex<Found>,
    /// When it ended, and the error that ended it.
    end: Mutex<Option<(String, Option<String>)>>,
    touched: Mutex<Instant>,
}

#[derive(Default)]
struct Found {
    survey: Survey,
    /// By group; under the empty name are the letters that are in none.
    keys: HashMap<String, Vec<Key>>,
    samples: HashMap<String, Vec<Sample>>,
    bytes: usize,
}

impl Task {
    pub(super) fn new(work: Work, stop: CancellationToken) -> Self {
        let (id, watch, touched, (found, end)) = (
            unique_id(),
            Watch::until(stop),
            Instant::now().into(),
            Default::default(),
        );
        Self {
            id,
            work,
            watch,
            found,
            end,
            touched,
        }
    }

    pub(super) fn touch(&self) {
        *lock(&self.touched) = Instant::now();
    }

    pub(super) fn touched(&self) -> Instant {
        *lock(&self.touched)
    }

    pub(super) fn is_running(&self) -> bool {
        lock(&self.end).is_none()
    }

    pub(super) fn fell_short(&self) -> bool {
        self.watch.stop.is_cancelled() || matches!(*lock(&self.end), Some((_, Some(_))))
    }

    pub(super) fn stop(&self) {
        if self.is_running() {
            self.watch.stop.cancel();
        }
    }

    /// While it runs, the letters that the queue has.
    pub(super) fn depth(&self) -> Option<u64> {
        let progress = self.watch.progress();
        let gone = if let Work::Act(_) = self.work {
            progress.done
        } else {
            0
        };
        self.is_running().then_some(progress.total - gone)
    }

    /// Once it has ended, the letters of one group or of all.
    pub(super) fn keys(&self, group: Option<&str>) -> Option<Vec<Key>> {
        let (has_ended, found) = (!self.is_running(), lock(&self.found));
        let groups = found
            .keys
            .iter()
            .filter(|(name, _)| group.is_none_or(|group| group == *name));
        has_ended.then(|| groups.flat_map(|(_, keys)| keys).copied().collect())
    }

    /// The first letters of a group, and whether the `open` one is in it.
    pub(super) fn letters(&self, group: &str, open: Option<Key>) -> Value {
        let found = lock(&self.found);
        let has_open = open.is_some_and(|open| {
            found
                .keys
                .get(group)
                .is_some_and(|keys| keys.contains(&open))
        });
        json!({ "letters": found.samples.get(group).unwrap_or(&Vec::new()), "has_open": has_open })
    }

    /// A sampled letter without its body.
    pub(super) fn emptied(&self, key: Key) -> Option<Message> {
        let found = lock(&self.found);
        let sample = found
            .samples
            .values()
            .flatten()
            .find(|sample| sample.key == key);
        sample.map(|sample| sample.emptied.clone())
    }

    pub(super) async fn run(self: Arc<Self>, desk: Arc<Desk>, named: Option<Named>) {
        let (rabbit, plan) = (&desk.service.services.rabbit, &desk.container.plan);
        let queue = &*plan.queue.name;
        let mut collect = |letter: &DeadLetter| {
            lock(&self.found).add(letter, || Sample::new(letter, plan, rabbit.converters()));
        };
        let (search, action) = match &self.work {
            Work::Read(search) => (Some(search.clone()), Action::Look(&mut collect)),
            Work::Act(order) if order.discard => (None, Action::Purge),
            Work::Act(_) => (None, Action::Replay(None)),
        };
        let filter = Filter {
            search: search.filter(|search| !search.is_empty()),
            ..Filter::default()
        };
        let wanted = |letter: &DeadLetter| filter.matches(letter);
        let sweep = Sweep {
            renewal: named.is_none().then_some(RENEWAL),
            named,
            ..Sweep::new(rabbit.client(), queue, &wanted, &self.watch)
        };
        let swept = async {
            let _turn = self
                .watch
                .stop
                .run_until_cancelled(desk.turn.lock())
                .await?;
            sweep.run(action).await.err().map(|error| error.to_string())
        };
        let overdue = async {
            desk.service.stopping.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let error = tokio::select! {
            error = swept => error,
            () = overdue => Some("the application shut down".into()),
        };
        if let Work::Act(order) = &self.work {
            let (letters, verb) = (
                self.watch.progress().done,
                if order.discard {
                    "discarded"
                } else {
                    "replayed"
                },
            );
            tracing::info!(
                queue,
                letters,
                error = error.as_deref(),
                "{verb} from the console"
            );
        }
        *lock(&self.end) = Some((timestamp(Utc::now()), error));
    }

    pub(super) fn describe(&self) -> Value {
        // The end is read first, so that the rest is final if there is one.
        let (ended, error) = lock(&self.end).clone().unzip();
        let (progress, found) = (self.watch.progress(), lock(&self.found));
        json!({
            "id": self.id,
            "search": if let Work::Read(search) = &self.work { search.as_str() } else { "" },
            "progress": progress,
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
        let group = self.survey.add(letter);
        let name = group.map(|group| group.group.clone()).unwrap_or_default();
        self.keys
            .entry(name.clone())
            .or_default()
            .push(Key::of(letter));
        if group.is_some_and(|g| {
            g.count == 1 || g.count <= SAMPLES_PER_GROUP && self.bytes < SAMPLE_BYTES
        }) {
            let sample = sample();
            self.bytes += sample.weight();
            self.samples.entry(name).or_default().push(sample);
        }
    }
}
