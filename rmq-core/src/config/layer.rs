//! One source as a figment provider, and the entries that figment makes of several.
//!
//! figment replaces values and lists, merges sections, and tags each value with its source. Values
//! are text until they are read. Nothing here implements `Debug`, as any may be a secret.

use figment::value::{Dict, Map, Tag, Value};
use figment::{Figment, Metadata, Profile, Provider};

use super::key::{self, Segment};

pub(super) const MAX_DEPTH: usize = 32;
pub(super) const MAX_VALUES: usize = 10_000;
const MAX_KEY_BYTES: usize = 1_024;
/// Follows a section's name, so that a section and a value of one name do not replace each other.
const SECTION: char = '\0';
/// The section that holds the environment.
const VARIABLES: &str = "\0";

/// How a text was written. In figment, this is its first character.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// It may be meant as a number or a boolean.
    Plain,
    Quoted,
    /// Plain, and it has no placeholders whatever it looks like.
    Verbatim,
    /// The text says why the value cannot be used. That matters only if it is read.
    Flawed,
    Null,
    /// YAML's null before a `#` that may have been meant as the value.
    Comment,
}

impl Kind {
    const ALL: [Kind; 6] = {
        use Kind::*;
        [Plain, Quoted, Verbatim, Flawed, Null, Comment]
    };

    pub(super) fn of(self, text: &str) -> Value {
        match text.contains(char::REPLACEMENT_CHARACTER) {
            true => Kind::Flawed.of("not UTF-8; save the file as UTF-8"),
            false => format!("{}{text}", self as u8).into(),
        }
    }
}

#[derive(Clone)]
pub(super) struct Layer(Metadata, Dict);

impl Layer {
    /// `origin` tells where a key of this source is, for messages.
    fn new(name: &str, origin: fn(&str, &str) -> String, data: Dict) -> Layer {
        let name = name.to_owned();
        let metadata = Metadata::named(name.clone());
        Layer(
            metadata.interpolater(move |_, keys| origin(&keys.concat(), &name)),
            apart(data),
        )
    }

    pub(super) fn document(name: &str, data: Dict) -> Layer {
        Layer::new(name, |key, name| format!("{key} in {name}"), data)
    }

    pub(super) fn variables(variables: Dict) -> Layer {
        Layer::document(
            "the environment",
            [(VARIABLES.into(), variables.into())].into(),
        )
    }

    pub(super) fn code(pairs: &[(String, String)]) -> Layer {
        let data = pairs
            .iter()
            .map(|(key, text)| (key.clone(), Kind::Plain.of(text)));
        Layer::new(
            "code",
            |key, _| format!("{key} set in code"),
            data.collect(),
        )
    }

    /// A user's own provider.
    pub(super) fn provided(provided: &Figment) -> Result<Layer, String> {
        fn as_text(value: &Value) -> Value {
            match value {
                Value::Dict(_, all) => {
                    Dict::from_iter(all.iter().map(|(k, v)| (k.clone(), as_text(v)))).into()
                }
                Value::Array(_, items) => Vec::from_iter(items.iter().map(as_text)).into(),
                Value::Empty(..) => Kind::Null.of(""),
                Value::String(_, text) => Kind::Verbatim.of(text),
                Value::Char(_, letter) => Kind::Verbatim.of(&letter.to_string()),
                other => Kind::Verbatim.of(&serde_json::to_string(other).unwrap_or_default()),
            }
        }
        let name = provided.metadata().next().map_or("", |source| &source.name);
        let data = provided
            .find_value("")
            .map_err(|error| format!("{name}: {}", error.kind))?;
        Ok(Layer::document(
            name,
            as_text(&data).into_dict().unwrap_or_default(),
        ))
    }
}

fn apart(section: Dict) -> Dict {
    let rename = |(name, value)| match value {
        Value::Dict(_, inner) if inner.is_empty() => (name, Kind::Null.of("")),
        Value::Dict(_, inner) => (format!("{name}{SECTION}"), apart(inner).into()),
        value => (name, value),
    };
    section.into_iter().map(rename).collect()
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        self.0.clone()
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.1.clone()))
    }
}

/// One key with its value.
pub(super) struct Entry {
    pub(super) path: Vec<Segment>,
    pub(super) kind: Kind,
    pub(super) text: String,
    /// The name of the variable, if it is one.
    pub(super) variable: Option<String>,
    /// A later source has a greater tag.
    pub(super) layer: Tag,
    source: Metadata,
}

impl Entry {
    pub(super) fn is_variable(&self) -> bool {
        self.variable.is_some()
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null | Kind::Comment)
    }

    /// The key as it was written.
    pub(super) fn key(&self) -> String {
        // With a space missing, YAML takes all of `password:secret` for the key.
        let key = self
            .variable
            .clone()
            .unwrap_or_else(|| key::join(&self.path));
        key.split_once([':', '='])
            .map_or(key.clone(), |(name, _)| format!("{name}…"))
    }

    /// Key and source, for messages: `rmq.url in application.yml`.
    pub(super) fn origin(&self) -> String {
        self.origin_of(&self.key())
    }

    /// The same for a section or list that this entry is part of.
    pub(super) fn origin_of(&self, key: &str) -> String {
        let key = self.variable.as_deref().unwrap_or(key);
        self.source.interpolate(&Profile::Default, &[key])
    }
}

/// The entries that no later layer replaces under the same spelling, earliest first.
pub(super) fn merge<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<Vec<Entry>, String> {
    let figment = layers.into_iter().fold(Figment::new(), Figment::merge);
    let root = figment.find_value("").map_err(|error| error.to_string())?;
    let (mut entries, mut open) = (Vec::new(), vec![(Vec::<Segment>::new(), None, &root)]);
    while let Some((path, variable, value)) = open.pop() {
        let source = figment
            .get_metadata(value.tag())
            .cloned()
            .unwrap_or_default();
        let bytes: usize = path.iter().map(|segment| segment.name.len()).sum();
        if variable.is_none() && (path.len() > MAX_DEPTH || bytes > MAX_KEY_BYTES) {
            let limits = format!("{MAX_DEPTH} levels, or {MAX_KEY_BYTES} bytes");
            return Err(format!("{}: a key is longer than {limits}", source.name));
        }
        let below = |more: Vec<Segment>| [&path[..], &more].concat();
        match value {
            Value::Dict(_, section) => {
                for (name, value) in section {
                    let name = name.strip_suffix(SECTION).unwrap_or(name);
                    match value.as_dict().filter(|_| name == VARIABLES) {
                        Some(all) => open.extend(
                            all.iter()
                                .map(|(name, v)| (key::words(name), Some(name.clone()), v)),
                        ),
                        None => open.push((below(key::parse_nested(name)), None, value)),
                    }
                }
            }
            Value::Array(_, items) if !items.is_empty() => {
                let item = |(index, item)| (below(vec![Segment::index(index)]), None, item);
                open.extend(items.iter().enumerate().map(item));
            }
            // An empty list is the empty text, which is also how a variable writes it.
            _ => {
                let (kind, text) = value.as_str().unwrap_or("0").split_at(1);
                let kind = Kind::ALL[usize::from(kind.as_bytes()[0] - b'0')];
                let (text, layer) = (text.to_owned(), value.tag());
                entries.push(Entry {
                    path,
                    kind,
                    text,
                    variable,
                    layer,
                    source,
                });
            }
        }
    }
    entries.sort_by_key(|entry| entry.layer);
    Ok(entries)
}
