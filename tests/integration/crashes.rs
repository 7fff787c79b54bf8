//! A message that kills the process is parked, and no other is.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use lapin::options::BasicConsumeOptions;
use rmq_tests::{Fixture, Seen, eventually, header, soon};

use crate::service;

const MESSAGES: usize = 10_000;

/// Restarts each replica whenever it dies, until all is handled.
async fn survive(killer: &str, replicas: usize, environment: &[(&str, &str)]) {
    let fx = Fixture::new().await;
    let (queue, dead) = (fx.name("q"), fx.name("q") + ".dead");
    service("fail-to-start", &fx.url, &queue, environment)
        .exit()
        .await;
    let body = |n: usize| {
        if n == 6000 {
            killer.into()
        } else {
            n.to_string()
        }
    };
    fx.fill(&queue, (0..MESSAGES).map(body)).await;

    let (deaths, outputs) = (AtomicU32::new(0), Outputs::default());
    let replica = async |_| {
        while deaths.load(Ordering::SeqCst) < 30 {
            let mut process = service("listen", &fx.url, &queue, environment);
            outputs.0.borrow_mut().push(process.lines.clone());
            process.outlive().await;
            deaths.fetch_add(1, Ordering::SeqCst);
        }
    };
    let handled = || {
        let lines = outputs.all().into_iter().flatten();
        let numbers = lines.filter_map(|line| line.strip_prefix("finished ")?.parse().ok());
        numbers.collect::<Vec<usize>>()
    };
    let finished = async {
        let is_parked = async || fx.inspect(&dead).await.is_some_and(|(ready, _)| ready > 0);
        outputs.until("the killer to be parked", is_parked).await;
        let letter = fx.take(&dead).await;
        assert_eq!(letter.data, format!("{killer:?}").as_bytes());
        assert_eq!(header(&letter, "x-rmq-reason").unwrap(), "crashed");
        let is_whole = async || BTreeSet::from_iter(handled()).len() == MESSAGES - 1;
        outputs.until("the others to be handled", is_whole).await;
        fx.until_ready(&queue, 0).await;
    };
    tokio::select! {
        _ = join_all((0..replicas).map(replica)) => panic!("it never stops dying"),
        () = finished => {}
    }
    assert_eq!(fx.inspect(&dead).await, Some((0, 0)));
    if replicas == 1 && environment.contains(&ORDERED) {
        let mut seen = BTreeSet::new();
        assert!(
            handled()
                .into_iter()
                .filter(|n| seen.insert(*n))
                .is_sorted()
        );
    }
    let deaths = deaths.into_inner();
    assert!(replicas > 1 || deaths == 4, "{deaths} deaths");
}

/// The lines of each process. A test that fails prints what they logged.
#[derive(Default)]
struct Outputs(RefCell<Vec<Seen<String>>>);

impl Outputs {
    fn all(&self) -> Vec<Vec<String>> {
        self.0.borrow().iter().map(Seen::now).collect()
    }

    /// Gives up only when the processes fall silent. Hundreds of suspects may have to run first,
    /// each after several writes to the broker's disk.
    async fn until(&self, what: &str, mut condition: impl AsyncFnMut() -> bool) {
        let lines = || self.0.borrow().iter().map(Seen::len).sum::<usize>();
        while !condition().await {
            let before = lines();
            let has_moved = async || {
                tokio::time::sleep(Duration::from_millis(100)).await;
                lines() > before || condition().await
            };
            eventually(what, has_moved).await;
        }
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        for (n, lines) in self.all().iter().enumerate() {
            let logged = lines.iter().filter(|line| line.contains("WARN"));
            for line in logged.chain(lines.last()) {
                println!("process {n}: {line}");
            }
        }
    }
}

const QUORUM: (&str, &str) = ("RMQ_LISTENER_QUEUE_TYPE", "quorum");
const ORDERED: (&str, &str) = ("RMQ_LISTENERS_OBEY_ORDERED", "true");
const PARALLEL: (&str, &str) = ("RMQ_LISTENER_CONCURRENCY", "8");

#[tokio::test(flavor = "multi_thread")]
async fn one_replica_dies_four_times_at_most() {
    tokio::join!(
        survive("abort", 1, &[]),
        survive("overflow", 1, &[QUORUM, PARALLEL]),
        survive("allocate", 1, &[ORDERED]),
        survive("abort", 1, &[ORDERED, QUORUM]),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn several_replicas_find_the_killer_together() {
    tokio::join!(
        survive("abort", 3, &[PARALLEL]),
        survive("abort", 3, &[QUORUM]),
        survive("abort", 2, &[ORDERED, QUORUM]),
    );
}

#[tokio::test]
async fn a_parked_killer_leaves_no_marker_with_its_name() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    fx.fill(&queue, ["abort"]).await;
    for _ in 0..4 {
        service("listen", &fx.url, &queue, &[]).exit().await;
    }
    let process = service("listen", &fx.url, &queue, &[]);
    process.line("parked in").await;
    // Tidying would take the marker that names no message too.
    fx.until_ready(&format!("{queue}.quarantine"), 1).await;
}

#[tokio::test]
async fn a_quarantine_whose_markers_others_take_is_not_deleted() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    fx.fill(&queue, ["a"]).await;
    fx.redeliver(&queue).await;
    let quarantine = fx.declare_quarantine(&queue).await;
    let channel = fx.channel().await;
    let options = BasicConsumeOptions {
        no_ack: true,
        ..Default::default()
    };
    let rival = channel.basic_consume(
        quarantine.as_str().into(),
        "rival".into(),
        options,
        Default::default(),
    );
    let mut rival = rival.await.unwrap();

    let process = service("listen", &fx.url, &queue, &[]);
    soon("a marker", rival.next()).await.unwrap().unwrap();
    process.line("finished a").await;
    fx.until_consumers(&quarantine, 1).await;
}

#[tokio::test]
async fn where_declaring_is_off_it_says_once_what_to_create_and_goes_on() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    fx.fill(&queue, ["a", "b"]).await;
    fx.redeliver(&queue).await;

    let process = service("listen", &fx.url, &queue, &[("RMQ_DECLARE", "false")]);
    process.line("finished a").await;
    process.line("finished b").await;
    let advice = format!("create the durable queue \"{queue}.quarantine\" with x-delivery-limit");
    let lines = process.lines.now();
    assert_eq!(
        lines.iter().filter(|line| line.contains(&advice)).count(),
        1,
        "{lines:?}"
    );
}
