//! Jobs on real time. The arithmetic of schedules is tested beside it, on a paused clock.

use std::time::Duration;

use chrono::{Timelike, Utc};
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Mode, Process, Proxy, Seen, eventually};

use crate::{service, sorted};

#[tokio::test]
async fn a_job_survives_its_errors_and_panics() {
    let fx = Fixture::new().await;
    let seen = Seen::<u64>::default();
    let job = Job::new(|tick: Tick, seen: State<Seen<u64>>| async move {
        seen.push(tick.count());
        assert!(tick.count() != 2, "the job gave way");
        if tick.count() == 1 {
            Err("failed")
        } else {
            Ok(())
        }
    });
    let _app = fx
        .app()
        .state(seen.clone())
        .register(job.fixed_rate(Duration::from_millis(10)))
        .start()
        .await
        .unwrap();
    assert_eq!(seen.count(4).await[..4], [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_cron_job_fires_in_its_second_and_a_disabled_one_never() {
    let fx = Fixture::new().await;
    let seen = Seen::<(&str, u32)>::default();
    let job = |name| {
        let seen = seen.clone();
        Job::new(move || {
            seen.push((name, Utc::now().second()));
            async {}
        })
    };
    let app = fx
        .app()
        .register(job("on").cron("*/2 * * * * *").zone("Asia/Seoul"));
    let _app = app
        .register(job("off").cron("${report.cron:-}"))
        .start()
        .await
        .unwrap();
    let fired = seen.count(2).await;
    assert!(
        fired.iter().all(|(name, _)| *name == "on") && fired[0].1 != fired[1].1,
        "{fired:?}"
    );
}

#[tokio::test]
async fn shutdown_lets_a_running_job_finish_and_send() {
    let fx = Fixture::new().await;
    let (queue, seen, gate) = (fx.name("q"), Seen::<u64>::default(), Gate::default());
    let job = Job::new(
        |seen: State<Seen<u64>>,
         gate: State<Gate>,
         queue: State<String>,
         rabbit: RabbitTemplate| async move {
            seen.push(1);
            gate.pass().await;
            rabbit.convert_and_send(&*queue, "done").await
        },
    );
    let app = fx
        .app()
        .state(seen.clone())
        .state(gate.clone())
        .state(queue.clone())
        .register(Queue::new(&queue));
    let app = app
        .register(job.fixed_rate(Duration::from_millis(1)))
        .start()
        .await
        .unwrap();
    seen.count(1).await;
    let (stopped, ()) = tokio::join!(biased; app.shutdown(), async { gate.open() });
    stopped.unwrap();
    assert_eq!(
        (seen.now().len(), fx.inspect(&queue).await),
        (1, Some((1, 0)))
    );
}

/// The ticks that a replica has run, with the time of each.
fn ticks(replica: &Process) -> Vec<(u64, u64)> {
    let tick = |line: &String| {
        let (count, time) = line.strip_prefix("tick ")?.split_once(' ')?;
        Some((count.parse().ok()?, time.parse().ok()?))
    };
    replica.lines.now().iter().filter_map(tick).collect()
}

/// Waits until one of `replicas` has run three ticks, and gives its place.
async fn active(replicas: &[Process]) -> usize {
    let find = || {
        replicas
            .iter()
            .position(|replica| ticks(replica).len() >= 3)
    };
    eventually("a replica to run the job", async || find().is_some()).await;
    assert_eq!(
        replicas
            .iter()
            .filter(|replica| !ticks(replica).is_empty())
            .count(),
        1
    );
    find().unwrap()
}

fn assert_each_ran_once(all: Vec<(u64, u64)>) {
    let all = sorted(all);
    assert!(all.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1), "{all:?}");
    // No tick comes before it is due, and the first was due once the first replica had started.
    let (first, last) = (all[0], all[all.len() - 1]);
    assert!(all.len() as u64 <= (last.1 - first.1) / 200 + 4, "{all:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_singleton_runs_on_one_of_three_replicas_and_moves_on_when_that_is_killed() {
    let fx = Fixture::new().await;
    let name = fx.name("job");
    let mut replicas = Vec::from([(); 3].map(|()| service("singleton", &fx.url, &name, &[])));
    let mut all = Vec::new();
    while !replicas.is_empty() {
        let mut replica = replicas.remove(active(&replicas).await);
        replica.signal("KILL").await;
        replica.exit().await;
        all.extend(ticks(&replica));
    }
    assert_each_ran_once(all);
    fx.delete(&format!("rmq.singleton.{name}")).await;
}

#[tokio::test]
async fn a_singleton_that_is_cut_off_stops_before_another_takes_over() {
    let fx = Fixture::new().await;
    let (name, proxy) = (fx.name("job"), Proxy::to(&fx.url).await);
    let first = [service(
        "singleton",
        proxy.url(),
        &name,
        &[("RMQ_HEARTBEAT", "2s")],
    )];
    active(&first).await;
    let second = [service("singleton", &fx.url, &name, &[])];
    second[0].line("started").await;
    proxy.set(Mode::BlackHole);
    active(&second).await;
    assert_each_ran_once([ticks(&first[0]), ticks(&second[0])].concat());
    drop((first, second));
    fx.delete(&format!("rmq.singleton.{name}")).await;
}

#[tokio::test]
async fn a_singleton_that_catches_up_runs_late_for_the_tick_of_an_outage() {
    let seconds_of_runs = async |catch_up: bool| {
        let fx = Fixture::new().await;
        let (app, proxy) = fx.proxied_app().await;
        let (seen, id) = (Seen::<i64>::default(), fx.name("job"));
        let note =
            |seen: State<Seen<i64>>| async move { seen.push(chrono::Utc::now().timestamp()) };
        let job = Job::new(note)
            .cron("*/10 * * * * *")
            .id(&id)
            .singleton(true);
        let app = app.state(seen.clone()).register(job.catch_up(catch_up));
        let _app = app.start().await.unwrap();
        let first = seen.count(1).await[0] / 10 * 10;
        proxy.set(rmq_tests::Mode::AcceptThenClose);
        proxy.cut();
        tokio::time::sleep(Duration::from_millis(10_100)).await;
        proxy.set(rmq_tests::Mode::Pass);
        let runs = seen.until(|runs| runs.last() >= Some(&(first + 20))).await;
        fx.delete(&format!("rmq.singleton.{id}")).await;
        Vec::from_iter(runs.into_iter().map(|second| (second - first) / 10))
    };
    let runs = tokio::join!(seconds_of_runs(true), seconds_of_runs(false));
    assert_eq!(runs, (vec![0, 1, 2], vec![0, 2]));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn all_cron_jobs_share_one_scheduler() {
    let fx = Fixture::new().await;
    let service = crate::service("crons", &fx.url, &fx.name("q"), &[]);
    service
        .lines
        .until(|lines| lines.iter().filter(|line| line.contains("tick")).count() >= 16)
        .await;
    let threads = std::fs::read_dir(format!("/proc/{}/task", service.id())).unwrap();
    let name = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("comm"));
    assert_eq!(
        threads
            .flatten()
            .flat_map(name)
            .filter(|name| name.trim() == "rmq-cron")
            .count(),
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_test_kit_lets_schedules_fire_as_time_advances() {
    let (seen, minute) = (Seen::<&str>::default(), Duration::from_mins(1));
    let job = |name: &'static str| {
        let seen = seen.clone();
        let job = Job::new(move || {
            seen.push(name);
            async { Err::<(), _>("a failure ends no schedule") }
        });
        job.id(name)
    };
    let app = App::new()
        .register(
            job("rate")
                .fixed_rate(40 * minute)
                .initial_delay(5 * minute),
        )
        .register(job("cron").cron("0 0 9 * * *").zone("Asia/Seoul"));
    let start: chrono::DateTime<Utc> = "2027-03-01T23:00:00Z".parse().unwrap();
    let app = rmq_core::testing::TestApp::start(app).await;
    app.advance(90 * minute).await;
    assert_eq!(seen.now(), [""; 0]);
    app.follow_schedules(start).advance(90 * minute).await;
    assert_eq!(seen.now(), ["rate", "rate", "cron", "rate"]);
}
