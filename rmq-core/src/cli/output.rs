//! Writes to the terminal: lines, JSON, tables and a progress bar, never a control character.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::failure::{Exit, Failure};
use crate::admin::sweep::Watch;
use crate::support::text::Printable;

/// Prints a result. Foreign text in it must have been through [`Printable`].
pub(super) fn print(text: &str) -> Result<(), Failure> {
    writeln!(io::stdout(), "{text}").map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::new(Exit::PipeClosed, error),
        _ => Failure::new(Exit::Failed, error).at("cannot write the output"),
    })
}

/// Tells the person something, on one line of standard error.
pub(super) fn note(text: &str) {
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", Printable(text));
}

pub(super) fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string(value).map_err(|error| Failure::new(Exit::Failed, error))?;
    // JSON lets a string hold DEL, the C1 controls and the marks that reorder text.
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if Printable::escapes(c) {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    print(&safe)
}

/// Lines up all columns but the last, which may be long.
pub(super) fn table<const N: usize>(indent: &str, rows: &[[String; N]]) -> String {
    let rows: Vec<[String; N]> = (rows.iter())
        .map(|row| row.each_ref().map(|cell| Printable(cell).to_string()))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths
            .max()
            .filter(|_| column + 1 < N)
            .unwrap_or(0)
            .min(255)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, w)| format!("{cell:w$}"));
        format!(
            "{indent}{}",
            cells.collect::<Vec<_>>().join("  ").trim_end()
        )
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Awaits a sweep while a bar on standard error follows it, if that is a terminal.
pub(super) async fn with_bar<T>(verb: &str, watch: &Watch, sweep: impl Future<Output = T>) -> T {
    const LOOK: &str = "{prefix} {bar:30} {human_pos}/{human_len} read, {msg}";
    let style = ProgressStyle::with_template(LOOK).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0).with_style(style);
    let bar = bar.with_prefix(verb.to_owned());
    let mut sweep = std::pin::pin!(sweep);
    loop {
        tokio::select! {
            result = &mut sweep => {
                bar.finish_and_clear();
                return result;
            }
            () = tokio::time::sleep(Duration::from_millis(100)) => {}
        }
        let progress = watch.progress();
        bar.set_length(progress.total);
        bar.set_position(progress.read);
        bar.set_message(match watch.stop.is_cancelled() {
            true => "putting the rest back".to_owned(),
            false if progress.total == 0 => "waiting for the queue".to_owned(),
            false => format!("{} matched", progress.done),
        });
    }
}
