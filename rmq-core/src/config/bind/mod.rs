//! Reads a section into a service's own serde type.
//!
//! The type decides what text means: `007` is that text for a `String` and 7 for a `u8`. figment
//! would match only exact field names, so `node` finds each value, and hands it to figment to read.

mod children;
mod node;

use std::cell::RefCell;
use std::collections::HashSet;

use figment::error::{Actual, Error, Kind};
use serde::de::DeserializeOwned;

use super::key;
use super::placeholder::Expansion;
use super::section::Section;
use node::Node;

/// One call of [`read`].
///
/// Serde asks for a key before it tells what type the value has, and two decisions about
/// keys depend on that type. So a pass notes here what it got wrong, and is run again.
struct Binding<'r, 'a> {
    root: &'r Section<'a>,
    /// Map types that hold plain values, so that all of `order.created` is the key.
    dotted_maps: RefCell<HashSet<&'static str>>,
    /// Variables that only begin like a plain value's key, as `DB_PORT_5432_TCP` does.
    strays: RefCell<HashSet<usize>>,
    /// The section being read, which an error is about.
    place: RefCell<Section<'a>>,
}

pub(super) fn read<T: DeserializeOwned>(root: &Section, key: &str) -> Result<T, String> {
    let (dotted_maps, strays, place) =
        (RefCell::default(), RefCell::default(), root.clone().into());
    let binding = Binding {
        root,
        dotted_maps,
        strays,
        place,
    };
    let learnt = || binding.dotted_maps.borrow().len() + binding.strays.borrow().len();
    loop {
        let (before, mut section) = (learnt(), root.at(key));
        section
            .members
            .retain(|m| !binding.strays.borrow().contains(&m.id));
        let result = T::deserialize(Node::enter(&binding, section));
        if learnt() == before {
            return result.map_err(|error| explain(error.kind, root, &binding.place.borrow()));
        }
    }
}

/// A message that is complete, and holds no value.
fn complete(message: String) -> Error {
    Kind::Unsupported(Actual::Other(message)).into()
}

fn expected(what: impl ToString) -> Error {
    Kind::InvalidValue(Actual::Unit, what.to_string()).into()
}

fn not_set(key: &str) -> String {
    let variable = key
        .replace(['.', '-', '['], "_")
        .replace(']', "")
        .to_uppercase();
    format!("{key} is not set; add it to the configuration file, or set {variable}")
}

/// Rewords an error to name the key and to leave the value out.
fn explain(error: Kind, root: &Section, place: &Section) -> String {
    let reason = match error {
        Kind::Unsupported(Actual::Other(message)) => return message,
        Kind::MissingField(name) if !place.has_children() => return not_set(&place.at(&name).key),
        Kind::MissingField(name) => not_set(&place.at(&name).key),
        Kind::InvalidType(_, what) | Kind::InvalidValue(_, what) => format!("expected {what}"),
        Kind::UnknownVariant(_, names) => format!("expected one of {}", names.join(", ")),
        Kind::UnknownField(name, names) => match key::nearest(&name, names) {
            Some(nearest) => format!("unknown key {name}; the nearest is {nearest}"),
            None => format!("unknown key {name}"),
        },
        // The words of the type being read may quote the value, or one of its items.
        other => {
            let values = place
                .members
                .iter()
                .flat_map(|m| Expansion::new(root).entry(*m, 0));
            values.fold(other.to_string(), |reason, value| {
                let parts = [&*value].into_iter().chain(value.split(',')).map(str::trim);
                parts.fold(reason, |r, part| {
                    hide(&hide(&r, part), &part.escape_debug().to_string())
                })
            })
        }
    };
    format!("{}: {reason}", place.origin())
}

/// Blanks out `value` wherever it is not just part of a longer word.
fn hide(message: &str, value: &str) -> String {
    let (mut hidden, mut copied) = (String::new(), 0);
    for (at, _) in message.match_indices(value).filter(|_| !value.is_empty()) {
        let (before, after) = (&message[..at], &message[at + value.len()..]);
        if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
            hidden.extend([&message[copied..at], "…"]);
            copied = at + value.len();
        }
    }
    hidden + &message[copied..]
}
