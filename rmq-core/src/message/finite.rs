//! Finds the floats that JSON has no way to write. serde_json would make each of them `null`.

use std::{fmt, io};

use serde::ser::{self, Serialize};
use serde_json::ser::{CompactFormatter, Formatter};

/// Writes JSON. Only a value in which something became `null` is gone through a second time.
pub(super) fn write_json(
    out: &mut Vec<u8>,
    value: &(impl Serialize + ?Sized),
) -> Result<(), serde_json::Error> {
    let mut has_null = false;
    let format = NotesNull(&mut has_null);
    value.serialize(&mut serde_json::Serializer::with_formatter(out, format))?;
    if has_null { check(value) } else { Ok(()) }
}

fn check(value: &(impl Serialize + ?Sized)) -> Result<(), serde_json::Error> {
    match value.serialize(Search) {
        Err(found @ Found(Some(_))) => Err(ser::Error::custom(found)),
        _ => Ok(()),
    }
}

struct NotesNull<'a>(&'a mut bool);

impl Formatter for NotesNull<'_> {
    fn write_null<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        *self.0 = true;
        CompactFormatter.write_null(out)
    }
}

/// The float, or `None` if the value itself ended the search.
#[derive(Debug)]
struct Found(Option<f64>);

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let float = self.0.unwrap_or(f64::NAN);
        write!(f, "it holds the float {float}, which would arrive as null")
    }
}

impl std::error::Error for Found {}

impl ser::Error for Found {
    fn custom<T>(_: T) -> Self {
        Self(None)
    }
}

struct Search;

macro_rules! methods {
    ($($name:ident($($ignored:ty),*)),* => $result:ty = $value:expr) => {$(
        fn $name(self, $(_: $ignored),*) -> Result<$result, Found> {
            Ok($value)
        }
    )*};
    (descend: $($name:ident($($ignored:ty),*)),*) => {$(
        fn $name<T: Serialize + ?Sized>(self, $(_: $ignored,)* value: &T) -> Result<(), Found> {
            value.serialize(Search)
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for Search {
    type Ok = ();
    type Error = Found;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, float: f32) -> Result<(), Found> {
        self.serialize_f64(float.into())
    }

    fn serialize_f64(self, float: f64) -> Result<(), Found> {
        float.is_finite().then_some(()).ok_or(Found(Some(float)))
    }

    methods! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_none(), serialize_unit(),
        serialize_unit_struct(Name), serialize_unit_variant(Name, u32, Name) => () = ()
    }

    methods! {
        serialize_seq(Option<usize>), serialize_map(Option<usize>), serialize_tuple(usize),
        serialize_tuple_struct(Name, usize), serialize_tuple_variant(Name, u32, Name, usize),
        serialize_struct(Name, usize), serialize_struct_variant(Name, u32, Name, usize)
        => Self = Self
    }

    methods! {
        descend: serialize_some(), serialize_newtype_struct(Name),
        serialize_newtype_variant(Name, u32, Name)
    }
}

macro_rules! compounds {
    ($($kind:ident: $($name:ident($($ignored:ty)?)),*;)*) => {$(
        impl ser::$kind for Search {
            type Ok = ();
            type Error = Found;

            $(fn $name<T: Serialize + ?Sized>(
                &mut self,
                $(_: $ignored,)?
                value: &T,
            ) -> Result<(), Found> {
                value.serialize(Search)
            })*

            methods!(end() => () = ());
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(Name);
    SerializeStructVariant: serialize_field(Name);
}
