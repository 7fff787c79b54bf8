//! What the command accepts. The comments on these types are its help text.

use std::io::Write;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use chrono::Utc;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use clap::{Args, Parser, Subcommand};

use super::failure::{EXIT_CODES, Exit};
use super::output;
use crate::admin::report::Filter;
use crate::config::duration;
use crate::message::check_short;
use crate::retry::Reason;

/// See what failed, and send it back.
///
/// The broker is the one in the service's configuration (application.toml and its kin in this
/// directory, RMQ_CONFIG, RMQ_PROFILE, RMQ_URL), unless --url names another.
#[derive(Parser)]
#[command(name = "rmq", version, after_long_help = EXIT_CODES)]
pub(super) struct Arguments {
    /// The broker, instead of the configuration. RMQ_URL keeps a password out of `ps`
    #[arg(long, global = true, help_heading = "Global options")]
    pub(super) url: Option<String>,
    /// Print JSON, one value to a line
    #[arg(long, global = true, help_heading = "Global options")]
    pub(super) json: bool,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Look at, replay or purge dead letters
    #[command(subcommand)]
    Dead(Dead),
    /// Send a message, or one for each line of standard input
    Send(Send),
    /// Watch what passes through an exchange, taking nothing from its queues
    Tail(Tail),
    /// Name the policies and limits that would harm rmq's queues, and print the policy to exempt them
    Check {
        /// As from `rabbitmqctl export_definitions FILE`. Without it, standard input is read
        file: Option<PathBuf>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(super) enum Dead {
    /// Count the letters by error
    List(Choice),
    /// Print letters with their headers and bodies: the first 10, unless --limit is given
    Show(Choice),
    /// Print letters as JSON Lines
    Export(Choice),
    /// Send letters back to their work queue, with a fresh set of attempts
    Replay {
        #[command(flatten)]
        choice: Choice,
        /// Only the letters in this edited export, with the bodies given there; - is standard input
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Only say what would be replayed
        #[arg(long)]
        dry_run: bool,
        /// At most this many letters a second
        #[arg(long, value_name = "N")]
        rate: Option<NonZeroU32>,
    },
    /// Delete letters for good, after asking
    Purge {
        #[command(flatten)]
        choice: Choice,
        /// Only say what would be deleted
        #[arg(long)]
        dry_run: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

// An empty filter is refused: from an unset shell variable, it would match every letter.
#[derive(Args)]
pub(super) struct Choice {
    /// The work queue, such as q.orders, or its dead queue
    #[arg(value_parser = name)]
    queue: String,
    /// Where its letters are, if not in QUEUE.dead: as for Spring's RepublishMessageRecoverer
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub(super) dead_queue: Option<String>,
    /// The routing key that it was first sent with
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new(), help_heading = "Filters")]
    routing_key: Option<String>,
    /// The error contains this, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = NonEmpty::new(), help_heading = "Filters")]
    error: Option<String>,
    /// The id, the error or the body contains this, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = NonEmpty::new(), help_heading = "Filters")]
    search: Option<String>,
    /// Why it was parked
    #[arg(long, value_parser = REASONS, help_heading = "Filters")]
    reason: Option<String>,
    /// A group that `rmq dead list` shows
    #[arg(long, value_parser = NonEmpty::new(), help_heading = "Filters")]
    group: Option<String>,
    /// The message id; may be given several times
    #[arg(long, value_parser = NonEmpty::new(), help_heading = "Filters")]
    id: Vec<String>,
    /// Parked at least this long ago, as in 90s, 15m, 2h or 7d
    #[arg(long, value_name = "AGE", value_parser = age, help_heading = "Filters")]
    older_than: Option<Duration>,
    /// Parked at most this long ago
    #[arg(long, value_name = "AGE", value_parser = age, help_heading = "Filters")]
    newer_than: Option<Duration>,
    /// Only the first N that match
    #[arg(long, short = 'n', value_name = "N", help_heading = "Filters")]
    pub(super) limit: Option<NonZeroU64>,
}

/// The last is on letters that release 0.1 parked.
const REASONS: [&str; 6] = [
    Reason::Exhausted.name(),
    Reason::Fatal.name(),
    Reason::Undecodable.name(),
    Reason::Crashed.name(),
    Reason::Unroutable.name(),
    "delivery-limit",
];

#[derive(Args)]
pub(super) struct Send {
    /// The queue; or with --exchange, the routing key
    #[arg(value_name = "QUEUE|KEY", value_parser = key)]
    pub(super) to: String,
    /// The body, as JSON. Without it, each line of standard input is one
    #[arg(allow_negative_numbers = true)]
    pub(super) body: Option<String>,
    /// Send through this exchange
    #[arg(long, short = 'x', value_parser = name)]
    pub(super) exchange: Option<String>,
    /// A text header; may be given several times
    #[arg(long, short = 'H', value_name = "NAME=VALUE", value_parser = header)]
    pub(super) header: Vec<(String, String)>,
    /// The message id, instead of a unique one
    #[arg(long, requires = "body", value_parser = name)]
    pub(super) id: Option<String>,
    /// Send plain text rather than JSON
    #[arg(long)]
    pub(super) text: bool,
    /// Reaching no queue is not an error
    #[arg(long)]
    pub(super) allow_unroutable: bool,
}

#[derive(Args)]
pub(super) struct Tail {
    /// The exchange to watch
    #[arg(value_parser = name)]
    pub(super) exchange: String,
    /// The routing key or topic pattern
    #[arg(default_value = "#", value_parser = key)]
    pub(super) key: String,
    /// Stop after this many messages
    #[arg(long, short = 'n', value_name = "N")]
    pub(super) limit: Option<NonZeroU64>,
}

impl Arguments {
    /// Or else the exit code, once the help or the mistake is printed.
    pub(super) fn of_process() -> Result<Self, ExitCode> {
        Self::try_parse().map_err(|error| {
            if !error.use_stderr() {
                let _ = error.print().and_then(|()| std::io::stdout().flush());
                return ExitCode::SUCCESS;
            }
            // clap repeats what it did not expect, which may be a URL in the wrong place.
            for line in error.to_string().lines() {
                output::note(&without_login(line));
            }
            ExitCode::from(Exit::Usage as u8)
        })
    }
}

impl Choice {
    pub(super) fn work_queue(&self) -> &str {
        self.queue.strip_suffix(".dead").unwrap_or(&self.queue)
    }

    pub(super) fn filter(&self) -> Filter {
        let ago = |age: Duration| Utc::now() - age;
        Filter {
            error: self.error.clone(),
            search: self.search.clone(),
            reason: self.reason.clone(),
            group: self.group.clone(),
            routing_key: self.routing_key.clone(),
            ids: self.id.clone(),
            parked_by: self.older_than.map(ago),
            parked_since: self.newer_than.map(ago),
        }
    }
}

fn without_login(line: &str) -> String {
    match (line.find("://"), line.rfind('@')) {
        (Some(scheme), Some(at)) if scheme < at => {
            format!("{}://...{}", &line[..scheme], &line[at..])
        }
        _ => line.to_owned(),
    }
}

fn key(text: &str) -> Result<String, String> {
    if text.starts_with("amqp://") || text.starts_with("amqps://") {
        return Err("the broker's URL goes after --url".into());
    }
    check_short("name", text).map(|()| text.to_owned())
}

fn name(text: &str) -> Result<String, String> {
    match text {
        "" => Err("it is empty".into()),
        _ => key(text),
    }
}

/// A bare number is refused: elsewhere it means milliseconds, which nobody means here.
fn age(text: &str) -> Result<Duration, String> {
    let age = duration::parse(text).filter(|_| text.contains(char::is_alphabetic));
    age.ok_or_else(|| "write a whole number and a unit, as in 90s, 15m, 2h or 7d".into())
}

fn header(text: &str) -> Result<(String, String), String> {
    let (header, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name(header)?, value.to_owned()))
}
