//! Reads an export that a person has edited: which letters, and with which bodies.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::failure::{Exit, Failure};
use crate::admin::named::{Body, Key, Named};

const LARGEST: u64 = 1 << 30;

#[derive(Deserialize)]
struct Line<'a> {
    key: Option<Key>,
    /// Kept as written, so that long numbers survive if it is JSON rather than a string.
    #[serde(borrow)]
    body: Option<&'a RawValue>,
    body_base64: Option<String>,
}

/// All of it is checked before anything is replayed.
pub(super) fn read(path: &Path) -> Result<Named, Failure> {
    let bad = |problem: String| Failure::new(Exit::Usage, problem).at(&path.display().to_string());
    let mut bytes = Vec::new();
    let read = match path == "-" {
        true => io::stdin().take(LARGEST + 1).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)),
    };
    if read.map_err(|error| bad(format!("cannot be read: {error}")))? as u64 > LARGEST {
        return Err(bad("larger than 1 GiB; split it".into()));
    }
    // PowerShell's `>` writes UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(bad("not UTF-8; save it as UTF-8".into()));
    }
    let (mut named, mut lines) = (
        Named::default(),
        serde_json::Deserializer::from_str(&text).into_iter(),
    );
    while let Some(line) = lines.next() {
        let line: Line =
            line.map_err(|error| bad(format!("not a letter of `rmq dead export`: {error}")))?;
        let (key, body) = line.letter().map_err(|problem| {
            bad(format!(
                "line {}: {problem}",
                text[..lines.byte_offset()].lines().count()
            ))
        })?;
        named.add(key, body);
    }
    Ok(named)
}

impl Line<'_> {
    fn letter(self) -> Result<(Key, Body), &'static str> {
        let key = self
            .key
            .ok_or("it has no `key`; edit what `rmq dead export` printed, and keep that field")?;
        let body = match (self.body.map(RawValue::get), self.body_base64) {
            (Some(_), Some(_)) => return Err("it has both `body` and `body_base64`; keep one"),
            (Some(json), None) if json.starts_with('"') => {
                Body::Text(serde_json::from_str(json).map_err(|_| "`body` has half of a \\u pair")?)
            }
            (Some(json), None) => Body::Text(json.into()),
            (None, Some(base64)) => Body::Bytes(
                BASE64_STANDARD
                    .decode(base64)
                    .map_err(|_| "`body_base64` is not base64")?,
            ),
            (None, None) => return Err("it has no `body`, or that is null"),
        };
        Ok((key, body))
    }
}
