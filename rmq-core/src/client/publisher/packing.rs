//! Packs the sends that are waiting together into one message, in Spring's batch format.
//!
//! There is no timer. Sends gather while earlier ones await their confirms.

use std::collections::VecDeque;
use std::sync::Arc;

use flate2::Compression;

use super::Outgoing;
use super::flight::Flight;
use super::publish::Publish;
use crate::amqp::Property;
use crate::message::Message;

/// A larger message gains nothing from company.
pub(super) const LARGEST_PART: usize = 32 << 10;
const MOST_PARTS: usize = 512;
const LARGEST_BATCH: usize = 256 << 10;
/// With this many batches unconfirmed, the next waits until it is full.
const PARTIAL_BATCHES: usize = 4;
/// Left free in the frame beside the ids, for the broker's headers and a retry's.
const HEADROOM: usize = 3072;

/// Takes what is to be published next, unless it is better to let more sends gather first.
pub(super) fn next(
    waiting: &mut VecDeque<Arc<Publish>>,
    flight: &Flight,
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
    let may_gather = |count: usize| is_busy && count == waiting.len() && count < MOST_PARTS;
    // Without looking at each, so that every send that arrives need not look at all before it.
    let ends_alike = waiting
        .back()
        .is_some_and(|last| packs(first, &last.outgoing));
    if ends_alike
        && may_gather(waiting.len())
        && waiting.len() * first.message.body.len() < LARGEST_BATCH
    {
        return None;
    }
    let (mut bytes, mut frame) = (0, first.message.properties().frame_size() + HEADROOM);
    let fits = |publish: &&Arc<Publish>| {
        let Outgoing { message, .. } = &publish.outgoing;
        bytes += message.body.len();
        frame += 1 + message.raw(Property::MessageId).map_or(0, <[u8]>::len);
        bytes <= LARGEST_BATCH && frame <= frame_max && packs(first, &publish.outgoing)
    };
    let count = waiting.iter().take(MOST_PARTS).take_while(fits).count();
    if count <= 1 && !first.gzip {
        return waiting.pop_front();
    }
    let mut parts = Vec::from_iter(waiting.drain(..count.max(1)));
    parts.retain(|part| part.hand_over());
    let Some(first) = parts.first().map(|first| &first.outgoing) else {
        return next(waiting, flight, frame_max);
    };
    let mut message = match parts.len() {
        1 => first.message.clone(),
        _ => Message::batch(
            &first.message,
            parts.iter().map(|part| &part.outgoing.message),
        ),
    };
    if first.gzip {
        message = message.gzipped(Compression::fast());
    }
    // It stays as it is if it has to be sent again.
    let (packed, gzip) = (false, false);
    Some(Publish::new(
        Outgoing {
            message,
            packed,
            gzip,
            ..first.clone()
        },
        parts,
    ))
}

fn packs(first: &Outgoing, other: &Outgoing) -> bool {
    (other.packed, other.gzip, other.mandatory) == (true, first.gzip, first.mandatory)
        && other.routing_key == first.routing_key
        && first.message.packs_with(&other.message)
}
