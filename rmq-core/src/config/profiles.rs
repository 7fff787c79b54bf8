//! Profiles: which are active, and which documents of a file they switch on.
//!
//! A document's condition is Spring's `spring.config.activate.on-profile`.

use super::entry::Entry;
use super::placeholder;
use super::section::Section;

/// The names of the active profiles; the last wins.
pub(super) fn active(entries: &[Entry]) -> Result<Vec<String>, String> {
    let root = Section::root(entries);
    let mut chosen = vec![root.at("spring.profiles.active"), root.at("rmq.profile")];
    chosen.sort_by_key(|section| section.members.last().map(|m| m.entry.layer));
    chosen.insert(0, root.at("spring.profiles.default"));
    let mut active = vec!["default".to_owned()];
    for section in chosen.iter().rev() {
        let names = names(&root, section)?;
        if !names.is_empty() {
            active = names;
            break;
        }
    }
    let mut all = names(&root, &root.at("spring.profiles.include"))?;
    for name in active {
        let group = names(&root, &root.at(&format!("spring.profiles.group.{name}")))?;
        all.push(name);
        all.extend(group);
    }
    Ok(all)
}

fn names(root: &Section, section: &Section) -> Result<Vec<String>, String> {
    let text = placeholder::joined(root, section)?.unwrap_or_default();
    let names = text.split(',').map(str::trim).filter(|n| !n.is_empty());
    let names: Vec<_> = names.map(str::to_owned).collect();
    if names.iter().all(|name| is_name(name)) {
        Ok(names)
    } else {
        Err(format!(
            "{}: write profile names of letters, digits, `-`, `_` and `.`, separated by commas",
            section.origin()
        ))
    }
}

fn is_name(name: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || "-_.+@".contains(c);
    !name.is_empty() && name.chars().all(allowed)
}

/// One document of a file.
pub(super) struct Document {
    pub(super) entries: Vec<Entry>,
    /// Alternatives, in each of which every term must hold. None at all means always.
    condition: Vec<Vec<Term>>,
}

struct Term {
    profile: String,
    is_active: bool,
}

impl Document {
    pub(super) fn new(entries: Vec<Entry>) -> Result<Document, String> {
        let root = Section::root(&entries);
        let platform = root.at("spring.config.activate.on-cloud-platform");
        if platform.is_set() {
            let origin = platform.origin();
            return Err(format!("{origin}: not supported; use on-profile"));
        }
        let mut condition = Vec::new();
        // The second is how Spring Boot wrote it before 2.4.
        for key in ["spring.config.activate.on-profile", "spring.profiles"] {
            let section = root.at(key);
            let text = placeholder::joined(&root, &section)?.unwrap_or_default();
            for alternative in text.split([',', '|']).filter(|a| !a.trim().is_empty()) {
                let terms: Option<Vec<_>> = alternative.split('&').map(Term::parse).collect();
                condition.push(terms.ok_or_else(|| {
                    format!(
                        "{}: write profile names joined by `|`, `&` and `!`, without parentheses",
                        section.origin()
                    )
                })?);
            }
        }
        Ok(Document { entries, condition })
    }

    pub(super) fn is_unconditional(&self) -> bool {
        self.condition.is_empty()
    }

    pub(super) fn applies_to(&self, active: &[String]) -> bool {
        let holds = |term: &Term| active.contains(&term.profile) == term.is_active;
        self.is_unconditional() || self.condition.iter().any(|all| all.iter().all(holds))
    }
}

impl Term {
    fn parse(text: &str) -> Option<Term> {
        let negated = text.trim().strip_prefix('!');
        let profile = negated.unwrap_or(text).trim();
        is_name(profile).then(|| Term {
            profile: profile.to_owned(),
            is_active: negated.is_none(),
        })
    }
}
