//! Compares rmq with hand-written loops and with its peers, each in a process of its own.
//!
//! usage: rmq-bench [WORD...], to run the cases whose title has one of the words.
//!
//! `BENCH_URL` names a RabbitMQ to use instead of a private one, and `BENCH_ROUNDS` replaces the
//! five rounds.

mod by_hand;
mod cases;
mod distant;
mod driver;
mod load;
mod measure;
mod peers;
mod with_rmq;

use anyhow::Result;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use cases::{Run, Work};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [flag, run] if flag == "--run" => contend(serde_json::from_str(run)?).await,
        [flag] if flag == "--broker" => {
            let broker = rmq_broker::Broker::builder()
                .memory_limit(4 << 30)
                .start()
                .await?;
            println!("{}", broker.url());
            std::future::pending().await
        }
        words => driver::run(words).await,
    }
}

/// One contender's turn. The measurement is the last line of output.
async fn contend(run: Run) -> Result<()> {
    // What `App::run` installs, for every contender alike.
    let filter: Targets = "info,lapin=off,rmq_spans=off".parse()?;
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_filter(filter))
        .init();
    // Work on the thread of `main` would pay for a thread switch at every wake-up.
    let measured = tokio::spawn(async move {
        match run.work {
            Work::Listener {
                concurrency,
                handler,
            } => with_rmq::listen(&run, concurrency, handler).await,
            Work::Send { at_once } => with_rmq::send(&run, at_once).await,
            Work::SendAll => with_rmq::send_all(&run).await,
            Work::Request => with_rmq::request(&run).await,
            Work::SendToHandler => with_rmq::send_to_handler(&run).await,
            Work::Idle { listeners } => with_rmq::idle(&run, listeners).await,
            Work::LapinConsume { ack_every } => by_hand::consume(&run, ack_every).await,
            Work::LapinPublish { at_once, like_rmq } => {
                by_hand::publish(&run, at_once, like_rmq).await
            }
            Work::LapinRequest { confirms } => by_hand::request(&run, confirms).await,
            Work::LapinSendToHandler => by_hand::send_to_handler(&run).await,
            Work::Amqprs => peers::amqprs(&run).await,
            Work::RustStream { workers } => peers::ruststream(&run, workers).await,
            Work::Load(shape) => {
                tokio::task::spawn_blocking(move || load::run(&run, shape)).await?
            }
            Work::TestKit => anyhow::bail!("the test kit is timed in a debug build, by `kit_time`"),
        }
    });
    println!("{}", serde_json::to_string(&measured.await??)?);
    Ok(())
}
