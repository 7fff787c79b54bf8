//! Serde's errors, reworded to name the key and to leave the value out.
//!
//! The innermost section that an error passes through gives it its place.

use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::config::key;
use crate::config::section::Section;

#[derive(Debug)]
pub(super) enum Error {
    /// A complete message, with key and source.
    Placed(String),
    /// Our own words, which hold no value.
    Reason(String),
    /// The words of the type being read, which may quote the value.
    Custom(String),
    MissingField(&'static str),
}

impl Error {
    pub(super) fn not_set(key: &str) -> Error {
        let variable = key.replace(['.', '-', '['], "_").replace(']', "");
        Error::Placed(format!(
            "{key} is not set; add it to the configuration file, or set {}",
            variable.to_uppercase()
        ))
    }

    /// Places the error in `section`, whose values after placeholders are `values`.
    pub(super) fn place(self, section: &Section, values: impl Iterator<Item = String>) -> Error {
        let reason = match self {
            Error::Placed(_) => return self,
            Error::MissingField(name) => {
                let missing = Error::not_set(&section.child(name, Vec::new()).key);
                return match section.has_children() {
                    true => Error::Placed(format!("{}: {missing}", section.origin())),
                    false => missing,
                };
            }
            Error::Reason(reason) => reason,
            Error::Custom(reason) => values.fold(reason, |reason, value| {
                let escaped = value.trim().escape_debug().to_string();
                hide(&hide(&reason, value.trim()), &escaped)
            }),
        };
        Error::Placed(format!("{}: {reason}", section.origin()))
    }
}

/// Blanks out `value` wherever it is not just part of a longer word.
fn hide(message: &str, value: &str) -> String {
    let (mut hidden, mut copied) = (String::new(), 0);
    for (at, _) in message.match_indices(value) {
        let (before, after) = (&message[..at], &message[at + value.len()..]);
        let in_word =
            before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        if !in_word && !value.is_empty() {
            hidden.extend([&message[copied..at], "…"]);
            copied = at + value.len();
        }
    }
    hidden + &message[copied..]
}

impl From<String> for Error {
    fn from(problem: String) -> Error {
        Error::Placed(problem)
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Error {
        Error::Custom(message.to_string())
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Error {
        Error::Reason(format!("expected {expected}"))
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Error {
        Error::Reason(format!("expected {expected}"))
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Error {
        Error::Reason(format!("expected one of {}", expected.join(", ")))
    }

    fn unknown_field(name: &str, expected: &'static [&'static str]) -> Error {
        Error::Reason(match key::nearest(name, expected) {
            Some(nearest) => format!("unknown key {name}; the nearest is {nearest}"),
            None => format!("unknown key {name}"),
        })
    }

    fn missing_field(name: &'static str) -> Error {
        Error::MissingField(name)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Placed(text) | Error::Reason(text) | Error::Custom(text) => f.write_str(text),
            Error::MissingField(name) => write!(f, "{name} is not set"),
        }
    }
}

impl std::error::Error for Error {}
