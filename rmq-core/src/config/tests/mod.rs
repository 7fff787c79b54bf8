//! Tests of the configuration as a whole, from files in a temporary directory.

mod connection;
mod files;
mod locations;
mod own_sections;
mod placeholders;
mod profiles;
mod secrets;
mod settings;
mod spring;

use super::*;

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    let owned = |(key, value): &(&str, &str)| (key.to_string(), value.to_string());
    pairs.iter().map(owned).collect()
}

struct Setup {
    dir: tempfile::TempDir,
    sources: Sources,
}

fn setup() -> Setup {
    let dir = tempfile::tempdir().unwrap();
    let sources = Sources {
        dir: dir.path().to_owned(),
        ..Sources::default()
    };
    Setup { dir, sources }
}

fn yaml(text: &str) -> Setup {
    setup().file("application.yml", text)
}

fn toml(text: &str) -> Setup {
    setup().file("application.toml", text)
}

fn properties(text: &str) -> Setup {
    setup().file("application.properties", text)
}

impl Setup {
    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Setup {
        let path = self.dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    fn env(mut self, variables: &[(&str, &str)]) -> Setup {
        self.sources.env.extend(pairs(variables));
        self
    }

    fn code(mut self, overrides: &[(&str, &str)]) -> Setup {
        self.sources.overrides.extend(pairs(overrides));
        self
    }

    fn try_load(&self) -> Result<Config, ConfigError> {
        Config::from_sources(&self.sources)
    }

    #[track_caller]
    fn load(&self) -> Config {
        self.try_load().unwrap()
    }

    #[track_caller]
    fn error(&self) -> String {
        self.try_load().unwrap_err().to_string()
    }

    #[track_caller]
    fn endpoints(&self) -> Vec<Endpoint> {
        match &self.load().settings().target {
            Target::Remote(endpoints) => endpoints.clone(),
            Target::Embedded => panic!("the target is the embedded broker"),
        }
    }

    /// Spring's keys that the log names as having no effect.
    #[track_caller]
    fn ignored(&self) -> String {
        let warnings = self.load().warnings().concat();
        warnings.replace("these keys have no meaning here: ", "")
    }

    /// The endpoints, without passwords.
    #[track_caller]
    fn url(&self) -> String {
        let endpoints: Vec<_> = self.endpoints().iter().map(Endpoint::to_string).collect();
        endpoints.join(" ")
    }

    #[track_caller]
    fn password(&self) -> String {
        self.endpoints()[0].password.expose().to_owned()
    }
}

fn name(setup: &Setup) -> Option<String> {
    setup.load().settings().name.clone()
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
