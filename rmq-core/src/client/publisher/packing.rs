//! Packs the sends that are waiting together into one message, in Spring's batch format.
//!
//! There is no timer. Sends gather while earlier ones await their confirms.

use std::collections::VecDeque;
use std::sync::Arc;

use flate2::Compression;

use super::Outgoing;
use super::flight::Flight;
use super::publish::Publish;
use crate::message::{Batch, Message};

/// A larger message gains nothing from company.
const LARGEST_PART: usize = 32 << 10;
const MOST_PARTS: usize = 512;
const LARGEST_BATCH: usize = 256 << 10;
/// With this many batches unconfirmed, the next waits until it is full.
const PARTIAL_BATCHES: usize = 4;
/// Left free in the frame beside the ids, for the broker's headers and a retry's.
const HEADROOM: usize = 3072;

/// Fills one batch, within the limits of a message and of a frame.
pub(crate) struct Packer {
    first: Outgoing,
    batch: Batch,
    body_room: usize,
    ids_room: usize,
}

impl Packer {
    pub(crate) fn new(first: Outgoing, max_message_size: usize, frame_max: usize) -> Self {
        let taken = first.message.properties().frame_size() + HEADROOM;
        Self {
            batch: Batch::new(first.message.clone()),
            body_room: LARGEST_BATCH.min(max_message_size),
            ids_room: frame_max.saturating_sub(taken),
            first,
        }
    }

    pub(crate) fn takes(&self, other: &Outgoing) -> bool {
        let (count, body, ids) = self.batch.size();
        count < MOST_PARTS
            && other.message.body.len() <= LARGEST_PART
            && body + 4 + other.message.body.len() <= self.body_room
            && ids + 256 <= self.ids_room
            && packs(&self.first, other)
    }

    pub(crate) fn add(&mut self, other: &Outgoing) {
        self.batch.add(&other.message);
    }

    pub(crate) fn finish(self) -> Outgoing {
        let message = self.batch.finish();
        Outgoing {
            message,
            ..self.first
        }
    }
}

pub(crate) fn can_be_packed(message: &Message) -> bool {
    message.body.len() <= LARGEST_PART && !message.is_compressed() && !message.is_spring_batch()
}

/// Takes what is to be published next, unless it is better to let more sends gather first.
pub(super) fn next(
    waiting: &mut VecDeque<Arc<Publish>>,
    flight: &Flight,
    max_message_size: usize,
    frame_max: usize,
) -> Option<Arc<Publish>> {
    let first = &waiting.front()?.outgoing;
    if !first.packed {
        return waiting.pop_front();
    }
    let is_busy = {
        let same_way = flight.latest().take(PARTIAL_BATCHES);
        same_way
            .filter(|other| other.outgoing.routing_key == first.routing_key)
            .count()
            == PARTIAL_BATCHES
    };
    // Without looking at each, so that every send that arrives need not look at all before it.
    let is_alike = |other: &Arc<Publish>| packs(first, &other.outgoing);
    if is_busy
        && waiting.back().is_some_and(is_alike)
        && waiting.len() < MOST_PARTS
        && waiting.len() * first.message.body.len() < LARGEST_BATCH
    {
        return None;
    }
    if !first.gzip && !waiting.get(1).is_some_and(is_alike) {
        return waiting.pop_front();
    }
    let first = waiting.pop_front()?;
    if !first.hand_over() {
        return Some(first);
    }
    let mut packer = Packer::new(first.outgoing.clone(), max_message_size, frame_max);
    let mut parts = vec![first];
    while let Some(part) = waiting.pop_front_if(|part| packer.takes(&part.outgoing)) {
        if part.hand_over() {
            packer.add(&part.outgoing);
            parts.push(part);
        }
    }
    let mut batch = packer.finish();
    if batch.gzip {
        batch.message = batch.message.gzipped(Compression::fast());
    }
    // It stays as it is if it has to be sent again.
    (batch.packed, batch.gzip) = (false, false);
    Some(Publish::new(batch, parts))
}

fn packs(first: &Outgoing, other: &Outgoing) -> bool {
    (other.packed, other.gzip, other.mandatory) == (first.packed, first.gzip, first.mandatory)
        && other.routing_key == first.routing_key
        && first.message.packs_with(&other.message)
}
