//! The file formats. Each turns text into documents, in which values are still text.
//!
//! A parser's error is passed on without its excerpt of the source, which may hold a password.

mod yaml;

use figment::value::{Dict, Value};
use java_properties::{LineContent, PropertiesIter};
use toml::de::{DeTable, DeValue};

use super::layer::{Kind, Layer, MAX_VALUES};

const MAX_DOCUMENTS: usize = 100;

pub(super) type Format = fn(&str) -> Result<Vec<Dict>, String>;

/// By extension, in the order in which files of one name are laid over each other.
pub(super) const FORMATS: [(&str, Format); 4] = [
    ("toml", toml),
    ("yaml", YAML),
    ("yml", YAML),
    ("properties", properties),
];
pub(super) const YAML: Format = yaml::parse;

/// The documents in `text`, which messages will call `name`.
pub(super) fn parse(format: Format, name: &str, text: &str) -> Result<Vec<Layer>, String> {
    fn count(value: &Value) -> usize {
        match value {
            Value::Dict(_, section) => section.values().map(count).sum(),
            Value::Array(_, items) => items.iter().map(count).sum(),
            _ => 1,
        }
    }
    let documents = format(text.trim_start_matches('\u{feff}'));
    let mut documents = documents.map_err(|problem| format!("{name}: {problem}"))?;
    documents.retain(|document| !document.is_empty());
    let values: usize = documents.iter().flat_map(Dict::values).map(count).sum();
    if documents.len() > MAX_DOCUMENTS || values > MAX_VALUES {
        return Err(format!(
            "{name}: more than {MAX_DOCUMENTS} documents, or {MAX_VALUES} values"
        ));
    }
    Ok(documents
        .into_iter()
        .map(|data| Layer::document(name, data))
        .collect())
}

/// As in Spring Boot, a line of `#---` starts another document.
fn properties(text: &str) -> Result<Vec<Dict>, String> {
    // The parser assumes Latin-1 unless it sees a byte order mark, and it drops a last
    // line that is continued into nothing.
    let marked = format!("\u{feff}{text}\n");
    let lines: Vec<&str> = text.lines().map(str::trim_end).collect();
    let (mut documents, mut document) = (Vec::new(), Dict::new());
    for line in PropertiesIter::new(marked.as_bytes()) {
        let line = line.map_err(|error| {
            let number = error.line_number().unwrap_or(1);
            format!("line {number}: a \\u escape is not a character; write a backslash as \\\\")
        })?;
        let separates = matches!(lines.get(line.line_number() - 1), Some(&"#---" | &"!---"));
        match line.consume_content() {
            LineContent::KVPair(name, text) => drop(document.insert(name, Kind::Plain.of(&text))),
            _ if separates => documents.push(std::mem::take(&mut document)),
            _ => {}
        }
    }
    documents.push(document);
    Ok(documents)
}

/// In the parser's own tree, a number is still the text that was written.
fn toml(text: &str) -> Result<Vec<Dict>, String> {
    fn section(table: &DeTable) -> Dict {
        table
            .iter()
            .map(|(name, v)| (name.to_string(), value(v.get_ref())))
            .collect()
    }
    fn value(written: &DeValue) -> Value {
        match written {
            DeValue::String(text) => Kind::Quoted.of(text),
            DeValue::Datetime(time) => Kind::Quoted.of(&time.to_string()),
            DeValue::Integer(number) => Kind::Plain.of(&number.to_string()),
            DeValue::Float(number) => Kind::Plain.of(&number.to_string()),
            DeValue::Boolean(flag) => Kind::Plain.of(&flag.to_string()),
            DeValue::Table(table) => section(table).into(),
            DeValue::Array(items) => {
                Vec::from_iter(items.iter().map(|v| value(v.get_ref()))).into()
            }
        }
    }
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|b| *b == b'\n').count();
        format!("line {line}: {}", error.message())
    })?;
    Ok(vec![section(table.get_ref())])
}
