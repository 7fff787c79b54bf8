//! The `rmq` command: dead letters, sending, tailing and checking, from a terminal or a script.
//!
//! Results go to standard output, and everything else to standard error.

mod arguments;
mod check;
mod dead;
mod describe;
mod edited;
mod failure;
mod output;
mod send;
mod tail;

use std::process::ExitCode;
use std::sync::Arc;

use clap::CommandFactory;
use tokio_util::sync::CancellationToken;

use arguments::{Arguments, Command};
use failure::{Exit, Failure};

use crate::client::Client;
use crate::client::Patience;
use crate::config::{Config, Settings, Target};
use crate::template::RabbitTemplate;

/// Runs the command with the arguments of this process.
pub fn main() -> ExitCode {
    let arguments = match Arguments::of_process() {
        Ok(arguments) => arguments,
        Err(code) => return code,
    };
    // This thread may block on a pipe or a prompt, while the worker keeps the connections alive.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    let result = match runtime {
        Ok(runtime) => runtime.block_on(run(arguments)),
        Err(error) => Err(Failure::new(Exit::Failed, error)),
    };
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

async fn run(Arguments { url, json, command }: Arguments) -> Result<(), Failure> {
    if let Command::Completions { shell } = command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Arguments::command(), "rmq", &mut script);
        return output::print(String::from_utf8_lossy(&script).trim_end());
    }
    if let Command::Check { file } = command {
        return check::run(file.as_deref(), json);
    }
    let rabbit = connect(url.as_deref()).await?;
    let result = match command {
        Command::Dead(command) => dead::run(rabbit.client(), command, json).await,
        Command::Send(command) => send::run(&rabbit, command, json).await,
        Command::Tail(command) => tail::run(rabbit.client(), command, json).await,
        Command::Check { .. } | Command::Completions { .. } => Ok(()),
    };
    rabbit.client().close().await;
    result
}

/// With `url` no configuration is read, so that its password never goes to another broker.
async fn connect(url: Option<&str>) -> Result<RabbitTemplate, Failure> {
    let mistake = |text: String| Failure::new(Exit::Usage, text);
    let mut settings = match url {
        Some(url) => Settings {
            target: Target::parse(url).map_err(|why| mistake(format!("--url: {why}")))?,
            ..Settings::default()
        },
        None => {
            let config = Config::load().map_err(|error| mistake(error.problems().join("; ")))?;
            config.settings().clone()
        }
    };
    if let Target::Embedded = settings.target {
        return Err(mistake(
            "the broker is `embedded`, and lives inside the service; give the address that the \
             service logged, as --url amqp://127.0.0.1:PORT"
                .into(),
        ));
    }
    settings.name = Some("rmq command".into());
    let client = Client::new(settings, Arc::default()).await?;
    client.consuming.first_link(Patience::OneRound).await?;
    Ok(RabbitTemplate::new(client, Default::default(), Vec::new()))
}

/// From now on Ctrl-C cancels the token, and a second one ends the process.
fn on_interrupt() -> CancellationToken {
    let token = CancellationToken::new();
    let interrupted = token.clone();
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            if interrupted.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            interrupted.cancel();
        }
    });
    token
}
