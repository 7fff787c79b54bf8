//! The serde deserializer over a section.
//!
//! A node is a section, or a piece of text: an item of a comma-separated list, or a map's key.

use std::any::type_name;

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error as _, IntoDeserializer, Visitor};

use super::access::{Entries, Items};
use super::error::Error;
use super::{Binding, boolean, children};
use crate::config::duration;
use crate::config::entry::Value;
use crate::config::section::{Member, Section};
use crate::config::{key, placeholder};

pub(super) struct Node<'b, 'a> {
    binding: &'b Binding<'b, 'a>,
    section: Section<'a>,
    piece: Option<String>,
    /// The type of the map that this is a value of.
    map: Option<&'static str>,
}

impl<'b, 'a> Node<'b, 'a> {
    pub(super) fn new(binding: &'b Binding<'b, 'a>, section: Section<'a>) -> Self {
        Node {
            binding,
            section,
            piece: None,
            map: None,
        }
    }

    pub(super) fn read<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| {
            let entries = self.section.members.iter().map(|m| m.entry);
            let values = entries.filter_map(|e| placeholder::value(self.binding.root, e).ok());
            error.place(&self.section, values.chain(self.piece.clone()))
        })
    }

    pub(super) fn piece(&self, text: &str) -> Self {
        Node {
            piece: Some(text.to_owned()),
            ..Node::new(self.binding, self.section.clone())
        }
    }

    fn text(&self) -> Result<String, Error> {
        if let Some(piece) = &self.piece {
            return Ok(piece.clone());
        }
        self.note_keys_below(|_| true);
        match self.section.leaf()? {
            Some(entry) => Ok(placeholder::value(self.binding.root, entry)?),
            None if self.section.has_children() => Err(Error::Reason(
                "expected a single value, not a list or a section".to_owned(),
            )),
            None => Err(Error::not_set(&self.section.key)),
        }
    }

    /// Tells the next pass what to make of keys below a value that can have none such.
    fn note_keys_below(&self, is_unexpected: fn(&Member) -> bool) {
        let below = self.section.members.iter();
        for member in below.filter(|m| !m.rest.is_empty() && is_unexpected(m)) {
            if let Some(map) = self.map {
                self.binding.dotted_maps.borrow_mut().insert(map);
            } else if member.entry.is_variable() && !self.has_own_value() {
                self.binding.strays.borrow_mut().insert(member.entry.id);
            }
        }
    }

    fn has_own_value(&self) -> bool {
        self.piece.is_some() || self.section.members.iter().any(|m| m.rest.is_empty())
    }

    /// Whether this is a value rather than a section or a list.
    fn is_text(&self) -> bool {
        self.piece.is_some() || (self.has_own_value() && !self.section.has_children())
    }

    fn is_absent(&self) -> Result<bool, Error> {
        let is_blank = self.is_text() && self.section.members.iter().all(|m| m.rest.is_empty());
        Ok(!self.section.is_set() || (is_blank && self.text()?.is_empty()))
    }

    fn parse<T>(&self, parse: impl Fn(&str) -> Option<T>, expected: &str) -> Result<T, Error> {
        parse(self.text()?.trim()).ok_or_else(|| Error::Reason(format!("expected {expected}")))
    }

    fn entries(
        &self,
        children: impl IntoIterator<Item = (String, Vec<Member<'a>>)>,
        map: Option<&'static str>,
    ) -> Result<Entries<'b, 'a>, Error> {
        let mut nodes = Vec::new();
        for (name, members) in children {
            let mut node = Node::new(self.binding, self.section.child(&name, members));
            node.map = map;
            // A field that YAML leaves empty takes its default.
            if map.is_some() || node.section.is_set() {
                nodes.push((name, node));
            }
        }
        if nodes.is_empty() && self.is_text() && !self.is_absent()? {
            let reason = "expected a section with keys, not a single value";
            return Err(Error::Reason(reason.to_owned()));
        }
        Ok(Entries::new(nodes))
    }

    fn visit_untyped<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Error> {
        let value = self.section.leaf()?.map(|entry| &entry.value);
        let text = self.text()?;
        // Only text that prints back the same is a number, so `007` and `1.50` stay as they are.
        fn exactly<T: std::str::FromStr + ToString>(text: &str) -> Option<T> {
            text.parse().ok().filter(|n: &T| n.to_string() == text)
        }
        if self.piece.is_some() || matches!(value, Some(Value::Quoted(_))) {
            visitor.visit_string(text)
        } else if let Some(flag) = exactly(&text) {
            visitor.visit_bool(flag)
        } else if let Some(number) = exactly(&text) {
            visitor.visit_u64(number)
        } else if let Some(number) = exactly(&text) {
            visitor.visit_i64(number)
        } else if let Ok(number) = text.parse::<f64>()
            && number.is_finite()
            && format!("{number:?}") == text
        {
            visitor.visit_f64(number)
        } else {
            visitor.visit_string(text)
        }
    }
}

macro_rules! whole_numbers {
    ($($deserialize:ident $visit:ident $type:ty,)*) => {$(
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let expected = format!("a whole number from {} to {}", <$type>::MIN, <$type>::MAX);
            let parse = |text: &str| match text.strip_prefix("0x") {
                Some(digits) => <$type>::from_str_radix(digits, 16).ok(),
                None => text.parse().ok(),
            };
            visitor.$visit(self.parse(parse, &expected)?)
        }
    )*};
}

macro_rules! forward {
    ($($deserialize:ident($($ignored:ty),*) => $to:ident,)*) => {$(
        fn $deserialize<V: Visitor<'de>>(self, $(_: $ignored,)* v: V) -> Result<V::Value, Error> {
            self.$to(v)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node<'_, '_> {
    type Error = Error;

    whole_numbers! {
        deserialize_u8 visit_u8 u8,
        deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64,
        deserialize_u128 visit_u128 u128,
        deserialize_i8 visit_i8 i8,
        deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64,
        deserialize_i128 visit_i128 i128,
    }

    forward! {
        deserialize_f32() => deserialize_f64,
        deserialize_char() => deserialize_string,
        deserialize_str() => deserialize_string,
        deserialize_bytes() => deserialize_string,
        deserialize_byte_buf() => deserialize_string,
        deserialize_identifier() => deserialize_string,
        deserialize_ignored_any() => deserialize_unit,
        deserialize_unit_struct(&'static str) => deserialize_unit,
        deserialize_tuple(usize) => deserialize_seq,
        deserialize_tuple_struct(&'static str, usize) => deserialize_seq,
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let is_item = |m: &Member| {
            let first = m.rest.first();
            first.is_some_and(|first| first.is_index || m.entry.is_variable())
        };
        let is_list = self
            .section
            .value_only()
            .members
            .last()
            .is_some_and(is_item);
        if self.section.members.is_empty() {
            Err(Error::not_set(&self.section.key))
        } else if self.piece.is_none() && !self.section.is_set() {
            visitor.visit_unit()
        } else if self.piece.is_none() && is_list {
            self.deserialize_seq(visitor)
        } else if self.is_text() {
            self.visit_untyped(visitor)
        } else {
            self.deserialize_map(visitor)
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.parse(boolean, "true or false")?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.parse(|text| text.parse().ok(), "a number, such as 1.5")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_absent()? {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.note_keys_below(|member| member.position().is_none());
        let nodes: Vec<_> = match self.section.items()? {
            Some(items) => {
                let node = |item| Node::new(self.binding, item);
                items.into_iter().map(node).collect()
            }
            None if !self.has_own_value() && self.section.has_children() => {
                return Err(Error::Reason("expected a list, not a section".to_owned()));
            }
            None => {
                let text = self.text()?;
                let items = text.split(',').map(str::trim).filter(|i| !i.is_empty());
                items.map(|item| self.piece(item)).collect()
            }
        };
        let count = nodes.len();
        let mut items = Items(nodes.into_iter());
        let value = visitor.visit_seq(&mut items)?;
        match items.0.len() {
            0 => Ok(value),
            left => Err(Error::Reason(format!("expected {} items", count - left))),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let map = type_name::<V::Value>();
        let is_dotted = self.binding.dotted_maps.borrow().contains(map);
        let children = children::of_map(&self.section, is_dotted);
        visitor.visit_map(self.entries(children, Some(map))?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let children = children::of_struct(&self.section, fields);
        if name == "Duration" && fields == ["secs", "nanos"] && !children.contains_key("secs") {
            let expected = format!("a duration; {}", duration::EXPECTED);
            let duration = self.parse(duration::parse, &expected)?;
            let parts = [duration.as_secs(), duration.subsec_nanos().into()];
            return visitor.visit_seq(SeqDeserializer::new(parts.into_iter()));
        }
        visitor.visit_map(self.entries(children, None)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let unknown = || Error::unknown_variant("", variants);
        let children = children::of_struct(&self.section, variants);
        if self.has_own_value() || children.is_empty() {
            let text = self.text()?;
            let (text, folded) = (text.trim(), key::fold(text.trim()));
            let exact = variants.iter().find(|variant| **variant == text);
            let relaxed = || variants.iter().find(|v| key::fold(v) == folded);
            // An unknown name is passed on, since the enum may have a `#[serde(other)]`.
            let variant = exact.or_else(relaxed).copied().unwrap_or(text);
            return visitor.visit_enum(variant.into_deserializer());
        }
        if children.len() > 1 {
            return Err(unknown());
        }
        visitor.visit_enum(MapAccessDeserializer::new(self.entries(children, None)?))
    }
}
