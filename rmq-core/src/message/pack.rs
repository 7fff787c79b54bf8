//! Makes Spring's batches, and compresses as Spring does. `unpack` undoes both.

use std::cell::Cell;

use flate2::{Compress, Compression, FlushCompress, Status};

use super::{HeaderValue, Message, names};
use crate::amqp::{Field, Property};

/// A batch that is being filled.
pub(crate) struct Batch {
    first: Message,
    body: Vec<u8>,
    ids: Vec<u8>,
    count: usize,
}

impl Batch {
    pub(crate) fn new(first: Message) -> Self {
        let mut batch = Self {
            first: first.clone(),
            body: Vec::new(),
            ids: Vec::new(),
            count: 0,
        };
        batch.add(&first);
        batch
    }

    /// Adds a message that [packs with](Message::packs_with) the first.
    pub(crate) fn add(&mut self, part: &Message) {
        let id = part.raw(Property::MessageId).unwrap_or_default();
        self.body
            .extend_from_slice(&(part.body.len() as u32).to_be_bytes());
        self.body.extend_from_slice(&part.body);
        self.ids.push(id.len() as u8);
        self.ids.extend_from_slice(id);
        self.count += 1;
    }

    /// Its messages, the bytes of its body, and those of its ids.
    pub(crate) fn size(&self) -> (usize, usize, usize) {
        (self.count, self.body.len(), self.ids.len())
    }

    /// A lone message stays as it is.
    pub(crate) fn finish(self) -> Message {
        if self.count == 1 {
            return self.first;
        }
        let mut table = self.first.table();
        let format = HeaderValue::from(names::LENGTH_HEADER);
        table.set(names::BATCH_FORMAT, format.field());
        table.set(
            names::BATCH_SIZE,
            HeaderValue::from(self.count as i32).field(),
        );
        table.set(names::BATCH_IDS, Field(&Field::sized(b'x', &self.ids)));
        let body = self.body.into();
        Message { body, ..self.first }.with_table(&table)
    }
}

impl Message {
    /// Whether a batch could stand for both: they differ in their bodies and ids alone.
    pub(crate) fn packs_with(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|one| one.properties.around(Property::MessageId));
        ours == theirs && other.flaw.is_none()
    }

    /// Compressed, unless it is already. Spring's level is the fastest.
    pub(crate) fn gzipped(self, level: Compression) -> Self {
        if self.is_compressed() {
            return self;
        }
        let Some(body) = gzip(&self.body, level) else {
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

fn gzip(body: &[u8], level: Compression) -> Option<Vec<u8>> {
    // Making a compressor takes far longer than using it on a small body.
    thread_local!(static LAST: Cell<Option<(Compression, Compress)>> = const { Cell::new(None) });
    let last = LAST.take().filter(|(last, _)| *last == level);
    let mut compressor = last.map_or_else(|| Compress::new_gzip(level, 15), |last| last.1);
    let (mut out, mut status) = (Vec::new(), Status::Ok);
    while status != Status::StreamEnd {
        out.reserve(body.len() / 4 + 256);
        let rest = &body[compressor.total_in() as usize..];
        status = (compressor.compress_vec(rest, &mut out, FlushCompress::Finish)).ok()?;
    }
    compressor.reset();
    LAST.set(Some((level, compressor)));
    Some(out)
}
