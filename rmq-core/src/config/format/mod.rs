//! The file formats. Each turns text into documents of flat keys with unconverted values.
//!
//! A parser's error is passed on without its excerpt of the source, which may hold a password.

mod properties;
mod toml;
mod yaml;

use super::entry::{Entry, Source, Value};
use super::key::Segment;

const MAX_DEPTH: usize = 32;
const MAX_KEY_BYTES: usize = 1_024;
const MAX_VALUES: usize = 10_000;
const MAX_EXPANDED_BYTES: usize = 4 << 20;
const MAX_DOCUMENTS: usize = 100;

type Pair = (Vec<Segment>, Value);

#[derive(Clone, Copy)]
pub(super) enum Format {
    Toml,
    Yaml,
    Properties,
}

impl Format {
    /// File extensions, in the order in which files of one name are laid over each other.
    pub(super) const EXTENSIONS: [(&str, Format); 4] = [
        ("toml", Format::Toml),
        ("yml", Format::Yaml),
        ("yaml", Format::Yaml),
        ("properties", Format::Properties),
    ];

    /// The documents in `text`, which messages will call `name`.
    pub(super) fn parse(self, name: &str, text: &str) -> Result<Vec<Vec<Entry>>, String> {
        let text = text.trim_start_matches('\u{feff}');
        let documents = match self {
            Format::Toml => toml::parse(text).map(|document| vec![document]),
            Format::Yaml => yaml::parse(text),
            Format::Properties => properties::parse(text),
        };
        let mut documents = documents.map_err(|problem| format!("{name}: {problem}"))?;
        documents.retain(|document| !document.is_empty());
        if documents.len() > MAX_DOCUMENTS {
            return Err(format!("{name}: more than {MAX_DOCUMENTS} documents"));
        }
        let source = Source::Document(name.into());
        let entry = |(path, value)| Entry::new(path, value, source.clone());
        let entries = |document: Vec<Pair>| document.into_iter().map(entry).collect();
        Ok(documents.into_iter().map(entries).collect())
    }
}

/// Counts what one file amounts to, so that aliases cannot blow a small file up.
#[derive(Default)]
struct Budget {
    values: usize,
    bytes: usize,
}

impl Budget {
    fn pair(&mut self, path: Vec<Segment>, value: Value) -> Result<Pair, String> {
        check_key(&path)?;
        self.values += 1;
        self.bytes += value.text().len();
        if self.values > MAX_VALUES {
            Err(format!("more than {MAX_VALUES} values"))
        } else if self.bytes > MAX_EXPANDED_BYTES {
            Err("more than 4 MiB of values once aliases are expanded".to_owned())
        } else {
            Ok((path, value))
        }
    }
}

fn check_key(path: &[Segment]) -> Result<(), String> {
    if path.len() > MAX_DEPTH {
        Err(format!("nested more than {MAX_DEPTH} levels deep"))
    } else if path.iter().map(|s| s.name.len()).sum::<usize>() > MAX_KEY_BYTES {
        Err(format!("a key is longer than {MAX_KEY_BYTES} bytes"))
    } else {
        Ok(())
    }
}

/// An empty list is written as the empty text, which is also how a variable writes it.
fn empty_list() -> Value {
    Value::Plain(String::new())
}
