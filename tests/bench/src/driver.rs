//! Runs the contenders of each case in turn, round after round, and prints their medians.

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use lapin::Channel;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::cases::{self, Case};
use crate::measure::{Measurement, QUEUE};
use crate::run::{Engine, Feature, Run, Spring, Work};
use crate::{by_hand, distant, tls, with_rmq};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const DATABASE_PORT: &str = "25510";
const PORT: &str = "25500";

pub async fn run(words: &[String]) -> Result<()> {
    if let Ok(url) = std::env::var("BENCH_URL") {
        return run_cases(words, &url).await;
    }
    rabbitmq("start").await?;
    let result = run_cases(words, &format!("amqp://guest:guest@127.0.0.1:{PORT}/%2f")).await;
    rabbitmq("stop").await?;
    result
}

/// Starts or stops the private database of one turn, and gives its URL.
async fn database(action: &str, engine: Engine) -> Result<String> {
    let kind = match engine {
        Engine::Postgres => "postgres",
        Engine::MySql => "mysql",
        Engine::Sqlite => {
            let file = std::env::temp_dir().join("rmq-bench.sqlite");
            return Ok(format!("sqlite://{}?mode=rwc", file.display()));
        }
    };
    let script = format!("{ROOT}/.ci/database");
    let url = output(Command::new("bash").args([&script, action, kind, DATABASE_PORT])).await?;
    Ok(url.trim().into())
}

/// Acts on the private node.
async fn rabbitmq(action: &str) -> Result<String> {
    let configuration = if action == "start" {
        tls::configuration()?
    } else {
        String::new()
    };
    output(Command::new("bash").args([
        &format!("{ROOT}/.ci/rabbitmq"),
        action,
        PORT,
        &configuration,
    ]))
    .await
}

async fn run_cases(words: &[String], url: &str) -> Result<()> {
    let rounds: usize = std::env::var("BENCH_ROUNDS").map_or(Ok(3), |rounds| rounds.parse())?;
    let wanted =
        |case: &Case| words.is_empty() || words.iter().any(|word| case.title.contains(word));
    let mut failures = 0;
    for case in cases::all().into_iter().filter(wanted) {
        if std::env::var("BENCH_URL").is_ok()
            && case
                .runs
                .iter()
                .any(|run| run.after_crash || run.feature == Feature::Tls)
        {
            println!(
                "\n{} is left out, as it needs a broker of its own",
                case.title
            );
            continue;
        }
        match take_turns(&case, rounds, url).await {
            Ok(results) => print(&case, &results),
            Err(error) => {
                eprintln!("\n{} failed: {error:#}", case.title);
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} cases failed");
    Ok(())
}

/// The measurements of each contender.
async fn take_turns(case: &Case, rounds: usize, url: &str) -> Result<Vec<Vec<Measurement>>> {
    let mut results = vec![Vec::new(); case.runs.len()];
    for round in 0..if case.needs_one_round() { 1 } else { rounds } {
        // Each round starts with another contender, so none always follows the same one.
        for index in (0..case.runs.len()).map(|index| (index + round) % case.runs.len()) {
            let run = Run {
                url: url.into(),
                ..case.runs[index].clone()
            };
            let name = run.name.clone();
            results[index].push(turn(run).await.context(name)?);
        }
    }
    Ok(results)
}

/// Prepares the queue, lets one contender run, and checks what it left there.
async fn turn(mut run: Run) -> Result<Measurement> {
    let mut broker = None;
    if run.on_rmq_broker {
        let mut command = Command::new(std::env::current_exe()?);
        let child = broker.insert(
            command
                .arg("--broker")
                .stdout(Stdio::piped())
                .kill_on_drop(true)
                .spawn()?,
        );
        let url = BufReader::new(child.stdout.take().context("no output")?)
            .lines()
            .next_line()
            .await?;
        run.url = url.context("the broker did not start")?;
    }
    let mut channel = by_hand::open(&run.url, false).await?;
    channel
        .queue_delete(QUEUE.into(), Default::default())
        .await?;
    let mut arguments = FieldTable::default();
    if run.quorum {
        arguments.insert(
            "x-queue-type".into(),
            AMQPValue::LongString("quorum".into()),
        );
    }
    if run
        .options
        .iter()
        .any(|(name, _)| name.starts_with("ordered"))
    {
        arguments.insert("x-single-active-consumer".into(), true.into());
    }
    let declare = async |channel: &Channel| {
        let options = QueueDeclareOptions::durable();
        (channel.queue_declare(QUEUE.into(), options, arguments.clone())).await
    };
    declare(&channel).await?;
    let (full_before, full_after) = run.work.queue_is_full();
    let is_rmqs = matches!(
        run.feature,
        Feature::Packed
            | Feature::Gzip
            | Feature::TenHeaders
            | Feature::Propagated
            | Feature::MessagePack
    );
    if full_before && (is_rmqs || matches!(run.work, Work::Database(..))) {
        with_rmq::send_all(&run).await?;
    } else if full_before {
        by_hand::publish(&run, (32_000_000 / run.size).min(1000), false).await?;
    }
    if run.after_crash {
        rabbitmq("kill").await?;
        rabbitmq("start").await?;
        channel = by_hand::open(&run.url, false).await?;
    }
    if let Some(round_trip @ 1..) = run.round_trip {
        run.url = distant::proxy(&run.url, Duration::from_millis(round_trip))?;
    }

    if let Work::Database(engine, _) = run.work {
        run.database_url = database("start", engine).await?;
    }

    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--run", &serde_json::to_string(&run)?]);
    if let Work::TestKit = run.work {
        command = Command::new(env!("CARGO"));
        command
            .current_dir(ROOT)
            .args(["run", "-q", "-p", "rmq-tests", "--bin", "kit_time"]);
    }
    if let Work::Spring(work) = run.work {
        command = spring(&run, work).await?;
    }
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_micros().to_string();
    let printed = output(command.env("BENCH_SPAWNED", now)).await;
    if let Work::Database(engine, _) = run.work {
        database("stop", engine).await?;
    }
    let measurement = serde_json::from_str(printed?.lines().last().unwrap_or_default())?;

    let expected = if full_after { run.count } else { 0 };
    let mut left = declare(&channel).await?.message_count() as usize;
    if full_after && run.feature == Feature::Packed {
        // Only a listener can tell how many messages the batches hold.
        with_rmq::listen(&run, 1, crate::run::Handler::Note).await?;
        left = run.count;
    }
    for _ in (0..600).filter(|_| run.feature == Feature::Delay) {
        // A process that stops while it forwards a backlog of delayed messages may repeat a few.
        left = expected.min(declare(&channel).await?.message_count() as usize);
        if left == expected {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    ensure!(
        left == expected,
        "{left} messages are in the queue, not {expected}"
    );
    by_hand::delete(&channel, QUEUE).await?;
    drop(broker);
    Ok(measurement)
}

/// With confirms on, and for a tuned listener the same prefetch and acks as a tuned loop has.
async fn spring(run: &Run, work: Spring) -> Result<Command> {
    static BUILT: OnceCell<String> = OnceCell::const_new();
    let script = format!("{ROOT}/.ci/spring");
    BUILT
        .get_or_try_init(async || output(Command::new(&script).arg("build")).await)
        .await?;
    let mut command = Command::new(script);
    command
        .args([
            "run",
            "4",
            "bench",
            &format!("{work:?}"),
            &run.count.to_string(),
        ])
        .envs([
            (
                "SPRING_RABBITMQ_ADDRESSES",
                run.url.trim_end_matches("/%2f"),
            ),
            ("SPRING_RABBITMQ_PUBLISHERCONFIRMTYPE", "correlated"),
            (
                "SPRING_RABBITMQ_LISTENER_SIMPLE_PREFETCH",
                &run.prefetch().to_string(),
            ),
            (
                "SPRING_RABBITMQ_LISTENER_SIMPLE_BATCHSIZE",
                if run.options.is_empty() { "1" } else { "500" },
            ),
            ("LOGGING_LEVEL_ROOT", "error"),
        ]);
    Ok(command)
}

async fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?
        .wait_with_output();
    let output = tokio::time::timeout(Duration::from_secs(600), output)
        .await
        .context("it never ended")??;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A Markdown table. A ratio is the median of the rounds' ratios, so drift between them cancels.
fn print(case: &Case, results: &[Vec<Measurement>]) {
    type Column = (&'static str, fn(&Measurement) -> f64);
    let columns: [Column; 8] = [
        ("messages/s", |m| m.per_second),
        ("in second 2", |m| m.in_second_two),
        ("CPU µs/message", |m| m.cpu_micros),
        ("p50 µs", |m| m.p50_micros),
        ("p99 µs", |m| m.p99_micros),
        ("ms to the first message", |m| m.first_millis),
        ("peak MB", |m| m.peak_megabytes),
        ("threads", |m| m.threads),
    ];
    let columns: Vec<Column> = columns
        .into_iter()
        .filter(|(_, read)| read(&results[0][0]) > 0.0)
        .collect();
    let headings: Vec<&str> = columns.iter().map(|(heading, _)| *heading).collect();
    println!(
        "\n| {} | {} |\n|---|{}",
        case.title,
        headings.join(" | "),
        "---:|".repeat(headings.len())
    );
    for (index, (run, rounds)) in case.runs.iter().zip(results).enumerate() {
        let cell = |(heading, read): &Column| {
            let value = median(rounds.iter().map(read));
            if value == 0.0 {
                return String::new();
            }
            let value = format!(
                "{value:.*}",
                usize::from(value < 100.0 && *heading != "threads")
            );
            if index == 0 || *heading == "threads" {
                return value;
            }
            format!(
                "{value} ({:.2}×)",
                median(
                    rounds
                        .iter()
                        .zip(&results[0])
                        .map(|(m, first)| read(m) / read(first))
                )
            )
        };
        println!(
            "| {} | {} |",
            run.name,
            columns.iter().map(cell).collect::<Vec<_>>().join(" | ")
        );
    }
}
