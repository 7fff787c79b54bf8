//! One message on its way out, shared between its sender and the lane that carries it.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use tokio::sync::OwnedSemaphorePermit;

use super::{Outgoing, SendError};
use crate::support::sync::lock;

/// The lane and the sender both move under one lock. So a message that is reported as not sent is
/// never handed to the connection afterwards.
pub(super) struct Publish {
    pub(super) outgoing: Outgoing,
    /// If this is a batch, the messages in it, which share its outcome.
    packed: Vec<Arc<Publish>>,
    state: Mutex<State>,
}

/// Why an attempt had no answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unanswered {
    /// The broker closed the channel, for this message or another.
    Closed,
    Lost,
}

#[derive(Default)]
struct State {
    handed_over: bool,
    /// An earlier attempt went unanswered, so the message may be in a queue already.
    unanswered: Option<Unanswered>,
    abandoned: bool,
    outcome: Option<Result<(), SendError>>,
    sender: Option<Waker>,
    /// Held until the lane is done, and not just until the sender gives up.
    room: Option<OwnedSemaphorePermit>,
}

impl Publish {
    /// For a batch, `outgoing` stands for `packed`, each of which has been handed over.
    pub(super) fn new(outgoing: Outgoing, packed: Vec<Arc<Self>>) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self {
            outgoing,
            packed,
            state,
        })
    }

    pub(super) fn set_room(&self, room: OwnedSemaphorePermit) {
        lock(&self.state).room = Some(room);
    }

    /// The lane's move; false if the sender has already given up.
    pub(super) fn hand_over(&self) -> bool {
        if !self.packed.is_empty() {
            return !self.is_abandoned();
        }
        let mut state = lock(&self.state);
        state.handed_over |= !state.abandoned;
        !state.abandoned
    }

    /// The sender's move. Gives what it knows of a message that has had no answer.
    pub(super) fn abandon(&self) -> fn(String) -> SendError {
        let mut state = lock(&self.state);
        state.abandoned = true;
        match state.handed_over {
            true => SendError::OutcomeUnknown,
            false => SendError::NotSent,
        }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        match self.packed.is_empty() {
            true => lock(&self.state).abandoned,
            false => self.packed.iter().all(|part| part.is_abandoned()),
        }
    }

    pub(super) fn set_unanswered(&self, why: Unanswered) {
        let mut state = lock(&self.state);
        state.unanswered = state.unanswered.max(Some(why));
    }

    /// The broker refuses this message, and so did at each attempt whose channel it closed.
    pub(super) fn was_at_fault(&self) {
        (lock(&self.state).unanswered).take_if(|why| *why == Unanswered::Closed);
    }

    /// Lets other sends have its room, while it waits for a queue that is silent.
    pub(super) fn give_up_room(&self) {
        lock(&self.state).room = None;
        self.packed.iter().for_each(|part| part.give_up_room());
    }

    /// Gives the sender its outcome, and the caller the room that this took.
    pub(super) fn resolve(
        self: Arc<Self>,
        outcome: Result<(), SendError>,
    ) -> Option<OwnedSemaphorePermit> {
        let mut state = lock(&self.state);
        let outcome = outcome.map_err(|error| match state.unanswered.is_some() {
            true => SendError::OutcomeUnknown(format!("one attempt had no answer, then {error}")),
            false => error,
        });
        let (sender, mut room) = (state.sender.take(), state.room.take());
        if self.packed.is_empty() {
            state.outcome = Some(outcome);
            drop(state);
            // The sender's thread made all of this, and frees it at less cost than another.
            drop(self);
            sender.into_iter().for_each(Waker::wake);
            return room;
        }
        drop(state);
        let packed =
            Arc::try_unwrap(self).map_or_else(|shared| shared.packed.clone(), |own| own.packed);
        for part in packed {
            gather(&mut room, part.resolve(outcome.clone()));
        }
        room
    }

    /// Its lane has ended.
    pub(super) fn cut_short(self: Arc<Self>, why: &str) {
        let error = match self.packed.is_empty() {
            true => self.abandon(),
            false => SendError::OutcomeUnknown,
        };
        lock(&self.state).unanswered = None;
        self.resolve(Err(error(why.into())));
    }

    pub(super) fn poll_outcome(&self, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        let mut state = lock(&self.state);
        if let Some(outcome) = state.outcome.take() {
            return Poll::Ready(outcome);
        }
        if !state
            .sender
            .as_ref()
            .is_some_and(|known| known.will_wake(cx.waker()))
        {
            state.sender = Some(cx.waker().clone());
        }
        Poll::Pending
    }
}

/// Room that is given back all at once takes the semaphore's lock once.
pub(super) fn gather(all: &mut Option<OwnedSemaphorePermit>, more: Option<OwnedSemaphorePermit>) {
    match (all.as_mut(), more) {
        (Some(all), Some(more)) => all.merge(more),
        (None, more) => *all = more,
        (Some(_), None) => {}
    }
}
