//! Plays a scenario on our broker, and writes down what was sent and all that came back.

use std::time::Duration;

use rmq_broker::Broker;

use super::generate::Operation;
use super::ledger::Ledger;
use super::stage::{CONNECTIONS, Probe, Stage, Step};
use crate::target::{login_to, until};

/// More than the shortest TTL of a quorum queue, and far less than the long ones in scenarios.
const MOMENT: Duration = Duration::from_millis(50);

pub async fn on_our_broker(operations: &[Operation], vhost: &str) -> Vec<Step> {
    let broker = Broker::builder().vhost(vhost).start().await.unwrap();
    let mut stage = Stage::open(&login_to(&broker, vhost)).await;
    let (mut ledger, mut script) = (Ledger::default(), Vec::new());
    for (index, operation) in operations.iter().enumerate() {
        let Some(act) = ledger.resolve(operation) else {
            continue;
        };
        stage.perform(operation.seat, &act).await;
        // A dropped socket has to be noticed first.
        until(|| broker.connections().len() == CONNECTIONS).await;
        broker.advance(MOMENT);
        stage.sync().await;
        let (seat, seen) = (operation.seat, stage.take_seen());
        let mut step = Step {
            operation: index,
            seat,
            act,
            seen,
            probes: Vec::new(),
        };
        if ledger.is_left_to_chance(&step) {
            break;
        }
        ledger.note(&step);
        step.probes = probe_queues(&mut stage, &mut ledger).await;
        script.push(step);
    }
    script
}

/// Looks at every queue that existed or has just been declared.
async fn probe_queues(stage: &mut Stage, ledger: &mut Ledger) -> Vec<Probe> {
    let mut probes = Vec::new();
    for queue in ledger.queue_names() {
        for connection in 0..CONNECTIONS {
            let answer = stage.probe(connection, &queue).await;
            match answer.values.get("code").map(|code| code.number()) {
                Some(405) => continue,
                Some(_) => ledger.forget_queue(&queue),
                None => {}
            }
            probes.push(Probe {
                connection,
                queue,
                answer,
            });
            break;
        }
    }
    probes
}
