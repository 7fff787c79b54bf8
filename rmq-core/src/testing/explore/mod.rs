//! Runs a scenario again and again under the faults that at-least-once delivery allows.

mod director;
mod fault;
mod gate;
mod run;
mod search;
mod story;

use std::fmt::{self, Debug};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use rmq_broker::{Broker, QueueInfo};
use tokio::sync::{mpsc, oneshot};

pub(super) use director::{Director, Script};
use fault::Schedule;
use run::Run;
use search::Search;

use super::TestApp;
use super::rig::Rig;
use crate::app::App;
use crate::support::sync::lock;
use crate::support::text::panic_text;
use crate::topology::Role;

/// The most deadlines that time is skipped to after a scenario.
const LONGEST_AFTERMATH: usize = 500;

/// Checks that a scenario ends in the same state whatever is repeated, cut off or reordered.
///
/// Each run makes a fresh `world`: all that outlives the service, such as its database. `app` builds
/// the service on that, and again at each restart. After the `scenario`, and any retries and delays
/// that it left, `snapshot` reads the state that matters.
///
/// ```
/// # use rmq_core::{prelude::*, testing::explore};
/// # use std::sync::{Arc, atomic::{AtomicU64, Ordering::SeqCst}};
/// #[listener(queue = "q.orders")]
/// async fn charge(cents: u64, total: State<AtomicU64>) {
///     total.fetch_add(cents, SeqCst);
/// }
///
/// # #[tokio::main] async fn main() {
/// let exploration = explore(
///     async || Arc::new(AtomicU64::new(0)),
///     async |total| App::new().state(total.clone()).register(charge),
///     async |app, _| app.rabbit().convert_and_send("q.orders", &7).await.unwrap(),
///     async |_, total| total.load(SeqCst),
/// );
/// let story = exploration.try_run().await.unwrap_err().to_string();
/// assert!(story.contains("`charge` handled 7 from q.orders, but its ack was lost"));
/// # }
/// ```
pub fn explore<W, S, MakeWorld, MakeApp, Scenario, Snapshot>(
    world: MakeWorld,
    app: MakeApp,
    scenario: Scenario,
    snapshot: Snapshot,
) -> Exploration<MakeWorld, MakeApp, Scenario, Snapshot>
where
    MakeWorld: AsyncFn() -> W,
    MakeApp: AsyncFn(&W) -> App,
    Scenario: AsyncFn(&TestApp, &W),
    Snapshot: AsyncFn(&TestApp, &W) -> S,
    S: PartialEq + Debug,
{
    Exploration {
        world,
        app,
        scenario,
        snapshot,
        schedules: 100,
        reach: 3,
        seed: None,
    }
}

/// What [`explore`] gives.
#[must_use = "an exploration does nothing until it is run"]
pub struct Exploration<MakeWorld, MakeApp, Scenario, Snapshot> {
    world: MakeWorld,
    app: MakeApp,
    scenario: Scenario,
    snapshot: Snapshot,
    schedules: usize,
    reach: u8,
    seed: Option<Schedule>,
}

/// How far an exploration went that found nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explored {
    /// How many runs had faults.
    pub schedules: usize,
    /// Every combination of up to so many faults was among them.
    pub complete: usize,
}

/// A run that ended in another state. It displays as the story of that run.
pub struct Finding {
    story: String,
    seed: String,
}

impl Finding {
    /// For [`Exploration::seed`].
    pub fn seed(&self) -> &str {
        &self.seed
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\nTo replay it, add `.seed({:?})`.",
            self.story, self.seed
        )
    }
}

impl Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Finding {}

/// The snapshot of a run, or else what it panicked with.
type Outcome<S> = Result<S, String>;

impl<W, S, MakeWorld, MakeApp, Scenario, Snapshot>
    Exploration<MakeWorld, MakeApp, Scenario, Snapshot>
where
    MakeWorld: AsyncFn() -> W,
    MakeApp: AsyncFn(&W) -> App,
    Scenario: AsyncFn(&TestApp, &W),
    Snapshot: AsyncFn(&TestApp, &W) -> S,
    S: PartialEq + Debug,
{
    /// How many runs to make, instead of 100. Each single fault gets its run even beyond that.
    pub fn schedules(self, schedules: usize) -> Self {
        Self { schedules, ..self }
    }

    /// The most calls that may overtake a message, and the most acks that are lost together, instead of 3.
    pub fn reach(self, reach: u8) -> Self {
        Self { reach, ..self }
    }

    /// Begins with the run of a [`Finding`].
    #[track_caller]
    pub fn seed(self, seed: &str) -> Self {
        let schedule = fault::parse(seed);
        assert!(schedule.is_some(), "{seed:?} is not the seed of a finding");
        Self {
            seed: schedule,
            ..self
        }
    }

    /// Explores, and panics with the story of a run that ends in another state.
    pub async fn run(self) -> Explored {
        self.try_run()
            .await
            .unwrap_or_else(|finding| panic!("{finding}"))
    }

    /// The same, for a test that expects a finding.
    ///
    /// # Panics
    ///
    /// If the runs with no fault panic, disagree, or call no listener.
    pub async fn try_run(self) -> Result<Explored, Finding> {
        let (clean, run) = self.attempt(&Schedule::new()).await;
        let clean = clean.unwrap_or_else(|panic| panic!("with no fault, the run {panic}"));
        assert!(
            !run.events.is_empty(),
            "the scenario led to no call, so there is nothing to explore"
        );
        let (again, _) = self.attempt(&Schedule::new()).await;
        assert!(
            again.as_ref() == Ok(&clean),
            "two runs with no fault end in {clean:?} and {}; leave times and random ids out of the snapshot",
            show(&again)
        );
        let (mut search, mut seed, mut schedules) = (Search::new(), self.seed.clone(), 0);
        search.learn(&Schedule::new(), run.chances);
        while (schedules < self.schedules || search.complete() == 0)
            && let Some(schedule) = seed.take().or_else(|| search.next())
        {
            let (outcome, run) = self.attempt(&schedule).await;
            if outcome.as_ref() != Ok(&clean) {
                return Err(self.shrink(&clean, (schedule, outcome, run)).await);
            }
            search.learn(&schedule, run.chances);
            schedules += 1;
        }
        Ok(Explored {
            schedules,
            complete: search.complete(),
        })
    }

    async fn shrink(&self, clean: &S, mut found: (Schedule, Outcome<S>, Run)) -> Finding {
        'simpler: loop {
            for schedule in search::simpler(&found.0) {
                let (outcome, run) = self.attempt(&schedule).await;
                if outcome.as_ref() != Ok(clean) {
                    found = (schedule, outcome, run);
                    continue 'simpler;
                }
            }
            let (events, end) = (story::tell(&found.2.events), show(&found.1));
            let story = format!(
                "This can happen:\n{events}It ends in {end}, and with no fault in {clean:?}."
            );
            return Finding {
                story,
                seed: fault::seed(&found.0),
            };
        }
    }

    async fn attempt(&self, schedule: &Schedule) -> (Outcome<S>, Run) {
        let run = Arc::new(Mutex::new(Run::new(schedule.clone(), self.reach)));
        let (rebuild, mut wishes) = mpsc::channel::<oneshot::Sender<App>>(1);
        let (world, script) = (
            (self.world)().await,
            Script {
                run: run.clone(),
                rebuild,
            },
        );
        let play = async {
            let rig = Rig::start((self.app)(&world).await, Some(script)).await;
            let app = TestApp::of(rig.unwrap_or_else(|error| panic!("{error}")));
            (self.scenario)(&app, &world).await;
            app.play_out().await;
            (self.snapshot)(&app, &world).await
        };
        let build = async {
            while let Some(wish) = wishes.recv().await {
                let _ = wish.send((self.app)(&world).await);
            }
            std::future::pending().await
        };
        let both = async {
            tokio::select! { snapshot = play => snapshot, never = build => never }
        };
        let outcome = Box::pin(AssertUnwindSafe(both).catch_unwind()).await;
        (
            outcome.map_err(panic_text),
            std::mem::take(&mut *lock(&run)),
        )
    }
}

fn show(outcome: &Outcome<impl Debug>) -> String {
    match outcome {
        Ok(snapshot) => format!("{snapshot:?}"),
        Err(panic) => format!("a test that {panic}"),
    }
}

impl TestApp {
    /// Skips time until no message waits for a retry or for its delay.
    async fn play_out(&self) {
        let waits = |queue: QueueInfo| {
            let holds = matches!(Role::of(&queue.name), Some(Role::Wait(_) | Role::Delay(_)));
            queue.unacked > 0 || holds && queue.ready > 0
        };
        for _ in 0..LONGEST_AFTERMATH {
            self.settle().await;
            if !self.rig.brokers.iter().flat_map(Broker::queues).any(waits) {
                return;
            }
            self.advance(self.next_deadline().unwrap_or_default()).await;
        }
        panic!(
            "messages are still retried or delayed, long after the scenario\n{}",
            self.picture()
        );
    }
}
