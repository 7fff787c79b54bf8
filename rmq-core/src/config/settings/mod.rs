//! The framework's own keys: those under `rmq`, and Spring's that map onto them.
//!
//! All are read and checked once, at load, so that every mistake is reported together.

pub(super) mod broker;
mod connection;
mod listeners;
mod reader;
mod spring_listener;
mod tls;
mod values;

use std::net::SocketAddr;
use std::time::Duration;

use uuid::Uuid;

use super::Sources;
use super::placeholder::Expansion;
use super::target::{Address, Secret, Target};
pub(crate) use listeners::{Listeners, OptionValue};
pub(super) use reader::Reader;
use reader::latest;
pub(crate) use tls::TlsFiles;

/// The keys that a further broker may have its own value for, besides those of its address.
const PER_BROKER: [&str; 4] = ["heartbeat", "connect-timeout", "declare", "template."];

#[derive(Clone, Debug)]
#[allow(
    dead_code,
    reason = "every key is checked in every build, but some serve a feature"
)]
pub(crate) struct Settings {
    /// The name of a broker other than the default one.
    pub(crate) broker: Option<String>,
    pub(crate) target: Target,
    pub(crate) name: Option<String>,
    /// The name with no random part, so that all replicas have the same.
    pub(crate) shared_name: Option<String>,
    /// Whole seconds, at least one.
    pub(crate) heartbeat: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) shutdown_timeout: Duration,
    /// How long a call may run before it is reported.
    pub(crate) stuck_after: Duration,
    pub(crate) declare: bool,
    /// How long an inbox remembers an id.
    pub(crate) inbox_retention: Duration,
    pub(crate) send_timeout: Duration,
    pub(crate) reply_timeout: Duration,
    pub(crate) max_message_size: usize,
    pub(crate) propagate: Vec<String>,
    pub(crate) logs_json: bool,
    pub(crate) tls: TlsFiles,
    pub(crate) http: Option<SocketAddr>,
    pub(crate) http_token: Option<Secret>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            target: Target::Remote(vec![Address::default().into()]),
            broker: None,
            name: None,
            shared_name: None,
            heartbeat: Duration::from_secs(15),
            connect_timeout: Duration::from_secs(10),
            shutdown_timeout: Duration::from_secs(25),
            stuck_after: Duration::from_mins(5),
            declare: true,
            inbox_retention: Duration::from_hours(7 * 24),
            send_timeout: Duration::from_secs(30),
            reply_timeout: Duration::from_secs(5),
            max_message_size: 16 << 20,
            propagate: Vec::new(),
            logs_json: false,
            tls: TlsFiles::default(),
            http: None,
            http_token: None,
        }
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

    pub(crate) fn broker_name(&self) -> &str {
        self.broker.as_deref().unwrap_or(broker::DEFAULT_BROKER)
    }

    /// Tells something of a further broker from its namesake on the default one.
    pub(crate) fn on_broker(&self, name: &str) -> String {
        (self.broker.as_ref()).map_or(name.into(), |broker| format!("{name}@{broker}"))
    }

    /// Says which broker a problem is with, unless that is the default one.
    pub(crate) fn about_broker(&self, problem: String) -> String {
        match &self.broker {
            Some(broker) => format!("on the broker {broker}, {problem}"),
            None => problem,
        }
    }

    pub(super) fn read(r: &mut Reader, sources: &Sources) -> Settings {
        let (mut s, broker_url) = (Settings::default(), sources.broker_url.as_deref());
        // These were read when the files were chosen.
        r.skip("rmq.profile");
        r.known.push("rmq.config".into());
        let target;
        (target, s.tls) = connection::read(r, broker_url);
        s.target = target.unwrap_or(s.target);
        r.skip("rmq.brokers");
        if let Some(name) = &sources.broker {
            r.ignore(&format!("rmq.brokers.{name}"));
            match broker_url {
                Some(_) => broker::skip(r, name),
                None => broker::read(r, name, &mut s.target, &mut s.tls),
            }
        }
        (s.broker, r.broker) = (sources.broker.clone(), sources.broker.clone());

        let names =
            ["spring.application.name", "rmq.name"].map(|key| (r.root.at(key).value(), key));
        r.skip("rmq.name");
        let stated = names
            .iter()
            .filter(|(name, _)| name.any(|m| !m.entry.text.is_empty()));
        if let Some((section, key)) = stated.max_by_key(|(name, _)| name.layer()) {
            s.name = r.text(key).map(|name| name.value);
            let mut steady = Expansion::new(r.root);
            steady.random = Uuid::nil;
            let shared = steady
                .value(section)
                .ok()
                .flatten()
                .filter(|_| s.name.is_some());
            s.shared_name = shared.map(|name| name.trim().to_owned());
        }

        use values::{duration, flag, heartbeat, size, timeout};
        set(
            r,
            &mut s.heartbeat,
            "heartbeat",
            Some("requested-heartbeat"),
            heartbeat,
        );
        set(
            r,
            &mut s.connect_timeout,
            "connect-timeout",
            Some("connection-timeout"),
            timeout,
        );
        set(
            r,
            &mut s.reply_timeout,
            "template.reply-timeout",
            Some("template.reply-timeout"),
            timeout,
        );
        set(r, &mut s.declare, "declare", Some("dynamic"), flag);
        set(
            r,
            &mut s.shutdown_timeout,
            "shutdown-timeout",
            None,
            duration,
        );
        set(r, &mut s.stuck_after, "stuck-after", None, timeout);
        set(r, &mut s.inbox_retention, "inbox.retention", None, timeout);
        set(
            r,
            &mut s.send_timeout,
            "template.send-timeout",
            None,
            timeout,
        );
        set(
            r,
            &mut s.max_message_size,
            "template.max-message-size",
            None,
            size,
        );
        set(r, &mut s.propagate, "propagate", None, values::names);
        set(r, &mut s.logs_json, "log-format", None, values::is_json);
        set(r, &mut s.http, "http", None, values::http);

        let token = r.secret("rmq.http-token");
        if let Some(token) = token
            .as_ref()
            .filter(|token| s.http.is_some() && token.value.is_empty())
        {
            r.refuse(&token.origin, "is empty; give a token, or remove the key");
        }
        s.http_token = token.map(|token| Secret(token.value));
        s
    }
}

/// Reads our key and Spring's. A time limit of zero or less is off there; here ours stays.
fn set<T>(
    r: &mut Reader,
    field: &mut T,
    ours: &str,
    spring: Option<&str>,
    parse: fn(&str) -> Result<T, String>,
) {
    let spring = spring.and_then(|key| {
        let key = format!("spring.rabbitmq.{key}");
        let is_off =
            |text: &str| text.starts_with('-') || values::duration(text) == Ok(Duration::ZERO);
        let mut setting = r.get(&key, |text| {
            parse(text)
                .map(Some)
                .or_else(|why| is_off(text).then_some(None).ok_or(why))
        })?;
        let value = setting.value.take();
        if value.is_none() {
            r.ignore(&key);
        }
        Some(setting.with(value?))
    });
    let shared = latest(r.get(&format!("rmq.{ours}"), parse), spring);
    let broker = (r.broker.clone()).filter(|_| PER_BROKER.iter().any(|key| ours.starts_with(key)));
    let own = broker.and_then(|name| r.get(&format!("rmq.brokers.{name}.{ours}"), parse));
    if let Some(setting) = own.or(shared) {
        *field = setting.value;
    }
}
