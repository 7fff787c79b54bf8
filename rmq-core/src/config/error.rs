//! What is wrong with a configuration.
//!
//! A problem names a key and its source but never a value, since any value may be a secret.

use std::fmt;

/// Every problem found in a configuration, each with its key, its source and a remedy.
#[derive(Clone, Debug)]
pub struct ConfigError {
    problems: Vec<String>,
}

impl ConfigError {
    /// `Ok` if there are no problems.
    pub(super) fn check(problems: &[String]) -> Result<(), ConfigError> {
        if problems.is_empty() {
            return Ok(());
        }
        let problems = problems.iter().map(|problem| printable(problem)).collect();
        Err(ConfigError { problems })
    }

    pub(crate) fn problems(&self) -> &[String] {
        &self.problems
    }
}

impl From<String> for ConfigError {
    fn from(problem: String) -> Self {
        ConfigError {
            problems: vec![printable(&problem)],
        }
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

/// Escapes control characters, which a key or a file name could carry to the terminal.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
