//! The `rmq-broker` command: runs a broker until it is interrupted.

#[cfg(feature = "management")]
mod management_options;

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::process::ExitCode;

use clap::Parser;
use rmq_broker::Broker;
use tracing::Level;

/// An in-memory AMQP 0-9-1 broker that behaves as RabbitMQ 4.2 does, for tests and local work.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 5672)]
    port: u16,
    #[cfg(feature = "management")]
    #[command(flatten)]
    management: management_options::ManagementOptions,
    /// The address to listen on; guest logs in from loopback only
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    /// A user beside guest; may be repeated
    #[arg(long, value_name = "NAME:PASSWORD")]
    user: Vec<String>,
    /// A virtual host beside /; may be repeated
    #[arg(long, value_name = "NAME")]
    vhost: Vec<String>,
    /// Block publishers while messages occupy more than this many MiB
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    memory_limit: usize,
    /// Also log each connection that opens
    #[arg(short, long)]
    verbose: bool,
}

// The engine is behind one lock, so more threads would only contend for it.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rmq-broker: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt()
        .with_max_level(if options.verbose {
            Level::DEBUG
        } else {
            Level::INFO
        })
        .with_ansi(false)
        .with_target(false)
        .with_writer(std::io::stderr)
        .init();
    let mut builder = Broker::builder()
        .bind((options.bind, options.port).into())
        .memory_limit(options.memory_limit.saturating_mul(1 << 20));
    for user in &options.user {
        // Checked here, since clap's own error would repeat the value.
        let (name, password) = user.split_once(':').ok_or("--user takes NAME:PASSWORD")?;
        builder = builder.user(name, password);
    }
    for vhost in options.vhost {
        builder = builder.vhost(vhost);
    }
    let broker = builder.start().await?;
    // No client is served before this task waits, so none sees the broker without its definitions.
    #[cfg(feature = "management")]
    let (broker, page) = options.management.apply(broker, options.bind).await?;
    // A closed standard output is no reason to stop serving.
    let mut out = std::io::stdout();
    writeln!(out, "rmq-broker is listening on amqp://{}", broker.addr()).ok();
    #[cfg(feature = "management")]
    writeln!(out, "its management page and API are at http://{page}").ok();
    Ok(interrupted().await?)
}

#[cfg(unix)]
async fn interrupted() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = tokio::signal::ctrl_c() => result,
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn interrupted() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}
