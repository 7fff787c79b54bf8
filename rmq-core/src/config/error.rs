//! What is wrong with a configuration.
//!
//! A problem names a key and its source but never a value, since any value may be a secret.

use std::fmt;

use crate::support::text::Printable;

/// Every problem found in a configuration, each with its key, its source and a remedy.
#[derive(Clone, Debug)]
pub struct ConfigError(Vec<String>);

impl ConfigError {
    pub(super) fn new(problems: &[String]) -> Self {
        Self(
            problems
                .iter()
                .map(|text| Printable(text).to_string())
                .collect(),
        )
    }

    pub(crate) fn problems(&self) -> &[String] {
        &self.0
    }
}

impl From<String> for ConfigError {
    fn from(problem: String) -> Self {
        Self::new(&[problem])
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problems() {
            [problem] => f.write_str(problem),
            problems => {
                write!(f, "{} problems in the configuration:", problems.len())?;
                problems.iter().try_for_each(|p| write!(f, "\n  - {p}"))
            }
        }
    }
}

impl std::error::Error for ConfigError {}
