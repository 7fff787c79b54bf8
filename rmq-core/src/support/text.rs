//! Turns errors and foreign text into something safe to log or to put in a header.

use std::any::Any;
use std::error::Error;
use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Any error that can cross tasks.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// Of an error, a log line or a caller gets this many bytes.
pub(crate) const LONGEST_ERROR: usize = 2048;

/// Shows text with its control characters escaped, so it cannot forge a log line or drive a
/// terminal.
pub(crate) struct Printable<'a>(pub(crate) &'a str);

impl Printable<'_> {
    pub(crate) fn escapes(c: char) -> bool {
        c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if Self::escapes(c) {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

pub(crate) fn with_sources<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    const LONGEST_CHAIN: usize = 32;
    std::iter::successors(Some(error), |&e| e.source()).take(LONGEST_CHAIN)
}

/// An error and its sources on one line, without the sources that it already quotes.
pub(crate) fn error_chain(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in with_sources(error).skip(1) {
        let source = source.to_string();
        let is_quoted = text.starts_with(&source) || text.ends_with(&source);
        if !is_quoted && !text.contains(&format!(": {source}")) {
            text = format!("{text}: {source}");
        }
    }
    text
}

/// A text that quotes its source.
#[derive(Debug)]
pub(crate) struct Caused(pub(crate) String, pub(crate) BoxError);

impl Caused {
    pub(crate) fn by(what: impl fmt::Display, source: BoxError) -> Self {
        Self(format!("{what}: {}", error_chain(&*source)), source)
    }
}

impl fmt::Display for Caused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Caused {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.1)
    }
}

/// What a caught panic said.
pub(crate) fn panic_text(panic: Box<dyn Any + Send>) -> String {
    let literal = panic.downcast_ref::<&str>().copied();
    match literal.or_else(|| panic.downcast_ref::<String>().map(String::as_str)) {
        Some(text) => format!("panicked: {text}"),
        None => {
            // A value of any other type could panic again as it is dropped.
            std::mem::forget(panic);
            "panicked: (no message)".into()
        }
    }
}

/// Runs users' code, and gives what it said if it panics.
pub(crate) fn unless_panic<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(panic_text)
}

/// At most `max` bytes of `text`, ending in `...` if any were cut.
pub(crate) fn shorten(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    format!(
        "{}...",
        &text[..text.floor_char_boundary(max.saturating_sub(3))]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_letters_are_not() {
        assert_eq!(
            Printable("a\n\u{1b}[2J 주문").to_string(),
            "a\\n\\u{1b}[2J 주문"
        );
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shorten("주문주문", 10), "주문...");
        assert_eq!(shorten("주문", 6), "주문");
    }
}
