//! Plays seeded random scenarios on our broker and on RabbitMQ, compares all that a client can
//! see after every operation, and shrinks a difference to a short case.
//!
//! `RMQ_DIFF_OPERATIONS` sets the length of the run, and `RMQ_DIFF_SEED` its first seed.

mod aliases;
mod dice;
mod generate;
mod ledger;
mod plan;
mod record;
mod replay;
mod stage;

use std::cell::Cell;
use std::fmt::Write;
use std::time::Duration;

use futures_util::future::join_all;

use crate::target::RabbitMq;
use generate::Operation;
use replay::{Difference, Pace};

const WORKERS: usize = 4;
/// RabbitMQ's queues and channels are processes that race. A difference that comes from such a
/// race goes away when they are given time; one that stays at each of these paces is ours.
const PACES: [Pace; 3] = [
    Pace {
        pause: Duration::ZERO,
        patience: Duration::from_secs(2),
    },
    Pace {
        pause: Duration::from_millis(10),
        patience: Duration::from_secs(3),
    },
    Pace {
        pause: Duration::from_millis(50),
        patience: Duration::from_secs(10),
    },
];
const SHRINKING_PACE: Pace = Pace {
    pause: Duration::from_millis(2),
    patience: Duration::from_millis(400),
};
const MAX_SHRINKING_TRIALS: usize = 300;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn random_operations_look_the_same_as_on_rabbitmq() {
    let wanted = setting("RMQ_DIFF_OPERATIONS", 2500) as usize;
    let seeds = Cell::new(setting("RMQ_DIFF_SEED", 0));
    let (compared, scenarios, replayed) = (Cell::new(0), Cell::new(0), Cell::new(0));
    let worker = async || {
        let rabbitmq = RabbitMq::from_env().expect("RMQ_TEST_URL must name a RabbitMQ");
        while compared.get() < wanted {
            let seed = seeds.replace(seeds.get() + 1);
            let operations = generate::scenario(seed);
            let mut outcome = compare(&rabbitmq, &operations, PACES[0]).await;
            for pace in &PACES[1..] {
                let Err(difference) = &outcome else { break };
                println!("seed {seed} is replayed more slowly after this: {difference}");
                replayed.update(|count| count + 1);
                outcome = compare(&rabbitmq, &operations, *pace).await;
            }
            match outcome {
                Ok(count) => compared.update(|sum| sum + count),
                Err(difference) => {
                    // The other workers stop, and leave RabbitMQ to the shrinking.
                    compared.update(|sum| sum + wanted);
                    let report = shrink(&rabbitmq, operations, difference).await;
                    panic!("seed {seed} shows a difference:\n{report}");
                }
            }
            scenarios.update(|count| count + 1);
        }
    };
    join_all((0..WORKERS).map(|_| worker())).await;
    println!(
        "{} operations in {} scenarios showed no difference; {} replays",
        compared.get(),
        scenarios.get(),
        replayed.get()
    );
}

/// Says how many operations were compared.
async fn compare(
    rabbitmq: &RabbitMq,
    operations: &[Operation],
    pace: Pace,
) -> Result<usize, Difference> {
    let script = record::on_our_broker(operations, &rabbitmq.login.vhost).await;
    replay::on_rabbitmq(&script, &rabbitmq.login, pace)
        .await
        .map(|()| script.len())
}

/// Removes ever smaller runs of operations for as long as a difference remains.
async fn shrink(
    rabbitmq: &RabbitMq,
    mut operations: Vec<Operation>,
    mut difference: Difference,
) -> String {
    operations.truncate(difference.operation + 1);
    let (mut run, mut trials) = (operations.len().div_ceil(2), 0);
    while trials < MAX_SHRINKING_TRIALS {
        let (before, mut start) = (operations.len(), 0);
        while start + 1 < operations.len() && trials < MAX_SHRINKING_TRIALS {
            let mut fewer = operations.clone();
            fewer.drain(start..(start + run).min(operations.len() - 1));
            trials += 1;
            // Twice, lest a race take the place of the difference that is being shrunk.
            if compare(rabbitmq, &fewer, SHRINKING_PACE).await.is_err()
                && let Err(smaller) = compare(rabbitmq, &fewer, SHRINKING_PACE).await
            {
                fewer.truncate(smaller.operation + 1);
                (operations, difference) = (fewer, smaller);
            } else {
                start += run;
            }
        }
        if run == 1 && operations.len() == before {
            break;
        }
        run = run.div_ceil(2);
    }
    let mut report = String::new();
    for step in record::on_our_broker(&operations, &rabbitmq.login.vhost).await {
        writeln!(report, "  seat {}: {:?}", step.seat, step.act).unwrap();
    }
    format!("{report}{difference}")
}
