//! What happened in one run, in plain words.

use std::fmt::{self, Write};

use crate::message::Message;
use crate::support::text::{Printable, shorten};

/// Of a body or an error, a story has this many bytes.
const LONGEST: usize = 80;

pub(super) enum Event {
    Call(Call),
    /// This was sent, and then again.
    LostConfirm(String),
    Reconnected,
    Restarted,
}

#[derive(Default)]
pub(super) struct Call {
    /// `None` if the message did not get as far as a function.
    pub(super) function: Option<String>,
    pub(super) message: String,
    pub(super) is_repeat: bool,
    /// The earlier messages that it went ahead of.
    pub(super) overtook: Vec<String>,
    pub(super) was_overtaken: bool,
    pub(super) sent: Vec<String>,
    pub(super) error: Option<String>,
    /// Where it was cut off.
    pub(super) cut: Option<String>,
    pub(super) loses_ack: bool,
}

impl Call {
    fn is_ordinary(&self) -> bool {
        let is_out_of_turn = self.is_repeat || self.was_overtaken || !self.overtook.is_empty();
        !is_out_of_turn && !self.loses_ack && self.error.is_none() && self.cut.is_none()
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (message, again) = (&self.message, if self.is_repeat { " again" } else { "" });
        match (&self.function, &self.cut, &self.error) {
            (Some(name), Some(_), _) => write!(f, "`{name}` began on {message}{again}"),
            (Some(name), _, Some(_)) => write!(f, "`{name}` failed on {message}{again}"),
            (Some(name), ..) => write!(f, "`{name}` handled {message}{again}"),
            (None, Some(_), _) => write!(f, "{message} came{again}"),
            (None, ..) => write!(f, "{message} came{again}, and led to no call"),
        }?;
        if !self.overtook.is_empty() {
            write!(f, ", ahead of {}", self.overtook.join(" and "))?;
        }
        if !self.sent.is_empty() {
            write!(f, ", and sent {}", self.sent.join(" and "))?;
        }
        match (&self.cut, &self.error) {
            (Some(place), _) => write!(f, ", but was cut off {place}"),
            (_, Some(error)) => write!(f, " ({})", shorten(error, LONGEST)),
            _ if self.loses_ack => f.write_str(", but its ack was lost"),
            _ => Ok(()),
        }
    }
}

pub(super) fn quote(message: &Message) -> String {
    match str::from_utf8(message.body()) {
        Ok(text) => shorten(text, LONGEST),
        Err(_) => format!("a message of {} bytes", message.body().len()),
    }
}

/// A line for each event, but one for a long run of calls that went as usual.
pub(super) fn tell(events: &[Event]) -> String {
    let is_ordinary = |event: &Event| matches!(event, Event::Call(call) if call.is_ordinary());
    let mut story = String::new();
    for run in events.chunk_by(|one, next| is_ordinary(one) && is_ordinary(next)) {
        if run.len() > 2 {
            let _ = writeln!(story, "  - {} calls went as usual.", run.len());
            continue;
        }
        for event in run {
            let line = match event {
                Event::Call(call) => call.to_string(),
                Event::LostConfirm(send) => {
                    format!("The confirm of {send} was lost, so it was sent again")
                }
                Event::Reconnected => "The connection was lost, and made again".into(),
                Event::Restarted => "The service restarted, and lost what it had in memory".into(),
            };
            let _ = writeln!(story, "  - {}.", Printable(&line));
        }
    }
    story
}
