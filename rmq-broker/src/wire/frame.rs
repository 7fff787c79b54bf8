//! Cuts a byte stream into frames, refusing an oversized one from its first seven bytes.

use super::primitive::{Malformed, Reader, put_long};

pub(crate) const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\x00\x00\x09\x01";
/// The bytes of a frame that are not payload.
pub(crate) const FRAME_OVERHEAD: usize = 8;
pub(crate) const BASIC_CLASS: u16 = 60;
const FRAME_END: u8 = 0xCE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FrameKind(pub(crate) u8);

impl FrameKind {
    pub(crate) const METHOD: Self = Self(1);
    pub(crate) const HEADER: Self = Self(2);
    pub(crate) const BODY: Self = Self(3);
    pub(crate) const HEARTBEAT: Self = Self(8);
}

#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) kind: FrameKind,
    pub(crate) channel: u16,
    pub(crate) payload: &'a [u8],
}

/// A fault after which the stream has no frame boundaries left to trust.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum FrameError {
    TooLarge { kind: FrameKind, size: usize },
    BadEnd { kind: FrameKind, marker: u8 },
}

impl<'a> Frame<'a> {
    /// The frame at the start of `input`, or `None` until all of it is there.
    pub(crate) fn parse(input: &'a [u8], max_payload: usize) -> Result<Option<Self>, FrameError> {
        let Some((&[kind, c0, c1, s0, s1, s2, s3], rest)) = input.split_first_chunk() else {
            return Ok(None);
        };
        let kind = FrameKind(kind);
        let size = u32::from_be_bytes([s0, s1, s2, s3]) as usize;
        if size > max_payload {
            return Err(FrameError::TooLarge { kind, size });
        }
        match rest.get(size) {
            None => Ok(None),
            Some(&FRAME_END) => Ok(Some(Self {
                kind,
                channel: u16::from_be_bytes([c0, c1]),
                payload: &rest[..size],
            })),
            Some(&marker) => Err(FrameError::BadEnd { kind, marker }),
        }
    }
}

pub(super) fn put_frame(
    out: &mut Vec<u8>,
    kind: FrameKind,
    channel: u16,
    payload: impl FnOnce(&mut Vec<u8>),
) {
    let [high, low] = channel.to_be_bytes();
    out.extend_from_slice(&[kind.0, high, low]);
    put_long(out, payload);
    out.push(FRAME_END);
}

pub(crate) struct ContentHeader<'a> {
    pub(crate) class: u16,
    pub(crate) body_size: u64,
    /// The property flags and the property list, not yet checked.
    pub(crate) properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(payload);
        let (class, _weight, body_size) = (reader.u16()?, reader.u16()?, reader.u64()?);
        Ok(Self {
            class,
            body_size,
            properties: reader.0,
        })
    }
}
