//! Decodes any bytes in every way that the broker would.

use crate::wire::{
    ContentHeader, FRAME_OVERHEAD, Frame, FrameKind, OwnedTable, Properties, Request, Table,
};

/// Says how many of the bytes are not part of a well-formed frame.
pub(crate) fn decoder(mut input: &[u8]) -> usize {
    // Without a frame around them, the inner decoders are easier for a fuzzer to reach.
    Request::parse(input).ok();
    properties(input);
    if let Ok(table) = Table::parse(input) {
        let sorted = OwnedTable::new(table.entries());
        assert!(sorted == OwnedTable::new(sorted.view().entries()));
        assert_eq!(sorted.view().entries().count(), table.entries().count());
    }

    let mut malformed = 0;
    while let Ok(Some(frame)) = Frame::parse(input, 131_072) {
        let length = frame.payload.len() + FRAME_OVERHEAD;
        assert!(matches!(
            Frame::parse(&input[..length - 1], 131_072),
            Ok(None)
        ));
        let is_sound = match frame.kind {
            FrameKind::METHOD => Request::parse(frame.payload).is_ok(),
            FrameKind::HEADER => {
                ContentHeader::parse(frame.payload).is_ok_and(|h| properties(h.properties))
            }
            _ => true,
        };
        malformed += if is_sound { 0 } else { length };
        input = &input[length..];
    }
    malformed + input.len()
}

/// What the broker writes it must read again, to the same meaning and the same bytes.
fn properties(bytes: &[u8]) -> bool {
    let Ok(received) = Properties::parse(bytes) else {
        return false;
    };
    let encoded = received.encode(&[]);
    let delivered = Properties::parse(&encoded).expect("encoded properties decode");
    assert_eq!(delivered.encode(&[]), encoded);
    assert_eq!(delivered.priority(), received.priority());
    assert_eq!(delivered.user_id(), received.user_id());
    assert!(delivered.headers().entries().is_sorted_by(|a, b| a.0 < b.0));
    for (name, field) in delivered.headers().entries() {
        let original = received.headers().get(name).expect("no header is made up");
        assert_eq!(field.type_name(), original.type_name());
        assert_eq!(field.as_integer(), original.as_integer());
        assert_eq!(field.as_text(), original.as_text());
    }
    true
}
