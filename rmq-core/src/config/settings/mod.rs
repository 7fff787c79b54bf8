//! The framework's own keys: those under `rmq`, and Spring's that map onto them.
//!
//! All are read and checked once, at load, so that every mistake is reported together.

mod connection;
mod listeners;
mod reader;
mod spring_listener;
mod tls;
mod values;

use std::net::SocketAddr;
use std::time::Duration;

use super::error::ConfigError;
use super::section::Section;
use super::target::{Address, Secret, Target};
use listeners::Listeners;
pub(crate) use listeners::OptionValue;
use reader::{Reader, Setting, latest};
pub(crate) use tls::TlsFiles;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) target: Target,
    pub(crate) name: Option<String>,
    /// Whole seconds, at least one.
    pub(crate) heartbeat: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) shutdown_timeout: Duration,
    /// How long a call may run before it is reported.
    pub(crate) stuck_after: Duration,
    pub(crate) declare: bool,
    /// How long an inbox remembers an id.
    #[cfg_attr(
        not(feature = "database"),
        allow(dead_code, reason = "checked in every build")
    )]
    pub(crate) inbox_retention: Duration,
    pub(crate) send_timeout: Duration,
    pub(crate) reply_timeout: Duration,
    pub(crate) max_message_size: usize,
    #[cfg_attr(
        not(feature = "tls"),
        allow(dead_code, reason = "checked in every build")
    )]
    pub(crate) tls: TlsFiles,
    pub(crate) http: Option<SocketAddr>,
    #[cfg_attr(
        not(feature = "http"),
        allow(dead_code, reason = "checked in every build")
    )]
    pub(crate) http_token: Option<Secret>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            target: Target::Remote(vec![Address::default().into()]),
            name: None,
            heartbeat: Duration::from_secs(15),
            connect_timeout: Duration::from_secs(10),
            shutdown_timeout: Duration::from_secs(25),
            stuck_after: Duration::from_mins(5),
            declare: true,
            inbox_retention: Duration::from_hours(7 * 24),
            send_timeout: Duration::from_secs(30),
            reply_timeout: Duration::from_secs(5),
            max_message_size: 16 << 20,
            tls: TlsFiles::default(),
            http: None,
            http_token: None,
        }
    }
}

/// Everything that the framework takes from a configuration.
pub(super) struct Framework {
    pub(super) settings: Settings,
    pub(super) listeners: Listeners,
    pub(super) ignored_keys: Vec<String>,
}

impl Framework {
    pub(super) fn read(root: &Section, broker_url: Option<&str>) -> Result<Self, ConfigError> {
        let mut reader = Reader::new(root);
        // It was read when the files were chosen.
        reader.skip("rmq.profile");
        let settings = Settings::read(&mut reader, broker_url);
        let listeners = Listeners::read(&mut reader);
        let ignored_keys = reader.finish()?;
        Ok(Framework {
            settings,
            listeners,
            ignored_keys,
        })
    }
}

impl Settings {
    /// `rmq.name`, or else the name of the program.
    pub(crate) fn service_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| {
            let path = std::env::current_exe().unwrap_or_default();
            path.file_stem()
                .map_or("rmq".into(), |stem| stem.to_string_lossy().into_owned())
        })
    }

    fn read(reader: &mut Reader, broker_url: Option<&str>) -> Settings {
        let default = Settings::default();
        let (target, tls) = connection::read(reader, broker_url);

        let name = reader.text("rmq.name");
        let name = latest(name, reader.text("spring.application.name"));
        let heartbeat = reader.get("rmq.heartbeat", values::heartbeat);
        let heartbeat = latest(
            heartbeat,
            spring_limit(reader, "requested-heartbeat", values::heartbeat),
        );
        let connect = reader.get("rmq.connect-timeout", values::timeout);
        let connect = latest(
            connect,
            spring_limit(reader, "connection-timeout", values::timeout),
        );
        let reply = reader.get("rmq.template.reply-timeout", values::timeout);
        let reply = latest(
            reply,
            spring_limit(reader, "template.reply-timeout", values::timeout),
        );
        let declare = reader.get("rmq.declare", values::flag);
        let declare = latest(declare, reader.get("spring.rabbitmq.dynamic", values::flag));
        let shutdown = reader.get("rmq.shutdown-timeout", values::duration);
        let stuck = reader.get("rmq.stuck-after", values::timeout);
        let retention = reader.get("rmq.inbox.retention", values::timeout);
        let send = reader.get("rmq.template.send-timeout", values::timeout);
        let size = reader.get("rmq.template.max-message-size", values::size);

        let http = reader.get("rmq.http", values::http).and_then(|s| s.value);
        let token = reader.secret("rmq.http-token");
        if let (Some(_), Some(token)) = (http, &token)
            && token.value.is_empty()
        {
            reader.refuse(&token.origin, "is empty; give a token, or remove the key");
        }

        Settings {
            target: target.unwrap_or(default.target),
            name: name.map(|name| name.value),
            heartbeat: heartbeat.map_or(default.heartbeat, |s| s.value),
            connect_timeout: connect.map_or(default.connect_timeout, |s| s.value),
            shutdown_timeout: shutdown.map_or(default.shutdown_timeout, |s| s.value),
            stuck_after: stuck.map_or(default.stuck_after, |s| s.value),
            declare: declare.map_or(default.declare, |s| s.value),
            inbox_retention: retention.map_or(default.inbox_retention, |s| s.value),
            send_timeout: send.map_or(default.send_timeout, |s| s.value),
            reply_timeout: reply.map_or(default.reply_timeout, |s| s.value),
            max_message_size: size.map_or(default.max_message_size, |s| s.value),
            tls,
            http,
            http_token: token.map(|token| Secret(token.value)),
        }
    }
}

/// One of Spring's time limits. Zero or less switches it off there; here ours stays.
fn spring_limit(
    reader: &mut Reader,
    key: &str,
    parse: fn(&str) -> Result<Duration, String>,
) -> Option<Setting<Duration>> {
    let key = format!("spring.rabbitmq.{key}");
    let limit = reader.get(&key, |text| {
        let is_off = text.starts_with('-') || values::duration(text) == Ok(Duration::ZERO);
        (!is_off).then(|| parse(text)).transpose()
    })?;
    match limit.value {
        Some(value) => Some(limit.with(value)),
        None => {
            reader.ignore(&key);
            None
        }
    }
}
