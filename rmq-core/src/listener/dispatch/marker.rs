//! When the quarantine holds a marker for this listener, and for which suspect.

use std::time::Duration;

use super::{Command, Id, QuarantineCommand};
use crate::message::Fingerprint;
use crate::support::clock::Time;

/// Kept this long after its last use, so that a run of redeliveries needs only one.
const LINGER: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    None,
    Asked(Option<(Id, Fingerprint)>),
    /// Last used then.
    Unnamed(Time),
    Named,
}

#[derive(Default)]
pub(super) struct Marker {
    state: State,
    asked: u64,
}

impl Marker {
    pub(super) fn is_asked(&self) -> bool {
        matches!(self.state, State::Asked(_))
    }

    /// Whether any redelivered message may run.
    pub(super) fn covers_all(&self) -> bool {
        matches!(self.state, State::Unnamed(_))
    }

    pub(super) fn ask(&mut self, suspect: Option<(Id, Fingerprint)>, commands: &mut Vec<Command>) {
        (self.state, self.asked) = (State::Asked(suspect), self.asked + 1);
        let mark = QuarantineCommand::Mark(self.asked, suspect.map(|(_, suspect)| suspect));
        commands.push(Command::Quarantine(mark));
    }

    pub(super) fn ask_again(&mut self, number: u64, commands: &mut Vec<Command>) {
        if let (State::Asked(suspect), true) = (self.state, number == self.asked) {
            self.ask(suspect, commands);
        }
    }

    /// Takes the answer to a request, and gives the suspect whose turn it now is.
    pub(super) fn answered(&mut self, number: u64, now: Time) -> Option<(Id, Fingerprint)> {
        let State::Asked(suspect) = self.state else {
            return None;
        };
        (number == self.asked).then(|| {
            self.state = suspect.map_or(State::Unnamed(now), |_| State::Named);
            suspect
        })?
    }

    pub(super) fn used(&mut self, now: Time) {
        if let State::Unnamed(used) = &mut self.state {
            *used = now;
        }
    }

    pub(super) fn give_up(&mut self, commands: &mut Vec<Command>) {
        if std::mem::take(&mut self.state) != State::None {
            commands.push(Command::Quarantine(QuarantineCommand::Unmark));
        }
    }

    /// When it is to be given up, if no call needs it.
    pub(super) fn deadline(&self) -> Option<Time> {
        match self.state {
            State::Unnamed(used) => Some(used + LINGER),
            _ => None,
        }
    }
}
