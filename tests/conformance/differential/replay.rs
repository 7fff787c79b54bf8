//! Sends RabbitMQ what our broker was sent, and stops at the first thing that looks different.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant};

use super::stage::{Act, Lanes, Stage, Step};
use crate::client::Login;

#[derive(Clone, Copy)]
pub struct Pace {
    /// After each operation, for effects that no client can see or wait for.
    pub pause: Duration,
    /// How long RabbitMQ has to show what our broker showed.
    pub patience: Duration,
}

pub struct Difference {
    pub operation: usize,
    ours: String,
    theirs: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            operation,
            ours,
            theirs,
        } = self;
        write!(
            f,
            "after operation {operation}\n  ours:     {ours}\n  RabbitMQ: {theirs}"
        )
    }
}

pub async fn on_rabbitmq(script: &[Step], login: &Login, pace: Pace) -> Result<(), Difference> {
    let mut stage = Stage::open(login).await;
    let outcome = play(&mut stage, script, pace).await;
    let declared = |kind: &str| -> Vec<String> {
        let names = script.iter().filter_map(|step| match &step.act {
            Act::Send(sent) if sent.name == format!("{kind}.declare") => Some(sent[kind].text()),
            _ => None,
        });
        let names = names.filter(|name| !name.is_empty() && !name.starts_with("amq."));
        names.collect::<BTreeSet<_>>().into_iter().collect()
    };
    stage.clear(&declared("queue"), &declared("exchange")).await;
    outcome
}

async fn play(stage: &mut Stage, script: &[Step], pace: Pace) -> Result<(), Difference> {
    for step in script {
        stage.perform(step.seat, &step.act).await;
        stage.catch_up(&step.seen, pace.patience).await;
        if !pace.pause.is_zero() {
            tokio::time::sleep(pace.pause).await;
            stage.sync().await;
        }
        // Whatever RabbitMQ sends beyond what was expected shows here, or a step later.
        same_lanes(step, &step.seen, &stage.take_seen())?;
        for probe in &step.probes {
            let deadline = Instant::now() + pace.patience;
            loop {
                let answer = stage.probe(probe.connection, &probe.queue).await;
                if answer == probe.answer {
                    break;
                } else if Instant::now() > deadline {
                    return Err(differs(step, &probe.answer, &answer));
                }
            }
        }
    }
    stage.sync().await;
    script.last().map_or(Ok(()), |last| {
        same_lanes(last, &Lanes::new(), &stage.take_seen())
    })
}

fn same_lanes(step: &Step, ours: &Lanes, theirs: &Lanes) -> Result<(), Difference> {
    match ours
        .keys()
        .chain(theirs.keys())
        .find(|lane| ours.get(lane) != theirs.get(lane))
    {
        Some(lane) => Err(differs(
            step,
            &(lane, ours.get(lane)),
            &(lane, theirs.get(lane)),
        )),
        None => Ok(()),
    }
}

fn differs(step: &Step, ours: &impl fmt::Debug, theirs: &impl fmt::Debug) -> Difference {
    Difference {
        operation: step.operation,
        ours: format!("{ours:?}"),
        theirs: format!("{theirs:?}"),
    }
}
