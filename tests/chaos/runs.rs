//! The chaos run: every id whose send returned `Ok` must end up handled, or be parked
//! for its own fault.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use lapin::options::BasicConsumeOptions;
use rmq_tests::{Fixture, header};

use crate::faults::{Fault, System};
use crate::ledger::{Balance, QUEUE, balance};
use crate::setting;

/// RabbitMQ tries a failed hand-over from a wait queue again after three minutes.
pub const LONGEST_STALL: Duration = Duration::from_secs(240);

/// Polls until `reached`; false if that takes longer than `limit`.
pub async fn within(limit: Duration, mut reached: impl FnMut() -> bool) -> bool {
    let poll = async {
        while !reached() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(limit, poll).await.is_ok()
}

async fn run(ports: &[u16], messages: u64, faults: u64, lose: Option<u64>) -> Balance {
    use Fault::*;
    let seed = setting("CHAOS_SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed);
    let kinds = [
        KillConsumer,
        KillBroker,
        Cut,
        BlackHole,
        KillProducer,
        MemoryAlarm,
        CrashLoop,
        Killer,
        Pauses,
    ];
    let partition = (ports.len() > 1).then_some(Partition);
    let kinds = partition.into_iter().chain(kinds);
    let mut plan: Vec<Fault> = kinds.cycle().take(faults as usize).collect();
    random.shuffle(&mut plan);
    let mut system = System::start(ports, setting("CHAOS_RATE", 1000), lose).await;
    let mut recoveries: BTreeMap<Fault, Vec<Duration>> = BTreeMap::new();

    for (step, fault) in (1..).zip(plan.into_iter().map(Some).chain([None])) {
        let due = messages * step / (faults + 1);
        assert!(
            within(LONGEST_STALL, || system.confirmed.len() >= due).await,
            "sending has stalled"
        );
        let Some(fault) = fault else { break };
        system.suffer(fault, &mut random).await;
        // Recovered means that more has been confirmed and handled than was in flight before.
        let (ended, confirmed, handled) =
            (Instant::now(), system.confirmed.len(), system.handled.len());
        let flows =
            || system.confirmed.len() > confirmed + 250 && system.handled.len() > handled + 250;
        assert!(
            within(LONGEST_STALL, flows).await,
            "no recovery from {fault:?}:\n{}",
            system.describe().await
        );
        recoveries.entry(fault).or_default().push(ended.elapsed());
    }
    system.stop_producer().await;

    let killers = (1..=system.killers).map(|number| u64::MAX - number);
    let (confirmed, mut parked, mut reasons) = (
        Vec::from_iter(system.confirmed.ids().into_iter().chain(killers)),
        Vec::new(),
        BTreeMap::<_, u32>::new(),
    );
    let fx = Fixture::at(&system.nodes[0].url()).await;
    let (channel, options) = (
        fx.channel().await,
        BasicConsumeOptions {
            no_ack: true,
            ..Default::default()
        },
    );
    let dead = channel.basic_consume(
        format!("{QUEUE}.dead").into(),
        "".into(),
        options,
        Default::default(),
    );
    let (mut dead, mut progress) = (dead.await.unwrap(), (Instant::now(), usize::MAX));
    let result = loop {
        while let Ok(letter) = tokio::time::timeout(Duration::from_millis(500), dead.next()).await {
            let letter = letter.unwrap().unwrap();
            let reason = header(&letter, "x-rmq-reason").unwrap();
            let entry: serde_json::Value = serde_json::from_slice(&letter.data).unwrap();
            let id = entry["id"].as_u64().unwrap();
            let deserved = match entry["lethal"] == true {
                true => "crashed",
                false if id.is_multiple_of(100) => "exhausted",
                false => "nothing",
            };
            assert_eq!(reason, deserved, "why {id} was parked");
            *reasons.entry(reason).or_default() += 1;
            parked.push(id);
        }
        let result = balance(&confirmed, &system.handled.ids(), &parked);
        if result.lost.len() < progress.1 {
            progress = (Instant::now(), result.lost.len());
        }
        // With no fault there is no failed hand-over to wait for.
        let patience = if faults == 0 {
            Duration::from_secs(5)
        } else {
            LONGEST_STALL
        };
        if result.lost.is_empty() || progress.0.elapsed() > patience {
            break result;
        }
    };

    println!(
        "seed {seed}, {} node(s), {faults} faults: {} confirmed, parked {reasons:?}",
        ports.len(),
        confirmed.len()
    );
    println!(
        "lost {}, duplicates {}",
        result.lost.len(),
        result.duplicates
    );
    for (fault, mut times) in recoveries {
        times.sort();
        let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
        println!(
            "{:>3} x {fault:?}: flowing again in {median:.1?} (median), {worst:.1?} (worst)",
            times.len()
        );
    }
    result
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn one_node_loses_nothing() {
    let result = run(
        &[25400],
        setting("CHAOS_MESSAGES", 6000),
        setting("CHAOS_FAULTS", 9),
        None,
    )
    .await;
    assert_eq!(result.lost, BTreeSet::new());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_cluster_whose_leaders_are_killed_loses_nothing() {
    let result = run(
        &[25410, 25420, 25430],
        setting("CHAOS_MESSAGES", 6000),
        setting("CHAOS_FAULTS", 10),
        None,
    )
    .await;
    assert_eq!(result.lost, BTreeSet::new());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_planted_loss_is_reported() {
    let result = run(&[25440], 500, 0, Some(142)).await;
    assert!(result.lost.contains(&142), "{result:?}");
}
