//! Compares rmq with hand-written loops and with its peers, each in a process of its own.
//!
//! usage: rmq-bench [WORD...], to run the cases whose title has one of the words.
//!
//! `BENCH_URL` names a RabbitMQ to use instead of a private one, and `BENCH_ROUNDS` replaces the
//! three rounds.

mod by_hand;
mod cases;
mod command;
mod database;
mod distant;
mod driver;
mod load;
mod measure;
mod peers;
mod run;
mod tls;
mod with_rmq;

use std::process::ExitCode;

use anyhow::Result;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use run::{Feature, Run, Work};

fn main() -> Result<ExitCode> {
    if std::env::var_os(command::AS_RMQ).is_some() {
        return Ok(rmq_core::cli::main());
    }
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments == ["--broker"] {
        true => broker()?,
        false => bench(&arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// On one thread, as in the `rmq-broker` command.
#[tokio::main(flavor = "current_thread")]
async fn broker() -> Result<()> {
    let builder = rmq_broker::Broker::builder().memory_limit(4 << 30);
    let broker = builder.start().await?;
    println!("{}", broker.url());
    std::future::pending().await
}

#[tokio::main]
async fn bench(arguments: &[String]) -> Result<()> {
    match arguments {
        [flag, run] if flag == "--run" => contend(serde_json::from_str(run)?).await,
        words => driver::run(words).await,
    }
}

/// One contender's turn. The measurement is the last line of output.
async fn contend(run: Run) -> Result<()> {
    // What `App::run` installs, for every contender alike.
    let filter: Targets = "info,lapin=off,rmq_spans=off".parse()?;
    let log =
        tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_filter(filter));
    if run.feature == Feature::MetricsAndTraces {
        let tracer = SdkTracerProvider::builder().build().tracer("bench");
        log.with(tracing_opentelemetry::layer().with_tracer(tracer))
            .init();
    } else {
        log.init();
    }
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
            Work::Amqprs { ack_every } => peers::amqprs(&run, ack_every).await,
            Work::Command(which) => command::time(&run, which).await,
            Work::RustStream { workers } => peers::ruststream(&run, workers).await,
            Work::Load(shape) => {
                tokio::task::spawn_blocking(move || load::run(&run, shape)).await?
            }
            Work::Database(engine, what) => database::time(&run, engine, what).await,
            Work::FirstMessage => with_rmq::first_message(&run).await,
            Work::TestKit | Work::Spring(_) => anyhow::bail!("another program does that"),
        }
    });
    println!("{}", serde_json::to_string(&measured.await??)?);
    Ok(())
}
