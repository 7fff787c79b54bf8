//! Schedules go on when a clock is, or was, wrong.

use std::time::{Duration, Instant};

use chrono::{Days, Utc};
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen};

#[tokio::test]
async fn a_singleton_goes_on_after_a_replica_that_was_a_day_ahead() {
    let fx = Fixture::new().await;
    for trigger in [
        ("fixed_rate", "50ms"),
        ("fixed_delay", "50ms"),
        ("cron", "* * * * * *"),
    ] {
        let (id, seen) = (fx.name(trigger.0), Seen::<u64>::default());
        let log = format!("rmq.singleton.{id}");
        let service = || {
            let job = |tick: Tick, seen: State<Seen<u64>>| async move { seen.push(tick.count()) };
            let job = Job::new(job)
                .id(&id)
                .singleton(true)
                .option(trigger.0, trigger.1);
            fx.app().state(seen.clone()).register(job).start()
        };
        let first = service().await.unwrap();
        seen.count(1).await;
        first.shutdown().await.unwrap();
        let due = (Utc::now() + Days::new(1)).timestamp_micros();
        let claim = format!(r#"{{"tick":1000,"due":{due},"replica":"ahead"}}"#);
        fx.publish(&log, claim.as_bytes(), Default::default()).await;
        let second = service().await.unwrap();
        seen.until(|ticks| ticks.contains(&1001) && ticks.contains(&1002))
            .await;
        drop(second);
        fx.delete(&log).await;
    }
}

#[tokio::test]
async fn a_singletons_delay_counts_from_the_end_of_another_replicas_run() {
    const DELAY: Duration = Duration::from_secs(2);
    let fx = Fixture::new().await;
    let (id, seen) = (fx.name("slow"), Seen::<Instant>::default());
    let service = || {
        let job = |tick: Tick, seen: State<Seen<Instant>>| async move {
            seen.push(Instant::now());
            if tick.count() == 1 {
                tokio::time::sleep(DELAY).await;
            }
        };
        let job = Job::new(job)
            .id(&id)
            .singleton(true)
            .option("fixed_delay", "2s");
        fx.app().state(seen.clone()).register(job).start()
    };
    let first = service().await.unwrap();
    seen.count(1).await;
    first.shutdown().await.unwrap();
    let second = service().await.unwrap();
    let began = seen.count(2).await;
    let between = began[1] - began[0];
    assert!(between > DELAY.mul_f64(1.9), "{between:?}");
    drop(second);
    fx.delete(&format!("rmq.singleton.{id}")).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_cron_job_goes_on_when_the_clock_is_put_back_a_day() {
    let (fx, offset) = (
        Fixture::new().await,
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&offset, "+0d").unwrap();
    let faked = [
        ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"),
        ("FAKETIME_TIMESTAMP_FILE", offset.path().to_str().unwrap()),
        ("FAKETIME_CACHE_DURATION", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    let service = crate::service("cron", &fx.url, "", &faked);
    service.line("chime").await;
    std::fs::write(&offset, "-1d").unwrap();
    let long_ago = (Utc::now() - Duration::from_hours(23)).timestamp();
    let is_yesterdays = |line: &&String| {
        (line.strip_prefix("chime ")).is_some_and(|time| time.parse::<i64>().unwrap() < long_ago)
    };
    (service
        .lines
        .until(|lines| lines.iter().filter(is_yesterdays).count() >= 3))
    .await;
}
