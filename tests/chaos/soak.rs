//! Memory, threads and descriptors stay level, however much passes through or waits.

use std::time::Duration;

use rmq_tests::{Node, Process, Proxy};

use crate::ledger::{Ledger, balance};
use crate::setting;

#[derive(Clone, Copy, Debug)]
struct Usage {
    peak_kib: u64,
    threads: usize,
    descriptors: usize,
}

fn usage(process: &Process) -> Usage {
    let path = |name| format!("/proc/{}/{name}", process.id());
    let status = std::fs::read_to_string(path("status")).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    let count = |name| std::fs::read_dir(path(name)).unwrap().count();
    Usage {
        peak_kib: peak.trim_end_matches("kB").trim().parse().unwrap(),
        threads: count("task"),
        descriptors: count("fd"),
    }
}

/// The allocator's slack is well within this; a leak of 16 bytes a message, in a full run, is not.
fn assert_level(what: &str, early: Usage, late: Usage) {
    println!("{what}: {early:?} -> {late:?}");
    assert!(late.peak_kib <= early.peak_kib + 8192, "{what} grew");
    assert!(
        late.threads <= early.threads + 2 && late.descriptors <= early.descriptors + 4,
        "{what} leaked"
    );
}

async fn until(ledger: &Ledger, count: u64) {
    let poll = async {
        while ledger.len() < count {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(900), poll)
        .await
        .expect("messages have stopped flowing");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn usage_is_level_through_reconnects_and_whatever_the_backlog() {
    let (messages, reconnects) = (
        setting("SOAK_MESSAGES", 30_000),
        setting("SOAK_RECONNECTS", 10),
    );
    let (node, files) = (Node::new(25450, "").await, tempfile::tempdir().unwrap());
    let proxy = Proxy::to(&node.url()).await;
    let ledger = |name: &str| Ledger(files.path().join(name));
    let produce = |ledger: &Ledger, count: u64| {
        ledger.spawn("produce", proxy.url(), &[("RUN_COUNT", &count.to_string())])
    };

    let (confirmed, handled) = (ledger("confirmed"), ledger("handled"));
    let consumer = handled.spawn("consume", proxy.url(), &[]);
    consumer.line("started").await;
    let producer = produce(&confirmed, messages);
    let mut early = None;
    for step in 1..=reconnects {
        until(&confirmed, messages * step / (reconnects + 1)).await;
        if step == reconnects.div_ceil(5) {
            early = Some((usage(&producer), usage(&consumer)));
        }
        // The producer's one connection, and the consumer's two.
        tokio::join!(biased; proxy.attempts(3), async { proxy.cut() });
    }
    until(&confirmed, messages).await;
    until(&handled, messages).await;
    let complete = async || {
        balance(&confirmed.ids(), &handled.ids(), &[])
            .lost
            .is_empty()
    };
    rmq_tests::eventually("every message to be handled", complete).await;
    assert_level("producer", early.unwrap().0, usage(&producer));
    assert_level("consumer", early.unwrap().1, usage(&consumer));
    drop((producer, consumer));

    let mut usages = Vec::new();
    for backlog in [messages / 20, messages / 2] {
        let (confirmed, handled) = (
            ledger(&format!("in {backlog}")),
            ledger(&format!("out {backlog}")),
        );
        let _producer = produce(&confirmed, backlog);
        until(&confirmed, backlog).await;
        let consumer = handled.spawn("consume", proxy.url(), &[]);
        until(&handled, backlog).await;
        usages.push(usage(&consumer));
    }
    assert_level(
        "consumer of a backlog ten times larger",
        usages[0],
        usages[1],
    );
}
