//! Writes the frames of publishes, acks and gets.

use super::{BODY, END, FRAME_HEAD, HEADER, METHOD, Properties};

/// Adds frames for one channel to a buffer. Every name is at most 255 bytes.
pub(crate) struct Frames<'a> {
    pub(crate) out: &'a mut Vec<u8>,
    pub(crate) channel: u16,
    pub(crate) frame_max: usize,
}

impl Frames<'_> {
    pub(crate) fn publish(
        &mut self,
        (exchange, key): (&[u8], &[u8]),
        mandatory: bool,
        properties: &Properties,
        body: &[u8],
    ) {
        let head = [0, 60, 0, 40, 0, 0, exchange.len() as u8];
        self.frame(
            METHOD,
            [
                &head,
                exchange,
                &[key.len() as u8],
                key,
                &[mandatory.into()],
            ],
        );
        self.frame(
            HEADER,
            [
                &[0, 60, 0, 0],
                &(body.len() as u64).to_be_bytes(),
                &properties.0,
            ],
        );
        for chunk in body.chunks(self.frame_max - FRAME_HEAD - 1) {
            self.frame(BODY, [chunk]);
        }
    }

    pub(crate) fn ack(&mut self, tag: u64, multiple: bool) {
        self.frame(
            METHOD,
            [&[0, 60, 0, 80], &tag.to_be_bytes(), &[multiple.into()]],
        );
    }

    /// From RabbitMQ 4.3, a nack does not count towards a delivery limit, and a reject does.
    pub(crate) fn nack(&mut self, tag: u64, requeue: bool) {
        let bits = [u8::from(requeue) << 1];
        self.frame(METHOD, [&[0, 60, 0, 120], &tag.to_be_bytes(), &bits]);
    }

    pub(crate) fn get(&mut self, queue: &str) {
        let head = [0, 60, 0, 70, 0, 0, queue.len() as u8];
        self.frame(METHOD, [&head, queue.as_bytes(), &[0]]);
    }

    #[inline]
    pub(super) fn frame<const N: usize>(&mut self, kind: u8, parts: [&[u8]; N]) {
        let size: usize = parts.iter().map(|part| part.len()).sum();
        let ([c0, c1], [s0, s1, s2, s3]) =
            (self.channel.to_be_bytes(), (size as u32).to_be_bytes());
        self.out.reserve(FRAME_HEAD + size + 1);
        self.out.extend_from_slice(&[kind, c0, c1, s0, s1, s2, s3]);
        for part in parts {
            self.out.extend_from_slice(part);
        }
        self.out.push(END);
    }
}
