//! Listener options: `rmq.listener.*` for all, `rmq.listeners.<id>.*` for one.
//!
//! Values stay text here, since the listener parses them as it does its attribute's.

use std::collections::{BTreeMap, BTreeSet};

use super::reader::{MAX_UNKNOWN_KEYS, Reader, latest};
use super::spring_listener;
use crate::config::key::{self, Segment};
use crate::config::section::{Member, Section};
use crate::support::text::Printable;

const FOR_ALL: &str =
    "breaker concurrency prefetch retry timeout queue-type auto-start declare batch-wait";
const ONLY_FOR_ONE: &str = "queue exchange exchange-type key max-priority delivery-limit ttl ordered \
    ordered-by dedupe-by on-exhausted rate batch send-to";

#[derive(Clone, Debug)]
pub(crate) struct OptionValue {
    /// With placeholders filled in, and a list joined with `", "`.
    pub(crate) value: String,
    /// Such as `rmq.listener.prefetch in application.yml`.
    pub(crate) origin: String,
}

/// Options by their folded names, and listeners by their folded ids.
#[derive(Default)]
pub(crate) struct Listeners {
    for_all: BTreeMap<String, OptionValue>,
    for_one: BTreeMap<(String, String), OptionValue>,
    /// Each id with whether a variable names it, and where that is.
    ids: BTreeMap<(String, bool), String>,
}

impl Listeners {
    pub(in crate::config) fn read(reader: &mut Reader) -> Listeners {
        let mut listeners = Listeners::default();
        let mut spring = spring_listener::read(reader);
        for option in FOR_ALL.split(' ') {
            let key = format!("rmq.listener.{option}");
            let ours = reader.get(&key, |text| Ok(text.to_owned()));
            if let Some(setting) = latest(ours, spring.remove(option)) {
                let (value, origin) = (setting.value, setting.origin);
                let value = OptionValue { value, origin };
                listeners.for_all.insert(key::fold(option), value);
            }
        }
        listeners.read_for_one(reader);
        listeners
    }

    fn read_for_one(&mut self, reader: &mut Reader) {
        let all = reader.root.at("rmq.listeners");
        let mut sections = BTreeMap::<_, Section>::new();
        let mut with_unknown_option = BTreeSet::new();
        for member in all.members.iter().copied() {
            let Some((id, option, member)) = split(member) else {
                with_unknown_option.insert(match member.rest {
                    [] => "<id>".to_owned(),
                    [id] => id.name.clone(),
                    [id @ .., _] => key::join(id),
                });
                // A variable's option may be its last two words.
                if let ([id @ .., _, _], true) = (member.rest, member.entry.is_variable()) {
                    with_unknown_option.insert(key::join(id));
                }
                continue;
            };
            let (written, folded) = (key::join(id), fold_id(&key::squash(id)));
            let origin = member.entry.origin_of(&format!("rmq.listeners.{written}"));
            self.ids
                .insert((folded.clone(), member.entry.is_variable()), origin);
            let new = || all.child(&format!("{written}.{option}"), Vec::new());
            let section = sections.entry((folded, key::fold(option)));
            section.or_insert_with(new).members.push(member);
        }

        for (id_and_option, section) in sections {
            if let Some(setting) = reader.take(&section) {
                let (value, origin) = (setting.value.trim().to_owned(), setting.origin);
                let value = OptionValue { value, origin };
                self.for_one.insert(id_and_option, value);
            }
        }
        for id in with_unknown_option.iter().take(MAX_UNKNOWN_KEYS) {
            for option in options() {
                reader.known.push(format!("rmq.listeners.{id}.{option}"));
            }
        }
    }

    pub(crate) fn for_all(&self, option: &str) -> Option<OptionValue> {
        self.for_all.get(&key::fold(option)).cloned()
    }

    pub(crate) fn for_one(&self, id: &str, option: &str) -> Option<OptionValue> {
        self.for_one.get(&(fold_id(id), key::fold(option))).cloned()
    }

    /// What names none of `ids`: in files and code, which are mistakes, or else in variables, which
    /// may be meant for another program.
    pub(crate) fn unknown_ids(&self, ids: &[&str], in_variables: bool) -> Vec<String> {
        let is_unknown = |id: &str| ids.iter().all(|known| fold_id(known) != id);
        let unknown = self
            .ids
            .iter()
            .filter(|((id, kind), _)| *kind == in_variables && is_unknown(id));
        let explain = |((id, _), origin): (&(String, bool), &String)| {
            let remedy = match key::nearest(id, ids) {
                Some(nearest) => format!("the nearest is {nearest}"),
                None => "no listener is registered".to_owned(),
            };
            format!("{}: no listener has this id; {remedy}", Printable(origin))
        };
        unknown.map(explain).collect()
    }
}

fn options() -> impl Iterator<Item = &'static str> {
    FOR_ALL.split(' ').chain(ONLY_FOR_ONE.split(' '))
}

/// Splits `<id>.<option>`, where the id may have dots, and steps down past the option.
fn split(member: Member<'_>) -> Option<(&[Segment], &'static str, Member<'_>)> {
    (1..member.rest.len()).find_map(|length| {
        options().find_map(|option| {
            let below = member.skip(length).enter(&key::parse(option))?;
            let is_value = below.rest.iter().all(|s| s.position().is_some());
            is_value.then_some((&member.rest[..length], option, below))
        })
    })
}

/// An id may hold punctuation that a variable's name cannot.
fn fold_id(id: &str) -> String {
    let mut folded = key::fold(id);
    folded.retain(char::is_alphanumeric);
    folded
}
