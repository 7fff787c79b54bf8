//! Fills in `${key}` and `${key:default}`.

use std::env;

use uuid::Uuid;

use super::layer::{Kind, MAX_DEPTH};
use super::section::{Member, Section};

const MAX_PLACEHOLDERS: usize = 1_000;
/// How the keys end whose values may hold a password.
const SECRETS: [&str; 5] = ["password", "secret", "token", "url", "addresses"];
const MAX_BYTES: usize = 1 << 20;

/// The filling of one value.
pub(super) struct Expansion<'r, 'a> {
    root: &'r Section<'a>,
    /// What `${random.*}` is made from.
    pub(super) random: fn() -> Uuid,
    placeholders: usize,
    /// The entries being filled in. One does not find itself, so `port: ${PORT:80}` is no circle.
    open: Vec<usize>,
    /// What looks like a placeholder may be part of a password.
    is_secret: bool,
}

impl<'r, 'a> Expansion<'r, 'a> {
    pub(super) fn new(root: &'r Section<'a>) -> Self {
        Expansion {
            root,
            random: Uuid::new_v4,
            placeholders: 0,
            open: Vec::new(),
            is_secret: false,
        }
    }

    /// The value of a section; a list's items are joined with `", "`.
    pub(super) fn value(&mut self, section: &Section) -> Result<Option<String>, String> {
        let key = section.key.to_lowercase();
        self.is_secret = SECRETS.iter().any(|word| key.ends_with(word));
        let mut filled: Option<String> = None;
        for member in leaves(section)? {
            let text = self.entry(member, 0);
            let text = text.map_err(|problem| format!("{}: {problem}", member.entry.origin()))?;
            filled = Some(filled.map_or(text.clone(), |before| before + ", " + &text));
        }
        Ok(filled)
    }

    pub(super) fn entry(&mut self, member: Member, depth: usize) -> Result<String, String> {
        self.open.push(member.id);
        let filled = match (member.entry.kind, member.entry.text.clone()) {
            (Kind::Flawed, flaw) if depth > 0 => Err(format!("{}: {flaw}", member.entry.origin())),
            (Kind::Flawed, flaw) => Err(flaw),
            (Kind::Verbatim, text) => Ok(text),
            (_, text) => self.text(&text, depth),
        };
        self.open.pop();
        filled
    }

    pub(super) fn text(&mut self, mut text: &str, depth: usize) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                filled.extend([before, "${"]);
                text = after;
            } else if let Some((inside, after)) = split_outside_braces(after, '}') {
                filled.extend([before, &self.placeholder(inside, depth + 1)?]);
                within_limit(&filled)?;
                text = after;
            } else {
                break;
            }
        }
        Ok(filled + text)
    }

    fn placeholder(&mut self, inside: &str, depth: usize) -> Result<String, String> {
        self.placeholders += 1;
        if depth > MAX_DEPTH {
            return Err(format!(
                "placeholders refer to each other in a circle, or over {MAX_DEPTH} deep"
            ));
        } else if self.placeholders > MAX_PLACEHOLDERS {
            return Err(format!(
                "more than {MAX_PLACEHOLDERS} placeholders in one value"
            ));
        }
        let (key, default) = split_outside_braces(inside, ':').unzip();
        let key = self.text(key.unwrap_or(inside), depth)?;
        let mut section = self.root.at(&key);
        section
            .members
            .retain(|member| Some(&member.id) != self.open.last());
        let found = leaves(&section)?;
        let Some(first) = found.first().map(|member| member.entry) else {
            return match self.built_in(&key) {
                Some(value) => Ok(value),
                None => self.text(default.ok_or_else(|| self.unset(&key))?, depth),
            };
        };
        // Spring looks for other spellings only of a key in kebab case.
        let is_exact =
            !self.open.is_empty() && key.contains(|c: char| c == '_' || c.is_uppercase());
        let has_other = default.is_some() || section.any(|member| member.entry.key() == key);
        if is_exact && has_other && !first.is_variable() && !first.key().starts_with(&key) {
            let origin = first.origin();
            return Err(format!(
                "Spring would not take ${{{key}}} for {origin}; spell the two alike"
            ));
        }
        let mut filled = String::new();
        for (position, member) in found.into_iter().enumerate() {
            filled.extend([
                if position > 0 { ", " } else { "" },
                &self.entry(member, depth)?,
            ]);
            within_limit(&filled)?;
        }
        Ok(filled)
    }

    fn unset(&self, key: &str) -> String {
        let is_variable = |c: char| matches!(c, 'A'..='Z' | '0'..='9' | '_');
        let is_key = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '.' | '-');
        let is_name = key.chars().all(is_variable) || key.contains('.') && key.chars().all(is_key);
        match self.is_secret && !is_name {
            true => r"a placeholder in it is not set; set it, or write \${ if it is none".into(),
            false => {
                format!("${{{key}}} is not set; set it, or give a default as in ${{{key}:value}}")
            }
        }
    }

    /// What Spring has from the JVM.
    fn built_in(&self, key: &str) -> Option<String> {
        let Some(kind) = key.strip_prefix("random.") else {
            let path = match key {
                "user.home" => env::home_dir(),
                "user.dir" => env::current_dir().ok(),
                _ => None,
            };
            return Some(path?.display().to_string());
        };
        let random = (self.random)();
        let (high, low) = random.as_u64_pair();
        let number = high ^ low;
        Some(match (kind, kind.split_once(['(', '['])) {
            ("uuid", _) => random.to_string(),
            ("int", _) => (number as i32).to_string(),
            ("long", _) => (number as i64).to_string(),
            (_, Some(("int" | "long", range))) => {
                let range = range.trim_end_matches([')', ']']);
                let (least, end) = range.split_once(',').unwrap_or(("0", range));
                let [least, end] = [least, end].map(|bound| bound.trim().parse::<i64>().ok());
                let width = u64::try_from(end?.checked_sub(least?)?).ok()?;
                (least? + number.checked_rem(width)? as i64).to_string()
            }
            _ => random.simple().to_string(),
        })
    }
}

/// The one entry at a key, or those of the list there.
fn leaves<'a>(section: &Section<'a>) -> Result<Vec<Member<'a>>, String> {
    let Some(items) = section.items()? else {
        return Ok(Vec::from_iter(section.leaf()?));
    };
    let not_plain = || format!("{}: expected a list of plain values", section.origin());
    items
        .iter()
        .map(|item| item.leaf()?.ok_or_else(not_plain))
        .collect()
}

fn within_limit(filled: &str) -> Result<(), &'static str> {
    let problem = "placeholders make the value larger than 1 MiB";
    (filled.len() <= MAX_BYTES).then_some(()).ok_or(problem)
}

/// Splits at the first `separator` that is not inside a pair of braces.
fn split_outside_braces(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut open = 0_usize;
    text.split_once(|c| {
        let splits = c == separator && open == 0;
        open = (open + usize::from(c == '{')).saturating_sub((c == '}').into());
        splits
    })
}
