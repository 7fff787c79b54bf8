//! Fills in `${key}` and `${key:default}`.
//!
//! The value of an environment variable is taken as it is: the shell has had its turn,
//! and a generated password may contain anything.

use super::entry::Entry;
use super::section::Section;

const MAX_DEPTH: usize = 32;
const MAX_PLACEHOLDERS: usize = 1_000;
const MAX_BYTES: usize = 1 << 20;

/// Fills in the placeholders of a text that is not itself part of the configuration.
pub(super) fn expand(root: &Section, text: &str) -> Result<String, String> {
    Expansion::new(root).text(text, 0)
}

/// The value of an entry, filled in.
pub(super) fn value(root: &Section, entry: &Entry) -> Result<String, String> {
    let value = Expansion::new(root).entry(entry, 0);
    value.map_err(|problem| format!("{}: {problem}", entry.origin()))
}

/// The value of a section, filled in; a list's items are joined with `", "`.
pub(super) fn joined(root: &Section, section: &Section) -> Result<Option<String>, String> {
    let values = leaves(section)?.into_iter().map(|entry| value(root, entry));
    let values = values.collect::<Result<Vec<_>, _>>()?;
    Ok((!values.is_empty()).then(|| values.join(", ")))
}

/// The one entry at a key, or those of the list there.
fn leaves<'a>(section: &Section<'a>) -> Result<Vec<&'a Entry>, String> {
    let section = section.value_only();
    let Some(items) = section.items()? else {
        return Ok(Vec::from_iter(section.leaf()?));
    };
    let not_plain = || format!("{}: expected a list of plain values", section.origin());
    let leaf = |item: &Section<'a>| item.leaf()?.ok_or_else(not_plain);
    items.iter().map(leaf).collect()
}

struct Expansion<'r, 'a> {
    root: &'r Section<'a>,
    placeholders: usize,
    /// The entry being filled in. It does not find itself, so `port: ${PORT:80}` is no circle.
    current: Option<usize>,
}

impl<'r, 'a> Expansion<'r, 'a> {
    fn new(root: &'r Section<'a>) -> Self {
        Expansion {
            root,
            placeholders: 0,
            current: None,
        }
    }

    fn entry(&mut self, entry: &Entry, depth: usize) -> Result<String, String> {
        if entry.is_variable() {
            return Ok(entry.value.text().to_owned());
        }
        let outer = self.current.replace(entry.id);
        let filled = self.text(entry.value.text(), depth);
        self.current = outer;
        filled
    }

    fn text(&mut self, mut text: &str, depth: usize) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                filled.extend([before, "${"]);
                text = after;
                continue;
            }
            let Some((inside, after)) = split_outside_braces(after, '}') else {
                break;
            };
            filled.push_str(before);
            push_within_limit(&mut filled, &self.placeholder(inside, depth + 1)?)?;
            text = after;
        }
        Ok(filled + text)
    }

    fn placeholder(&mut self, inside: &str, depth: usize) -> Result<String, String> {
        self.placeholders += 1;
        if depth > MAX_DEPTH {
            return Err(format!(
                "placeholders refer to each other in a circle, or more than {MAX_DEPTH} deep"
            ));
        }
        if self.placeholders > MAX_PLACEHOLDERS {
            return Err(format!(
                "more than {MAX_PLACEHOLDERS} placeholders in one value"
            ));
        }
        let (key, default) = match split_outside_braces(inside, ':') {
            Some((key, default)) => (key, Some(default)),
            None => (inside, None),
        };
        let key = self.text(key, depth)?;
        let mut entries = leaves(&self.root.at(&key))?;
        entries.retain(|entry| Some(entry.id) != self.current);
        if entries.is_empty() {
            let default = default.ok_or_else(|| {
                format!("${{{key}}} is not set; set it, or give a default as in ${{{key}:value}}")
            })?;
            return self.text(default, depth);
        }
        let mut filled = String::new();
        for (position, entry) in entries.into_iter().enumerate() {
            if position > 0 {
                filled.push_str(", ");
            }
            push_within_limit(&mut filled, &self.entry(entry, depth)?)?;
        }
        Ok(filled)
    }
}

fn push_within_limit(filled: &mut String, more: &str) -> Result<(), String> {
    if filled.len() + more.len() > MAX_BYTES {
        return Err("placeholders make the value larger than 1 MiB".to_owned());
    }
    filled.push_str(more);
    Ok(())
}

/// Splits at the first `separator` that is not inside a pair of braces.
fn split_outside_braces(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut open = 0_usize;
    for (at, c) in text.char_indices() {
        match c {
            _ if c == separator && open == 0 => return Some((&text[..at], &text[at + 1..])),
            '{' => open += 1,
            '}' => open = open.saturating_sub(1),
            _ => {}
        }
    }
    None
}
