//! Finds the sources of a configuration and puts them in Spring Boot's order.
//!
//! Lowest first: the program's defaults, files, the program's providers, the environment, code.

mod files;
mod profiles;
mod search;

use std::path::PathBuf;

use figment::Figment;
use figment::value::Dict;

use super::format::{self, YAML};
use super::layer::{Entry, Kind, Layer};
use super::settings::broker::own_key;
use search::Search;

/// A variable that ends so may be given as `<NAME>_FILE`, as in Docker's images.
const SECRETS: [&str; 12] = [
    "PASSWORD",
    "PASS",
    "SECRET",
    "TOKEN",
    "API_KEY",
    "SECRET_KEY",
    "ACCESS_KEY",
    "USERNAME",
    "USER",
    "URL",
    "URI",
    "ADDRESSES",
];

/// Where a configuration comes from.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
    /// What the program sets below all files, with dotted keys.
    pub defaults: Vec<(String, String)>,
    pub providers: Vec<Figment>,
    /// The code layer, with dotted keys.
    pub overrides: Vec<(String, String)>,
    /// When set, this is the URL, and every connection key in every layer is left unread.
    pub broker_url: Option<String>,
    /// The further broker that this is for.
    pub broker: Option<String>,
}

impl Sources {
    /// With the working directory and the environment of this process.
    pub(crate) fn in_process(self) -> Sources {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        let env = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        Sources {
            env: env.collect(),
            ..self
        }
    }

    /// Lays what a further broker's application sets over what the outer one does.
    pub(crate) fn inherit(&mut self, outer: &Sources) {
        let name = self.broker.as_deref().unwrap_or_default();
        for (own, shared) in [
            (&mut self.defaults, &outer.defaults),
            (&mut self.overrides, &outer.overrides),
        ] {
            own.iter_mut()
                .for_each(|(key, _)| *key = own_key(name, key));
            own.splice(..0, shared.iter().cloned());
        }
        self.providers.splice(..0, outer.providers.iter().cloned());
    }

    /// The entries that are in force, and warnings.
    pub(super) fn read(&self) -> Result<(Vec<Entry>, Vec<String>), String> {
        let mut above: Vec<_> = self
            .providers
            .iter()
            .map(Layer::provided)
            .collect::<Result<_, _>>()?;
        above.push(Layer::variables(self.variables()));
        if let Some(json) = self.variable("SPRING_APPLICATION_JSON") {
            above.extend(format::parse(YAML, "SPRING_APPLICATION_JSON", json)?);
        }
        above.push(Layer::code(&self.overrides));
        Search::run(self, Layer::code(&self.defaults), above)
    }

    fn variables(&self) -> Dict {
        let mut all: Dict = self
            .env
            .iter()
            .map(|(name, text)| (name.clone(), Kind::Verbatim.of(text)))
            .collect();
        for (name, path) in self.env.iter().filter(|(_, path)| !path.is_empty()) {
            let is_secret = |stem: &&str| SECRETS.iter().any(|end| stem.ends_with(end));
            if let Some(stem) = name.strip_suffix("_FILE").filter(is_secret) {
                let value = match self.variable(stem) {
                    Some(_) => Kind::Flawed.of(&format!("{name} is set too; keep one of the two")),
                    None => files::secret(&self.dir.join(path), name),
                };
                all.insert(stem.into(), value);
            }
        }
        all
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.env.iter().rfind(|(other, _)| other == name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }
}
