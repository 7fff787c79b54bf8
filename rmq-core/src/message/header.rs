//! Header values: one type to write them, and one to read them.

use std::fmt;

use lapin::types::{AMQPValue, FieldArray, ShortString};
use serde_json::Value;

use super::short;

/// A value for a header or an argument: text, an integer, a float, a boolean, or a list.
#[derive(Clone, Debug, PartialEq)]
pub struct HeaderValue(pub(crate) AMQPValue);

impl HeaderValue {
    /// This value under `name`, if AMQP can carry both.
    pub(crate) fn entry(self, name: String) -> Result<(ShortString, AMQPValue), String> {
        // RabbitMQ closes the whole connection over a float that is not finite.
        fn finite(value: &AMQPValue) -> bool {
            match value {
                AMQPValue::Double(number) => number.is_finite(),
                AMQPValue::FieldArray(items) => items.into_iter().all(finite),
                _ => true,
            }
        }
        if !finite(&self.0) {
            return Err(format!("the value of {name:?} is not a finite number"));
        }
        Ok((short("name of a header or argument", name)?, self.0))
    }
}

macro_rules! header_values {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl From<$source> for HeaderValue {
            fn from(value: $source) -> Self {
                Self(AMQPValue::$variant(value.into()))
            }
        }
    )*)*};
}

header_values! {
    LongString: &str, String;
    Boolean: bool;
    LongInt: i8, u8, i16, u16, i32;
    LongLongInt: u32, i64;
    Double: f32, f64;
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
        let items: Vec<AMQPValue> = items.into_iter().map(|item| item.into().0).collect();
        Self(AMQPValue::FieldArray(FieldArray::from(items)))
    }
}

impl From<Header<'_>> for HeaderValue {
    fn from(header: Header<'_>) -> Self {
        Self(header.0.clone())
    }
}

/// The value of a header on a message. `Display` shows text as it is and the rest as JSON.
#[derive(Clone, Copy, PartialEq)]
pub struct Header<'a>(pub(crate) &'a AMQPValue);

impl<'a> Header<'a> {
    /// The value, if it is UTF-8 text.
    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// The value, if it is a string or a byte array.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self.0 {
            AMQPValue::LongString(text) => Some(text.as_bytes()),
            AMQPValue::ByteArray(bytes) => Some(bytes.as_slice()),
            _ => None,
        }
    }

    /// The value, if it is an integer of any width or a timestamp.
    pub fn as_i64(self) -> Option<i64> {
        match *self.0 {
            AMQPValue::ShortShortInt(n) => Some(n.into()),
            AMQPValue::ShortShortUInt(n) => Some(n.into()),
            AMQPValue::ShortInt(n) => Some(n.into()),
            AMQPValue::ShortUInt(n) => Some(n.into()),
            AMQPValue::LongInt(n) => Some(n.into()),
            AMQPValue::LongUInt(n) => Some(n.into()),
            AMQPValue::LongLongInt(n) => Some(n),
            AMQPValue::Timestamp(n) => n.try_into().ok(),
            _ => None,
        }
    }

    /// The value, if it is a number of any kind.
    pub fn as_f64(self) -> Option<f64> {
        match *self.0 {
            AMQPValue::Float(n) => Some(n.into()),
            AMQPValue::Double(n) => Some(n),
            // Clients put a signed number in the field that lapin reads as unsigned.
            AMQPValue::DecimalValue(n) => {
                Some(f64::from(n.value.cast_signed()) / 10f64.powi(n.scale.into()))
            }
            _ => self.as_i64().map(|n| n as f64),
        }
    }

    /// The value, if it is a boolean.
    pub fn as_bool(self) -> Option<bool> {
        self.0.as_bool()
    }

    /// The value as JSON, lists and tables included. Bytes that are not UTF-8 become a list.
    pub fn to_json(self) -> Value {
        match self.0 {
            AMQPValue::FieldArray(items) => items
                .into_iter()
                .map(|item| Header(item).to_json())
                .collect(),
            AMQPValue::FieldTable(table) => table
                .into_iter()
                .map(|(name, v)| (name.as_str(), Header(v).to_json()))
                .collect(),
            _ => (self.as_str().map(Value::from))
                .or_else(|| self.as_bytes().map(Value::from))
                .or_else(|| self.as_i64().map(Value::from))
                .or_else(|| self.as_f64().map(Value::from))
                .or_else(|| self.as_bool().map(Value::from))
                .unwrap_or_default(),
        }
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
