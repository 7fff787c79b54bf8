//! Waits for a wall-clock time.
//!
//! tokio-cron-scheduler watches the wall clock, so a long wait stays right when the clock is
//! set or the machine sleeps. It only looks twice a second, so a timer takes the last second.

use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::{mpsc, oneshot};
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

/// How long before the time the scheduler hands over: two of its looks.
const HANDOVER: Duration = Duration::from_secs(1);

type Outcome = Result<(), String>;

struct Request {
    /// Seconds since the epoch.
    second: u64,
    rung: oneshot::Sender<Outcome>,
}

/// The scheduler's own tasks never end, not even on its `shutdown`. So it gets a runtime and
/// a thread of its own, which end when the alarm is dropped and take those tasks with them.
pub(crate) struct Alarm {
    requests: mpsc::UnboundedSender<Request>,
}

impl Alarm {
    pub(crate) async fn new() -> Result<Alarm, String> {
        let (requests, inbox) = mpsc::unbounded_channel();
        let (started, start) = oneshot::channel();
        std::thread::Builder::new()
            .name("rmq-cron".to_owned())
            .spawn(move || run_scheduler(inbox, started))
            .map_err(failure)?;
        start.await.map_err(failure)??;
        Ok(Alarm { requests })
    }

    /// Returns at `at`, never before. Dropping the future disarms it.
    pub(crate) async fn until(&self, at: DateTime<Utc>) -> Outcome {
        while let Ok(left) = (at - Utc::now()).to_std() {
            if left <= HANDOVER {
                tokio::time::sleep(left).await;
                continue;
            }
            // The scheduler counts whole seconds, and may be a look late.
            let handover = at - HANDOVER;
            let second = u64::try_from(handover.timestamp()).map_err(failure)?;
            let (rung, ring) = oneshot::channel();
            let request = Request { second, rung };
            self.requests.send(request).map_err(failure)?;
            ring.await.map_err(failure)??;
            if let Ok(fraction) = (handover - Utc::now()).to_std() {
                tokio::time::sleep(fraction.min(HANDOVER)).await;
            }
        }
        Ok(())
    }
}

fn run_scheduler(mut inbox: mpsc::UnboundedReceiver<Request>, started: oneshot::Sender<Outcome>) {
    // The scheduler logs a line for every job that it is given; its failures are returned.
    let _quiet = tracing::dispatcher::set_default(&tracing::Dispatch::none());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    let ready = runtime.map_err(failure).and_then(|runtime| {
        let scheduler = runtime.block_on(start_scheduler()).map_err(failure)?;
        Ok((runtime, scheduler))
    });
    // If nobody waits for this answer, the inbox is closed too.
    let _ = started.send(ready.as_ref().map(drop).map_err(String::clone));
    let Ok((runtime, scheduler)) = ready else {
        return;
    };
    runtime.block_on(async {
        while let Some(request) = inbox.recv().await {
            if !request.rung.is_closed() {
                tokio::spawn(serve(scheduler.clone(), request));
            }
        }
    });
}

async fn start_scheduler() -> Result<JobScheduler, JobSchedulerError> {
    let scheduler = JobScheduler::new().await?;
    scheduler.start().await?;
    Ok(scheduler)
}

/// Arms one job, and removes it once it has fired or nobody waits for it any more.
async fn serve(scheduler: JobScheduler, Request { second, mut rung }: Request) {
    let outcome = async {
        let (fire, mut fired) = mpsc::unbounded_channel();
        let mut job = Job::new_one_shot(Duration::ZERO, move |_, _| {
            let _ = fire.send(());
        })?;
        let mut data = job.job_data()?;
        data.next_tick = second;
        job.set_job_data(data)?;
        let id = scheduler.add(job).await?;
        tokio::select! {
            _ = fired.recv() => {}
            () = rung.closed() => {}
        }
        scheduler.remove(&id).await
    };
    let outcome = outcome.await.map_err(failure);
    let _ = rung.send(outcome);
}

fn failure(error: impl std::fmt::Display) -> String {
    format!("the cron scheduler failed: {error}")
}

#[cfg(test)]
mod tests {
    use chrono::{SubsecRound, TimeDelta};
    use tokio::time::timeout;

    use super::*;

    /// Generous, for a busy machine, yet less than one look of the scheduler.
    const PUNCTUAL: TimeDelta = TimeDelta::milliseconds(400);

    async fn assert_rings_on_time(alarm: &Alarm, at: DateTime<Utc>) {
        alarm.until(at).await.unwrap();
        let late = Utc::now() - at;
        assert!((TimeDelta::zero()..PUNCTUAL).contains(&late), "{late}");
    }

    #[tokio::test]
    async fn it_rings_on_every_second_in_a_row() {
        let alarm = Alarm::new().await.unwrap();
        let start = Utc::now().trunc_subsecs(0);
        for second in 1..=3 {
            assert_rings_on_time(&alarm, start + TimeDelta::seconds(second)).await;
        }
    }

    #[tokio::test]
    async fn an_abandoned_wait_does_not_ring_the_next_one() {
        let alarm = Alarm::new().await.unwrap();
        let abandoned = alarm.until(Utc::now() + TimeDelta::milliseconds(1_500));
        assert!(timeout(Duration::from_millis(50), abandoned).await.is_err());
        assert_rings_on_time(&alarm, Utc::now() + TimeDelta::milliseconds(2_700)).await;
    }

    #[tokio::test]
    async fn a_time_in_the_past_rings_at_once() {
        let alarm = Alarm::new().await.unwrap();
        let past = alarm.until(Utc::now() - TimeDelta::days(1));
        assert_eq!(timeout(Duration::ZERO, past).await, Ok(Ok(())));
    }

    #[tokio::test]
    async fn an_abandoned_wait_leaves_no_job_in_the_scheduler() {
        let scheduler = start_scheduler().await.unwrap();
        let (rung, ring) = oneshot::channel();
        drop(ring);
        let second = Utc::now().timestamp() as u64 + 3_600;
        serve(scheduler.clone(), Request { second, rung }).await;
        let mut jobs = scheduler.context.metadata_storage.write().await;
        assert_eq!(jobs.list_next_ticks().await.unwrap().len(), 0);
    }

    #[tokio::test]
    async fn dropping_it_ends_the_tasks_of_the_scheduler() {
        let alarm = Alarm::new().await.unwrap();
        let (rung, ring) = oneshot::channel();
        let second = Utc::now().timestamp() as u64 + 3_600;
        assert!(alarm.requests.send(Request { second, rung }).is_ok());
        drop(alarm);
        let ended = timeout(Duration::from_secs(10), ring).await.unwrap();
        assert!(ended.is_err(), "the waiting task was dropped");
        let metrics = tokio::runtime::Handle::current().metrics();
        assert_eq!(metrics.num_alive_tasks(), 0);
    }
}
