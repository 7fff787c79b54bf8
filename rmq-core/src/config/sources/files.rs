//! The files that one of Spring's locations stands for, and reading them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use figment::value::{Dict, Value};

use crate::config::format::{self, FORMATS, Format};
use crate::config::layer::{Kind, Layer, MAX_DEPTH, MAX_VALUES};

const MAX_FILE_BYTES: usize = 1 << 20;

/// A file, or with no format a `configtree:`.
pub(super) struct Found {
    pub(super) path: PathBuf,
    /// The folder as its location wrote it, with any `*`. Its own imports start there.
    pub(super) folder: PathBuf,
    format: Option<Format>,
}

/// One location, such as `optional:file:./config/*/` or `local.env[.properties]`.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) written: String,
    pub(super) is_optional: bool,
    /// Such as `configserver`, where it is not one that rmq reads.
    pub(super) foreign: Option<String>,
    is_tree: bool,
    path: String,
}

impl Location {
    /// `beside` is the folder of the file that names it.
    pub(super) fn new(written: &str, beside: &Path) -> Location {
        let optional = written.trim().strip_prefix("optional:");
        let rest = optional.unwrap_or(written.trim());
        // One letter before a colon is a drive.
        let (prefix, path) = match rest.split_once(':').filter(|(prefix, _)| prefix.len() > 1) {
            Some((prefix @ "classpath", path)) => (prefix, path.trim_start_matches('/').into()),
            Some((prefix, path)) => (prefix, path.strip_prefix("//").unwrap_or(path).into()),
            None => ("file", beside.join(rest).display().to_string()),
        };
        Location {
            written: rest.into(),
            is_optional: optional.is_some(),
            foreign: (!["file", "classpath", "configtree"].contains(&prefix))
                .then(|| prefix.into()),
            is_tree: prefix == "configtree",
            path,
        }
    }

    /// What is there, lowest first: in a folder, the files with these names. `None` is that the
    /// location itself is missing.
    pub(super) fn find(
        &self,
        dir: &Path,
        names: &[String],
        suffix: &str,
    ) -> Result<Option<Vec<Found>>, String> {
        let (folder, file) = self
            .path
            .split_at(self.path.rfind(['/', '\\']).map_or(0, |at| at + 1));
        let mut folders = match folder.strip_suffix("*/") {
            Some(parent) => {
                Vec::from_iter(listing(&dir.join(parent)).map(|name| Path::new(parent).join(name)))
            }
            None if self.path.contains('*') => {
                return Err("may have `*` only as its last folder".into());
            }
            None => vec![folder.into()],
        };
        folders.retain(|folder| dir.join(".").join(folder).is_dir());
        let (file, hint) = file
            .strip_suffix(']')
            .and_then(|f| f.rsplit_once("[."))
            .map_or((file, None), |(f, h)| (f, Some(h)));
        let (stem, extension) = file.rsplit_once('.').unwrap_or((file, ""));
        let format = FORMATS
            .iter()
            .find(|(known, _)| hint.unwrap_or(extension).eq_ignore_ascii_case(known));
        let files = match (file, format) {
            _ if self.is_tree && !suffix.is_empty() => Vec::new(),
            _ if self.is_tree => vec![(file.to_owned(), None)],
            ("", _) => Vec::from_iter(names.iter().flat_map(|name| {
                FORMATS.map(|(extension, format)| {
                    (format!("{name}{suffix}.{extension}"), Some(format))
                })
            })),
            (_, Some((_, format))) if hint.is_some() => {
                vec![(format!("{file}{suffix}"), Some(*format))]
            }
            (_, Some((_, format))) => vec![(format!("{stem}{suffix}.{extension}"), Some(*format))],
            (_, None) if self.is_optional => Vec::new(),
            (_, None) => return Err("does not end in /, .toml, .yml, .yaml or .properties".into()),
        };
        let in_each = files.iter().flat_map(|(name, format)| {
            folders.iter().map(move |each| Found {
                path: each.join(name),
                folder: folder.into(),
                format: *format,
            })
        });
        let found: Vec<_> = in_each
            .filter(|found| dir.join(&found.path).exists())
            .collect();
        Ok((!found.is_empty() || file.is_empty() && !folders.is_empty()).then_some(found))
    }
}

impl Found {
    pub(super) fn read(&self, dir: &Path) -> Result<Vec<Layer>, String> {
        let name = self
            .path
            .strip_prefix(".")
            .unwrap_or(&self.path)
            .display()
            .to_string();
        let Some(format) = self.format else {
            let tree = tree(&dir.join(&self.path), 0, &mut 0);
            let limits = || format!("{name}: more than {MAX_VALUES} files, or {MAX_DEPTH} levels");
            return Ok(vec![Layer::document(&name, tree.ok_or_else(limits)?)]);
        };
        let text = read(&dir.join(&self.path))
            .map_err(|error| format!("{name}: cannot be read: {error}"))?;
        format::parse(format, &name, &text)
    }
}

/// Each file's path is a key.
fn tree(folder: &Path, depth: usize, count: &mut usize) -> Option<Dict> {
    let entry = |name: String| {
        *count += 1;
        let value = match folder.join(&name) {
            _ if depth >= MAX_DEPTH || *count > MAX_VALUES => return None,
            path if path.is_dir() => tree(&path, depth + 1, count)?.into(),
            path if path.is_file() => secret(&path, &name),
            _ => Kind::Flawed.of("not a regular file"),
        };
        Some((name, value))
    };
    listing(folder).map(entry).collect()
}

/// Kubernetes keeps a mount's versions under names that begin with `..`.
fn listing(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = folder.join(".").read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names.into_iter().filter(|name| !name.starts_with(".."))
}

/// A file that is one value: as it is written, but for the line break that ends a single line.
pub(super) fn secret(path: &Path, name: &str) -> Value {
    match read(path) {
        Ok(text) => {
            let text = text.trim_start_matches('\u{feff}');
            let line = text.lines().next().filter(|_| text.lines().count() == 1);
            Kind::Verbatim.of(line.unwrap_or(text))
        }
        Err(error) => Kind::Flawed.of(&format!("{name} cannot be read: {error}")),
    }
}

/// What is not UTF-8 becomes U+FFFD, which makes a value unusable and a comment no worse.
fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    match bytes.len() {
        _ if text.contains('\0') => Err(io::Error::other("not text; save it as UTF-8")),
        ..=MAX_FILE_BYTES => Ok(text.into()),
        _ => Err(io::Error::other("larger than the limit of 1 MiB")),
    }
}
