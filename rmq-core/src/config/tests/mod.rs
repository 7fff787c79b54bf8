//! Tests of the configuration as a whole, from files in a temporary directory.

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
        env: Vec::new(),
        overrides: Vec::new(),
        broker_url: None,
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
        std::fs::write(self.dir.path().join(name), content).unwrap();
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

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

#[test]
fn each_layer_wins_over_the_last() {
    let name = |setup: &Setup| setup.load().settings().name.clone().unwrap();
    let setup = toml("rmq.name = 'toml'");
    assert_eq!(name(&setup), "toml");
    let setup = setup.file("application.yml", "rmq: {name: yaml}");
    assert_eq!(name(&setup), "yaml");
    let setup = setup.file("application.properties", "RMQ.Name=properties");
    assert_eq!(name(&setup), "properties");
    let setup = setup.file("application-dev.toml", "rmq.name = 'profile'");
    assert_eq!(name(&setup), "properties");
    let setup = setup.env(&[("RMQ_PROFILE", "dev")]);
    assert_eq!(name(&setup), "profile");
    let setup = setup.env(&[("RMQ_NAME", "variable")]);
    assert_eq!(name(&setup), "variable");
    let setup = setup.env(&[("SPRING_APPLICATION_JSON", r#"{"rmq":{"name":"json"}}"#)]);
    assert_eq!(name(&setup), "json");
    assert_eq!(name(&setup.code(&[("rmq.name", "code")])), "code");
}

#[test]
fn a_password_arrives_unchanged_from_every_source() {
    for password in [
        "007",
        "1.50",
        "true",
        "p@ss/word",
        "1e3",
        "a,b",
        "a:b?c#d",
        "비밀",
    ] {
        let url = format!("amqp://app:{password}@host/vhost");
        for setup in [
            yaml(&format!("rmq:\n  password: {password}")),
            yaml(&format!("spring.rabbitmq.password: {password}")),
            yaml(&format!("rmq.url: {url}")),
            toml(&format!("rmq.password = '{password}'")),
            properties(&format!("spring.rabbitmq.password={password}")),
            properties(&format!("spring.rabbitmq.addresses={url}")),
            yaml("rmq.password: ${SECRET}").env(&[("SECRET", password)]),
            setup().env(&[("RMQ_PASSWORD", password)]),
            setup().env(&[("RMQ_URL", &url)]),
            setup().code(&[("rmq.password", password)]),
        ] {
            assert_eq!(setup.password(), password);
        }
    }
    assert_eq!(toml("rmq.password = 1.50").password(), "1.50");
    let odd = " a${b}c ";
    assert_eq!(setup().env(&[("RMQ_PASSWORD", odd)]).password(), odd);
}

#[test]
fn springs_connection_keys_combine_across_layers() {
    let setup = yaml("spring.rabbitmq: {host: mq, username: app, virtualHost: shop}")
        .env(&[("SPRING_RABBITMQ_PORT", "5673")]);
    assert_eq!(setup.url(), "amqp://app@mq:5673/shop");
}

#[test]
fn an_unknown_key_is_refused_with_the_nearest() {
    assert_mentions(
        &yaml("rmq.listener.prefech: 1\nrmq.listeners.ship.concurency: 2").error(),
        &[
            "rmq.listener.prefech in application.yml: unknown key",
            "the nearest is rmq.listener.prefetch",
            "the nearest is rmq.listeners.ship.concurrency",
        ],
    );
}
