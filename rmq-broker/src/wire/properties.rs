//! The properties of a message: read in place, and written again with the few changes that
//! RabbitMQ makes. Values that the broker has no use for stay bytes.

use super::field::{Field, Table, put_entry};
use super::primitive::{Malformed, Reader, put_long, put_short};

const COUNT: usize = 14;
const HEADERS: usize = 2;
const DELIVERY_MODE: usize = 3;
const PRIORITY: usize = 4;
const REPLY_TO: usize = 6;
const EXPIRATION: usize = 7;
const TIMESTAMP: usize = 9;
const USER_ID: usize = 11;

#[derive(Clone, Copy, Default)]
pub(crate) struct Properties<'a> {
    /// By position in the property list; the place of the headers stays empty.
    values: [Option<&'a [u8]>; COUNT],
    headers: Option<Table<'a>>,
}

const fn flag(position: usize) -> u16 {
    0x8000 >> position
}

impl<'a> Properties<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(bytes);
        let flags = reader.u16()?;
        let mut properties = Self::default();
        for position in (0..COUNT).filter(|position| flags & flag(*position) != 0) {
            match position {
                HEADERS => properties.headers = Some(Table::read(&mut reader)?),
                DELIVERY_MODE | PRIORITY => properties.values[position] = Some(reader.take(1)?),
                TIMESTAMP => properties.values[position] = Some(reader.take(8)?),
                _ => properties.values[position] = Some(reader.short()?),
            }
        }
        reader.finish().map(|()| properties)
    }

    pub(crate) fn headers(&self) -> Table<'a> {
        self.headers.unwrap_or_default()
    }

    /// The values by position in the property list, and the headers apart.
    #[cfg(feature = "management")]
    pub(crate) fn parts(&self) -> ([Option<&'a [u8]>; COUNT], Option<Table<'a>>) {
        (self.values, self.headers)
    }

    pub(crate) fn is_persistent(&self) -> bool {
        self.values[DELIVERY_MODE] == Some(&[2])
    }

    pub(crate) fn priority(&self) -> u8 {
        self.values[PRIORITY].map_or(0, |octet| octet[0])
    }

    pub(crate) fn reply_to(&self) -> Option<&'a [u8]> {
        self.values[REPLY_TO]
    }

    pub(crate) fn set_reply_to(&mut self, address: &'a [u8]) {
        self.values[REPLY_TO] = Some(address);
    }

    pub(crate) fn expiration(&self) -> Option<&'a [u8]> {
        self.values[EXPIRATION]
    }

    pub(crate) fn set_expiration(&mut self, expiration: Option<&'a [u8]>) {
        self.values[EXPIRATION] = expiration;
    }

    pub(crate) fn user_id(&self) -> Option<&'a [u8]> {
        self.values[USER_ID]
    }

    /// Encodes the properties as RabbitMQ delivers them: `BCC` is gone, and the headers are
    /// sorted, one to a name. Those in `extra` replace any of the same name.
    pub(crate) fn encode(&self, extra: &[(&str, Field<'_>)]) -> Vec<u8> {
        let mut out = Vec::with_capacity(128);
        out.extend_from_slice(&[0; 2]);
        let mut flags = 0;
        for (position, value) in self.values.iter().enumerate() {
            match (position, value) {
                (HEADERS, _) if self.headers.is_some() || !extra.is_empty() => {
                    put_long(&mut out, |out| self.put_headers(out, extra));
                }
                (_, None) => continue,
                (DELIVERY_MODE | PRIORITY | TIMESTAMP, Some(value)) => out.extend_from_slice(value),
                (_, Some(value)) => put_short(&mut out, value),
            }
            flags |= flag(position);
        }
        out[..2].copy_from_slice(&flags.to_be_bytes());
        out
    }

    fn put_headers(&self, out: &mut Vec<u8>, extra: &[(&str, Field<'_>)]) {
        let mut headers: Vec<_> = extra
            .iter()
            .map(|(name, field)| (name.as_bytes(), *field))
            .collect();
        for header in self.headers().entries().filter(|(name, _)| *name != b"BCC") {
            headers.push(header);
        }
        headers.sort_by_key(|(name, _)| *name);
        headers.dedup_by_key(|(name, _)| *name);
        for (name, field) in headers {
            put_entry(out, name, field);
        }
    }
}
