//! Listener options: `rmq.listener.*` for all, `rmq.listeners.<id>.*` for one.
//!
//! Values stay text here, since the listener parses them as it does its attribute's.

use std::collections::{BTreeMap, BTreeSet};

use super::reader::{MAX_UNKNOWN_KEYS, Reader, latest};
use super::spring_listener;
use crate::config::error::printable;
use crate::config::key::{self, Segment};
use crate::config::section::{Member, Section};

const FOR_ALL: [&str; 9] = [
    "breaker",
    "concurrency",
    "prefetch",
    "retry",
    "timeout",
    "queue-type",
    "auto-start",
    "declare",
    "batch-wait",
];
const ONLY_FOR_ONE: [&str; 14] = [
    "queue",
    "exchange",
    "exchange-type",
    "key",
    "max-priority",
    "delivery-limit",
    "ttl",
    "ordered",
    "ordered-by",
    "dedupe-by",
    "on-exhausted",
    "rate",
    "batch",
    "send-to",
];

#[derive(Clone, Debug)]
pub(crate) struct OptionValue {
    /// With placeholders filled in, and a list joined with `", "`.
    pub(crate) value: String,
    /// Such as `rmq.listener.prefetch in application.yml`.
    pub(crate) origin: String,
}

/// Options by their folded names, and listeners by their folded ids.
#[derive(Default)]
pub(in crate::config) struct Listeners {
    for_all: BTreeMap<String, OptionValue>,
    for_one: BTreeMap<(String, String), OptionValue>,
    /// Where each id was written. Variables are left out, as they may be meant for another program.
    written_ids: BTreeMap<String, String>,
}

impl Listeners {
    pub(super) fn read(reader: &mut Reader) -> Listeners {
        let mut listeners = Listeners::default();
        let mut spring = spring_listener::read(reader);
        for option in FOR_ALL {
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
        let all = reader.peek("rmq.listeners");
        let mut sections = BTreeMap::<_, Section>::new();
        let mut with_unknown_option = BTreeSet::new();
        for member in all.members.iter().copied() {
            let Some((id, option, member)) = split(member) else {
                with_unknown_option.insert(match member.rest {
                    [] => "<id>".to_owned(),
                    [id] => id.name.clone(),
                    [id @ .., _] => key::join(id),
                });
                continue;
            };
            let (written, folded) = (key::join(id), fold_id(&key::squash(id)));
            if !member.entry.is_variable() {
                let origin = member.entry.origin_of(&format!("rmq.listeners.{written}"));
                self.written_ids.insert(folded.clone(), origin);
            }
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
                reader.suggest(format!("rmq.listeners.{id}.{option}"));
            }
        }
    }

    pub(in crate::config) fn for_all(&self, option: &str) -> Option<OptionValue> {
        self.for_all.get(&key::fold(option)).cloned()
    }

    pub(in crate::config) fn for_one(&self, id: &str, option: &str) -> Option<OptionValue> {
        self.for_one.get(&(fold_id(id), key::fold(option))).cloned()
    }

    pub(in crate::config) fn unknown_ids(&self, ids: &[&str]) -> Vec<String> {
        let known: Vec<_> = ids.iter().map(|id| fold_id(id)).collect();
        let explain = |(id, origin): (&String, &String)| {
            let remedy = match key::nearest(id, ids) {
                Some(nearest) => format!("the nearest is {nearest}"),
                None => "no listener is registered".to_owned(),
            };
            printable(&format!("{origin}: no listener has this id; {remedy}"))
        };
        let unknown = self
            .written_ids
            .iter()
            .filter(|(id, _)| !known.contains(id));
        unknown.map(explain).collect()
    }
}

fn options() -> impl Iterator<Item = &'static str> {
    FOR_ALL.into_iter().chain(ONLY_FOR_ONE)
}

/// Splits `<id>.<option>`, where the id may have dots, and steps down past the option.
fn split(member: Member<'_>) -> Option<(&[Segment], &'static str, Member<'_>)> {
    (1..member.rest.len()).find_map(|length| {
        options().find_map(|option| {
            let below = member.skip(length).enter(&key::fold(option))?;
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
