//! What a handler depends on: an outage of it, its rate limit, and the order that it needs.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rmq_tests::{Fixture, Node, Process, Proxy};
use serde_json::json;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::faults::kill;
use crate::ledger::{Ledger, QUEUE};
use crate::runs::within;
use crate::setting;

const SECOND: Duration = Duration::from_secs(1);
const KEYS: u64 = 1000;

/// Shifted, so that the ids that fail are spread over the keys.
fn key(id: u64) -> u64 {
    (id + id / KEYS) % KEYS
}

struct Stage {
    fx: Fixture,
    proxy: Proxy,
    ledger: Ledger,
    settings: Vec<(&'static str, String)>,
    files: TempDir,
    _node: Node,
}

impl Stage {
    async fn new(port: u16, settings: &[(&'static str, &str)]) -> Self {
        let (node, files) = (Node::new(port, "").await, tempfile::tempdir().unwrap());
        let outage = files.path().join("outage").to_str().unwrap().to_owned();
        let settings = settings
            .iter()
            .map(|(name, value)| (*name, value.to_string()));
        Self {
            fx: Fixture::at(&node.url()).await,
            proxy: Proxy::to(&node.url()).await,
            ledger: Ledger(files.path().join("ledger")),
            settings: settings.chain([("RUN_OUTAGE", outage)]).collect(),
            files,
            _node: node,
        }
    }

    async fn replica(&self) -> Process {
        let settings = Vec::from_iter(self.settings.iter().map(|(name, value)| (*name, &**value)));
        let process = self.ledger.spawn("consume", self.proxy.url(), &settings);
        process.line("started").await;
        process
    }

    async fn send(&self, ids: impl Iterator<Item = u64> + Send) {
        let entry = |id| json!({ "id": id, "key": key(id), "padding": "" });
        self.fx.fill(QUEUE, ids.map(entry)).await;
    }

    async fn parked(&self) -> u64 {
        self.fx
            .inspect(&format!("{QUEUE}.dead"))
            .await
            .unwrap()
            .0
            .into()
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn an_outage_parks_nothing_and_costs_few_calls_and_lines() {
    let seconds = setting("OUTAGE_SECONDS", 10);
    let stage = Stage::new(25460, &[("RUST_LOG", "info")]).await;
    let outage = stage.files.path().join("outage");
    std::fs::write(&outage, "").unwrap();
    let replica = stage.replica().await;
    stage.send(0..20_000).await;
    sleep(SECOND * seconds as u32).await;
    let futile = outage.metadata().unwrap().len();
    std::fs::remove_file(&outage).unwrap();
    let ended = Instant::now();
    assert!(within(60 * SECOND, || stage.ledger.len() >= 20_000).await);
    let (lines, parked) = (replica.lines.now().len(), stage.parked().await);
    println!(
        "an outage of {seconds} s: {parked} parked, {futile} futile calls, {lines} log lines; all \
         20,000 handled {:.1?} after its end",
        ended.elapsed()
    );
    assert!(parked == 0 && futile <= 100 + seconds * 1400 / 180 && lines <= 100);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_run_of_bad_messages_is_parked_and_the_good_ones_get_through() {
    let bad = setting("OUTAGE_BAD_MESSAGES", 50);
    let stage = Stage::new(25470, &[("RUN_FAILURES", "true")]).await;
    let _replica = stage.replica().await;
    let start = Instant::now();
    stage
        .send(
            (0..bad)
                .map(|n| n * 100)
                .chain((0..100).map(|n| n * 100 + 50)),
        )
        .await;
    assert!(within(150 * SECOND, || stage.ledger.len() >= 100).await);
    println!(
        "{bad} bad messages delayed the good ones by {:.1?}",
        start.elapsed()
    );
    (stage.fx.until_ready(&format!("{QUEUE}.dead"), bad as u32)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn three_replicas_keep_to_one_rate_while_one_is_killed_and_another_joins() {
    let settings = [
        ("RMQ_LISTENERS_CONSUME_RATE", "50/s"),
        ("RUN_TIMES", "true"),
    ];
    let stage = Stage::new(25480, &settings).await;
    let (first, _second, _third) = tokio::join!(stage.replica(), stage.replica(), stage.replica());
    stage.send(0..5000).await;
    sleep(6 * SECOND).await;
    kill(Some(first)).await;
    sleep(3 * SECOND).await;
    let _fourth = stage.replica().await;
    sleep(6 * SECOND).await;
    let mut times = stage.ledger.ids();
    times.sort();
    let mean = (times.len() - 1) as f64 * 1e6 / (times[times.len() - 1] - times[0]) as f64;
    let in_second =
        |(from, at): (usize, &u64)| times[from..].partition_point(|t| *t < at + 1_000_000);
    let most = times.iter().enumerate().map(in_second).max().unwrap();
    println!("a rate of 50/s: {mean:.1} calls a second, and at most {most} in any second");
    assert!((45.0..=51.0).contains(&mean) && most <= 60);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn no_keys_order_is_broken_by_failures_kills_or_cuts() {
    let messages = setting("ORDER_MESSAGES", 10_000);
    let settings = [
        ("RMQ_LISTENERS_CONSUME_ORDERED_BY", "/key"),
        ("RUN_FAILURES", "true"),
        ("RUN_TYPE", "quorum"),
    ];
    let stage = Stage::new(25490, &settings).await;
    let mut replicas =
        std::collections::VecDeque::from([stage.replica().await, stage.replica().await]);
    stage.send(0..messages).await;
    let (good, faults) = (messages - messages / 100, setting("ORDER_FAULTS", 4));
    let distinct = || std::collections::HashSet::<u64>::from_iter(stage.ledger.ids()).len() as u64;
    for step in 1..=faults {
        assert!(
            within(120 * SECOND, || stage.ledger.len()
                >= good * step / (faults + 1))
            .await
        );
        if step % 2 == 0 {
            stage.proxy.cut();
        } else {
            kill(replicas.pop_front()).await;
            replicas.push_back(stage.replica().await);
        }
    }
    assert!(
        within(240 * SECOND, || stage.ledger.len() >= good
            && distinct() == good)
        .await
    );

    // With its repeats left out, each key must have all its good ids in order.
    let (handled, mut firsts) = (stage.ledger.ids(), HashMap::<u64, Vec<u64>>::new());
    for &id in &handled {
        let earlier = firsts.entry(key(id)).or_default();
        if !earlier.contains(&id) {
            earlier.push(id);
        }
    }
    let broken = firsts.values().filter(|ids| !ids.is_sorted()).count();
    let repeats = handled.len() as u64 - good;
    println!("{messages} messages, {faults} faults: {broken} keys out of order, {repeats} repeats");
    assert_eq!((broken, firsts.len() as u64), (0, KEYS));
}
