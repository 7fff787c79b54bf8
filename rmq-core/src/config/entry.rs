//! One key with its value, as a source wrote it.
//!
//! Nothing here implements `Debug`: a value may be a secret.

use std::sync::Arc;

use super::key::{self, Segment};

#[derive(Clone, PartialEq)]
pub(super) enum Value {
    /// Text that may be meant as a number or a boolean.
    Plain(String),
    /// Text that is certainly meant as text.
    Quoted(String),
    /// YAML's null, or a section with nothing in it.
    Empty,
}

impl Value {
    pub(super) fn text(&self) -> &str {
        match self {
            Value::Plain(text) | Value::Quoted(text) => text,
            Value::Empty => "",
        }
    }
}

#[derive(Clone)]
pub(super) enum Source {
    /// A file, or a variable that holds a whole document.
    Document(Arc<str>),
    Variable(String),
    Code,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) path: Vec<Segment>,
    pub(super) value: Value,
    pub(super) source: Source,
    /// Later layers win. Set when the layers are merged, as is `id`.
    pub(super) layer: usize,
    /// The position among all entries.
    pub(super) id: usize,
}

impl Entry {
    pub(super) fn new(path: Vec<Segment>, value: Value, source: Source) -> Entry {
        Entry {
            path,
            value,
            source,
            layer: 0,
            id: 0,
        }
    }

    pub(super) fn is_variable(&self) -> bool {
        matches!(self.source, Source::Variable(_))
    }

    /// The key as it was written.
    pub(super) fn key(&self) -> String {
        if let Source::Variable(name) = &self.source {
            return name.clone();
        }
        // With a space missing, YAML takes all of `password:secret` for the key.
        let key = key::join(&self.path);
        match key.split_once([':', '=']) {
            Some((name, _)) => format!("{name}…"),
            None => key,
        }
    }

    /// Key and source, for messages: `rmq.url in application.yml`.
    pub(super) fn origin(&self) -> String {
        self.origin_of(&self.key())
    }

    /// The same for a section or list that this entry is part of.
    pub(super) fn origin_of(&self, key: &str) -> String {
        match &self.source {
            Source::Document(name) => format!("{key} in {name}"),
            Source::Variable(name) => format!("{name} in the environment"),
            Source::Code => format!("{key} set in code"),
        }
    }
}
