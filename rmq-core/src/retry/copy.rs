//! The copy of a message that goes to a wait queue, the dead queue, or the back of its own.

use std::cmp::Reverse;
use std::collections::HashSet;

use chrono::{SecondsFormat, Utc};
use flate2::Compression;

use super::{Failure, Fate, Reason};
use crate::amqp::{Property, Table, entries, spell};
use crate::message::{Envelope, HeaderValue, Message, names};
use crate::support::text::shorten;

/// Error text is cut to the first, and down to the second where the frame is tight.
const LONGEST_ERROR: usize = 4096;
const SHORTEST_ERROR: usize = 256;
/// Left free in the frame for the headers that the broker adds when a wait ends.
const WAIT_HEADROOM: usize = 2048;
/// The same for a delay, which may pass through 33 queues.
const DELAY_HEADROOM: usize = 8192;
/// Left free for the counts that a message gains when it is delivered again.
const QUEUE_HEADROOM: usize = 64;
/// What RabbitMQ 4 takes by default.
const LARGEST_BODY: usize = 16 << 20;
/// The most that the list of dropped headers may take.
const LONGEST_DROPPED: usize = 512;

pub(super) struct Copier<'a> {
    envelope: &'a Envelope,
    message: &'a Message,
    frame_max: usize,
}

impl<'a> Copier<'a> {
    pub(super) fn new(envelope: &'a Envelope, message: &'a Message, frame_max: usize) -> Self {
        Self {
            envelope,
            message,
            frame_max,
        }
    }

    /// The copy of a message that has not failed, unless the headers leave no room for it.
    pub(super) fn renewed(&self) -> Option<Message> {
        let mut table = self.table();
        if self.envelope.redelivered() {
            set(&mut table, names::REDELIVERED, true);
        }
        fitting(self.copy(table), self.frame_max - QUEUE_HEADROOM)
    }

    /// The copy for another attempt, unless the headers leave no room for it: a handler must not
    /// get a message with headers missing.
    pub(super) fn retry(&self, failure: &Failure, fate: Fate) -> Option<Message> {
        let (mut table, mut headroom) = (self.table(), WAIT_HEADROOM);
        if let Fate::Delay(_) = fate {
            // RabbitMQ 3.13 would take a second way through the delay queues for a cycle.
            table.retain(|name| !names::describes_dead_lettering(&spell(name)));
            headroom = DELAY_HEADROOM;
        }
        if let Some(at) = self.envelope.first_failed {
            set(&mut table, names::FIRST_FAILED, at.as_micros() as u64);
        }
        let counter = names::retry_count_in(self.envelope.queue());
        let waits = self.envelope.attempt() - u32::from(failure.spared);
        set(&mut table, counter, waits);
        let room = self.frame_max.saturating_sub(headroom);
        // A dead letter's own listener sees why it was parked, on every attempt.
        if counter != names::RETRY_COUNT {
            return fitting(self.copy(table), room);
        }
        for name in [names::REASON, names::LISTENER, names::FAILED_AT] {
            table.remove(name);
        }
        fitting(self.with_error(table, failure, room), room)
    }

    /// The copy for the dead queue. If the frame is full, the largest headers make way.
    pub(super) fn dead(&self, failure: &Failure, reason: Reason, listener: &str) -> Message {
        let mut table = self.table();
        table.remove(names::FIRST_FAILED);
        table.remove(names::DEAD_RETRY_COUNT);
        set(&mut table, names::RETRY_COUNT, self.envelope.attempt() - 1);
        set(&mut table, names::REASON, reason.name());
        set(&mut table, names::LISTENER, listener);
        // Fine enough to tell apart letters that are alike in all else.
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        set(&mut table, names::FAILED_AT, now);
        let room = self.frame_max - QUEUE_HEADROOM;
        let copy = self.with_error(table, failure, room);
        match copy.properties().frame_size().saturating_sub(room) {
            0 => copy,
            excess => shed(copy, excess),
        }
    }

    /// The headers that every copy has.
    fn table(&self) -> Table {
        let (mut table, route) = (table_to_send_on(self.message), self.envelope.route());
        for (name, value) in [
            (names::ORIGINAL_EXCHANGE, route.exchange.as_bytes()),
            (names::ORIGINAL_KEY, &route.raw_key),
        ] {
            set(&mut table, name, HeaderValue::of_bytes(value));
        }
        table
    }

    fn copy(&self, table: Table) -> Message {
        let copy = self.message.clone().for_another_sender(&table).persistent();
        // Only compression can have got such a message past the broker, as part of a batch.
        match self.envelope.is_part() && copy.body.len() > LARGEST_BODY {
            true => copy.gzipped(Compression::best()),
            false => copy,
        }
    }

    /// Adds as much of the error as fits in `room`.
    fn with_error(&self, mut table: Table, failure: &Failure, room: usize) -> Message {
        set(&mut table, names::ERROR, "");
        let copy = self.copy(table);
        let free = room.saturating_sub(copy.properties().frame_size());
        let error = shorten(&failure.error, free.clamp(SHORTEST_ERROR, LONGEST_ERROR));
        copy.with_header(names::ERROR, error)
    }
}

/// The copy of a dead letter for its own queue. The way that it came there is not the one that it was
/// first sent by, so it gets no route.
pub(super) fn renewed_letter(letter: &Message, frame_max: usize) -> Option<Message> {
    let copy = letter.clone().for_another_sender(&table_to_send_on(letter));
    fitting(copy.persistent(), frame_max - QUEUE_HEADROOM)
}

fn table_to_send_on(message: &Message) -> Table {
    let mut table = message.table();
    for name in [
        names::DELIVERY_COUNT,
        names::ACQUIRED_COUNT,
        names::REDELIVERED,
        names::BCC,
        names::CC,
    ] {
        table.remove(name);
    }
    // Sent on as they are, these would duplicate the copy, have it refused, or expire it.
    if let Some(cc) = message.header(names::CC) {
        table.set(names::ORIGINAL_CC, cc.0);
    }
    for (name, property) in [
        (names::ORIGINAL_USER, Property::UserId),
        (names::ORIGINAL_EXPIRATION, Property::Expiration),
    ] {
        (message.raw(property))
            .inspect(|value| set(&mut table, name, HeaderValue::of_bytes(value)));
    }
    table
}

fn fitting(copy: Message, room: usize) -> Option<Message> {
    (copy.properties().frame_size() <= room).then_some(copy)
}

fn set(table: &mut Table, name: &str, value: impl Into<HeaderValue>) {
    table.set(name, value.into().field());
}

/// Frees `excess` bytes by dropping the largest headers, and names them in a new one.
fn shed(copy: Message, excess: usize) -> Message {
    const OWN: [&str; 7] = [
        names::RETRY_COUNT,
        names::ERROR,
        names::REASON,
        names::LISTENER,
        names::FAILED_AT,
        names::ORIGINAL_EXCHANGE,
        names::ORIGINAL_KEY,
    ];
    let whole = copy.table();
    let mut candidates: Vec<_> = entries(&whole.0)
        .filter(|(name, _)| !OWN.contains(&&*spell(name)))
        .map(|(name, value)| (Reverse(1 + name.len() + value.0.len()), name))
        .collect();
    candidates.sort();
    // The note takes a length, its name, a type, another length, and its text.
    let mut needed = excess + 6 + names::DROPPED_HEADERS.len() + LONGEST_DROPPED;
    let is_needed = |(Reverse(size), _): &(Reverse<usize>, _)| {
        let left = needed.saturating_sub(*size);
        std::mem::replace(&mut needed, left) > 0
    };
    let dropped = Vec::from_iter(
        candidates
            .into_iter()
            .take_while(is_needed)
            .map(|(_, name)| name),
    );
    let (note, dropped) = (
        dropped.join(&b", "[..]),
        HashSet::<&[u8]>::from_iter(dropped),
    );
    let mut table = whole.clone();
    table.retain(|name| !dropped.contains(name));
    set(
        &mut table,
        names::DROPPED_HEADERS,
        shorten(&spell(&note), LONGEST_DROPPED),
    );
    copy.with_table(&table)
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
            let message = Message::text("body").with_headers(&Vec::from_iter(headers));
            let failure = Failure::new(None, "é".repeat(error));
            let envelope = Envelope::new(message.clone(), "q".into(), crate::amqp::Route::new(b"x", b"k"), false);
            let copier = Copier::new(&envelope, &message, 8192);
            if let Some(copy) = copier.retry(&failure, Fate::Back) {
                prop_assert!(copy.properties().frame_size() <= 8192 - WAIT_HEADROOM);
                prop_assert!(message.headers().all(|(name, value)| copy.header(name) == Some(value)));
            }
            let copy = copier.dead(&failure, Reason::Fatal, "l");
            prop_assert!(copy.properties().frame_size() <= 8192);
            prop_assert_eq!(copy.body(), b"body");
            let dropped = copy.text_header(names::DROPPED_HEADERS).unwrap_or_default();
            for (name, value) in message.headers() {
                prop_assert!(copy.header(name) == Some(value) || dropped.contains(name));
            }
        }
    }
}
