//! Configuration: files, the environment and code, each over the last.
//!
//! Every source is a figment provider of text. Text gets a type only when it is
//! read, which is why a password such as `007` survives, and no error repeats a value.

mod bind;
pub(crate) mod duration;
mod error;
mod format;
mod key;
mod layer;
pub(crate) mod options;
mod placeholder;
mod section;
mod settings;
mod sources;
mod target;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use figment::{Figment, Provider};
use serde::de::DeserializeOwned;

pub use error::ConfigError;
use layer::Entry;
use placeholder::Expansion;
use section::Section;
#[cfg(feature = "tls")]
pub(crate) use settings::TlsFiles;
pub(crate) use settings::broker::DEFAULT_BROKER;
use settings::{Listeners, Reader};
pub(crate) use settings::{OptionValue, Settings};
pub(crate) use sources::Sources;
pub(crate) use target::{Endpoint, Target};

/// A service's configuration: `application.{toml,yml,yaml,properties}`, the files of the
/// active profiles, the environment and code, each over the last.
///
/// It is cheap to clone, and its `Debug` output shows no values.
///
/// ```no_run
/// use rmq_core::Config;
/// use std::time::Duration;
///
/// #[derive(serde::Deserialize)]
/// struct Shop {
///     currency: String,
///     payment_timeout: Duration, // `payment-timeout: 5s`, or SHOP_PAYMENT_TIMEOUT=5s
/// }
///
/// let shop: Shop = Config::load()?.get("shop")?;
/// # Ok::<(), rmq_core::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Config(Arc<Loaded>);

struct Loaded {
    entries: Vec<Entry>,
    settings: Settings,
    listeners: Listeners,
    warnings: Vec<String>,
}

impl Config {
    /// Reads the files in the working directory, and the environment.
    ///
    /// # Errors
    ///
    /// Names a file that cannot be read, or else lists every mistake under `rmq` and
    /// `spring.rabbitmq`.
    pub fn load() -> Result<Config, ConfigError> {
        Config::load_with(Figment::new())
    }

    /// The same, with a source of your own, as for [`App::provider`](crate::App::provider).
    pub fn load_with(provider: impl Provider) -> Result<Config, ConfigError> {
        let providers = vec![Figment::from(provider)];
        Config::from_sources(
            &Sources {
                providers,
                ..Sources::default()
            }
            .in_process(),
        )
    }

    /// Reads one value, or a whole section, into a type of your own.
    ///
    /// Keys match field names in any spelling (`max-size`, `maxSize`, `max_size`, `MAX_SIZE`).
    /// Ask for an `Option` if the key may be absent.
    ///
    /// # Errors
    ///
    /// Names the key and its source when a value is missing or does not fit `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T, ConfigError> {
        Ok(bind::read(&self.root(), key)?)
    }

    pub(crate) fn from_sources(sources: &Sources) -> Result<Config, ConfigError> {
        let (entries, mut warnings) = sources.read()?;
        let root = Section::root(&entries);
        let mut reader = Reader::new(&root);
        let settings = Settings::read(&mut reader, sources);
        let listeners = Listeners::read(&mut reader);
        warnings.extend(reader.finish()?);
        Ok(Config(Arc::new(Loaded {
            entries,
            settings,
            listeners,
            warnings,
        })))
    }

    /// Fills in the `${key:default}` placeholders of an attribute's text.
    pub(crate) fn resolve(&self, text: &str) -> Result<String, ConfigError> {
        Ok(Expansion::new(&self.root()).text(text, 0)?)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// What is set and has no effect.
    pub(crate) fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    pub(crate) fn listeners(&self) -> &Listeners {
        &self.0.listeners
    }

    fn root(&self) -> Section<'_> {
        Section::root(&self.0.entries)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").finish_non_exhaustive()
    }
}
