//! Reads a section into a service's own serde type.
//!
//! The type decides what text means: `007` is that text for a `String` and 7 for a `u8`.

mod access;
mod children;
mod error;
mod node;

use std::cell::RefCell;
use std::collections::HashSet;

use serde::de::DeserializeOwned;

use super::section::Section;
use node::Node;

pub(super) fn read<T: DeserializeOwned>(root: &Section, key: &str) -> Result<T, String> {
    let binding = Binding {
        root,
        dotted_maps: RefCell::default(),
        strays: RefCell::default(),
    };
    loop {
        let learnt = binding.learnt();
        let mut section = root.at(key);
        let strays = binding.strays.borrow().clone();
        section.members.retain(|m| !strays.contains(&m.entry.id));
        let result = Node::new(&binding, section).read(std::marker::PhantomData);
        if binding.learnt() == learnt {
            return result.map_err(|error| error.to_string());
        }
    }
}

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
}

impl Binding<'_, '_> {
    fn learnt(&self) -> usize {
        self.dotted_maps.borrow().len() + self.strays.borrow().len()
    }
}

/// Spring's spellings of a boolean.
pub(super) fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}
