//! The service under the chaos and soak runs: it produces or consumes, and keeps a ledger.
//!
//! A ledger is a file of numbers that is only appended to, so it survives `kill -9`.

use std::fs::File;
use std::io::Write;
use std::time::SystemTime;

use futures_util::StreamExt;
use rmq_core::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Entry {
    id: u64,
    padding: String,
    #[serde(default)]
    lethal: bool,
}

#[derive(Deserialize)]
struct Run {
    queue: String,
    file: String,
    /// Whether a tenth of the messages fail.
    failures: Option<bool>,
    /// A planted fault: this message is acked but not handled.
    lose: Option<u64>,
    /// Every call fails while this file exists, and adds a byte to it.
    outage: Option<String>,
    /// The ledger gets the time of each call, in microseconds, instead of its id.
    times: Option<bool>,
    first: Option<u64>,
    count: Option<u64>,
    /// Messages a second; without it, as many as the broker takes.
    rate: Option<u64>,
}

struct Ledger(File);

impl Ledger {
    fn record(&self, id: u64) -> std::io::Result<()> {
        (&self.0).write_all(&id.to_le_bytes())
    }
}

/// Of a hundred messages, seven fail once, two fail twice, and one always.
#[listener(
    queue = "${run.queue}",
    queue_type = "${run.type:}",
    concurrency = 8,
    retry = "300ms, 1s"
)]
async fn consume(
    entry: Entry,
    envelope: Envelope,
    run: State<Run>,
    ledger: State<Ledger>,
) -> HandlerResult {
    if entry.lethal {
        std::process::abort();
    }
    if let Some(Ok(mut outage)) = run
        .outage
        .as_ref()
        .map(|path| File::options().append(true).open(path))
    {
        outage.write_all(b".")?;
        return Err("the database is down".into());
    }
    if run.times == Some(true) {
        return Ok(ledger.record(SystemTime::UNIX_EPOCH.elapsed()?.as_micros().try_into()?)?);
    }
    let failures = match entry.id % 100 {
        _ if run.failures != Some(true) => 0,
        0 => u32::MAX,
        1..=2 => 2,
        3..=9 => 1,
        _ => 0,
    };
    if envelope.attempt() <= failures {
        return Err("told to fail".into());
    }
    if run.lose != Some(entry.id) {
        ledger.record(entry.id)?;
    }
    Ok(())
}

/// Pauses and resumes the listener 25 times at each SIGUSR1.
#[cfg(unix)]
#[scheduled(fixed_delay = "1d")]
async fn pause_on_signal(listeners: Listeners) -> HandlerResult {
    use tokio::signal::unix::{SignalKind, signal};
    let mut signals = signal(SignalKind::user_defined1())?;
    println!("awaiting signals");
    while signals.recv().await.is_some() {
        for _ in 0..25 {
            listeners.stop("consume").await?;
            listeners.start("consume").await?;
        }
    }
    Ok(())
}

/// Records each id whose send returned `Ok`, until it has sent `count` or is killed.
#[scheduled(fixed_delay = "1d")]
async fn produce(rabbit: RabbitTemplate, run: State<Run>, ledger: State<Ledger>) -> HandlerResult {
    let (first, pace) = (
        run.first.unwrap_or(0),
        run.rate.map(|rate| rate.div_ceil(100)),
    );
    let mut hundredth = tokio::time::interval(std::time::Duration::from_millis(10));
    hundredth.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut flying = futures_util::stream::FuturesUnordered::new();
    let mut ids = first..first + run.count.unwrap_or(0);
    let mut allowed = 0;
    while !ids.is_empty() || !flying.is_empty() {
        while flying.len() < 1000 && (pace.is_none() || allowed > 0) {
            let Some(id) = ids.next() else { break };
            let send = rabbit.convert_and_send(
                &run.queue,
                &Entry {
                    id,
                    padding: "x".repeat(220),
                    lethal: false,
                },
            );
            flying.push(async move { send.await.map(|()| id) });
            allowed -= u64::from(pace.is_some());
        }
        tokio::select! {
            _ = hundredth.tick() => allowed = pace.unwrap_or(0),
            Some(Ok(id)) = flying.next() => ledger.record(id)?,
        }
    }
    println!("sent all");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let run: Run = Config::load()?.get("run")?;
    let ledger = Ledger(File::options().create(true).append(true).open(&run.file)?);
    let app = App::new().state(run).state(ledger);
    match std::env::args().nth(1).as_deref() {
        Some("produce") => Ok(app.register(produce).run().await?),
        #[cfg(unix)]
        Some("pausable") => Ok(app
            .register(consume)
            .register(pause_on_signal)
            .run()
            .await?),
        _ => Ok(app.register(consume).run().await?),
    }
}
