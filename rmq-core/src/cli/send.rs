//! `rmq send`: one message from an argument, or one for each line of standard input.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::panic::resume_unwind;

use futures_util::future::join_all;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;

use super::arguments::Send;
use super::describe::counted;
use super::failure::{Exit, Failure};
use super::output::{note, print, print_json};
use crate::client::Patience;
use crate::client::SendError;
use crate::message::Message;
use crate::template::RabbitTemplate;

/// A part of the input is the lines that arrived together, up to this many.
const LARGEST_PART: usize = 64;
/// The most parts that await their confirms at once. As many again are read meanwhile.
const PARTS: usize = 16;

/// Lines with their numbers.
type Part = Vec<(u64, Message)>;

pub(super) async fn run(rabbit: &RabbitTemplate, command: Send, json: bool) -> Result<(), Failure> {
    let publishing = &rabbit.client().publisher.connector;
    publishing.first_link(Patience::OneRound).await?;
    let mut sent = 0;
    let result = match &command.body {
        Some(body) => {
            send(rabbit, &command, message(body, command.text)?).await?;
            sent = 1;
            Ok(())
        }
        None => send_lines(rabbit, &command, &mut sent).await,
    };
    let printed = match json {
        true => print_json(&json!({ "sent": sent })),
        false => print(&format!("Sent {}", counted(sent, "message"))),
    };
    result.and(printed)
}

async fn send(rabbit: &RabbitTemplate, command: &Send, message: Message) -> Result<(), SendError> {
    let exchange = command.exchange.as_deref().unwrap_or_default();
    let mut sending = rabbit.send((exchange, &command.to), message);
    for (name, value) in &command.header {
        sending = sending.header(name, value);
    }
    if let Some(id) = &command.id {
        sending = sending.message_id(id);
    }
    if command.allow_unroutable {
        sending = sending.allow_unroutable();
    }
    sending.await
}

/// JSON is checked but not rewritten, so that long numbers and the order of keys survive.
fn message(body: &str, text: bool) -> Result<Message, Failure> {
    if text {
        return Ok(Message::text(body));
    }
    match serde_json::from_str::<IgnoredAny>(body) {
        Ok(_) => Ok(Message::json(body.trim().to_owned())),
        Err(error) => {
            let (column, error) = (error.column(), error.to_string());
            let what = error.split(" at line ").next().unwrap_or_default();
            let text = format!("not JSON ({what} at column {column}); --text sends it as it is");
            Err(Failure::new(Exit::Usage, text))
        }
    }
}

/// Stops at the first line that is bad, or in the first batch with a line that was not sent.
async fn send_lines(
    rabbit: &RabbitTemplate,
    command: &Send,
    sent: &mut u64,
) -> Result<(), Failure> {
    if io::stdin().is_terminal() {
        note("Type one message to a line; Ctrl-D ends.");
    }
    let lines = Lines {
        input: BufReader::with_capacity(64 << 10, io::stdin()),
        longest: rabbit.client().settings.max_message_size,
        number: 0,
    };
    let ((sender, mut parts), text) = (mpsc::channel(PARTS), command.text);
    // Not `spawn_blocking`: the runtime would wait for a line that nobody is going to type.
    let reader = std::thread::spawn(move || lines.pass_on(&sender, text));
    let mut batch = Vec::new();
    while parts.recv_many(&mut batch, PARTS).await > 0 {
        let (numbers, messages): (Vec<u64>, Vec<Message>) = batch.drain(..).flatten().unzip();
        let sends = messages.into_iter().map(|m| send(rabbit, command, m));
        let mut failed = Vec::new();
        for (number, result) in numbers.iter().zip(join_all(sends).await) {
            match result {
                Ok(()) => *sent += 1,
                Err(error) => failed.push((*number, error)),
            }
        }
        if let (Some((first, error)), Some(last)) = (failed.first(), numbers.last()) {
            let place = match failed.len() == numbers.iter().filter(|n| *n >= first).count() {
                true => format!("from line {first} on"),
                false => {
                    let each: Vec<_> = failed.iter().map(|(n, _)| n.to_string()).collect();
                    format!("line {}, and all after line {last}", each.join(", "))
                }
            };
            return Err(Failure::from(error.clone()).at(&place));
        }
    }
    reader.join().unwrap_or_else(|panic| resume_unwind(panic))
}

struct Lines<R> {
    input: BufReader<R>,
    longest: usize,
    /// Of the line that was read last, from 1.
    number: u64,
}

impl<R: Read> Lines<R> {
    /// Passes on every line before the first that is bad.
    fn pass_on(mut self, parts: &mpsc::Sender<Part>, text: bool) -> Result<(), Failure> {
        loop {
            let mut part = Vec::new();
            let more = (self.fill(&mut part, text))
                .map_err(|failure| failure.at(&format!("line {}", self.number)));
            if parts.blocking_send(part).is_err() || !more? {
                return Ok(());
            }
        }
    }

    /// Adds the lines that have arrived, waiting only for the first. Gives whether more may come.
    fn fill(&mut self, part: &mut Part, text: bool) -> Result<bool, Failure> {
        loop {
            let Some(line) = self.next()? else {
                return Ok(false);
            };
            if !line.trim().is_empty() {
                part.push((self.number, message(&line, text)?));
            }
            if part.len() == LARGEST_PART || !self.input.buffer().contains(&b'\n') {
                return Ok(true);
            }
        }
    }

    fn next(&mut self) -> Result<Option<String>, Failure> {
        const MARK_AND_ENDING: u64 = 5;
        let bad = |text: String| Failure::new(Exit::Usage, text);
        let mut bytes = Vec::new();
        self.number += 1;
        let most = self.longest as u64 + MARK_AND_ENDING;
        let read = (&mut self.input).take(most).read_until(b'\n', &mut bytes);
        if read.map_err(|error| bad(format!("cannot be read: {error}")))? == 0 {
            return Ok(None);
        }
        // Files that were joined have a byte order mark wherever one began.
        let line = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > self.longest {
            return Err(bad(format!(
                "longer than the {} bytes of rmq.template.max-message-size",
                self.longest
            )));
        }
        let line = str::from_utf8(line).map_err(|_| bad("not UTF-8; save it as UTF-8".into()))?;
        Ok(Some(line.to_owned()))
    }
}
