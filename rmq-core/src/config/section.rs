//! A view of the entries at and below one key, in any spelling.
//!
//! This is where a variable's name finds its meaning: `SHOP_MAX_SIZE` is below `shop`,
//! and is `shop.max-size` or `shop.max.size`, whichever is asked for.

use std::collections::BTreeMap;

use figment::value::Tag;

use super::key::{self, Segment};
use super::layer::Entry;

/// An entry, with the part of its key that lies below the section.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) entry: &'a Entry,
    /// The entry's place among all.
    pub(super) id: usize,
    pub(super) rest: &'a [Segment],
}

impl<'a> Member<'a> {
    /// Steps down this path, if the entry is on it. A name may take several words of a variable.
    pub(super) fn enter(mut self, path: &[Segment]) -> Option<Member<'a>> {
        for mut name in path.iter().map(|segment| &*segment.folded) {
            loop {
                name = name.strip_prefix(&self.rest.split_off_first()?.folded)?;
                match (name, self.entry.is_variable()) {
                    ("", _) => break,
                    (_, false) => return None,
                    _ => {}
                }
            }
        }
        Some(self)
    }

    pub(super) fn skip(mut self, segments: usize) -> Member<'a> {
        self.rest = &self.rest[segments..];
        self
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
        let member = |(id, entry): (_, &'a Entry)| Member {
            entry,
            id,
            rest: &entry.path,
        };
        let (key, members) = (
            String::new(),
            entries.iter().enumerate().map(member).collect(),
        );
        Section { key, members }
    }

    /// The section at a dotted key below this one.
    pub(super) fn at(&self, key: &str) -> Section<'a> {
        let path = key::parse(key);
        self.child(
            key,
            self.members.iter().filter_map(|m| m.enter(&path)).collect(),
        )
    }

    pub(super) fn child(&self, name: &str, members: Vec<Member<'a>>) -> Section<'a> {
        let dot = if self.key.is_empty() || name.starts_with('[') {
            ""
        } else {
            "."
        };
        let key = format!("{}{dot}{name}", self.key);
        Section { key, members }
    }

    pub(super) fn any(&self, test: impl Fn(&Member) -> bool) -> bool {
        self.members.iter().any(test)
    }

    /// Whether anything is set at or below this key.
    pub(super) fn is_set(&self) -> bool {
        let last = self.members.iter().rfind(|m| m.rest.is_empty());
        self.any(|m| {
            !m.rest.is_empty() && last.is_none_or(|last| m.position().is_none() || m.id > last.id)
        }) || last.is_some_and(|m| !m.entry.is_null())
    }

    /// Whether a file or code has keys below this one. Variables do not count: that
    /// `RMQ_HTTP_TOKEN` is set does not make `rmq.http` a section.
    pub(super) fn has_children(&self) -> bool {
        self.any(|m| !m.rest.is_empty() && !m.entry.is_variable())
    }

    /// The last layer that has a say here.
    pub(super) fn layer(&self) -> Option<Tag> {
        Some(self.members.last()?.entry.layer)
    }

    /// Narrows this to the key's own value, or the items of its list, in the last layer with either.
    ///
    /// A variable that ends in a number is an item only beside other items, and if no variable has
    /// the key itself: `DB_HOST_2` is no part of `DB_HOST`.
    pub(super) fn value(&self) -> Section<'a> {
        let variables_are_items = self.any(|m| m.position() == Some(0))
            && !self.any(|m| m.rest.is_empty() && m.entry.is_variable());
        let is_item =
            |m: &Member| m.position().is_some() && (variables_are_items || !m.entry.is_variable());
        let mut value = self.clone();
        value.members.retain(|m| m.rest.is_empty() || is_item(m));
        let last = value.layer();
        value.members.retain(|m| Some(m.entry.layer) == last);
        value
    }

    /// The entry at exactly this key. Of variables, that is the one with the fewest words.
    pub(super) fn leaf(&self) -> Result<Option<Member<'a>>, String> {
        let own = self.members.iter().filter(|m| m.rest.is_empty());
        let rank = |m: &&Member| {
            (
                m.entry.layer,
                m.entry.key() == self.key,
                !m.entry.path.len(),
            )
        };
        let Some(last) = own.clone().max_by_key(rank) else {
            return Ok(None);
        };
        let mut rivals = own
            .map(|m| m.entry)
            .filter(|other| other.layer == last.entry.layer);
        match rivals.find(|other| !other.is_variable() && other.text != last.entry.text) {
            Some(other) => Err(format!(
                "{}: also written as {} with another value; keep one of the two",
                last.entry.origin(),
                other.key()
            )),
            None => Ok(Some(*last)),
        }
    }

    /// The items, if the last layer to set this key wrote it as a list.
    pub(super) fn items(&self) -> Result<Option<Vec<Section<'a>>>, String> {
        let mut items = BTreeMap::<usize, Vec<Member>>::new();
        for member in self.value().members {
            let Some(position) = member.position() else {
                return Ok(None);
            };
            items.entry(position).or_default().push(member.skip(1));
        }
        if let Some(((_, members), missing)) = items.iter().zip(0..).find(|((at, _), n)| *at != n) {
            let origin = members[0].entry.origin();
            return Err(format!(
                "{origin}: item {missing} is missing; number a list from 0, without gaps"
            ));
        }
        let item = |(position, members)| self.child(&format!("[{position}]"), members);
        Ok((!items.is_empty()).then(|| items.into_iter().map(item).collect()))
    }

    /// Key and source of the last layer that has a say here.
    pub(super) fn origin(&self) -> String {
        let own = self.value().members.pop();
        let written = self.members.iter().rfind(|m| !m.entry.is_variable());
        match own.as_ref().or(written).or(self.members.last()) {
            Some(member) if member.rest.is_empty() => member.entry.origin(),
            Some(member) => member.entry.origin_of(&self.key),
            None => self.key.clone(),
        }
    }
}
