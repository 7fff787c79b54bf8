//! Field tables, as views over their encoded bytes. A table is checked whole when it is read,
//! so walking it afterwards cannot fail and allocates nothing.

use super::primitive::{Malformed, Reader, put_long, put_short};

/// How deep tables and arrays may nest. Checking and writing recurse, so this bounds the stack.
const MAX_DEPTH: usize = 256;

/// One typed value: its type tag, and its bytes without any length prefix.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    tag: u8,
    data: &'a [u8],
}

/// A field as RabbitMQ compares it: the width of a number and the kind of a string do not count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Value<'a> {
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
    Bool(bool),
    Void,
    /// A decimal, table or array, with its tag.
    Compound(u8, &'a [u8]),
}

impl<'a> Field<'a> {
    pub(crate) fn text(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::new(b'S', text.as_ref())
    }

    pub(crate) fn bool(value: bool) -> Self {
        Self::new(b't', if value { &[1] } else { &[0] })
    }

    pub(crate) fn long(big_endian: &'a [u8; 8]) -> Self {
        Self::new(b'l', big_endian)
    }

    #[cfg(feature = "management")]
    pub(crate) fn double(big_endian: &'a [u8; 8]) -> Self {
        Self::new(b'd', big_endian)
    }

    pub(crate) fn timestamp(big_endian: &'a [u8; 8]) -> Self {
        Self::new(b'T', big_endian)
    }

    /// `entries` is a run of [`put_entry`].
    pub(crate) fn table(entries: &'a [u8]) -> Self {
        Self::new(b'F', entries)
    }

    /// `items` is a run of [`Field::put`].
    pub(crate) fn array(items: &'a [u8]) -> Self {
        Self::new(b'A', items)
    }

    fn new(tag: u8, data: &'a [u8]) -> Self {
        Self { tag, data }
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let tag = reader.u8()?;
        let data = match tag {
            b'V' => &[],
            b't' | b'b' | b'B' => reader.take(1)?,
            b's' | b'u' => reader.take(2)?,
            b'I' | b'i' | b'f' => reader.take(4)?,
            b'D' => reader.take(5)?,
            b'l' | b'L' | b'd' | b'T' => reader.take(8)?,
            b'S' | b'x' | b'F' | b'A' => reader.long()?,
            _ => return Err(Malformed::Field),
        };
        Ok(Self { tag, data })
    }

    fn check(self, depth: usize) -> Result<(), Malformed> {
        match self.tag {
            b'F' | b'A' if depth > MAX_DEPTH => Err(Malformed::TooDeep),
            b'F' | b'A' => {
                let mut reader = Reader(self.data);
                while !reader.0.is_empty() {
                    if self.tag == b'F' {
                        reader.short()?;
                    }
                    Self::read(&mut reader)?.check(depth + 1)?;
                }
                Ok(())
            }
            // Erlang has no NaN or infinity, so RabbitMQ cannot read them.
            b'f' | b'd' => match self.value() {
                Value::Float(float) if float.is_finite() => Ok(()),
                _ => Err(Malformed::Field),
            },
            _ => Ok(()),
        }
    }

    /// Writes the field as RabbitMQ writes one that it has read.
    pub(crate) fn put(self, out: &mut Vec<u8>) {
        out.push(if self.tag == b'L' { b'l' } else { self.tag });
        match self.tag {
            b't' => out.push(u8::from(self.data != [0])),
            b'S' | b'x' => put_long(out, |out| out.extend_from_slice(self.data)),
            b'F' => put_long(out, |out| {
                for (name, field) in Table(self.data).entries() {
                    put_entry(out, name, field);
                }
            }),
            b'A' => put_long(out, |out| {
                for item in self.as_array().into_iter().flatten() {
                    item.put(out);
                }
            }),
            _ => out.extend_from_slice(self.data),
        }
    }

    pub(crate) fn value(self) -> Value<'a> {
        let fold = |sign: i128| {
            let shift = |sum: i128, byte: &u8| sum << 8 | i128::from(*byte);
            self.data.iter().fold(sign, shift)
        };
        match self.tag {
            b'b' | b's' | b'I' | b'l' | b'L' => {
                let negative = self.data.first().is_some_and(|byte| *byte >= 0x80);
                Value::Integer(fold(-i128::from(negative)))
            }
            b'B' | b'u' | b'i' | b'T' => Value::Integer(fold(0)),
            b'f' => Value::Float(f32::from_bits(fold(0) as u32).into()),
            b'd' => Value::Float(f64::from_bits(fold(0) as u64)),
            b'S' | b'x' => Value::Bytes(self.data),
            b't' => Value::Bool(self.data != [0]),
            b'V' => Value::Void,
            tag => Value::Compound(tag, self.data),
        }
    }

    pub(crate) fn is_timestamp(self) -> bool {
        self.tag == b'T'
    }

    pub(crate) fn as_integer(self) -> Option<i64> {
        match self.value() {
            Value::Integer(integer) if !self.is_timestamp() => integer.try_into().ok(),
            _ => None,
        }
    }

    pub(crate) fn as_bool(self) -> Option<bool> {
        (self.tag == b't').then(|| self.data != [0])
    }

    pub(crate) fn as_text(self) -> Option<&'a [u8]> {
        (self.tag == b'S').then_some(self.data)
    }

    pub(crate) fn as_table(self) -> Option<Table<'a>> {
        (self.tag == b'F').then_some(Table(self.data))
    }

    pub(crate) fn as_array(self) -> Option<impl Iterator<Item = Field<'a>>> {
        let mut reader = Reader(self.data);
        (self.tag == b'A').then(|| std::iter::from_fn(move || Self::read(&mut reader).ok()))
    }

    /// The name of the type in RabbitMQ's error texts.
    pub(crate) fn type_name(self) -> &'static str {
        match self.tag {
            b't' => "bool",
            b'b' => "byte",
            b'B' => "unsignedbyte",
            b's' => "short",
            b'u' => "unsignedshort",
            b'I' => "signedint",
            b'i' => "unsignedint",
            b'l' | b'L' => "long",
            b'f' => "float",
            b'd' => "double",
            b'D' => "decimal",
            b'T' => "timestamp",
            b'S' => "longstr",
            b'x' => "binary",
            b'F' => "table",
            b'A' => "array",
            _ => "void",
        }
    }
}

pub(crate) fn put_entry(out: &mut Vec<u8>, name: impl AsRef<[u8]>, field: Field<'_>) {
    put_short(out, name);
    field.put(out);
}

/// The entries of a table that has been checked.
#[derive(Clone, Copy, Default)]
pub(crate) struct Table<'a>(&'a [u8]);

impl<'a> Table<'a> {
    /// Checks entries that come without a length prefix.
    pub(crate) fn parse(entries: &'a [u8]) -> Result<Self, Malformed> {
        Field::table(entries).check(0).map(|()| Self(entries))
    }

    pub(super) fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Self::parse(reader.long()?)
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = (&'a [u8], Field<'a>)> + Clone {
        let mut reader = Reader(self.0);
        std::iter::from_fn(move || Some((reader.short().ok()?, Field::read(&mut reader).ok()?)))
    }

    /// The first entry of that name.
    pub(crate) fn get(self, name: impl AsRef<[u8]>) -> Option<Field<'a>> {
        let entry = self.entries().find(|entry| entry.0 == name.as_ref());
        entry.map(|(_, field)| field)
    }
}

/// A table kept beyond its frame. It is sorted by name, so that order does not tell two apart.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OwnedTable(Vec<u8>);

impl OwnedTable {
    pub(crate) fn new<'a>(entries: impl Iterator<Item = (&'a [u8], Field<'a>)>) -> Self {
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|(name, _)| *name);
        let mut bytes = Vec::new();
        for (name, field) in entries {
            put_entry(&mut bytes, name, field);
        }
        Self(bytes)
    }

    pub(crate) fn view(&self) -> Table<'_> {
        Table(&self.0)
    }
}
