//! Times the `rmq` command, which this program stands in for. Its CPU time is not measured.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use rmq_core::prelude::*;

use crate::measure::{Measurement, Order, QUEUE};
use crate::run::{Command, Run};

/// Set, this program is the command.
pub const AS_RMQ: &str = "BENCH_AS_RMQ";

pub async fn time(run: &Run, which: Command) -> Result<Measurement> {
    let (size, input) = (run.size, std::env::temp_dir().join("rmq-bench-lines"));
    let orders = (0..run.count).map(move |id| Order::new(id, size));
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.env(AS_RMQ, "1").env("RMQ_URL", &run.url);
    if which == Command::Send {
        let lines = orders.map(|order| Ok(serde_json::to_string(&order)? + "\n"));
        std::fs::write(&input, lines.collect::<Result<String>>()?)?;
        command
            .args(["send", QUEUE])
            .stdin(std::fs::File::open(&input)?);
    } else {
        let listener = Listener::new(|_: Order| async {})
            .queue(QUEUE)
            .auto_start(false);
        let app = App::new()
            .set("rmq.url", &run.url)
            .register(listener)
            .start()
            .await?;
        (app.rabbit()
            .convert_and_send_all(format!("{QUEUE}.dead"), orders))
        .await?;
        match which {
            Command::Export => command.args(["dead", "export", QUEUE]),
            _ => command.args(["dead", "replay", QUEUE]),
        };
    }
    let start = Instant::now();
    ensure!(
        command.stdout(Stdio::null()).status().await?.success(),
        "{command:?} failed"
    );
    Ok(Measurement {
        per_second: run.count as f64 / start.elapsed().as_secs_f64(),
        ..Measurement::default()
    })
}
