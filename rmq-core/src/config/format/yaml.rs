//! Flattens YAML, with its documents, aliases and `<<` merges.
//!
//! It reads the parser's events, in which `007` is still the text that was written.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Budget, MAX_DEPTH, Pair, check_key, empty_list};
use crate::config::entry::Value;
use crate::config::key::{self, Segment};

const QUOTE_IT: &str = "put a value that starts with a symbol in quotes";

pub(super) fn parse(text: &str) -> Result<Vec<Vec<Pair>>, String> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        line: 1,
        anchors: HashMap::new(),
        budget: Budget::default(),
    };
    let documents = reader.documents();
    documents.map_err(|problem| format!("line {}: {problem}", reader.line))
}

struct Reader<'t> {
    parser: Parser<'t, StrInput<'t>>,
    line: usize,
    /// What each anchor stands for, with keys relative to it.
    anchors: HashMap<usize, Vec<Pair>>,
    budget: Budget,
}

impl<'t> Reader<'t> {
    fn next(&mut self) -> Result<Event<'t>, String> {
        match self.parser.next_event() {
            None => Ok(Event::StreamEnd),
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                Err(match error.info() {
                    // The parser's message quotes the character.
                    info if info.starts_with("unexpected character") => {
                        format!("unexpected character; {QUOTE_IT}")
                    }
                    info if info.contains("anchor") => format!("{info}; {QUOTE_IT}"),
                    info => info.to_owned(),
                })
            }
        }
    }

    fn documents(&mut self) -> Result<Vec<Vec<Pair>>, String> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(documents),
                Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
                Event::Scalar(text, style, ..) if scalar(&text, style) == Value::Empty => {}
                event @ Event::MappingStart(..) => {
                    let mut pairs = self.node(event, &[], 0)?;
                    pairs.retain(|(path, _)| !path.is_empty());
                    documents.push(pairs);
                }
                _ => return Err("expected `key: value`, with a space after the colon".to_owned()),
            }
        }
    }

    /// Reads the node that starts with `event`. `depth` is apart from `path`, as merges add no key.
    fn node(&mut self, event: Event, path: &[Segment], depth: usize) -> Result<Vec<Pair>, String> {
        check_key(path)?;
        if depth > MAX_DEPTH {
            return Err(format!("nested more than {MAX_DEPTH} levels deep"));
        }
        let (anchor, pairs) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let value = match tag.as_deref() {
                    // Unquoted, `!secret` and `&secret` are a tag and an anchor on nothing.
                    Some(tag) if !Tag::is_yaml_core_schema(tag) => return Err(unreadable(path)),
                    None if anchor != 0 && text.is_empty() && style == ScalarStyle::Plain => {
                        return Err(unreadable(path));
                    }
                    Some(tag) if tag.suffix == "str" => Value::Quoted(text.into_owned()),
                    _ => scalar(&text, style),
                };
                (anchor, vec![self.budget.pair(path.to_vec(), value)?])
            }
            Event::SequenceStart(anchor, _) => (anchor, self.sequence(path, depth)?),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(path, depth)?),
            Event::Alias(anchor) => (0, self.alias(anchor, path)?),
            _ => return Err("expected a value".to_owned()),
        };
        if anchor != 0 {
            let relative = |(full, value): &Pair| (full[path.len()..].to_vec(), value.clone());
            let relative = pairs.iter().map(relative).collect();
            self.anchors.insert(anchor, relative);
        }
        Ok(pairs)
    }

    fn alias(&mut self, anchor: usize, path: &[Segment]) -> Result<Vec<Pair>, String> {
        let pairs = self.anchors.get(&anchor);
        let pairs = pairs.ok_or("an alias refers to the node that it is in")?;
        let copy = |(rest, value): &Pair| self.budget.pair([path, rest].concat(), value.clone());
        pairs.iter().map(copy).collect()
    }

    fn sequence(&mut self, path: &[Segment], depth: usize) -> Result<Vec<Pair>, String> {
        let mut pairs = Vec::new();
        for index in 0.. {
            let event = self.next()?;
            if event == Event::SequenceEnd {
                break;
            }
            let path = [path, &[Segment::index(index)]].concat();
            pairs.extend(self.node(event, &path, depth + 1)?);
        }
        if pairs.is_empty() {
            pairs.push(self.budget.pair(path.to_vec(), empty_list())?);
        }
        Ok(pairs)
    }

    fn mapping(&mut self, path: &[Segment], depth: usize) -> Result<Vec<Pair>, String> {
        let (mut pairs, mut merges, mut lines) = (Vec::new(), Vec::new(), HashMap::new());
        loop {
            let name = match self.next()? {
                Event::MappingEnd => break,
                Event::Scalar(name, ..) => name,
                _ => return Err(format!("a key must be plain text; {QUOTE_IT}")),
            };
            if name == "<<" {
                merges.extend(self.merges(path, depth)?);
                continue;
            }
            let path = [path, &key::parse_nested(&name)].concat();
            if let Some(first) = lines.insert(name, self.line) {
                let key = key::join(&path);
                return Err(format!("{key} is already on line {first}; write it once"));
            }
            let event = self.next()?;
            pairs.extend(self.node(event, &path, depth + 1)?);
        }

        // A mapping's own keys win over merged ones, and an earlier merge over a later one.
        let own_key = |(full, _): &Pair| {
            let rest = &full[path.len()..];
            rest.first().map(|first| key::squash(&rest[..first.span]))
        };
        let mut taken: HashSet<_> = pairs.iter().filter_map(own_key).collect();
        for mut merged in merges {
            merged.retain(|pair| own_key(pair).is_some_and(|key| !taken.contains(&key)));
            taken.extend(merged.iter().filter_map(own_key));
            pairs.extend(merged);
        }
        if pairs.is_empty() {
            pairs.push(self.budget.pair(path.to_vec(), Value::Empty)?);
        }
        Ok(pairs)
    }

    /// Reads what follows `<<`: a mapping, or a list of them.
    fn merges(&mut self, path: &[Segment], depth: usize) -> Result<Vec<Vec<Pair>>, String> {
        let event = self.next()?;
        if !matches!(event, Event::SequenceStart(..)) {
            return Ok(vec![self.node(event, path, depth + 1)?]);
        }
        let mut merges = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(merges),
                event => merges.push(self.node(event, path, depth + 1)?),
            }
        }
    }
}

fn scalar(text: &str, style: ScalarStyle) -> Value {
    match (style, text) {
        (ScalarStyle::Plain, "" | "~" | "null" | "Null" | "NULL") => Value::Empty,
        (ScalarStyle::Plain, _) => Value::Plain(text.to_owned()),
        _ => Value::Quoted(text.to_owned()),
    }
}

fn unreadable(path: &[Segment]) -> String {
    format!("{} starts with `!` or `&`; {QUOTE_IT}", key::join(path))
}
