//! Field tables, read in place. A value keeps its bytes, and so its type, wherever it is copied to.

use super::{array, sized};

/// One value, from its type tag on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Field<'a>(pub(crate) &'a [u8]);

pub(crate) enum Value<'a> {
    Void,
    Bool(bool),
    Integer(i64),
    Float(f64),
    /// A string or a byte array.
    Bytes(&'a [u8]),
    /// For [`items`].
    List(&'a [u8]),
    /// For [`entries`].
    Table(&'a [u8]),
}

impl<'a> Field<'a> {
    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let (tag, mut rest) = input.split_first()?;
        let size = match tag {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' | b'U' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' | b'A' | b'F' => 4 + sized::<4>(&mut rest)?.len(),
            _ => return None,
        };
        input.split_off(..1 + size).map(Self)
    }

    pub(crate) fn value(self) -> Value<'a> {
        self.read().unwrap_or(Value::Void)
    }

    fn read(self) -> Option<Value<'a>> {
        let (tag, mut rest) = self.0.split_first()?;
        let rest = &mut rest;
        Some(match tag {
            b't' => Value::Bool(array(rest)? != [0]),
            b'b' => Value::Integer(i8::from_be_bytes(array(rest)?).into()),
            b'B' => Value::Integer(u8::from_be_bytes(array(rest)?).into()),
            b's' | b'U' => Value::Integer(i16::from_be_bytes(array(rest)?).into()),
            b'u' => Value::Integer(u16::from_be_bytes(array(rest)?).into()),
            b'I' => Value::Integer(i32::from_be_bytes(array(rest)?).into()),
            b'i' => Value::Integer(u32::from_be_bytes(array(rest)?).into()),
            b'l' | b'L' => Value::Integer(i64::from_be_bytes(array(rest)?)),
            b'T' => Value::Integer(u64::from_be_bytes(array(rest)?).try_into().ok()?),
            b'f' => Value::Float(f32::from_be_bytes(array(rest)?).into()),
            b'd' => Value::Float(f64::from_be_bytes(array(rest)?)),
            b'D' => {
                // The specification says unsigned, and clients write it signed.
                let ([scale], digits) = (array(rest)?, i32::from_be_bytes(array(rest)?));
                Value::Float(f64::from(digits) / 10f64.powi(scale.into()))
            }
            b'S' | b'x' => Value::Bytes(sized::<4>(rest)?),
            b'A' => Value::List(sized::<4>(rest)?),
            b'F' => Value::Table(sized::<4>(rest)?),
            _ => return None,
        })
    }

    /// Writes a string, a byte array, a list or a table.
    pub(crate) fn sized(tag: u8, content: &[u8]) -> Vec<u8> {
        [&[tag][..], &(content.len() as u32).to_be_bytes(), content].concat()
    }
}

/// The names and values of a table, up to any that is malformed.
pub(crate) fn entries(mut table: &[u8]) -> impl Iterator<Item = (&[u8], Field<'_>)> {
    std::iter::from_fn(move || Some((sized::<1>(&mut table)?, Field::take(&mut table)?))).fuse()
}

pub(crate) fn items(mut list: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || Field::take(&mut list))
}

/// A table that can be edited. Its entries keep their order.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Table(pub(crate) Vec<u8>);

impl Table {
    pub(crate) fn get(&self, name: &str) -> Option<Field<'_>> {
        Some(
            entries(&self.0)
                .find(|(other, _)| *other == name.as_bytes())?
                .1,
        )
    }

    /// The name is at most 255 bytes.
    pub(crate) fn set(&mut self, name: &str, value: Field<'_>) {
        self.remove(name);
        self.push(name.as_bytes(), value);
    }

    pub(crate) fn remove(&mut self, name: &str) {
        if self.get(name).is_some() {
            self.retain(|other| other != name.as_bytes());
        }
    }

    pub(crate) fn retain(&mut self, keeps: impl Fn(&[u8]) -> bool) {
        let old = std::mem::take(&mut self.0);
        for (name, value) in entries(&old).filter(|(name, _)| keeps(name)) {
            self.push(name, value);
        }
    }

    fn push(&mut self, name: &[u8], value: Field<'_>) {
        self.0.reserve(1 + name.len() + value.0.len());
        self.0.push(name.len() as u8);
        self.0.extend_from_slice(name);
        self.0.extend_from_slice(value.0);
    }
}
