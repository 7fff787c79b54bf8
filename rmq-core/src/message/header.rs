//! Header values: one type to write them, and one to read them.

use std::fmt;

use serde_json::Value as Json;

use super::check_short;
use crate::amqp::{Field, Value, entries, items, spell};

/// In JSON, a list or a table that is nested deeper than this is shown as its bytes.
const DEEPEST: usize = 63;

/// A value for a header or an argument: text, an integer, a float, a boolean, or a list.
#[derive(Clone, PartialEq)]
pub struct HeaderValue {
    encoded: Vec<u8>,
    /// RabbitMQ closes the whole connection over a float that is not finite.
    is_finite: bool,
}

impl HeaderValue {
    fn new(encoded: Vec<u8>) -> Self {
        let is_finite = true;
        Self { encoded, is_finite }
    }

    /// A string that need not be UTF-8.
    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self::new(Field::sized(b'S', bytes))
    }

    pub(crate) fn field(&self) -> Field<'_> {
        Field(&self.encoded)
    }

    /// Whether AMQP can carry this value under `name`.
    pub(crate) fn check(&self, name: &str) -> Result<(), String> {
        if !self.is_finite {
            return Err(format!("the value of {name:?} is not a finite number"));
        }
        check_short("name of a header or argument", name)
    }
}

macro_rules! integers {
    ($($tag:literal as $wide:ty: $($source:ty),*;)*) => {$($(
        impl From<$source> for HeaderValue {
            fn from(value: $source) -> Self {
                Self::new([&[$tag][..], &<$wide>::from(value).to_be_bytes()].concat())
            }
        }
    )*)*};
}

integers! {
    b't' as u8: bool;
    b'I' as i32: i8, u8, i16, u16, i32;
    b'l' as i64: u32, i64;
}

impl From<f64> for HeaderValue {
    fn from(value: f64) -> Self {
        Self {
            encoded: [&b"d"[..], &value.to_be_bytes()].concat(),
            is_finite: value.is_finite(),
        }
    }
}

impl From<f32> for HeaderValue {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

impl From<&str> for HeaderValue {
    fn from(value: &str) -> Self {
        Self::of_bytes(value.as_bytes())
    }
}

impl From<String> for HeaderValue {
    fn from(value: String) -> Self {
        value.as_str().into()
    }
}

impl From<&String> for HeaderValue {
    fn from(value: &String) -> Self {
        value.as_str().into()
    }
}

/// AMQP's integers are signed, so a value above `i64::MAX` travels as its decimal text.
impl From<u64> for HeaderValue {
    fn from(value: u64) -> Self {
        i64::try_from(value).map_or_else(|_| value.to_string().into(), Self::from)
    }
}

impl From<usize> for HeaderValue {
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}

impl<T: Into<HeaderValue>> From<Vec<T>> for HeaderValue {
    fn from(items: Vec<T>) -> Self {
        let (mut list, mut is_finite) = (Vec::new(), true);
        for item in items.into_iter().map(Into::into) {
            list.extend(item.encoded);
            is_finite &= item.is_finite;
        }
        let encoded = Field::sized(b'A', &list);
        Self { encoded, is_finite }
    }
}

impl From<Header<'_>> for HeaderValue {
    fn from(header: Header<'_>) -> Self {
        Self {
            encoded: header.0.0.to_vec(),
            is_finite: header.as_f64().is_none_or(f64::is_finite),
        }
    }
}

impl fmt::Debug for HeaderValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Header(self.field()).fmt(f)
    }
}

/// The value of a header on a message. `Display` shows text as it is and the rest as JSON.
#[derive(Clone, Copy, PartialEq)]
pub struct Header<'a>(pub(crate) Field<'a>);

impl<'a> Header<'a> {
    /// The value, if it is UTF-8 text.
    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// The value, if it is a string or a byte array.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self.0.value() {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The value, if it is an integer of any width or a timestamp.
    pub fn as_i64(self) -> Option<i64> {
        match self.0.value() {
            Value::Integer(number) => Some(number),
            _ => None,
        }
    }

    /// The value, if it is a number of any kind.
    pub fn as_f64(self) -> Option<f64> {
        match self.0.value() {
            Value::Float(number) => Some(number),
            Value::Integer(number) => Some(number as f64),
            _ => None,
        }
    }

    /// The value, if it is a boolean.
    pub fn as_bool(self) -> Option<bool> {
        match self.0.value() {
            Value::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// The value as JSON, lists and tables included. Bytes that are not UTF-8 become a list.
    pub fn to_json(self) -> Json {
        json(self.0, 0)
    }
}

fn json(field: Field<'_>, depth: usize) -> Json {
    let inner = |field| json(field, depth + 1);
    match field.value() {
        Value::List(bytes) | Value::Table(bytes) if depth >= DEEPEST => bytes.into(),
        Value::List(list) => items(list).map(inner).collect(),
        Value::Table(table) => {
            (entries(table).map(|(name, value)| (spell(name), inner(value)))).collect()
        }
        Value::Bytes(bytes) => str::from_utf8(bytes).map_or_else(|_| bytes.into(), Json::from),
        Value::Integer(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Bool(value) => value.into(),
        Value::Void => Json::Null,
    }
}

impl fmt::Display for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_str() {
            Some(text) => f.write_str(text),
            None => write!(f, "{}", self.to_json()),
        }
    }
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.to_json())
    }
}

impl PartialEq<&str> for Header<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == Some(other)
    }
}
