//! The copy of a failed message that goes to a wait queue or to the dead queue.

use std::cmp::Reverse;

use chrono::{SecondsFormat, Utc};
use lapin::types::AMQPValue;

use super::{Failure, Reason};
use crate::message::{HeaderValue, Message, PERSISTENT, Table, names, size};
use crate::text::shorten;

/// Error text is cut to the first, and down to the second where the frame is tight.
const LONGEST_ERROR: usize = 4096;
const SHORTEST_ERROR: usize = 256;
/// Left free in the frame for the headers that the broker adds when a wait ends.
const WAIT_HEADROOM: usize = 2048;
/// Left free for `x-delivery-count`, which a dead letter gains when it is looked at.
const DEAD_HEADROOM: usize = 64;
/// The most that the list of dropped headers may take.
const LONGEST_DROPPED: usize = 512;

impl Failure<'_> {
    /// The copy for a wait queue, unless the headers leave no room for it: a handler must not
    /// get a message with headers missing.
    pub(super) fn wait_copy(&self, frame_max: usize) -> Option<Message> {
        let room = frame_max.saturating_sub(WAIT_HEADROOM);
        let copy = self.copy(self.table(self.attempt), room);
        (size::header_frame(&copy.properties) <= room).then_some(copy)
    }

    /// The copy for the dead queue. If the frame is full, the largest headers make way.
    pub(super) fn dead_copy(&self, reason: Reason, frame_max: usize) -> Message {
        let mut table = self.table(self.attempt - 1);
        set(&mut table, names::REASON, reason.name());
        set(&mut table, names::LISTENER, self.listener);
        set(
            &mut table,
            names::FAILED_AT,
            Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
        );
        let room = frame_max.saturating_sub(DEAD_HEADROOM);
        let copy = self.copy(table, room);
        match size::header_frame(&copy.properties).saturating_sub(room) {
            0 => copy,
            excess => shed(copy, excess),
        }
    }

    fn table(&self, waits_served: u32) -> Table {
        let (mut table, properties) = (self.message.table(), &self.message.properties);
        let stale = [names::REASON, names::LISTENER, names::FAILED_AT];
        for name in stale.into_iter().chain([names::DELIVERY_COUNT, names::BCC]) {
            table.remove(name);
        }
        // Sent on as they are, these would duplicate the copy, have it refused, or expire it.
        if let Some(cc) = table.remove(names::CC) {
            table.insert(names::ORIGINAL_CC.into(), cc);
        }
        if let Some(user) = properties.user_id() {
            set(&mut table, names::ORIGINAL_USER, user.as_str());
        }
        if let Some(expiration) = properties.expiration() {
            set(&mut table, names::ORIGINAL_EXPIRATION, expiration.as_str());
        }
        set(&mut table, names::RETRY_COUNT, waits_served);
        set(&mut table, names::ORIGINAL_EXCHANGE, self.exchange);
        set(&mut table, names::ORIGINAL_KEY, self.routing_key);
        table
    }

    /// Adds as much of the error as fits in `room`.
    fn copy(&self, mut table: Table, room: usize) -> Message {
        set(&mut table, names::ERROR, "");
        let mut copy = self
            .message
            .clone()
            .without_user_and_expiration()
            .with_table(table);
        *copy.properties = copy.properties.with_delivery_mode(PERSISTENT);
        let free = room.saturating_sub(size::header_frame(&copy.properties));
        copy.with_header(
            names::ERROR,
            shorten(self.error, free.clamp(SHORTEST_ERROR, LONGEST_ERROR)),
        )
    }
}

fn set(table: &mut Table, name: &'static str, value: impl Into<HeaderValue>) {
    table.insert(name.into(), value.into().0);
}

/// Frees `excess` bytes by dropping the largest headers, and names them in a new one.
fn shed(copy: Message, excess: usize) -> Message {
    let mut table = copy.table();
    let note = size::entry(
        &names::DROPPED_HEADERS.into(),
        &AMQPValue::LongString("".into()),
    );
    let mut needed = excess + note + LONGEST_DROPPED;
    let own = [
        names::RETRY_COUNT,
        names::ERROR,
        names::REASON,
        names::LISTENER,
        names::FAILED_AT,
    ];
    let route = [names::ORIGINAL_EXCHANGE, names::ORIGINAL_KEY];
    let mut candidates: Vec<_> = (table.iter())
        .filter(|(name, _)| !own.contains(&name.as_str()) && !route.contains(&name.as_str()))
        .map(|(name, value)| (Reverse(size::entry(name, value)), name.clone()))
        .collect();
    candidates.sort();
    let mut dropped = Vec::new();
    for (Reverse(size), name) in candidates {
        if needed == 0 {
            break;
        }
        table.remove(&name);
        dropped.push(String::from(name));
        needed = needed.saturating_sub(size);
    }
    set(
        &mut table,
        names::DROPPED_HEADERS,
        shorten(&dropped.join(", "), LONGEST_DROPPED),
    );
    copy.with_table(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_copy_fits_its_frame_and_drops_no_header_silently(
            sizes in vec(0..3000usize, 0..8),
            error in 0..10_000usize,
        ) {
            let headers = sizes.iter().enumerate().map(|(n, size)| (format!("h{n}"), "x".repeat(*size).into()));
            let message = Message::text("body").with_headers(headers);
            let error = "é".repeat(error);
            let failure = Failure {
                message: &message, exchange: "x", routing_key: "k", listener: "l", attempt: 1, error: &error,
            };
            if let Some(copy) = failure.wait_copy(8192) {
                prop_assert!(size::header_frame(&copy.properties) <= 8192 - WAIT_HEADROOM);
                prop_assert!(message.headers().all(|(name, value)| copy.header(name) == Some(value)));
            }
            let copy = failure.dead_copy(Reason::Fatal, 8192);
            prop_assert!(size::header_frame(&copy.properties) <= 8192);
            prop_assert_eq!(copy.body(), b"body");
            let dropped = copy.text_header(names::DROPPED_HEADERS).unwrap_or_default();
            for (name, value) in message.headers() {
                prop_assert!(copy.header(name) == Some(value) || dropped.contains(name));
            }
        }
    }
}
