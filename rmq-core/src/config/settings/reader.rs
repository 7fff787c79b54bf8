//! Reads the framework's keys, collecting problems and remembering what was read.
//!
//! What is left unread at the end is a misspelling if it is under `rmq`, and is named
//! as ignored if it is Spring's.

use std::collections::{BTreeSet, HashSet};

use figment::value::Tag;

use crate::config::error::ConfigError;
use crate::config::key;
use crate::config::layer::{Entry, Kind};
use crate::config::placeholder::Expansion;
use crate::config::section::{Member, Section};
use crate::support::text::Printable;

/// Suggestions take time, and nobody reads further than this.
pub(super) const MAX_UNKNOWN_KEYS: usize = 50;

/// A value and where it came from.
#[derive(Clone)]
pub(super) struct Setting<T> {
    pub(super) value: T,
    pub(super) origin: String,
    pub(super) layer: Option<Tag>,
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
    [spring, ours]
        .into_iter()
        .flatten()
        .max_by_key(|setting| setting.layer)
}

pub(in crate::config) struct Reader<'r, 'a> {
    pub(super) root: &'r Section<'a>,
    /// The further broker whose settings are read.
    pub(super) broker: Option<String>,
    /// Keys that were asked for, to suggest in place of an unknown one.
    pub(super) known: Vec<String>,
    /// Ids of the entries that were read.
    read: HashSet<usize>,
    problems: Vec<String>,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub(in crate::config) fn new(root: &'r Section<'a>) -> Self {
        let (known, read, problems) = Default::default();
        Reader {
            root,
            broker: None,
            known,
            read,
            problems,
        }
    }

    /// Accepts whatever is at and below `key` without looking at it.
    pub(super) fn skip(&mut self, key: &str) {
        let section = self.ask(key);
        self.read.extend(section.members.iter().map(|m| m.id));
    }

    /// Puts back what is at and below `key`, as not read.
    pub(super) fn ignore(&mut self, key: &str) {
        for member in self.root.at(key).members {
            self.read.remove(&member.id);
        }
    }

    pub(super) fn refuse(&mut self, origin: &str, problem: &str) {
        self.problems.push(format!("{origin}: {problem}"));
    }

    /// A value parsed from its trimmed text. As in Spring, one of its keys that is empty is unset.
    pub(super) fn get<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<Setting<T>> {
        let section = self.ask(key);
        let text = self.take(&section)?;
        let trimmed =
            Some(text.value.trim()).filter(|t| !t.is_empty() || key.starts_with("rmq"))?;
        let value = parse(trimmed).inspect_err(|problem| self.refuse(&text.origin, problem));
        Some(text.with(value.ok()?))
    }

    /// Trimmed text, unless it is empty.
    pub(super) fn text(&mut self, key: &str) -> Option<Setting<String>> {
        let text = self.get(key, |text| {
            match text.strip_prefix('@').and_then(|t| t.strip_suffix('@')) {
                Some(name) if !name.contains('@') => {
                    Err(format!("Maven's placeholder {text} was not filled in"))
                }
                _ => Ok(text.to_owned()),
            }
        });
        text.filter(|text| !text.value.is_empty())
    }

    /// Text exactly as it was written.
    pub(super) fn secret(&mut self, key: &str) -> Option<Setting<String>> {
        let section = self.ask(key);
        let (origin, layer) = (section.origin(), section.value().layer());
        // Unquoted, YAML reads `[abc]` and `{abc}` as collections and `#abc` as a comment.
        if section.has_children() || section.value().any(|m| m.entry.kind == Kind::Comment) {
            self.skip(key);
            self.refuse(&origin, "is not text; put the value in quotes");
            return None;
        }
        let value = self
            .take(&section)
            .map(|text| text.value)
            .unwrap_or_default();
        layer.is_some().then_some(Setting {
            value,
            origin,
            layer,
        })
    }

    /// The text of a section, with placeholders filled in and a list joined.
    pub(super) fn take(&mut self, section: &Section) -> Option<Setting<String>> {
        let own = section
            .members
            .iter()
            .filter(|m| m.rest.is_empty() || m.position().is_some() && !m.entry.is_variable());
        let value = section.value();
        self.read.extend(own.chain(&value.members).map(|m| m.id));
        let text = Expansion::new(self.root).value(value.is_set().then_some(&value)?);
        Some(Setting {
            value: text.map_err(|problem| self.problems.push(problem)).ok()??,
            origin: Printable(&value.origin()).to_string(),
            layer: value.layer(),
        })
    }

    fn ask(&mut self, key: &str) -> Section<'a> {
        self.known.push(key.to_owned());
        self.root.at(key)
    }

    /// The members at and below `key` that nothing has read.
    pub(super) fn unread(&self, key: &str) -> impl Iterator<Item = Member<'a>> {
        self.root
            .at(key)
            .members
            .into_iter()
            .filter(|m| !self.read.contains(&m.id))
    }

    /// Warnings, or every problem found.
    pub(in crate::config) fn finish(self) -> Result<Vec<String>, ConfigError> {
        let unread = self
            .unread("rmq")
            .chain(self.unread("spring"))
            .map(|m| m.entry);
        let (variables, written): (Vec<_>, Vec<_>) = unread.partition(|entry| entry.is_variable());
        let mistakes = written
            .iter()
            .filter_map(|entry| self.explain(entry))
            .take(MAX_UNKNOWN_KEYS);
        let problems: Vec<_> = self.problems.iter().cloned().chain(mistakes).collect();
        if !problems.is_empty() {
            return Err(ConfigError::new(&problems));
        }
        let mut warnings: Vec<_> = variables
            .iter()
            .filter_map(|entry| self.near_miss(entry))
            .collect();
        let ignored = self
            .unread("spring.rabbitmq")
            .filter(|m| !m.entry.is_null());
        let ignored =
            Vec::from_iter(BTreeSet::from_iter(ignored.map(|m| m.entry.key()))).join(", ");
        warnings.extend(
            (!ignored.is_empty()).then(|| format!("these keys have no meaning here: {ignored}")),
        );
        Ok(warnings)
    }

    fn ours(&self) -> impl Iterator<Item = &String> {
        self.known.iter().filter(|known| known.starts_with("rmq."))
    }

    /// What is wrong with an entry that nothing has read, if anything.
    fn explain(&self, entry: &Entry) -> Option<String> {
        let (origin, prefix) = (entry.origin(), format!("{}.", key::fold(&entry.key())));
        match self
            .known
            .iter()
            .find(|known| key::fold(known).starts_with(&prefix))
        {
            // A heading whose keys are all commented out.
            Some(_) if entry.text.is_empty() => None,
            // In YAML, a lone `host:mq` without its space is the value of the section above it.
            Some(example) => Some(format!(
                "{origin}: is a section, not a value; set a key in it, such as {example}, \
                 and in YAML put a space after the colon"
            )),
            None if entry.path[0].folded != "rmq" => None,
            None => Some(format!(
                "{origin}: unknown key; the nearest is {}",
                key::nearest(&entry.key(), self.ours())?
            )),
        }
    }

    /// Other programs have `RMQ_*` variables too, so only one that is nearly ours is named.
    fn near_miss(&self, entry: &Entry) -> Option<String> {
        let name = key::squash(&entry.path);
        let name = name.strip_prefix("rmq").filter(|name| name.len() > 2)?;
        let is_file = name
            .strip_suffix("file")
            .is_some_and(|stem| !stem.starts_with("tls"));
        let scored = self.ours().filter(|_| !is_file).map(|known| {
            let squashed = key::squash(&key::parse(known)[1..]);
            let is_part = squashed.ends_with(name)
                || squashed.starts_with(name)
                || name == format!("{squashed}file");
            let is_short = name == "vhost" && squashed == "virtualhost";
            (
                if is_part || is_short {
                    1
                } else {
                    strsim::osa_distance(name, &squashed)
                },
                known,
            )
        });
        let (_, nearest) = scored
            .min_by_key(|(distance, _)| *distance)
            .filter(|(distance, _)| *distance <= name.len().min(8) / 3)?;
        let nearest = nearest.replace(['.', '-'], "_").to_uppercase();
        Some(format!(
            "{} has no meaning here; the nearest is {nearest}",
            entry.key()
        ))
    }
}
