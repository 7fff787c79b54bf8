//! Reads the framework's keys, collecting problems and remembering what was read.
//!
//! What is left unread at the end is a misspelling if it is under `rmq`, and is named
//! as ignored if it is Spring's.

use std::collections::{BTreeSet, HashSet};

use crate::config::entry::{Entry, Value};
use crate::config::error::{ConfigError, printable};
use crate::config::section::{Member, Section};
use crate::config::{key, placeholder};

/// Suggestions take time, and nobody reads further than this.
pub(super) const MAX_UNKNOWN_KEYS: usize = 50;

/// A value and where it came from.
#[derive(Clone)]
pub(super) struct Setting<T> {
    pub(super) value: T,
    pub(super) origin: String,
    pub(super) layer: usize,
}

impl<T> Setting<T> {
    pub(super) fn with<U>(&self, value: U) -> Setting<U> {
        Setting {
            value,
            origin: self.origin.clone(),
            layer: self.layer,
        }
    }
}

/// The setting from the later layer; within one layer, ours.
pub(super) fn latest<T>(
    ours: Option<Setting<T>>,
    spring: Option<Setting<T>>,
) -> Option<Setting<T>> {
    let both = [spring, ours].into_iter().flatten();
    both.max_by_key(|setting| setting.layer)
}

pub(super) struct Reader<'r, 'a> {
    root: &'r Section<'a>,
    /// Keys that were asked for, to suggest in place of an unknown one.
    known: Vec<String>,
    /// Ids of the entries that were read.
    read: HashSet<usize>,
    problems: Vec<String>,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub(super) fn new(root: &'r Section<'a>) -> Self {
        Reader {
            root,
            known: Vec::new(),
            read: HashSet::new(),
            problems: Vec::new(),
        }
    }

    /// The section at `key`, whose entries do not count as read yet.
    pub(super) fn peek(&self, key: &str) -> Section<'a> {
        self.root.at(key)
    }

    /// Accepts whatever is at and below `key` without looking at it.
    pub(super) fn skip(&mut self, key: &str) {
        let section = self.ask(key);
        self.read.extend(section.members.iter().map(|m| m.entry.id));
    }

    /// Puts one of Spring's keys back, to be named as ignored.
    pub(super) fn ignore(&mut self, key: &str) {
        for member in self.peek(key).members {
            self.read.remove(&member.entry.id);
        }
    }

    pub(super) fn refuse(&mut self, origin: &str, problem: &str) {
        self.problems.push(format!("{origin}: {problem}"));
    }

    /// A value parsed from its trimmed text.
    pub(super) fn get<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<Setting<T>> {
        let section = self.ask(key);
        let text = self.take(&section)?;
        match parse(text.value.trim()) {
            Ok(value) => Some(text.with(value)),
            Err(problem) => {
                self.refuse(&text.origin, &problem);
                None
            }
        }
    }

    /// Trimmed text, unless it is empty.
    pub(super) fn text(&mut self, key: &str) -> Option<Setting<String>> {
        let text = self.get(key, |text| Ok(text.to_owned()));
        text.filter(|text| !text.value.is_empty())
    }

    /// Text exactly as it was written.
    pub(super) fn secret(&mut self, key: &str) -> Option<Setting<String>> {
        let section = self.ask(key);
        // Unquoted, YAML reads `[abc]` and `{abc}` as collections and `#abc` as a comment.
        if section.has_children() || (!section.members.is_empty() && !section.is_set()) {
            self.skip(key);
            self.refuse(&section.origin(), "is not text; put the value in quotes");
            return None;
        }
        self.take(&section)
    }

    /// The text of a section, with placeholders filled in and a list joined.
    pub(super) fn take(&mut self, section: &Section) -> Option<Setting<String>> {
        let section = &section.value_only();
        self.read.extend(section.members.iter().map(|m| m.entry.id));
        let last = section.members.last()?.entry;
        if last.value == Value::Empty {
            return None;
        }
        match placeholder::joined(self.root, section) {
            Ok(value) => Some(Setting {
                value: value?,
                origin: printable(&section.origin()),
                layer: last.layer,
            }),
            Err(problem) => {
                self.problems.push(problem);
                None
            }
        }
    }

    /// Offers `key` as a suggestion for unknown keys.
    pub(super) fn suggest(&mut self, key: String) {
        self.known.push(key);
    }

    fn ask(&mut self, key: &str) -> Section<'a> {
        self.suggest(key.to_owned());
        self.peek(key)
    }

    /// The members at and below `key` that nothing has read.
    pub(super) fn unread(&self, key: &str) -> Vec<Member<'a>> {
        let mut members = self.peek(key).members;
        members.retain(|m| !self.read.contains(&m.entry.id));
        members
    }

    /// Spring's keys that were left unread, or every problem found.
    pub(super) fn finish(mut self) -> Result<Vec<String>, ConfigError> {
        let ours = self.unread("rmq").into_iter().map(|m| (m.entry, true));
        let springs = self.unread("spring").into_iter().map(|m| (m.entry, false));
        let written = ours.chain(springs).filter(|(e, _)| !e.is_variable());
        let mistakes = written.filter_map(|(entry, is_ours)| self.explain(entry, is_ours));
        let mistakes: Vec<_> = mistakes.take(MAX_UNKNOWN_KEYS).collect();
        self.problems.extend(mistakes);

        let mut ignored = BTreeSet::new();
        for key in ["spring.rabbitmq", "spring.config.import"] {
            let unread = self.unread(key).into_iter();
            let set = unread.filter(|m| m.entry.value != Value::Empty);
            ignored.extend(set.map(|m| printable(&m.entry.key())));
        }
        ConfigError::check(&self.problems)?;
        Ok(ignored.into_iter().collect())
    }

    /// What is wrong with an entry that nothing has read, if anything.
    fn explain(&self, entry: &Entry, is_ours: bool) -> Option<String> {
        let origin = entry.origin();
        let prefix = format!("{}.", key::fold(&entry.key()));
        let mut known = self.known.iter();
        match known.find(|known| key::fold(known).starts_with(&prefix)) {
            // A heading whose keys are all commented out.
            Some(_) if entry.value.text().is_empty() => None,
            // In YAML, a lone `host:mq` without its space is the value of the section above it.
            Some(example) => Some(format!(
                "{origin}: is a section, not a value; set a key in it, such as {example}, \
                 and in YAML put a space after the colon"
            )),
            None if is_ours => {
                let ours = self.known.iter().filter(|known| known.starts_with("rmq."));
                let nearest = key::nearest(&entry.key(), ours)?;
                Some(format!("{origin}: unknown key; the nearest is {nearest}"))
            }
            None => None,
        }
    }
}
