//! Runs one job: never over itself, in phase, and on past its own errors and panics.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::alarm::Alarm;
use super::drift;
use super::plan::{JobPlan, Trigger};
use crate::config::duration;
use crate::handler::{Context, HandlerResult, Services, Tick, caught};
use crate::support::sync::{Gauge, lock};
use crate::support::text::{LONGEST_ERROR, Printable, shorten};
use crate::telemetry::meters::JobMeters;
use crate::telemetry::spans;

/// Missed ticks are logged no more often than this, as a job may always outlast its period.
const QUIET: Duration = Duration::from_mins(1);

/// A job's last run, and its next.
#[derive(Clone, Default)]
pub(crate) struct History {
    /// When it started.
    pub(crate) last: Option<DateTime<Utc>>,
    /// When the last run that failed started, and its error.
    pub(crate) failure: Option<(DateTime<Utc>, String)>,
    pub(crate) failures: u64,
    /// Unknown while it runs, and on a replica that does not run a singleton.
    pub(crate) next: Option<DateTime<Utc>>,
    /// It has been running for `rmq.stuck-after`.
    pub(crate) stuck: bool,
    /// The first of the ticks that it last missed, and when a miss was last logged.
    missed: Option<(DateTime<Utc>, Instant)>,
}

pub(crate) struct Runner {
    pub(crate) plan: JobPlan,
    pub(crate) running: Gauge,
    pub(crate) history: Mutex<History>,
    meters: JobMeters,
    pub(super) services: Arc<Services>,
    /// The number of the last run; locked while the job runs.
    count: tokio::sync::Mutex<u64>,
    /// Shared by all jobs, and started by the first that needs it.
    alarm: Arc<OnceCell<Alarm>>,
}

impl Runner {
    pub(crate) fn all(plans: Vec<JobPlan>, services: &Arc<Services>) -> Vec<Arc<Self>> {
        let alarm = Arc::<OnceCell<Alarm>>::default();
        let runner = |plan: JobPlan| Self {
            meters: JobMeters::new(&plan.id),
            plan,
            running: Gauge::default(),
            history: Mutex::default(),
            services: services.clone(),
            count: 0.into(),
            alarm: alarm.clone(),
        };
        plans.into_iter().map(runner).map(Arc::new).collect()
    }

    /// Follows the schedule until `stop`, which does not cut a run short.
    pub(crate) async fn follow(self: Arc<Self>, stop: CancellationToken) {
        let off = matches!(self.plan.trigger, Trigger::Disabled);
        if off
            || stop
                .run_until_cancelled(self.pause(self.plan.initial_delay))
                .await
                .is_none()
        {
            return;
        }
        match &self.plan.singleton {
            Some(queue) => self.follow_as_singleton(queue, &stop).await,
            None => drop(self.follow_alone(&stop).await),
        }
    }

    async fn follow_alone(self: &Arc<Self>, stop: &CancellationToken) -> Option<()> {
        let (start, mut slot) = (Instant::now(), Utc::now());
        while !stop.is_cancelled() {
            if let Trigger::Cron(cron, _) = &self.plan.trigger {
                let (next, now) = (cron.next_after(slot)?, Utc::now());
                if next >= now || !self.catches_up(next) {
                    let due = drift::next_firing(cron, slot, now)?;
                    if !stop.run_until_cancelled(self.until(due)).await? {
                        continue;
                    }
                    slot = due;
                }
                slot = slot.max(Utc::now());
            }
            let began = start.elapsed();
            let _ = self.run(None).await;
            let pause = match (&self.plan.trigger, start.elapsed()) {
                (Trigger::Rate(period), elapsed) => {
                    let late = elapsed.checked_sub(next_multiple(began, *period));
                    if late.is_some_and(|late| self.catches_up(Utc::now() - late)) {
                        continue;
                    }
                    next_multiple(elapsed, *period) - elapsed
                }
                (Trigger::Delay(delay), _) => *delay,
                _ => continue,
            };
            stop.run_until_cancelled(self.pause(pause)).await?;
        }
        None
    }

    /// Notes that the tick due then was missed, with any since. Gives whether to run late for them.
    pub(super) fn catches_up(&self, due: DateTime<Utc>) -> bool {
        let (JobPlan { id, catch_up, .. }, missed) = (&self.plan, &mut lock(&self.history).missed);
        if missed.is_some_and(|(known, _)| known == due) {
            return *catch_up;
        }
        self.meters.missed.increment(1);
        let lately = missed
            .map(|(_, logged)| logged)
            .filter(|at| at.elapsed() < QUIET);
        *missed = Some((due, lately.unwrap_or_else(Instant::now)));
        if lately.is_none() {
            let due = due.to_rfc3339_opts(SecondsFormat::Millis, true);
            let then = match catch_up {
                true => "it runs once now to catch up",
                false => "it goes on with the next; `catch_up` would run it late",
            };
            tracing::warn!("the job {id} missed its tick of {due}; {then}");
        }
        *catch_up
    }

    async fn pause(&self, duration: Duration) {
        if !duration.is_zero() {
            lock(&self.history).next = Some(Utc::now() + duration);
            sleep(duration).await;
        }
    }

    /// Waits for a time on the wall clock. False if the clock is put back first.
    pub(super) async fn until(&self, at: DateTime<Utc>) -> bool {
        tokio::select! {
            () = self.ring(at) => true,
            () = drift::until_put_back() => false,
        }
    }

    async fn ring(&self, at: DateTime<Utc>) {
        lock(&self.history).next = Some(at);
        if let Trigger::Cron(..) = self.plan.trigger {
            let alarm = async {
                self.alarm
                    .get_or_try_init(Alarm::new)
                    .await?
                    .until(at)
                    .await
            };
            if let Err(why) = alarm.await {
                tracing::error!(job = self.plan.id, "the cron scheduler failed: {why}");
            }
        }
        if let Ok(left) = (at - Utc::now()).to_std() {
            sleep(left).await;
        }
    }

    /// Runs the job once, as run number `count` or else the next, and logs a failure.
    pub(crate) async fn run(self: &Arc<Self>, count: Option<u64>) -> HandlerResult {
        let mut last = self.count.lock().await;
        *last = count.unwrap_or(*last + 1);
        let (tick, _running) = (Tick::new(*last), self.running.enter());
        let call = caught(async {
            let context = || Context::of_tick(&self.services, tick);
            let Some(transactor) = &self.plan.transactor else {
                let call = self.plan.callable.start(&context())?;
                return call.await.map(drop);
            };
            let (mut loan, _) = transactor.begin("", &[]).await?;
            let call = self.plan.callable.start(&context().within(&mut *loan))?;
            call.await?;
            loan.commit(None).await
        });
        let (id, started) = (&self.plan.id, Utc::now());
        let span = spans::job(id, tick.count());
        lock(&self.history).next = None;
        let ended = CancellationToken::new();
        // A task of its own, as the job may block this one's thread.
        self.services.tasks.spawn(self.clone().watch(ended.clone()));
        tokio::task::yield_now().await;
        let result = call.instrument(span.clone()).await;
        ended.cancel();
        let error = result
            .as_ref()
            .err()
            .map(|error| shorten(&error.to_string(), LONGEST_ERROR));
        if let (Some(error), Err(failure)) = (&error, &result) {
            spans::mark_failed(&span, failure.kind());
            tracing::error!(
                tick = tick.count(),
                "the job {id} failed: {}",
                Printable(error)
            );
        }
        self.meters.runs[usize::from(error.is_some())].increment(1);
        let mut history = lock(&self.history);
        history.last = Some(started);
        if let Some(error) = error {
            (history.failure, history.failures) = (Some((started, error)), history.failures + 1);
        }
        result
    }

    /// Reports a run that has not `ended` within `rmq.stuck-after`.
    async fn watch(self: Arc<Self>, ended: CancellationToken) {
        let (id, limit) = (&self.plan.id, self.services.config.settings().stuck_after);
        if timeout(limit, ended.cancelled()).await.is_ok() {
            return;
        }
        let report = |stuck: bool| {
            lock(&self.history).stuck = stuck;
            self.meters.stuck.set(u8::from(stuck));
        };
        report(true);
        tracing::warn!(
            "the job {id} is stuck: it has run for {}",
            duration::format(limit)
        );
        ended.cancelled().await;
        report(false);
        tracing::info!("the job {id}, which was stuck, has ended");
    }
}

/// The first multiple of `period` after `elapsed`: ticks that were missed are skipped.
pub(super) fn next_multiple(elapsed: Duration, period: Duration) -> Duration {
    let into_period = elapsed.as_nanos() % period.as_nanos();
    elapsed + period - Duration::from_nanos(into_period as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Client;
    use crate::config::{Config, Sources};
    use crate::schedule::Job;
    use crate::template::RabbitTemplate;

    /// When the first four runs start, in units, if run number two takes `slow` units.
    async fn starts(unit: Duration, slow: u32, schedule: impl FnOnce(Job) -> Job) -> Vec<u128> {
        let (start, (sender, mut starts)) =
            (Instant::now(), tokio::sync::mpsc::unbounded_channel());
        let job = schedule(Job::new(move |tick: Tick| {
            let _ = sender.send(start.elapsed().as_millis() / unit.as_millis());
            sleep(unit * if tick.count() == 2 { slow } else { 1 })
        }));
        let config = Config::from_sources(&Sources::default()).unwrap();
        // Nothing is sent, so this never connects, and the clock can be paused.
        let client = Client::new(config.settings().clone(), Arc::default())
            .await
            .unwrap();
        let rabbit = RabbitTemplate::new(client, Default::default(), Vec::new());
        let states = Default::default();
        let plan = JobPlan::new(job, &config, &states, &mut Vec::new());
        let services = Services::new(states, rabbit, config, Vec::new());
        let runner = Runner::all(vec![plan], &services).remove(0);
        let runner = tokio::spawn(runner.follow(CancellationToken::new()));
        let mut first = Vec::new();
        while first.len() < 4 {
            first.extend(starts.recv().await);
        }
        runner.abort();
        first
    }

    const UNITS: [Duration; 2] = [Duration::from_millis(1), Duration::from_secs(360)];

    #[tokio::test(start_paused = true)]
    async fn a_fixed_rate_keeps_its_phase_and_skips_what_it_missed() {
        for unit in UNITS {
            assert_eq!(
                starts(unit, 25, |job| job.fixed_rate(unit * 10)).await,
                [0, 10, 40, 50]
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn catching_up_runs_once_for_all_that_was_missed_and_keeps_the_phase() {
        for unit in UNITS {
            let schedule = |job: Job| job.fixed_rate(unit * 10).catch_up(true);
            assert_eq!(starts(unit, 25, schedule).await, [0, 10, 35, 40]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_fixed_delay_counts_from_the_end_of_a_run() {
        for unit in UNITS {
            let schedule = |job: Job| job.fixed_delay(unit * 10).initial_delay(unit * 3);
            assert_eq!(starts(unit, 25, schedule).await, [3, 14, 49, 60]);
        }
    }
}
