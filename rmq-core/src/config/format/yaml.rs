//! YAML with its documents, aliases and `<<` merges, as leniently as Spring reads it.
//!
//! It reads the parser's events, in which `007` is still the text that was written.

use std::collections::HashMap;

use figment::value::{Dict, Value};
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Span, Tag};

use crate::config::layer::{Kind, MAX_DEPTH, MAX_VALUES};

const QUOTE_IT: &str = "put a value that starts with a symbol in quotes";
const MAX_EXPANDED_BYTES: usize = 4 << 20;
/// Each mend reads the text again. This is the most that they may read together.
const MAX_MENDING_BYTES: usize = 16 << 20;
/// Stands in for the first `@` of Maven's `@name@`, with which no YAML value may begin.
const MAVEN: &str = "\u{e000}";

pub(super) fn parse(text: &str) -> Result<Vec<Dict>, String> {
    let (mut text, mut read) = (text.to_owned(), 0);
    while let Some(error) = Parser::new_from_str(&text).find_map(Result::err) {
        read += text.len();
        if read > MAX_MENDING_BYTES || mend(&mut text, &error).is_none() {
            let problem = match error.info() {
                // The parser's message quotes the character.
                info if info.starts_with("unexpected character") => {
                    format!("unexpected character; {QUOTE_IT}")
                }
                info if info.contains("anchor") => format!("{info}; {QUOTE_IT}"),
                info => info.to_owned(),
            };
            return Err(format!("line {}: {problem}", error.marker().line()));
        }
    }
    let mut reader = Reader {
        events: Box::new(Parser::new_from_str(&text).map_while(Result::ok)),
        lines: text.lines().collect(),
        line: 1,
        anchors: HashMap::new(),
        size: (0, 0),
    };
    let documents = reader.documents();
    documents.map_err(|problem| format!("line {}: {problem}", reader.line))
}

/// Rewrites what Spring reads and YAML forbids: a value that Maven would have filled in, and a
/// line that goes on too far left inside brackets or quotes.
fn mend(text: &mut String, error: &ScanError) -> Option<()> {
    let start: usize = text
        .split_inclusive('\n')
        .take(error.marker().line() - 1)
        .map(str::len)
        .sum();
    let at = start + text[start..].char_indices().nth(error.marker().col())?.0;
    let (indent, (first, rest)) = (" ".repeat(4 * MAX_DEPTH), text[at..].split_at_checked(1)?);
    match error.info() {
        "invalid indentation" | "invalid indentation in flow construct" => {
            text.insert_str(start, &indent)
        }
        "invalid indentation in quoted scalar" => {
            let quoted = rest[..rest.find(first)?].to_owned();
            let indented = quoted
                .contains('\n')
                .then(|| quoted.replace('\n', &format!("\n{indent}")))?;
            text.replace_range(at + 1..at + 1 + quoted.len(), &indented);
        }
        _ => {
            let after = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "._-".contains(c));
            (first == "@" && after.starts_with('@')).then(|| text.replace_range(at..=at, MAVEN))?;
        }
    }
    Some(())
}

struct Reader<'t> {
    events: Box<dyn Iterator<Item = (Event<'t>, Span)> + 't>,
    lines: Vec<&'t str>,
    line: usize,
    anchors: HashMap<usize, (Value, (usize, usize))>,
    /// The values and bytes so far, so that aliases cannot blow a small file up.
    size: (usize, usize),
}

impl<'t> Reader<'t> {
    fn next(&mut self) -> Event<'t> {
        let (event, span) = self.events.next().unzip();
        self.line = span.map_or(self.line, |span| span.start.line());
        event.unwrap_or(Event::StreamEnd)
    }

    fn documents(&mut self) -> Result<Vec<Dict>, String> {
        let mut documents = Vec::new();
        loop {
            match self.next() {
                Event::StreamEnd => return Ok(documents),
                Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
                Event::Scalar(text, ..) if is_null(&text) => {}
                event @ Event::MappingStart(..) => {
                    documents.extend(self.node(event, 0)?.into_dict())
                }
                _ => return Err("expected `key: value`, with a space after the colon".to_owned()),
            }
        }
    }

    /// Reads the node that starts with `event`.
    fn node(&mut self, event: Event, depth: usize) -> Result<Value, String> {
        let before = self.size;
        let (anchor, value, (values, bytes)) = match event {
            _ if depth > MAX_DEPTH => {
                return Err(format!("nested more than {MAX_DEPTH} levels deep"));
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = style == ScalarStyle::Plain;
                // Unquoted, `!secret` and `&secret` are a tag and an anchor on nothing.
                let is_lone_anchor = anchor != 0 && is_plain && text.is_empty();
                if tag
                    .as_deref()
                    .map_or(is_lone_anchor, |tag| !Tag::is_yaml_core_schema(tag))
                {
                    return Err(format!("a value starts with `!` or `&`; {QUOTE_IT}"));
                }
                let is_plain = is_plain && tag.is_none_or(|tag| tag.suffix != "str");
                (anchor, self.scalar(&text, is_plain), (1, text.len()))
            }
            Event::SequenceStart(anchor, _) => {
                let mut items = Vec::new();
                while let Some(event) = Some(self.next()).filter(|e| *e != Event::SequenceEnd) {
                    items.push(self.node(event, depth + 1)?);
                }
                let is_empty = items.is_empty();
                (anchor, items.into(), (is_empty.into(), 0))
            }
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth)?.into(), (1, 0)),
            Event::Alias(anchor) => {
                let (value, size) = self
                    .anchors
                    .get(&anchor)
                    .ok_or("an alias refers to the node that it is in")?;
                (0, value.clone(), *size)
            }
            _ => return Err("expected a value".to_owned()),
        };
        self.size = (self.size.0 + values, self.size.1 + bytes);
        if self.size.0 > 2 * MAX_VALUES || self.size.1 > MAX_EXPANDED_BYTES {
            return Err(format!(
                "more than {MAX_VALUES} values, or 4 MiB, with aliases expanded"
            ));
        } else if anchor != 0 {
            let size = (self.size.0 - before.0, self.size.1 - before.1);
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn scalar(&self, text: &str, is_plain: bool) -> Value {
        let line = self
            .lines
            .get(self.line - 1)
            .and_then(|line| line.split_once(": #"));
        match text
            .strip_prefix(MAVEN)
            .and_then(|rest| rest.split_once('@'))
        {
            _ if !is_plain => Kind::Quoted.of(text),
            Some(_) => Kind::Flawed.of(&format!(
                "Maven's placeholder was not filled in; or else {QUOTE_IT}"
            )),
            None if !is_null(text) => Kind::Plain.of(text),
            None if line.is_some_and(|(_, rest)| !rest.starts_with(' ')) => Kind::Comment.of(""),
            None => Kind::Null.of(""),
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Dict, String> {
        let (mut section, mut lines) = (Dict::new(), HashMap::new());
        loop {
            let (name, line) = match self.next() {
                Event::MappingEnd => return Ok(section),
                Event::Scalar(name, ..) => (name.into_owned(), self.line),
                _ => return Err(format!("a key must be plain text; {QUOTE_IT}")),
            };
            if let Some(first) = lines.insert(name.clone(), line).filter(|_| name != "<<") {
                return Err(format!("{name} is already on line {first}; write it once"));
            }
            self.size.1 += name.len();
            let event = self.next();
            let value = self.node(event, depth + 1)?;
            if name != "<<" {
                section.insert(name, value);
                continue;
            }
            // A mapping's own keys win over merged ones, and an earlier merge over a later one.
            let merges = value.clone().into_array().unwrap_or(vec![value]);
            for (name, value) in merges.into_iter().filter_map(Value::into_dict).flatten() {
                section.entry(name).or_insert(value);
            }
        }
    }
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}
