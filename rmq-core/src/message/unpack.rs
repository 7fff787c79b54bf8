//! Undoes what a sender did to a body: compression, and Spring's batch framing.

use std::borrow::Cow;
use std::io::Read;

use bytes::{Buf, Bytes};
use flate2::read::{MultiGzDecoder, ZlibDecoder};

use super::{Message, names, numbered_id};
use crate::amqp::{Properties, Property};

/// The most that a compressed body may unpack to.
const LARGEST_UNPACKED: usize = 64 << 20;
/// The most messages that one Spring batch may hold.
const LARGEST_BATCH: usize = 65_536;

impl Message {
    /// `content_encoding` split into compression and charset: Spring writes `gzip, UTF-8`.
    pub(super) fn encodings(&self) -> (Option<&str>, Option<&str>) {
        let words = self
            .content_encoding()
            .unwrap_or_default()
            .split([',', ':'])
            .map(str::trim);
        let (mut compression, mut charset) = (None, None);
        for word in words.filter(|word| !word.is_empty()) {
            let is_any = |names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name));
            if is_any(&["gzip", "deflate", "zip"]) {
                compression = Some(word);
            } else if !is_any(&[
                "identity", "binary", "7bit", "8bit", "string", "text", "none",
            ]) {
                charset = Some(word);
            }
        }
        (compression, charset)
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.encodings().0.is_some()
    }

    /// The body, decompressed.
    pub(crate) fn unpacked(&self) -> Result<Cow<'_, [u8]>, String> {
        let Some(compression) = self.encodings().0 else {
            return Ok(Cow::Borrowed(&self.body));
        };
        let reader: Box<dyn Read> = match compression.to_ascii_lowercase().as_str() {
            "gzip" => Box::new(MultiGzDecoder::new(self.body())),
            "deflate" => Box::new(ZlibDecoder::new(self.body())),
            _ => return Err("zip compression is not supported; send gzip or deflate".into()),
        };
        let mut body = Vec::new();
        (reader
            .take(LARGEST_UNPACKED as u64 + 1)
            .read_to_end(&mut body))
        .map_err(|error| format!("the body is not valid {compression}: {error}"))?;
        if body.len() > LARGEST_UNPACKED {
            return Err(format!(
                "the body unpacks to more than {} MiB",
                LARGEST_UNPACKED >> 20
            ));
        }
        Ok(Cow::Owned(body))
    }

    pub(crate) fn is_spring_batch(&self) -> bool {
        self.text_header(names::BATCH_FORMAT) == Some(names::LENGTH_HEADER)
    }

    /// The messages in a Spring batch. Each has the id that rmq packed with it, or else gets one of
    /// its own, so that a consumer that drops repeated ids does not drop all but the first.
    pub(crate) fn split_batch(&self) -> Result<Vec<Message>, String> {
        let mut rest = match self.unpacked()? {
            Cow::Borrowed(_) => self.body.clone(),
            Cow::Owned(body) => Bytes::from(body),
        };
        let ids = self.header(names::BATCH_IDS).and_then(|ids| ids.as_bytes());
        let mut ids = ids.unwrap_or_default();
        let mut table = self.table();
        for name in [
            names::BATCH_FORMAT,
            names::BATCH_SIZE,
            names::BATCH_IDS,
            names::AUTO_DECOMPRESS,
        ] {
            table.remove(name);
        }
        let mut model = self.clone().with_table(&table);
        if let (Some(_), charset) = self.encodings() {
            model = model.with(&[(Property::ContentEncoding, charset.map(str::as_bytes))]);
        }
        // Every part has its own copy of the properties.
        let most = LARGEST_BATCH.min(LARGEST_UNPACKED / model.properties.frame_size());
        // The parts' properties share one allocation, as their bodies do.
        let without_id = model.properties.clone();
        let with_id = model.with_message_id("").properties;
        let (before, after) = with_id.around(Property::MessageId);
        let (mut parts, mut properties) = (Vec::new(), Vec::new());
        while parts.is_empty() || !rest.is_empty() {
            let number = parts.len() + 1;
            if number > most {
                return Err(format!("the batch holds more than {most} messages"));
            }
            let body = match rest.try_get_u32().map(|length| length as usize) {
                Ok(length) if length <= rest.len() => rest.split_to(length),
                _ => return Err(format!("the batch is cut short in message {number}")),
            };
            let packed = ids
                .split_off_first()
                .and_then(|size| ids.split_off(..usize::from(*size)));
            let derived = || Some(numbered_id(self.message_id()?, number).into_bytes().into());
            let start = properties.len();
            match packed.map(Cow::Borrowed).or_else(derived) {
                Some(id) => [before, &[id.len() as u8], &id, after]
                    .into_iter()
                    .for_each(|bytes| properties.extend_from_slice(bytes)),
                None => properties.extend_from_slice(&without_id.0),
            }
            parts.push((body, start..properties.len()));
        }
        let properties = Bytes::from(properties);
        let part = |(body, own)| Message::received(body, Properties(properties.slice(own)));
        Ok(parts.into_iter().map(part).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::{Compression, read::GzEncoder};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_body_that_unpacks_past_the_cap_is_refused() {
        let mut member = Vec::new();
        let megabyte = std::io::repeat(0).take(1 << 20);
        GzEncoder::new(megabyte, Compression::fast())
            .read_to_end(&mut member)
            .unwrap();
        let bomb = Message::bytes(member.repeat(1000)).with_content_encoding("gzip");
        assert_eq!(
            bomb.unpacked().unwrap_err(),
            "the body unpacks to more than 64 MiB"
        );
    }

    #[test]
    fn the_parts_of_a_compressed_batch_keep_their_charset() {
        let part = Message::bytes(b"caf\xe9").with_content_type("text/plain; charset=ISO-8859-1");
        let mut batch = crate::message::Batch::new(part.clone());
        batch.add(&part);
        let parts = batch.finish().gzipped(Compression::fast()).split_batch();
        let last = &parts.unwrap()[1];
        assert_eq!(last.text_of(last.body()).unwrap(), "café");
        assert_eq!(last.content_encoding(), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_batch_splits_into_what_was_framed(bodies in vec(vec(any::<u8>(), 1..20), 1..8)) {
            let frame = |body: &Vec<u8>| [&(body.len() as u32).to_be_bytes(), &body[..]].concat();
            let mut framed: Vec<u8> = bodies.iter().flat_map(frame).collect();
            let parts = Message::bytes(framed.clone()).split_batch().unwrap();
            prop_assert_eq!(parts.iter().map(Message::body).collect::<Vec<_>>(), bodies);
            framed.pop();
            prop_assert!(Message::bytes(framed).split_batch().is_err());
        }
    }
}
