//! A delivery, and the ticket by which it is settled on the channel that it came from.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::acks::Verdict;
use crate::handler::Envelope;

/// What the deliveries of one subscription share. It lasts until the last of them is dropped.
pub(super) struct Session {
    pub(super) verdicts: mpsc::UnboundedSender<(u64, Verdict)>,
    /// The subscription is stopping or lost: no new work is begun.
    pub(super) closing: CancellationToken,
    pub(super) _unfinished: TaskTrackerToken,
}

pub(super) struct Delivery {
    pub(super) envelope: Envelope,
    pub(super) ticket: Ticket,
}

/// A ticket that is dropped unsettled leaves its message to the broker, which takes it back
/// when the channel closes.
pub(super) struct Ticket {
    session: Arc<Session>,
    /// Taken once the ticket is settled.
    tag: Option<u64>,
    /// For a message from a Spring batch: how many of the batch are not yet done.
    parts: Option<Arc<AtomicUsize>>,
}

impl Ticket {
    pub(super) fn new(session: Arc<Session>, tag: u64) -> Self {
        Self {
            session,
            tag: Some(tag),
            parts: None,
        }
    }

    pub(super) fn ack(&mut self) {
        let Some(tag) = self.tag.take() else {
            return;
        };
        if self
            .parts
            .as_ref()
            .is_none_or(|left| left.fetch_sub(1, Ordering::AcqRel) == 1)
        {
            self.send(tag, Verdict::Ack);
        }
    }

    /// Says that the ack only awaits a confirm.
    pub(super) fn expect_ack(&self) {
        if let Some(tag) = self.tag {
            self.send(tag, Verdict::Soon);
        }
    }

    /// Gives back a message that was only prefetched.
    pub(super) fn requeue(self) {
        if let Some(tag) = self.tag {
            self.send(tag, Verdict::Requeue);
        }
    }

    fn send(&self, tag: u64, verdict: Verdict) {
        // If the channel is gone, the broker has already taken the message back.
        let _ = self.session.verdicts.send((tag, verdict));
    }

    pub(super) fn closing(&self) -> &CancellationToken {
        &self.session.closing
    }

    /// Waits until the channel is gone, and with it any point in settling.
    pub(super) async fn void(&self) {
        self.session.verdicts.closed().await;
    }
}

impl Delivery {
    /// The messages of a Spring batch. The batch is acked once each of them has been.
    pub(super) fn split(&self) -> Result<Vec<Self>, String> {
        let messages = self.envelope.message().split_batch()?;
        let parts = Some(Arc::new(AtomicUsize::new(messages.len())));
        let Ticket { session, tag, .. } = &self.ticket;
        let part = |message| Self {
            envelope: self.envelope.part(message),
            ticket: Ticket {
                session: session.clone(),
                tag: *tag,
                parts: parts.clone(),
            },
        };
        Ok(messages.into_iter().map(part).collect())
    }
}
