//! Configuration: files, the environment and code, each over the last.
//!
//! Every source is flattened into keys with text values. Text gets a type only when it is
//! read, which is why a password such as `007` survives, and no error repeats a value.

mod bind;
pub(crate) mod duration;
mod entry;
mod error;
mod format;
mod key;
mod layers;
pub(crate) mod options;
mod placeholder;
mod profiles;
mod section;
mod settings;
mod sources;
mod target;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use entry::Entry;
pub use error::ConfigError;
use section::Section;
use settings::Framework;
#[cfg(feature = "tls")]
pub(crate) use settings::TlsFiles;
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
    framework: Framework,
}

impl Config {
    /// Reads the files in the working directory, and the environment.
    ///
    /// # Errors
    ///
    /// Lists every file that cannot be read, or else every mistake under `rmq` and
    /// `spring.rabbitmq`.
    pub fn load() -> Result<Config, ConfigError> {
        Config::from_sources(&Sources::of_process())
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
        let entries = sources.read()?;
        let framework = Framework::read(&Section::root(&entries), sources.broker_url.as_deref())?;
        Ok(Config(Arc::new(Loaded { entries, framework })))
    }

    /// Fills in the `${key:default}` placeholders of an attribute's text.
    pub(crate) fn resolve(&self, text: &str) -> Result<String, ConfigError> {
        Ok(placeholder::expand(&self.root(), text)?)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.framework.settings
    }

    /// Spring's keys that are set but have no effect here.
    pub(crate) fn ignored_keys(&self) -> &[String] {
        &self.0.framework.ignored_keys
    }

    /// `rmq.listener.<option>`, or what Spring's keys amount to.
    pub(crate) fn listener_default(&self, option: &str) -> Option<OptionValue> {
        self.0.framework.listeners.for_all(option)
    }

    /// `rmq.listeners.<id>.<option>`.
    pub(crate) fn listener_override(&self, id: &str, option: &str) -> Option<OptionValue> {
        self.0.framework.listeners.for_one(id, option)
    }

    /// One problem for each `rmq.listeners.<id>` in a file or in code that is none of `ids`.
    pub(crate) fn unknown_listener_ids(&self, ids: &[&str]) -> Vec<String> {
        self.0.framework.listeners.unknown_ids(ids)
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
