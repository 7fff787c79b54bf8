//! A message's properties as they are on the wire: read on demand, and changed only where asked.

use bytes::Bytes;

use super::{CONTENT_HEAD, FRAME_HEAD, array, sized};

/// In their order on the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Property {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    #[allow(dead_code, reason = "only reports of dead letters read it")]
    ClusterId,
}

/// Of each property: the bytes that give its length, and else its fixed size.
#[rustfmt::skip]
const LAYOUT: [(usize, usize); 14] = [
    (1, 0), (1, 0), (4, 0), (0, 1), (0, 1), (1, 0), (1, 0), (1, 0), (1, 0), (0, 8), (1, 0), (1, 0),
    (1, 0), (1, 0),
];

/// The flags, and the properties that they announce.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Properties(pub(crate) Bytes);

impl Default for Properties {
    fn default() -> Self {
        Self(Bytes::from_static(&[0, 0]))
    }
}

impl Properties {
    /// Its value, without its length.
    #[inline]
    pub(crate) fn get(&self, property: Property) -> Option<&[u8]> {
        let wanted = property as usize;
        let flags = u16::from_be_bytes(*self.0.first_chunk()?);
        if flags & flag(wanted) == 0 {
            return None;
        }
        Some(self.present().find(|(index, _)| *index == wanted)?.1)
    }

    /// The bytes before a property and those after it. If it is absent, all are before it.
    pub(crate) fn around(&self, property: Property) -> (&[u8], &[u8]) {
        let Some(value) = self.get(property) else {
            return (&self.0, &[]);
        };
        let start = value.as_ptr().addr() - self.0.as_ptr().addr();
        let length = LAYOUT[property as usize].0;
        (&self.0[..start - length], &self.0[start + value.len()..])
    }

    /// With these set, or removed. A text is at most 255 bytes, and a number of its own size.
    pub(crate) fn with(&self, changes: &[(Property, Option<&[u8]>)]) -> Self {
        let (mut values, mut size) = ([None; LAYOUT.len()], 2);
        self.present()
            .for_each(|(index, value)| values[index] = Some(value));
        for (property, value) in changes {
            values[*property as usize] = *value;
        }
        let mut flags = 0;
        for (index, value) in values.iter().enumerate() {
            if let Some(value) = value {
                (flags, size) = (flags | flag(index), size + LAYOUT[index].0 + value.len());
            }
        }
        let mut bytes = Vec::with_capacity(size);
        bytes.extend_from_slice(&u16::to_be_bytes(flags));
        for (value, (prefix, _)) in values.into_iter().zip(LAYOUT) {
            if let Some(value) = value {
                bytes.extend_from_slice(&(value.len() as u32).to_be_bytes()[4 - prefix..]);
                bytes.extend_from_slice(value);
            }
        }
        Self(bytes.into())
    }

    /// The size of the frame that carries them. One that is too large costs the whole connection.
    pub(crate) fn frame_size(&self) -> usize {
        FRAME_HEAD + CONTENT_HEAD + self.0.len() + 1
    }

    /// Each property that is there, with its place in the order.
    pub(crate) fn present(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut rest = &self.0[..];
        let mut flags = array(&mut rest).map_or(0, u16::from_be_bytes);
        std::iter::from_fn(move || {
            let index = flags.leading_zeros() as usize;
            let value = match LAYOUT.get(index)? {
                (1, _) => sized::<1>(&mut rest),
                (4, _) => sized::<4>(&mut rest),
                (_, size) => rest.split_off(..*size),
            };
            flags &= !flag(index);
            Some((index, value?))
        })
        .fuse()
    }
}

fn flag(index: usize) -> u16 {
    0x8000 >> index
}
