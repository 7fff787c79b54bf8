//! Skips time: on the brokers, for the listeners, and for the schedules that are followed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

use super::TestApp;
use crate::listener::Container;
use crate::schedule::Runner;
use crate::support::sync::lock;

/// The time of day that only [`TestApp::advance`] moves, and when each job is next due by it.
#[derive(Default)]
pub(super) struct Calendar {
    now: DateTime<Utc>,
    /// In the order of the jobs.
    due: Vec<Option<DateTime<Utc>>>,
}

impl Calendar {
    fn until_next(&self) -> Option<Duration> {
        let next = self.due.iter().flatten().min()?;
        Some((*next - self.now).to_std().unwrap_or_default())
    }

    /// Gives those of `jobs` that are due after `step`.
    fn advance<'a>(
        &mut self,
        step: Duration,
        jobs: impl Iterator<Item = &'a Arc<Runner>>,
    ) -> Vec<Arc<Runner>> {
        if self.due.is_empty() {
            return Vec::new();
        }
        self.now += step;
        let is_due = |(due, job): (&mut Option<_>, &Arc<Runner>)| {
            *due = job.plan.run_after(due.filter(|at| *at <= self.now)?);
            Some(job.clone())
        };
        self.due.iter_mut().zip(jobs).filter_map(is_due).collect()
    }
}

impl TestApp {
    /// Lets jobs run when [`advance`](Self::advance) reaches their time, as if the application had
    /// started at `start`. That may be `SystemTime::now()`, or a `chrono::DateTime`.
    #[must_use]
    pub fn follow_schedules(self, start: impl Into<SystemTime>) -> Self {
        let now = start.into().into();
        let due = self.jobs().map(|job| job.plan.first_run(now)).collect();
        *lock(&self.rig.calendar) = Calendar { now, due };
        self
    }

    /// Skips time on the broker, and for listeners' breakers, rates and retries in place. It goes
    /// from deadline to deadline and settles after each, so a chain of retries plays out in order.
    pub async fn advance(&self, duration: Duration) {
        let mut left = duration;
        loop {
            self.settle().await;
            let step = match self.next_deadline().filter(|next| *next <= left) {
                Some(next) => next,
                None if left.is_zero() => return,
                None => left,
            };
            for (service, broker) in self.parts() {
                broker.advance(step);
                service.services.clock.advance(step);
            }
            left -= step;
            let jobs = lock(&self.rig.calendar).advance(step, self.jobs());
            for job in jobs {
                // As in production, a failure is logged and the schedule goes on.
                let _ = self.run(job).await;
            }
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        let wait_of = |container: &Arc<Container>| {
            container
                .dispatch(|dispatcher, now| Some(dispatcher.deadline(now)?.saturating_sub(now)))
        };
        let brokers = self
            .rig
            .brokers
            .iter()
            .filter_map(|broker| broker.next_deadline());
        let job = lock(&self.rig.calendar).until_next();
        self.containers()
            .filter_map(wait_of)
            .chain(brokers)
            .chain(job)
            .min()
    }
}
