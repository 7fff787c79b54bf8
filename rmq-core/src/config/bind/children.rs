//! Divides a section among a struct's fields, or among the keys of a map.
//!
//! Field names match in any spelling; a map's keys are the user's, and stay as written.

use std::collections::BTreeMap;

use crate::config::key::{self, Segment};
use crate::config::section::{Member, Section};

pub(super) type Children<'a> = BTreeMap<String, Vec<Member<'a>>>;

/// Keys that match no field keep their names, for `deny_unknown_fields` to find.
pub(super) fn of_struct<'a>(section: &Section<'a>, fields: &[&str]) -> Children<'a> {
    let fields: Vec<_> = fields.iter().map(|f| (*f, key::parse(f))).collect();
    let mut children = Children::new();
    for member in &section.members {
        let (name, below) = match (longest_match(*member, &fields), member.rest.first()) {
            (Some(found), _) => found,
            (None, Some(first)) if !member.entry.is_variable() => (&*first.name, member.skip(1)),
            (None, _) => continue,
        };
        children.entry(name.to_owned()).or_default().push(below);
    }
    children
}

/// With `is_dotted`, the values are plain, and all that is left of a key belongs to the map.
pub(super) fn of_map<'a>(section: &Section<'a>, is_dotted: bool) -> Children<'a> {
    let key_length = |member: &Member| {
        if !is_dotted {
            return member.rest[0].span;
        }
        let is_variable = member.entry.is_variable();
        let is_index = |s: &Segment| s.is_index || (is_variable && s.position().is_some());
        1 + member.rest[1..].iter().take_while(|s| !is_index(s)).count()
    };
    let below = section.members.iter().filter(|m| !m.rest.is_empty());
    let (variables, written): (Vec<&Member>, Vec<_>) = below.partition(|m| m.entry.is_variable());

    let mut children = Children::new();
    let mut paths = BTreeMap::new();
    for member in written {
        let path = &member.rest[..key_length(member)];
        let names: Vec<_> = path.iter().map(|segment| &*segment.name).collect();
        paths.insert(names.join("."), path.to_vec());
        let child = children.entry(names.join(".")).or_default();
        child.push(member.skip(path.len()));
    }

    let paths: Vec<_> = paths.iter().map(|(k, path)| (&**k, path.clone())).collect();
    for member in variables {
        let is_whole = |(_, below): &(_, Member)| {
            !is_dotted || below.rest.is_empty() || below.position().is_some()
        };
        let (name, below) = match longest_match(*member, &paths).filter(is_whole) {
            Some((name, below)) => (name.to_owned(), below),
            None => {
                let words = &member.rest[..key_length(member)];
                let words: Vec<_> = words.iter().map(|word| &*word.folded).collect();
                (words.join("_"), member.skip(words.len()))
            }
        };
        children.entry(name).or_default().push(below);
    }
    for members in children.values_mut() {
        members.sort_by_key(|member| member.id);
    }
    children
}

/// `APP_HOST_NAME` belongs to `host_name` rather than to `host`.
fn longest_match<'n, 'a>(
    member: Member<'a>,
    names: &[(&'n str, Vec<Segment>)],
) -> Option<(&'n str, Member<'a>)> {
    names
        .iter()
        .filter_map(|(name, path)| Some((*name, member.enter(path)?)))
        .min_by_key(|(_, below)| below.rest.len())
}
