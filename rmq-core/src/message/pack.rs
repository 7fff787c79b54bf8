//! Makes Spring's batches, and compresses as Spring does. `unpack` undoes both.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Message, names};
use crate::amqp::{Field, Property};

impl Message {
    /// Whether a batch could stand for both: they differ in their bodies and ids alone.
    pub(crate) fn packs_with(&self, other: &Self) -> bool {
        let shared = |(index, _): &(usize, &[u8])| *index != Property::MessageId as usize;
        let [ours, theirs] =
            [self, other].map(|message| message.properties.present().filter(shared));
        ours.eq(theirs)
    }

    /// The batch of `first` and the messages that pack with it, of which it is the first.
    pub(crate) fn batch<'a>(
        first: &Self,
        all: impl ExactSizeIterator<Item = &'a Self> + Clone,
    ) -> Self {
        let (count, bytes) = (all.len(), all.clone().map(|part| 4 + part.body.len()).sum());
        let (mut body, mut ids) = (Vec::with_capacity(bytes), Vec::with_capacity(37 * count));
        for part in all {
            body.extend_from_slice(&(part.body.len() as u32).to_be_bytes());
            body.extend_from_slice(&part.body);
            let id = part.raw(Property::MessageId).unwrap_or_default();
            ids.push(id.len() as u8);
            ids.extend_from_slice(id);
        }
        let mut table = first.table();
        table.set(
            names::BATCH_FORMAT,
            Field(&Field::sized(b'S', names::LENGTH_HEADER.as_bytes())),
        );
        table.set(
            names::BATCH_SIZE,
            super::HeaderValue::from(count as i32).field(),
        );
        table.set(names::BATCH_IDS, Field(&Field::sized(b'x', &ids)));
        let body = body.into();
        Self {
            body,
            ..first.clone()
        }
        .with_table(&table)
    }

    /// Compressed, unless it is already. Spring's level is the fastest.
    pub(crate) fn gzipped(self, level: Compression) -> Self {
        if self.is_compressed() {
            return self;
        }
        let mut encoder = GzEncoder::new(Vec::new(), level);
        let Ok(body) = encoder
            .write_all(&self.body)
            .and_then(|()| encoder.finish())
        else {
            return self;
        };
        let encoding = self
            .content_encoding()
            .map_or("gzip".into(), |old| format!("gzip, {old}"));
        let body = body.into();
        (Self { body, ..self }.with_content_encoding(encoding))
            .with_header(names::AUTO_DECOMPRESS, true)
    }
}
