//! A view of the entries at and below one key.
//!
//! This is where a variable's name finds its meaning: `SHOP_MAX_SIZE` is below `shop`,
//! and is `shop.max-size` or `shop.max.size`, whichever is asked for.

use std::collections::BTreeMap;

use super::entry::{Entry, Value};
use super::key::{self, Segment};

/// An entry, with the part of its key that lies below the section.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) entry: &'a Entry,
    pub(super) rest: &'a [Segment],
}

impl<'a> Member<'a> {
    /// Steps down to the child with this folded name, if the entry is in it.
    pub(super) fn enter(self, name: &str) -> Option<Member<'a>> {
        let rest = if self.entry.is_variable() {
            key::strip_words(self.rest, name)?
        } else {
            let (first, rest) = self.rest.split_first()?;
            (first.folded == name).then_some(rest)?
        };
        Some(Member { rest, ..self })
    }

    pub(super) fn enter_path(self, path: &[Segment]) -> Option<Member<'a>> {
        path.iter()
            .try_fold(self, |member, segment| member.enter(&segment.folded))
    }

    pub(super) fn skip(self, segments: usize) -> Member<'a> {
        Member {
            rest: &self.rest[segments..],
            ..self
        }
    }

    pub(super) fn position(&self) -> Option<usize> {
        self.rest.first()?.position()
    }
}

#[derive(Clone)]
pub(super) struct Section<'a> {
    /// The key that was asked for.
    pub(super) key: String,
    /// In the order of their layers.
    pub(super) members: Vec<Member<'a>>,
}

impl<'a> Section<'a> {
    pub(super) fn root(entries: &'a [Entry]) -> Section<'a> {
        let member = |entry: &'a Entry| Member {
            entry,
            rest: &entry.path,
        };
        Section {
            key: String::new(),
            members: entries.iter().map(member).collect(),
        }
    }

    /// The section at a dotted key below this one.
    pub(super) fn at(&self, key: &str) -> Section<'a> {
        let path = key::parse(key);
        let members = self.members.iter().filter_map(|m| m.enter_path(&path));
        self.child(key, members.collect())
    }

    pub(super) fn child(&self, name: &str, members: Vec<Member<'a>>) -> Section<'a> {
        let key = match self.key.as_str() {
            "" => name.to_owned(),
            parent => format!("{parent}.{name}"),
        };
        Section { key, members }
    }

    /// Whether anything is set at or below this key.
    pub(super) fn is_set(&self) -> bool {
        let is_set = |m: &Member| !m.rest.is_empty() || m.entry.value != Value::Empty;
        self.members.iter().any(is_set)
    }

    /// Whether a file or code has keys below this one. Variables do not count: that
    /// `RMQ_HTTP_TOKEN` is set does not make `rmq.http` a section.
    pub(super) fn has_children(&self) -> bool {
        let is_child = |m: &Member| !m.rest.is_empty() && !m.entry.is_variable();
        self.members.iter().any(is_child)
    }

    /// The entry at exactly this key.
    pub(super) fn leaf(&self) -> Result<Option<&'a Entry>, String> {
        let leaves = self.members.iter().filter(|m| m.rest.is_empty());
        let mut leaves = leaves.rev().map(|m| m.entry);
        let Some(last) = leaves.next() else {
            return Ok(None);
        };
        let contradicts = |other: &&Entry| {
            other.layer == last.layer
                && !other.is_variable()
                && other.value.text() != last.value.text()
                && other.key() != last.key()
        };
        match leaves.find(contradicts) {
            Some(other) => Err(format!(
                "{}: also written as {} with another value; keep one of the two",
                last.origin(),
                other.key()
            )),
            None => Ok(Some(last)),
        }
    }

    /// The items, if the last layer to set this key wrote it as a list.
    pub(super) fn items(&self) -> Result<Option<Vec<Section<'a>>>, String> {
        let mut latest_first = self.members.iter().rev();
        let latest = latest_first.find(|m| m.rest.is_empty() || m.position().is_some());
        if latest.is_none_or(|m| m.rest.is_empty()) {
            return Ok(None);
        }
        let mut items = BTreeMap::<usize, Vec<Member>>::new();
        for member in &self.members {
            if let Some(position) = member.position() {
                items.entry(position).or_default().push(member.skip(1));
            }
        }
        let item = |(expected, (position, members)): (_, (_, Vec<Member<'a>>))| {
            if position != expected {
                let origin = members[0].entry.origin();
                return Err(format!(
                    "{origin}: item {expected} is missing; number a list from 0, without gaps"
                ));
            }
            let key = format!("{}[{position}]", self.key);
            Ok(Section { key, members })
        };
        let items: Result<_, _> = items.into_iter().enumerate().map(item).collect();
        items.map(Some)
    }

    /// Narrows this to the key's own value, or to the items of its list.
    ///
    /// A variable that ends in a number is an item only if there is an item 0 and no variable
    /// has the key itself: `DB_HOST_2` is no part of `DB_HOST`.
    pub(super) fn value_only(&self) -> Section<'a> {
        let any = |test: fn(&Member) -> bool| self.members.iter().any(test);
        let variables_are_items = any(|m| m.position() == Some(0))
            && !any(|m| m.rest.is_empty() && m.entry.is_variable());
        let is_item =
            |m: &Member| m.position().is_some() && (variables_are_items || !m.entry.is_variable());
        let mut value = self.clone();
        value.members.retain(|m| m.rest.is_empty() || is_item(m));
        value
    }

    /// Key and source of the last layer that has a say here.
    pub(super) fn origin(&self) -> String {
        let own = self.value_only().members.pop();
        let written = self.members.iter().rfind(|m| !m.entry.is_variable());
        match own.as_ref().or(written).or(self.members.last()) {
            Some(member) if member.rest.is_empty() => member.entry.origin(),
            Some(member) => member.entry.origin_of(&self.key),
            None => self.key.clone(),
        }
    }
}
