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
    due: Vec<(DateTime<Utc>, Arc<Runner>)>,
}

impl Calendar {
    fn until_next(&self) -> Option<Duration> {
        let next = self.due.iter().map(|(at, _)| *at).min()?;
        Some((next - self.now).to_std().unwrap_or_default())
    }

    /// Gives the jobs that are due after `step`.
    fn advance(&mut self, step: Duration) -> Vec<Arc<Runner>> {
        if self.due.is_empty() {
            return Vec::new();
        }
        self.now += step;
        let (now, mut jobs) = (self.now, Vec::new());
        self.due.retain_mut(|(at, job)| {
            if *at > now {
                return true;
            }
            jobs.push(job.clone());
            job.plan.run_after(*at).map(|next| *at = next).is_some()
        });
        jobs
    }
}

impl TestApp {
    /// Lets jobs run when [`advance`](Self::advance) reaches their time, as if the application had
    /// started at `start`. That may be `SystemTime::now()`, or a `chrono::DateTime`.
    #[must_use]
    pub fn follow_schedules(self, start: impl Into<SystemTime>) -> Self {
        let now = start.into().into();
        let first = |job: &Arc<Runner>| Some((job.plan.first_run(now)?, job.clone()));
        let due = self.jobs().filter_map(first).collect();
        *lock(&self.whole.calendar) = Calendar { now, due };
        self
    }

    /// Skips time on the broker, and for listeners' breakers, rates and retries in place. It goes
    /// from deadline to deadline and settles after each, so a chain of retries plays out in order.
    pub async fn advance(&self, duration: Duration) {
        let mut left = duration;
        loop {
            self.settle().await;
            let wait_of = |container: &Arc<Container>| {
                container
                    .dispatch(|dispatcher, now| Some(dispatcher.deadline(now)?.saturating_sub(now)))
            };
            let brokers = self
                .whole
                .brokers
                .iter()
                .filter_map(|broker| broker.next_deadline());
            let job = lock(&self.whole.calendar).until_next();
            let next = self
                .containers()
                .filter_map(wait_of)
                .chain(brokers)
                .chain(job)
                .min();
            let step = match next.filter(|next| *next <= left) {
                Some(next) => next,
                None if left.is_zero() => return,
                None => left,
            };
            for (service, broker) in self.parts() {
                broker.advance(step);
                service.services.clock.advance(step);
            }
            left -= step;
            let jobs = lock(&self.whole.calendar).advance(step);
            for job in jobs {
                // As in production, a failure is logged and the schedule goes on.
                let _ = self.run(job).await;
            }
        }
    }
}
