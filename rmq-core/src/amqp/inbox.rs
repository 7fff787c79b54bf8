//! What has come for one channel, from when it is opened until it is closed.
//!
//! A channel's number is soon used again, and a late ack on it would settle someone else's message.
//! So an inbox stands for one life of a number, and nothing is written for one that is closed.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};

use tokio::sync::Notify;

use super::{CallError, Event};
use crate::support::sync::lock;

#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    closed: OnceLock<CallError>,
    changed: Notify,
    /// Its prefetch is so wide that the broker does not stop when deliveries are read a little late.
    pub(super) is_wide: AtomicBool,
}

#[derive(Default)]
struct State {
    events: VecDeque<Event>,
    /// Of the deliveries among the events.
    bytes: usize,
    limit: Option<usize>,
    /// The limit was passed. Later deliveries are shed too, so that none overtakes another.
    shedding: bool,
}

impl Inbox {
    pub(super) fn set_limit(&self, bytes: usize) {
        lock(&self.state).limit = Some(bytes);
    }

    /// The bytes of deliveries after which the next is shed.
    pub(super) fn room(&self) -> usize {
        let state = lock(&self.state);
        match state.limit {
            _ if state.shedding => 0,
            Some(limit) => limit.saturating_sub(state.bytes),
            None => usize::MAX,
        }
    }

    /// Adds the events of one read.
    pub(super) fn add(&self, events: &mut VecDeque<Event>, bytes: usize) {
        let mut state = lock(&self.state);
        state.shedding |= matches!(events.back(), Some(Event::Shed(_)));
        state.bytes = state.bytes.saturating_add(bytes);
        if state.events.is_empty() {
            std::mem::swap(&mut state.events, events);
        }
        state.events.append(events);
        drop(state);
        self.changed.notify_waiters();
    }

    /// The first reason stands.
    pub(super) fn close(&self, why: CallError) {
        let _ = self.closed.set(why);
        self.changed.notify_waiters();
    }

    pub(super) fn why_closed(&self) -> Option<&CallError> {
        self.closed.get()
    }

    /// Waits until there is an event. What came before the close is still to be had after it.
    pub(super) async fn wait(&self) -> Result<(), CallError> {
        loop {
            let (changed, closed) = (self.changed.notified(), self.why_closed());
            if !lock(&self.state).events.is_empty() {
                return Ok(());
            }
            match closed {
                Some(why) => return Err(why.clone()),
                None => changed.await,
            }
        }
    }

    pub(super) fn take_all(&self, into: &mut VecDeque<Event>) {
        let mut state = lock(&self.state);
        state.bytes = 0;
        match into.is_empty() {
            true => std::mem::swap(&mut state.events, into),
            false => into.append(&mut state.events),
        }
    }

    pub(super) fn take_one(&self) -> Option<Event> {
        lock(&self.state).events.pop_front()
    }
}
