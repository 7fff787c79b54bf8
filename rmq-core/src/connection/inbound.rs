//! Screens the frames that the broker sends, before lapin sees them.
//!
//! Frames are defused, and returned messages are taken out. lapin would pin each return on
//! whichever publish is confirmed next, so the publisher reads them from [`Returns`] instead.
//! A return precedes its confirm on the wire, so it is there by the time the confirm resolves.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use lapin::BasicProperties;
use lapin::protocol::basic::{AMQPMethod, parse_properties};
use lapin::protocol::constants::{
    FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD,
};
use lapin::protocol::{AMQPClass, parse_class};

use super::defuse;
use crate::sync::lock;

/// Type, channel and payload size.
const FRAME_HEAD: usize = 7;
/// Class, weight and body size, which precede the properties.
const CONTENT_HEAD: usize = 12;
/// Headers that the broker adds can take a frame past the agreed size, though never this far.
const LARGEST_FRAME: usize = 4 << 20;
const BASIC_RETURN: [u8; 4] = [0, 60, 0, 50];

/// A mandatory message that reached no queue.
#[derive(Debug, Default)]
pub(crate) struct Returned {
    pub(crate) routing_key: String,
    pub(crate) properties: BasicProperties,
    pub(crate) body: Vec<u8>,
}

/// Returned messages by channel, until its publisher collects them.
#[derive(Default)]
pub(super) struct Returns(Mutex<HashMap<u16, Vec<Returned>>>);

impl Returns {
    pub(super) fn take(&self, channel: u16) -> Vec<Returned> {
        let mut returns = lock(&self.0);
        if returns.is_empty() {
            Vec::new()
        } else {
            returns.remove(&channel).unwrap_or_default()
        }
    }
}

pub(super) struct Screen {
    returns: Arc<Returns>,
    /// Returns whose content is still arriving, with the body size once it is known.
    arriving: HashMap<u16, (Returned, u64)>,
}

impl Screen {
    pub(super) fn new(returns: Arc<Returns>) -> Self {
        Self {
            returns,
            arriving: HashMap::new(),
        }
    }

    /// Screens the whole frames at the start of `input` into `out`; gives the bytes used.
    pub(super) fn pass(&mut self, input: &[u8], out: &mut Vec<u8>) -> io::Result<usize> {
        let mut rest = input;
        while let Some(&[kind, c0, c1, s0, s1, s2, s3]) = rest.first_chunk() {
            let size = u32::from_be_bytes([s0, s1, s2, s3]) as usize;
            let known = [FRAME_METHOD, FRAME_HEADER, FRAME_BODY, FRAME_HEARTBEAT].contains(&kind);
            if !known || size > LARGEST_FRAME {
                return Err(not_amqp());
            }
            let Some(frame) = rest.split_off(..FRAME_HEAD + size + 1) else {
                break;
            };
            self.frame(kind, u16::from_be_bytes([c0, c1]), frame, out)
                .ok_or_else(not_amqp)?;
        }
        Ok(input.len() - rest.len())
    }

    fn frame(&mut self, kind: u8, channel: u16, frame: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (head, payload) = frame.strip_suffix(&[FRAME_END])?.split_at(FRAME_HEAD);
        let start = out.len();
        out.extend_from_slice(head);
        match kind {
            FRAME_METHOD => defuse::method(payload, out)?,
            FRAME_HEADER => {
                let (content, properties) = payload.split_at_checked(CONTENT_HEAD)?;
                out.extend_from_slice(content);
                defuse::properties(properties, out)?;
            }
            _ => out.extend_from_slice(payload),
        }
        let payload = &out[start + FRAME_HEAD..];
        if self.divert(kind, channel, payload)? {
            out.truncate(start);
        } else {
            let size = payload.len() as u32;
            out[start + 3..start + FRAME_HEAD].copy_from_slice(&size.to_be_bytes());
            out.push(FRAME_END);
        }
        Some(())
    }

    /// Whether the frame was part of a returned message.
    fn divert(&mut self, kind: u8, channel: u16, payload: &[u8]) -> Option<bool> {
        if kind == FRAME_METHOD && payload.starts_with(&BASIC_RETURN) {
            let (_, AMQPClass::Basic(AMQPMethod::Return(method))) = parse_class(payload).ok()?
            else {
                return None;
            };
            let returned = Returned {
                routing_key: method.routing_key.into(),
                ..Default::default()
            };
            self.arriving.insert(channel, (returned, 0));
            return Some(true);
        }
        let Some((returned, size)) = self.arriving.get_mut(&channel) else {
            return Some(false);
        };
        match kind {
            FRAME_HEADER => {
                *size = u64::from_be_bytes(*payload[4..].first_chunk()?);
                returned.properties = parse_properties(&payload[CONTENT_HEAD..]).ok()?.1;
            }
            FRAME_BODY => returned.body.extend_from_slice(payload),
            _ => return None,
        }
        if returned.body.len() as u64 >= *size {
            let (returned, _) = self.arriving.remove(&channel)?;
            lock(&self.returns.0)
                .entry(channel)
                .or_default()
                .push(returned);
        }
        Some(true)
    }
}

fn not_amqp() -> io::Error {
    let text = "the peer does not speak AMQP 0-9-1 (a TLS port needs an amqps:// URL)";
    io::Error::new(io::ErrorKind::InvalidData, text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn frame(kind: u8, channel: u8, payload: &[u8]) -> Vec<u8> {
        [
            &[kind, 0, channel],
            &(payload.len() as u32).to_be_bytes()[..],
            payload,
            &[FRAME_END],
        ]
        .concat()
    }

    #[test]
    fn a_peer_that_is_no_broker_is_named() {
        let error = Screen::new(Arc::default())
            .pass(b"HTTP/1.1 400", &mut Vec::new())
            .unwrap_err();
        assert!(error.to_string().contains("does not speak AMQP"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_return_is_taken_out_however_the_bytes_arrive(step in 1..100usize) {
            let other = frame(FRAME_BODY, 2, b"another channel");
            let confirm = frame(FRAME_METHOD, 1, b"\0\x3c\0\x50\0\0\0\0\0\0\0\x01\0");
            let stream = [
                frame(FRAME_METHOD, 1, b"\0\x3c\0\x32\x01\x38\x08NO_ROUTE\x01x\x03key"),
                frame(FRAME_HEADER, 1, b"\0\x3c\0\0\0\0\0\0\0\0\0\x04\0\0"),
                frame(FRAME_BODY, 1, b"bo"),
                other.clone(),
                frame(FRAME_BODY, 1, b"dy"),
                confirm.clone(),
            ];
            let returns = Arc::<Returns>::default();
            let mut screen = Screen::new(returns.clone());
            let (mut input, mut out) = (Vec::new(), Vec::new());
            for chunk in stream.concat().chunks(step) {
                input.extend(chunk);
                let used = screen.pass(&input, &mut out).unwrap();
                input.drain(..used);
            }
            prop_assert_eq!(out, [other, confirm].concat());
            let returned = returns.take(1);
            prop_assert_eq!(returned.len(), 1);
            prop_assert_eq!((&*returned[0].routing_key, &*returned[0].body), ("key", &b"body"[..]));
        }
    }
}
