//! Finds the sources of a configuration and puts them in order.
//!
//! Lowest first: the program's defaults, the main files, the files of each active profile, the
//! environment, code.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::entry::{Entry, Source, Value};
use super::error::ConfigError;
use super::format::Format;
use super::profiles::{self, Document};
use super::{key, layers};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Where a configuration comes from.
pub(crate) struct Sources {
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
    /// What the program sets below all files, with dotted keys.
    pub defaults: Vec<(String, String)>,
    /// The code layer, with dotted keys.
    pub overrides: Vec<(String, String)>,
    /// When set, this is the URL, and every connection key in every layer is left unread.
    pub broker_url: Option<String>,
}

impl Sources {
    pub(crate) fn of_process() -> Sources {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        let env = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        Sources {
            dir: PathBuf::from("."),
            env: env.collect(),
            defaults: Vec::new(),
            overrides: Vec::new(),
            broker_url: None,
        }
    }

    /// The entries that are in force.
    pub(super) fn read(&self) -> Result<Vec<Entry>, ConfigError> {
        let (below_files, above_files) = ([from_code(&self.defaults)], self.above_files()?);
        let mut documents = self.documents(None)?;

        let always = documents.iter().filter(|d| d.is_unconditional());
        let so_far = layers::merge(
            below_files
                .iter()
                .chain(always.map(|d| &d.entries))
                .chain(&above_files),
        )?;
        let active = profiles::active(&so_far)?;
        for profile in &active {
            documents.extend(self.documents(Some(profile))?);
        }

        let in_force = documents.iter().filter(|d| d.applies_to(&active));
        Ok(layers::merge(
            below_files
                .iter()
                .chain(in_force.map(|d| &d.entries))
                .chain(&above_files),
        )?)
    }

    fn above_files(&self) -> Result<Vec<Vec<Entry>>, String> {
        let variables = self.env.iter().map(|(name, value)| {
            let source = Source::Variable(name.clone());
            Entry::new(key::words(name), Value::Plain(value.clone()), source)
        });
        let mut layers = vec![variables.collect()];
        if let Some(json) = self.variable("SPRING_APPLICATION_JSON") {
            layers.extend(Format::Yaml.parse("SPRING_APPLICATION_JSON", json)?);
        }
        layers.push(from_code(&self.overrides));
        Ok(layers)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.env.iter().rfind(|(other, _)| other == name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// The documents in the main files, or in those of one profile.
    fn documents(&self, profile: Option<&str>) -> Result<Vec<Document>, ConfigError> {
        let (mut documents, mut problems) = (Vec::new(), Vec::new());
        for (path, format) in self.files(profile)? {
            match self.read_file(&path, format) {
                Ok(found) => documents.extend(found),
                Err(problem) => problems.push(problem),
            }
        }
        ConfigError::check(&problems)?;
        Ok(documents)
    }

    /// The files to look for, relative to `dir`.
    fn files(&self, profile: Option<&str>) -> Result<Vec<(PathBuf, Format)>, String> {
        let chosen = self.variable("RMQ_CONFIG").map(Path::new);
        if let (Some(path), None) = (chosen, profile) {
            return Ok(vec![(path.to_owned(), self.format_of_chosen(path)?)]);
        }
        let stem = chosen.map_or("application".into(), |path| path.with_extension(""));
        let suffix = profile.map(|name| format!("-{name}")).unwrap_or_default();
        let file = |(extension, format)| {
            let mut name = stem.clone().into_os_string();
            name.push(format!("{suffix}.{extension}"));
            (name.into(), format)
        };
        Ok(Format::EXTENSIONS.map(file).into())
    }

    fn format_of_chosen(&self, path: &Path) -> Result<Format, String> {
        let problem = |what| format!("RMQ_CONFIG names {}, which {what}", path.display());
        if !self.dir.join(path).exists() {
            return Err(problem("does not exist"));
        }
        let extension = path.extension().unwrap_or_default();
        let mut formats = Format::EXTENSIONS.into_iter();
        let found = formats.find(|(known, _)| extension.eq_ignore_ascii_case(known));
        let (_, format) =
            found.ok_or_else(|| problem("does not end in .toml, .yml, .yaml or .properties"))?;
        Ok(format)
    }

    fn read_file(&self, path: &Path, format: Format) -> Result<Vec<Document>, String> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        let read = File::open(self.dir.join(path))
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        match read {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => return Err(format!("{name}: cannot be read: {error}")),
            Ok(size) if size as u64 > MAX_FILE_BYTES => {
                return Err(format!("{name}: larger than the limit of 1 MiB"));
            }
            Ok(_) => {}
        }
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|b| *b == b'\n').count();
            format!("{name}: line {line}: not UTF-8; save the file as UTF-8")
        })?;
        let documents = format.parse(&name, text)?;
        documents.into_iter().map(Document::new).collect()
    }
}

fn from_code(pairs: &[(String, String)]) -> Vec<Entry> {
    let entry = |(name, value): &(String, String)| {
        Entry::new(key::parse(name), Value::Plain(value.clone()), Source::Code)
    };
    pairs.iter().map(entry).collect()
}
