//! Rewrites what RabbitMQ accepts but lapin cannot parse or send on.
//!
//! Left alone, one such message ends the connection at every redelivery. Bytes that are not
//! UTF-8 (and NUL) in a name or property become `%XX`; a list or table nested too deeply
//! becomes a byte array of its own encoding. Bodies are never touched.

/// The first level of nesting that lapin refuses.
const TOO_DEEP: usize = 64;

/// A field of a method or of the properties.
#[derive(Clone, Copy)]
enum Field {
    Bytes(usize),
    Text,
    Table,
}

use Field::{Bytes, Table, Text};

/// Copies a method frame's payload to `out`. `None` means that it is malformed.
pub(super) fn method(payload: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let fields: &[Field] = match payload.get(..4)? {
        // connection.close and channel.close: RabbitMQ cuts their text in mid-character.
        [0, 10, 0, 50] | [0, 20, 0, 40] => &[Bytes(6), Text],
        // basic.return
        [0, 60, 0, 50] => &[Bytes(6), Text, Text, Text],
        // basic.deliver
        [0, 60, 0, 60] => &[Bytes(4), Text, Bytes(9), Text, Text],
        // basic.get-ok
        [0, 60, 0, 71] => &[Bytes(13), Text, Text],
        _ => &[],
    };
    let mut copier = Copier {
        input: payload,
        out,
    };
    fields.iter().try_for_each(|field| copier.field(*field))?;
    copier.bytes(copier.input.len())
}

/// Copies property flags and the properties to `out`. `None` means that they are malformed.
pub(crate) fn properties(input: &[u8], out: &mut Vec<u8>) -> Option<()> {
    #[rustfmt::skip]
    const FIELDS: [Field; 14] = [
        Text, Text, Table, Bytes(1), Bytes(1), Text, Text, Text, Text, Bytes(8), Text, Text, Text,
        Text,
    ];
    let (flags, input) = input.split_first_chunk()?;
    let flags = u16::from_be_bytes(*flags) & !0b11;
    out.extend(flags.to_be_bytes());
    let mut copier = Copier { input, out };
    let present = FIELDS
        .iter()
        .enumerate()
        .filter(|(index, _)| flags & (0x8000 >> index) != 0);
    present
        .into_iter()
        .try_for_each(|(_, field)| copier.field(*field))
}

struct Copier<'a> {
    input: &'a [u8],
    out: &'a mut Vec<u8>,
}

impl<'a> Copier<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.input.split_off(..count)
    }

    fn length(&self) -> Option<usize> {
        Some(u32::from_be_bytes(*self.input.first_chunk()?) as usize)
    }

    fn field(&mut self, field: Field) -> Option<()> {
        match field {
            Bytes(count) => self.bytes(count),
            Text => self.text(),
            Table => self.container(true, 1),
        }
    }

    fn bytes(&mut self, count: usize) -> Option<()> {
        let bytes = self.take(count)?;
        self.out.extend_from_slice(bytes);
        Some(())
    }

    fn text(&mut self) -> Option<()> {
        let length = self.take(1)?[0];
        let bytes = self.take(length.into())?;
        if str::from_utf8(bytes).is_ok() && !bytes.contains(&0) {
            self.out.push(length);
            self.out.extend_from_slice(bytes);
            return Some(());
        }
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text += &chunk.valid().replace('\0', "%00");
            text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
        }
        text.truncate(text.floor_char_boundary(255));
        self.out.push(text.len() as u8);
        self.out.extend_from_slice(text.as_bytes());
        Some(())
    }

    /// A table if `named`, else a list.
    fn container(&mut self, named: bool, depth: usize) -> Option<()> {
        let input = &self.take(self.length()?.checked_add(4)?)?[4..];
        let start = self.out.len();
        self.out.extend([0; 4]);
        let mut inner = Copier {
            input,
            out: self.out,
        };
        while !inner.input.is_empty() {
            if named {
                inner.text()?;
            }
            inner.value(depth)?;
        }
        let length = (self.out.len() - start - 4) as u32;
        self.out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        Some(())
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        let tag = match self.take(1)?[0] {
            b'A' | b'F' if depth >= TOO_DEEP => b'x',
            tag => tag,
        };
        self.out.push(tag);
        match tag {
            b'V' => Some(()),
            b't' | b'b' | b'B' => self.bytes(1),
            b's' | b'u' | b'U' => self.bytes(2),
            b'I' | b'i' | b'f' => self.bytes(4),
            b'D' => self.bytes(5),
            b'l' | b'L' | b'd' | b'T' => self.bytes(8),
            b'S' | b'x' => self.bytes(self.length()?.checked_add(4)?),
            b'A' | b'F' => self.container(tag == b'F', depth + 1),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::size::tests::{encoded, properties as any_properties};
    use lapin::protocol::basic::parse_properties;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn defused(input: &[u8]) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        properties(input, &mut out).map(|()| out)
    }

    #[test]
    fn bytes_that_are_not_text_are_spelled_out() {
        let out = defused(b"\x04\x00\x04a\xff\0b").unwrap();
        let (_, parsed) = parse_properties(&out[..]).unwrap();
        assert_eq!(
            parsed.correlation_id().as_ref().unwrap().as_str(),
            "a%FF%00b"
        );
    }

    #[test]
    fn deep_nesting_is_kept_as_bytes() {
        let sized = |inner: Vec<u8>| [&(inner.len() as u32).to_be_bytes(), &inner[..]].concat();
        let nested = (0..5000).fold(vec![b'V'], |inner, _| [vec![b'A'], sized(inner)].concat());
        let input = [vec![0x20, 0], sized([b"\x01k".to_vec(), nested].concat())].concat();
        let out = defused(&input).unwrap();
        assert!(parse_properties(&input[..]).is_err());
        assert!(parse_properties(&out[..]).is_ok());
        assert_eq!(out.iter().zip(&input).filter(|(a, b)| a != b).count(), 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sound_properties_pass_unchanged(properties in any_properties()) {
            let input = encoded(&properties);
            prop_assert_eq!(defused(&input), Some(input));
        }

        #[test]
        fn whatever_passes_can_be_parsed_and_sent_again(
            properties in any_properties(),
            damage in vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            let mut input = encoded(&properties);
            for (index, byte) in damage {
                *index.get_mut(&mut input) = byte;
            }
            if let Some(out) = defused(&input) {
                let (rest, parsed) = parse_properties(&out[..]).unwrap();
                prop_assert!(rest.is_empty());
                prop_assert!(encoded(&parsed).len() <= out.len());
            }
        }
    }
}
