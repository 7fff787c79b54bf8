//! The deadlines of one socket. They run on real time, so advancing the broker's clock never
//! costs a connection.

use std::time::Duration;

use tokio::time::Instant;

use crate::engine::{Link, Phase};

/// How long a client has to hang up once its connection is closing.
const FAREWELL: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) handshake: Duration,
    pub(crate) stall: Duration,
}

impl Default for Timeouts {
    /// RabbitMQ's.
    fn default() -> Self {
        Self {
            handshake: Duration::from_secs(10),
            stall: Duration::from_secs(30),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Due {
    Heartbeat,
    Silence,
    Drop(&'static str),
}

pub(super) struct Watchdog {
    timeouts: Timeouts,
    opened: Instant,
    heard: Instant,
    /// When a write last made progress, or output began to wait.
    wrote: Instant,
    was_listening: bool,
    closing_since: Option<Instant>,
}

impl Watchdog {
    pub(super) fn new(timeouts: Timeouts) -> Self {
        let now = Instant::now();
        Self {
            timeouts,
            opened: now,
            heard: now,
            wrote: now,
            was_listening: true,
            closing_since: None,
        }
    }

    pub(super) fn heard(&mut self) {
        self.heard = Instant::now();
    }

    pub(super) fn wrote(&mut self) {
        self.wrote = Instant::now();
    }

    /// The next deadline. `writing` says that output is waiting for the socket.
    pub(super) fn next(&mut self, link: Link, writing: bool) -> Option<(Instant, Due)> {
        // A client is not to blame for silence while the broker was not reading.
        if link.takes_input && !self.was_listening {
            self.heard();
        }
        self.was_listening = link.takes_input;
        let closing = link.phase >= Phase::Closing;
        if closing {
            self.closing_since.get_or_insert_with(Instant::now);
        }

        let heartbeat = link.heartbeat.filter(|_| !closing);
        let handshake = (link.phase < Phase::Running).then_some(self.timeouts.handshake);
        let silence = heartbeat
            .filter(|_| link.takes_input)
            .map(|interval| interval * 2);
        let idle = heartbeat.filter(|_| !writing).map(|interval| interval / 2);
        let stall = writing.then_some(self.timeouts.stall);
        // A client that is behind on reading gets longer, to reach the frame that says why.
        let farewell = closing.then(|| FAREWELL.saturating_add(stall.unwrap_or_default()));
        [
            (self.opened, handshake, Due::Drop("the handshake timed out")),
            (self.heard, silence, Due::Silence),
            (
                self.wrote,
                stall,
                Due::Drop("the client has stopped reading"),
            ),
            (
                self.closing_since.unwrap_or(self.opened),
                farewell,
                Due::Drop("the client did not hang up"),
            ),
            (self.wrote, idle, Due::Heartbeat),
        ]
        .into_iter()
        .filter_map(|(since, wait, due)| Some((since.checked_add(wait?)?, due)))
        .min_by_key(|(at, _)| *at)
    }
}
