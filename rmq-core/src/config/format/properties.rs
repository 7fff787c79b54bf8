//! Reads Java properties as UTF-8.
//!
//! As in Spring Boot, a line of `#---` starts another document.

use java_properties::{LineContent, PropertiesIter};

use super::{Budget, Pair};
use crate::config::entry::Value;
use crate::config::key;

pub(super) fn parse(text: &str) -> Result<Vec<Vec<Pair>>, String> {
    // The parser assumes Latin-1 unless it sees a byte order mark, and it drops a last
    // line that is continued into nothing.
    let marked = format!("\u{feff}{text}\n");
    let lines: Vec<&str> = text.lines().collect();
    let is_separator = |number: usize| {
        let line = lines.get(number - 1).map(|line| line.trim_end());
        matches!(line, Some("#---" | "!---"))
    };

    let mut budget = Budget::default();
    let (mut documents, mut document) = (Vec::new(), Vec::new());
    for line in PropertiesIter::new(marked.as_bytes()) {
        let line = line.map_err(|error| {
            let number = error.line_number().unwrap_or(1);
            format!("line {number}: a \\u escape is not a character; write a backslash as \\\\")
        })?;
        let number = line.line_number();
        match line.consume_content() {
            LineContent::KVPair(name, value) => {
                let pair = budget.pair(key::parse(&name), Value::Plain(value));
                document.push(pair.map_err(|problem| format!("line {number}: {problem}"))?);
            }
            LineContent::Comment(_) if is_separator(number) => {
                documents.push(std::mem::take(&mut document));
            }
            LineContent::Comment(_) => {}
        }
    }
    documents.push(document);
    Ok(documents)
}
