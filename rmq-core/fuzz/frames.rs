//! No bytes from a broker make the parser panic, and where they are cut makes no difference.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../src/amqp/wire/mod.rs"]
mod wire;

use wire::{Event, Field, Frames, Properties, Property, Sink, Splitter, Value, entries, items};

#[derive(Debug, Default, PartialEq)]
struct Record(Vec<(u16, Event)>, Vec<u8>);

impl Sink for Record {
    fn has_room(&mut self, channel: u16, size: usize) -> bool {
        channel != 3 && size < 1 << 20
    }

    fn event(&mut self, channel: u16, event: Event) {
        self.0.push((channel, event));
    }

    fn control(&mut self, _: u16, _: &[u8], frame: &[u8]) {
        self.1.extend(frame);
    }
}

fn split(stream: &[u8], step: usize) -> Record {
    let (mut splitter, mut record, mut input) =
        (Splitter::default(), Record::default(), Vec::new());
    for chunk in stream.chunks(step) {
        input.extend(chunk);
        let Ok(used) = splitter.split(&input, &mut record) else {
            break;
        };
        input.drain(..used);
    }
    record
}

fn walk(field: Field<'_>) {
    match field.value() {
        Value::List(list) => items(list).for_each(walk),
        Value::Table(table) => entries(table).for_each(|(_, field)| walk(field)),
        _ => {}
    }
}

fn check(stream: &[u8]) {
    let whole = split(stream, usize::MAX);
    assert_eq!(whole, split(stream, 3));
    for (_, event) in whole.0 {
        if let Event::Deliver(message) | Event::Return(message) | Event::Got(Some((message, _))) =
            event
        {
            let headers = message
                .properties
                .get(Property::Headers)
                .unwrap_or_default();
            entries(headers).for_each(|(_, field)| walk(field));
            let changed = message
                .properties
                .with(&[(Property::MessageId, Some(b"id"))]);
            assert_eq!(changed.get(Property::MessageId), Some(&b"id"[..]));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(input);
    // Chance seldom makes a whole delivery, so the input also stands as the properties of one.
    let mut out = Vec::new();
    let mut frames = Frames {
        out: &mut out,
        channel: 1,
        frame_max: 4096,
    };
    frames.publish(
        (b"", b""),
        false,
        &Properties(input.to_vec().into()),
        b"body",
    );
    let deliver = b"\x01\0\x01\0\0\0\x11\0\x3c\0\x3c\x017\0\0\0\0\0\0\0\x09\0\0\0\xce";
    check(&[deliver, &out[17..]].concat());
});
