//! Values on the wire. The tests have a codec of their own, so that a mistake in the broker's
//! cannot cancel itself out, and so that they can send what no client library would.

use std::fmt;

use bytes::{Buf, BufMut};

/// A method's field, a property, or a value in a table.
#[derive(Clone, PartialEq)]
pub enum Value {
    Bool(bool),
    /// With the tag that it has in a table.
    Number(u8, i64),
    Text(Vec<u8>),
    Table(Vec<(String, Value)>),
    Array(Vec<Value>),
    /// Any other tag, and all the bytes that follow it.
    Raw(u8, Vec<u8>),
}

pub fn table<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Table(entries.map(|(name, value)| (name.to_owned(), value)).into())
}

impl Value {
    pub fn number(&self) -> i64 {
        let Self::Number(_, number) = self else {
            panic!("{self:?} is no number")
        };
        *number
    }

    pub fn text(&self) -> String {
        let Self::Text(text) = self else {
            panic!("{self:?} is no text")
        };
        String::from_utf8_lossy(text).into_owned()
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        let Self::Table(entries) = self else {
            panic!("{self:?} is no table")
        };
        entries
            .iter()
            .find(|entry| entry.0 == name)
            .map(|entry| &entry.1)
    }

    /// Calls `change` on every value that has no others inside it.
    pub fn visit(&mut self, change: &mut impl FnMut(&mut Value)) {
        match self {
            Self::Table(entries) => entries.iter_mut().for_each(|entry| entry.1.visit(change)),
            Self::Array(items) => items.iter_mut().for_each(|item| item.visit(change)),
            leaf => change(leaf),
        }
    }

    /// Writes it as a field of a `kind` from the method table.
    pub fn put_as(&self, kind: u8, out: &mut Vec<u8>) {
        match (kind, self) {
            (b'1'..=b'8', Self::Number(_, number)) => {
                out.put_int(*number, usize::from(kind - b'0'))
            }
            (b's', Self::Text(text)) => {
                out.put_u8(text.len().try_into().unwrap());
                out.put_slice(text);
            }
            (b'S', Self::Text(text)) => put_long(out, text),
            (b'F', Self::Table(entries)) => {
                let mut inner = Vec::new();
                for (name, value) in entries {
                    Self::from(name).put_as(b's', &mut inner);
                    value.put_tagged(&mut inner);
                }
                put_long(out, &inner);
            }
            _ => panic!("{self:?} does not fit a field of kind {}", char::from(kind)),
        }
    }

    fn put_tagged(&self, out: &mut Vec<u8>) {
        match self {
            Self::Bool(flag) => out.put_slice(&[b't', u8::from(*flag)]),
            Self::Number(tag, number) => {
                out.put_u8(*tag);
                out.put_int(*number, width(*tag));
            }
            Self::Text(_) | Self::Table(_) => {
                let tag = if matches!(self, Self::Text(_)) {
                    b'S'
                } else {
                    b'F'
                };
                out.put_u8(tag);
                self.put_as(tag, out);
            }
            Self::Array(items) => {
                let mut inner = Vec::new();
                items.iter().for_each(|item| item.put_tagged(&mut inner));
                out.put_u8(b'A');
                put_long(out, &inner);
            }
            Self::Raw(tag, bytes) => {
                out.put_u8(*tag);
                out.put_slice(bytes);
            }
        }
    }

    pub fn read_as(kind: u8, input: &mut &[u8]) -> Self {
        match kind {
            b'1'..=b'8' => Self::from(input.get_uint(usize::from(kind - b'0')) as i64),
            b's' => Self::Text(sized(input, 1).to_vec()),
            b'S' => Self::Text(sized(input, 4).to_vec()),
            _ => {
                let (mut inner, mut entries) = (sized(input, 4), Vec::new());
                while !inner.is_empty() {
                    entries.push((
                        Self::read_as(b's', &mut inner).text(),
                        Self::read_tagged(&mut inner),
                    ));
                }
                Self::Table(entries)
            }
        }
    }

    fn read_tagged(input: &mut &[u8]) -> Self {
        match input.get_u8() {
            b't' => Self::Bool(input.get_u8() != 0),
            tag @ (b'S' | b'F') => Self::read_as(tag, input),
            b'A' => {
                let mut inner = sized(input, 4);
                let items = std::iter::from_fn(|| {
                    (!inner.is_empty()).then(|| Self::read_tagged(&mut inner))
                });
                Self::Array(items.collect())
            }
            b'x' => {
                let mut bytes = Vec::new();
                put_long(&mut bytes, sized(input, 4));
                Self::Raw(b'x', bytes)
            }
            tag @ (b'V' | b'f' | b'd' | b'D') => {
                Self::Raw(tag, input.copy_to_bytes(width(tag)).into())
            }
            tag @ (b'B' | b'u' | b'i') => Self::Number(tag, input.get_uint(width(tag)) as i64),
            tag => Self::Number(tag, input.get_int(width(tag))),
        }
    }
}

fn width(tag: u8) -> usize {
    match tag {
        b'V' => 0,
        b'b' | b'B' => 1,
        b's' | b'u' => 2,
        b'I' | b'i' | b'f' => 4,
        b'D' => 5,
        b'l' | b'L' | b'd' | b'T' => 8,
        _ => panic!("unknown field type {tag}"),
    }
}

fn put_long(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.put_slice(bytes);
}

fn sized<'a>(input: &mut &'a [u8], prefix: usize) -> &'a [u8] {
    let length = input.get_uint(prefix) as usize;
    input.split_off(..length).unwrap()
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(b'l', number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Number(b'l', number) => write!(f, "{number}"),
            Self::Number(tag, number) => write!(f, "{number}{}", char::from(*tag)),
            Self::Text(text) => write!(f, "\"{}\"", text.escape_ascii()),
            Self::Table(entries) => f
                .debug_map()
                .entries(entries.iter().map(|e| (&e.0, &e.1)))
                .finish(),
            Self::Array(items) => f.debug_list().entries(items).finish(),
            Self::Raw(tag, bytes) => write!(f, "{}{bytes:?}", char::from(*tag)),
        }
    }
}
