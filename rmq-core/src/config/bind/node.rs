//! The serde deserializer over a section.
//!
//! A node is a section, or a piece of text: an item of a comma-separated list, or a map's key.

#![allow(clippy::result_large_err, reason = "the error is figment's")]

use std::any::type_name;
use std::iter::from_fn;

use figment::value::Value;
use figment::{Error, Result};
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, MapAccess, Visitor};

use super::{Binding, children, complete, expected, not_set};
use crate::config::layer::Kind;
use crate::config::placeholder::Expansion;
use crate::config::section::{Member, Section};
use crate::config::{duration, key};

#[derive(Clone)]
pub(super) struct Node<'b, 'a> {
    binding: &'b Binding<'b, 'a>,
    section: Section<'a>,
    piece: Option<String>,
    /// The type of the map that this is a value of.
    map: Option<&'static str>,
}

impl<'b, 'a> Node<'b, 'a> {
    pub(super) fn enter(binding: &'b Binding<'b, 'a>, section: Section<'a>) -> Self {
        binding.place.replace(section.clone());
        Node {
            binding,
            section,
            piece: None,
            map: None,
        }
    }

    fn piece(&self, text: &str) -> Self {
        Node {
            piece: Some(text.into()),
            ..self.clone()
        }
    }

    fn text(&self) -> Result<String> {
        if let Some(piece) = &self.piece {
            return Ok(piece.clone());
        }
        self.note_keys_below(|_| true);
        let value = Expansion::new(self.binding.root).value(&self.section);
        match value.map_err(complete)?.filter(|_| self.has_own_value()) {
            Some(text) => Ok(text),
            None if self.section.has_children() => {
                Err(expected("a single value, not a list or a section"))
            }
            None => Err(complete(not_set(&self.section.key))),
        }
    }

    /// Tells the next pass what to make of keys below a value that can have none such.
    fn note_keys_below(&self, is_unexpected: fn(&Member) -> bool) {
        let below = self.section.members.iter();
        for member in below.filter(|m| !m.rest.is_empty() && is_unexpected(m)) {
            if let Some(map) = self.map {
                self.binding.dotted_maps.borrow_mut().insert(map);
            } else if member.entry.is_variable() && !self.has_own_value() {
                self.binding.strays.borrow_mut().insert(member.id);
            }
        }
    }

    fn has_own_value(&self) -> bool {
        self.piece.is_some() || self.section.value().any(|m| m.rest.is_empty())
    }

    /// Whether this is a value rather than a section or a list.
    fn is_text(&self) -> bool {
        let is_named = |m: &Member| !m.rest.is_empty() && m.position().is_none();
        let is_section = self.section.any(|m| is_named(m) && !m.entry.is_variable());
        self.piece.is_some() || (self.has_own_value() && !is_section)
    }

    fn is_absent(&self) -> Result<bool> {
        let is_blank = self.is_text() && !self.section.any(|m| !m.rest.is_empty());
        Ok(!self.section.is_set() || (is_blank && self.text()?.is_empty()))
    }

    fn parse<T>(&self, parse: impl Fn(&str) -> Option<T>, what: &str) -> Result<T> {
        parse(self.text()?.trim()).ok_or_else(|| expected(what))
    }

    /// Serde's errors are about the last child that it was given, or after those about this.
    fn each<T>(&self, children: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        children.into_iter().chain(from_fn(|| {
            self.binding.place.replace(self.section.clone());
            None
        }))
    }

    fn entries<'de>(
        &self,
        children: children::Children<'a>,
        map: Option<&'static str>,
    ) -> Result<impl MapAccess<'de, Error = Error>> {
        let children = children
            .into_iter()
            .map(|(name, members)| (self.section.child(&name, members), name));
        // A field that YAML leaves empty takes its default.
        let children: Vec<_> = children
            .filter(|(child, _)| map.is_some() || child.is_set())
            .collect();
        if children.is_empty() && self.is_text() && !self.is_absent()? {
            return Err(expected("a section with keys, not a single value"));
        }
        Ok(MapDeserializer::new(self.each(children).map(
            move |(child, name)| {
                let node = Node {
                    map,
                    ..Node::enter(self.binding, child)
                };
                (node.piece(&name), node)
            },
        )))
    }

    /// Only text that prints back the same is a number, so `007` and `1.50` stay as they are.
    fn untyped(&self) -> Result<Value> {
        let text = self.text()?;
        let is_quoted =
            self.piece.is_some() || self.section.value().any(|m| m.entry.kind == Kind::Quoted);
        let typed = serde_json::from_str(&text).ok().filter(|value: &Value| {
            let is_scalar = matches!(value, Value::Bool(..) | Value::Num(..));
            is_scalar && !is_quoted && serde_json::to_string(value).is_ok_and(|again| again == text)
        });
        Ok(typed.unwrap_or(text.into()))
    }
}

impl<'de> IntoDeserializer<'de, Error> for Node<'_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! whole_numbers {
    ($($deserialize:ident $type:ty),*) => {$(
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let what = format!("a whole number from {} to {}", <$type>::MIN, <$type>::MAX);
            let parse = |text: &str| match text.strip_prefix("0x") {
                Some(digits) => <$type>::from_str_radix(digits, 16).ok(),
                None => text.parse().ok(),
            };
            Value::from(self.parse(parse, &what)?).deserialize_any(visitor)
        }
    )*};
}

macro_rules! forward {
    ($($($deserialize:ident($($ignored:ty),*))|* => |$node:pat_param, $visitor:ident| $how:expr;)*) => {$($(
        fn $deserialize<V: Visitor<'de>>(self, $(_: $ignored,)* $visitor: V) -> Result<V::Value> {
            let $node = self;
            $how
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Node<'_, '_> {
    type Error = Error;

    whole_numbers! {
        deserialize_u8 u8, deserialize_u16 u16, deserialize_u32 u32, deserialize_u64 u64,
        deserialize_i8 i8, deserialize_i16 i16, deserialize_i32 i32, deserialize_i64 i64,
        deserialize_u128 u128, deserialize_i128 i128
    }

    forward! {
        deserialize_char() | deserialize_str() | deserialize_string() | deserialize_identifier()
            | deserialize_bytes() | deserialize_byte_buf() => |node, v| v.visit_string(node.text()?);
        deserialize_f32() | deserialize_f64()
            => |node, v| v.visit_f64(node.parse(|text| text.parse().ok(), "a number, such as 1.5")?);
        deserialize_bool()
            => |node, v| v.visit_bool(node.parse(|t| Value::from(t).to_bool_lossy(), "true or false")?);
        deserialize_unit() | deserialize_ignored_any() | deserialize_unit_struct(&'static str)
            => |_, v| v.visit_unit();
        deserialize_tuple(usize) | deserialize_tuple_struct(&'static str, usize)
            => |node, v| node.deserialize_seq(v);
        deserialize_newtype_struct(&'static str) => |node, v| v.visit_newtype_struct(node);
        deserialize_option() => |node, v| if node.is_absent()? { v.visit_none() } else { v.visit_some(node) };
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_item = |m: &Member| {
            m.rest
                .first()
                .is_some_and(|s| s.is_index || m.entry.is_variable())
        };
        if self.section.members.is_empty() {
            Err(complete(not_set(&self.section.key)))
        } else if self.piece.is_none() && !self.section.is_set() {
            visitor.visit_unit()
        } else if self.piece.is_none() && self.section.value().any(is_item) {
            self.deserialize_seq(visitor)
        } else if self.is_text() && (self.piece.is_some() || !self.section.value().has_children()) {
            self.untyped()?.deserialize_any(visitor)
        } else {
            self.deserialize_map(visitor)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.note_keys_below(|member| member.position().is_none());
        if let Some(items) = self.section.items().map_err(complete)? {
            let nodes = self.each(items).map(|item| Node::enter(self.binding, item));
            return SeqDeserializer::new(nodes).deserialize_any(visitor);
        } else if !self.has_own_value() && self.section.has_children() {
            return Err(expected("a list, not a section"));
        }
        let text = self.text()?;
        let items = text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty());
        SeqDeserializer::new(items.map(|item| self.piece(item))).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let map = type_name::<V::Value>();
        let is_dotted = self.binding.dotted_maps.borrow().contains(map);
        visitor.visit_map(self.entries(children::of_map(&self.section, is_dotted), Some(map))?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        fields: &[&str],
        v: V,
    ) -> Result<V::Value> {
        let children = children::of_struct(&self.section, fields);
        if name == "Duration" && fields == ["secs", "nanos"] && !children.contains_key("secs") {
            let duration = self.parse(
                duration::parse,
                &format!("a duration; {}", duration::EXPECTED),
            )?;
            return Value::serialize(duration)?.deserialize_any(v);
        }
        if children.is_empty() && self.map.is_none() {
            self.note_keys_below(|_| true);
        }
        v.visit_map(self.entries(children, None)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], v: V) -> Result<V::Value> {
        let children = children::of_struct(&self.section, names);
        if self.has_own_value() || children.is_empty() {
            let text = self.text()?;
            let exact = names.iter().find(|name| **name == text.trim());
            let relaxed = || {
                names
                    .iter()
                    .find(|name| key::fold(name) == key::fold(text.trim()))
            };
            // An unknown name is passed on, since the enum may have a `#[serde(other)]`.
            let name = exact.or_else(relaxed).copied().unwrap_or(text.trim());
            return Value::from(name).deserialize_enum("", &[], v);
        } else if children.len() > 1 {
            return Err(expected(format!("one of {}", names.join(", "))));
        }
        v.visit_enum(MapAccessDeserializer::new(self.entries(children, None)?))
    }
}
