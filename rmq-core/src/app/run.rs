//! Runs an application as the whole process: a log, and a drain on a signal.

use std::io::{self, IsTerminal};

#[cfg(windows)]
use tokio::signal::windows;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{App, RunningApp};
use crate::error::Error;
use crate::telemetry::spans;

impl App {
    /// Starts the application, runs it until SIGTERM or Ctrl-C, then shuts it down.
    ///
    /// Unless a `tracing` subscriber is set, this logs to standard output, filtered by `RUST_LOG`
    /// and in the form of `rmq.log-format`.
    /// At `rmq.shutdown-timeout` or a second signal it ends the process with status 1: a call
    /// that blocks its thread would otherwise keep the runtime from stopping.
    pub async fn run(self) -> Result<(), Error> {
        let blueprints = self.blueprints()?;
        install_log(blueprints[0].config.settings().logs_json);
        let mut signals = Signals::new().map_err(|e| Error::io("cannot handle signals", e))?;
        let app = RunningApp::assemble(blueprints).await?;
        tokio::select! {
            reached = app.reach_first() => reached?,
            () = signals.next() => return Ok(()),
        }
        let run = async {
            app.begin().await?;
            Err(app.service().failure.wait().await.clone())
        };
        // A shutdown waits for every listener, so each must have been started.
        tokio::select! {
            biased;
            failed = run => return failed,
            () = signals.next() => {}
        }
        tracing::info!("stopping: running calls may finish");
        tokio::select! {
            result = app.shutdown() => match result {
                Ok(()) => return Ok(()),
                Err(error) => tracing::error!("{error}"),
            },
            () = signals.next() => tracing::warn!("second signal; unfinished messages stay on the broker"),
        }
        std::process::exit(1)
    }
}

fn install_log(as_json: bool) {
    // Spans are off too: formatting one for every message costs more than handling it.
    let filter = |levels: &str| format!("{}=off,{levels}", spans::TARGET).parse::<Targets>();
    let wanted = std::env::var("RUST_LOG")
        .ok()
        .filter(|levels| !levels.is_empty());
    let targets = wanted
        .and_then(|levels| filter(&levels).ok())
        .or_else(|| filter("info").ok());
    let log = tracing_subscriber::fmt::layer();
    let log = match as_json {
        true => log.json().flatten_event(true).boxed(),
        false => (log.with_target(false).with_ansi(io::stdout().is_terminal())).boxed(),
    };
    // This fails if the program has its own subscriber, which then stays.
    let _ = tracing_subscriber::registry()
        .with(log.with_filter(targets))
        .try_init();
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Ctrl-C, Ctrl-Break, the console being closed, and the system or a container shutting down.
#[cfg(windows)]
struct Signals(
    windows::CtrlC,
    windows::CtrlBreak,
    windows::CtrlClose,
    windows::CtrlShutdown,
);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        use windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
        Ok(Self(
            ctrl_c()?,
            ctrl_break()?,
            ctrl_close()?,
            ctrl_shutdown()?,
        ))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
            _ = self.2.recv() => {}
            _ = self.3.recv() => {}
        }
    }
}
