//! The frames that rmq reads and writes itself. Nothing here does I/O, or panics on any input.

mod field;
mod properties;
mod split;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use field::{Field, Table, Value, entries, items};
pub(crate) use properties::{Properties, Property};
pub(crate) use split::{Delivery, Event, PAGE, Route, Sink, Splitter, spell};
pub(crate) use write::Frames;

/// The frame size that rmq asks for, which is also RabbitMQ's default.
pub(crate) const FRAME_MAX: usize = 131_072;

const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;
const HEARTBEAT: u8 = 8;
const END: u8 = 0xce;
/// Type, channel and payload size.
const FRAME_HEAD: usize = 7;
/// Class, weight and body size, which precede the properties.
const CONTENT_HEAD: usize = 12;

/// Takes bytes that are preceded by their length, in `N` bytes.
fn sized<'a, const N: usize>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length =
        (input.split_off(..N)?.iter()).fold(0, |length, byte| length << 8 | usize::from(*byte));
    input.split_off(..length)
}

fn array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}
