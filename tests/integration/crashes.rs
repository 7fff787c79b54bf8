//! A message that kills the process is parked, and no other is.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::join_all;
use rmq_tests::{Fixture, Seen, header};

use crate::service;

const MESSAGES: usize = 10_000;

/// Restarts each replica whenever it dies, until all is handled. Gives how many deaths that took.
async fn deaths(killer: &str, replicas: usize, environment: &[(&str, &str)]) -> u32 {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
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

    let (deaths, outputs) = (AtomicU32::new(0), Seen::default());
    let replica = async |_| {
        while deaths.load(Ordering::SeqCst) < 30 {
            let mut process = service("listen", &fx.url, &queue, environment);
            outputs.push(Output(process.lines.clone()));
            process.exit().await;
            deaths.fetch_add(1, Ordering::SeqCst);
        }
    };
    let handled = || {
        let lines = outputs.now().into_iter().flat_map(|output| output.0.now());
        let numbers = lines.filter_map(|line| line.strip_prefix("finished ")?.parse().ok());
        numbers.collect::<Vec<usize>>()
    };
    let finished = async {
        let letter = fx.take_dead(&queue).await;
        assert_eq!(letter.data, format!("{killer:?}").as_bytes());
        assert_eq!(header(&letter, "x-rmq-reason").unwrap(), "crashed");
        fx.until_ready(&queue, 0).await;
        let is_whole = async || BTreeSet::from_iter(handled()).len() == MESSAGES - 1;
        rmq_tests::eventually("the others to be handled", is_whole).await;
    };
    tokio::select! {
        _ = join_all((0..replicas).map(replica)) => panic!("it never stops dying"),
        () = finished => {}
    }
    assert_eq!(fx.inspect(&format!("{queue}.dead")).await, Some((0, 0)));
    if replicas == 1 && environment.contains(&ORDERED) {
        let mut seen = BTreeSet::new();
        assert!(
            handled()
                .into_iter()
                .filter(|n| seen.insert(*n))
                .is_sorted()
        );
    }
    deaths.into_inner()
}

#[derive(Clone)]
struct Output(Seen<String>);

impl std::fmt::Debug for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.now().last().fmt(f)
    }
}

const QUORUM: (&str, &str) = ("RMQ_LISTENER_QUEUE_TYPE", "quorum");
const ORDERED: (&str, &str) = ("RMQ_LISTENERS_OBEY_ORDERED", "true");
const PARALLEL: (&str, &str) = ("RMQ_LISTENER_CONCURRENCY", "8");

#[tokio::test(flavor = "multi_thread")]
async fn one_replica_dies_four_times_at_most() {
    let counts = tokio::join!(
        deaths("abort", 1, &[]),
        deaths("overflow", 1, &[QUORUM, PARALLEL]),
        deaths("allocate", 1, &[ORDERED]),
        deaths("abort", 1, &[ORDERED, QUORUM]),
    );
    assert_eq!(<[u32; 4]>::from(counts), [4; 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn several_replicas_find_the_killer_together() {
    let counts = tokio::join!(
        deaths("abort", 3, &[PARALLEL]),
        deaths("abort", 3, &[QUORUM]),
        deaths("abort", 2, &[ORDERED, QUORUM]),
    );
    println!("deaths: {counts:?}");
}

#[tokio::test]
async fn where_declaring_is_off_it_says_once_what_to_create_and_goes_on() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    fx.fill(&queue, ["a", "b"]).await;
    let channel = fx.channel().await;
    channel
        .basic_get(queue.as_str().into(), Default::default())
        .await
        .unwrap();
    channel.close(200, "OK".into()).await.unwrap();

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
