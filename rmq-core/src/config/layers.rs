//! Lays sources over each other, with figment.
//!
//! A layer offers its entries by slot: a key in its folded spelling, cut at the first list
//! index. So a later layer replaces a key however it spells it, and a list as a whole.

use std::collections::{BTreeMap, HashMap};

use figment::Figment;
use figment::providers::Serialized;

use super::entry::{Entry, Value};
use super::key::{self, Segment};
use super::section::Member;

/// The entries that no later layer replaces, in the order of their layers.
pub(super) fn merge<'a>(
    layers: impl IntoIterator<Item = &'a Vec<Entry>>,
) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    for (layer, written) in layers.into_iter().enumerate() {
        for entry in written {
            entries.push(Entry {
                layer,
                id: entries.len(),
                ..entry.clone()
            });
        }
    }

    let written = WrittenKeys::of(&entries);
    let mut figment = Figment::new();
    for layer in entries.chunk_by(|a, b| a.layer == b.layer) {
        let mut slots = BTreeMap::<String, Vec<usize>>::new();
        for entry in layer {
            for slot in written.slots_of(entry) {
                slots.entry(slot).or_default().push(entry.id);
            }
        }
        figment = figment.merge(Serialized::defaults(slots));
    }

    let slots: HashMap<String, Vec<usize>> = figment.extract().map_err(|e| e.to_string())?;
    let winners = slots.values().flatten();
    let mut merged: BTreeMap<_, _> = winners.map(|id| (*id, entries[*id].clone())).collect();

    // A variable cannot spell a map's key, so the key that it replaces stays, without its value.
    for (slot, entry) in written.0.values().flatten() {
        if slots[slot].iter().any(|id| entries[*id].is_variable()) {
            let spelling = Entry {
                path: up_to_index(entry).to_vec(),
                value: Value::Empty,
                ..Entry::clone(entry)
            };
            merged.insert(entry.id, spelling);
        }
    }
    Ok(merged.into_values().collect())
}

/// The keys in files and code, found by their squashed names, for variables to replace.
struct WrittenKeys<'a>(HashMap<String, BTreeMap<String, &'a Entry>>);

impl<'a> WrittenKeys<'a> {
    fn of(entries: &'a [Entry]) -> Self {
        let mut keys = HashMap::<_, BTreeMap<_, _>>::new();
        for entry in entries.iter().filter(|entry| !entry.is_variable()) {
            let path = up_to_index(entry);
            let namesakes = keys.entry(key::squash(path)).or_default();
            namesakes.insert(slot(path), entry);
        }
        WrittenKeys(keys)
    }

    fn slots_of(&self, entry: &Entry) -> Vec<String> {
        if !entry.is_variable() {
            return vec![slot(up_to_index(entry))];
        }
        let variable = Member {
            entry,
            rest: &entry.path,
        };
        let replaces = |written: &Entry| {
            let path = up_to_index(written);
            let is_list = path.len() < written.path.len();
            let below = variable.enter_path(path);
            below.is_some_and(|m| m.rest.is_empty() || (is_list && m.position().is_some()))
        };
        let slots: Vec<_> = (1..=entry.path.len())
            .filter_map(|words| self.0.get(&key::squash(&entry.path[..words])))
            .flatten()
            .filter(|(_, written)| replaces(written))
            .map(|(slot, _)| slot.clone())
            .collect();
        if slots.is_empty() {
            // No written key has a slot like this, so nothing replaces it.
            vec![format!("${}", entry.id)]
        } else {
            slots
        }
    }
}

fn up_to_index(entry: &Entry) -> &[Segment] {
    let names = entry.path.iter().take_while(|s| !s.is_index).count();
    &entry.path[..names]
}

fn slot(path: &[Segment]) -> String {
    path.iter().flat_map(|s| [".", &*s.folded]).collect()
}
