//! What a listener remembers of messages that the broker has taken back, for when they come again.

use std::collections::HashMap;

use super::line::Held;
use crate::message::Fingerprint;
use crate::retry::Failure;
use crate::support::clock::Time;

/// Those that go to another replica are never asked for, so all are forgotten at this many.
const MOST: usize = 65_536;

struct Memo {
    attempt: u32,
    first_failed: Option<Time>,
    due: Time,
    alone: bool,
    doom: Option<Box<Failure>>,
    error: Option<String>,
}

#[derive(Default)]
pub(super) struct Memory(HashMap<Fingerprint, Memo>);

impl Memory {
    /// Keeps whatever the message itself does not carry, if there is any.
    pub(super) fn remember(&mut self, held: &Held) {
        if held.error.is_none() && held.doom.is_none() && !held.alone {
            return;
        }
        if self.0.len() >= MOST {
            self.0.clear();
        }
        let memo = Memo {
            attempt: held.envelope.attempt,
            first_failed: held.envelope.first_failed,
            due: held.due,
            alone: held.alone,
            doom: held.doom.clone(),
            error: held.error.clone(),
        };
        self.0.insert(held.envelope.fingerprint(), memo);
    }

    pub(super) fn recall(&mut self, held: &mut Held) {
        if self.0.is_empty() || !held.envelope.redelivered() {
            return;
        }
        let memo = self.0.remove(&held.envelope.fingerprint());
        // It may have had more attempts elsewhere since.
        let Some(memo) = memo.filter(|memo| memo.attempt >= held.envelope.attempt) else {
            return;
        };
        held.envelope.attempt = memo.attempt;
        held.envelope.first_failed = memo.first_failed;
        (held.due, held.alone, held.error) = (memo.due, memo.alone, memo.error);
        held.doom = held.doom.take().or(memo.doom);
    }
}
