//! A binding to declare, from an exchange to a queue or to another exchange.

use std::fmt;

use super::arguments::Arguments;
use super::exchange::{Exchange, Kind};
use super::queue::check_name;
use crate::message::{HeaderValue, check_short};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Queue(String),
    Exchange(String),
}

/// A binding to declare. Both its ends must be registered too, or exist already.
///
/// ```
/// # use rmq_core::prelude::*;
/// let app = App::new()
///     .register(Binding::queue("q.tech").to("x.news").key("tech.*").key("science.#"))
///     .register(Binding::queue("q.pdf").to("x.files").header("format", "pdf"))
///     .register(Binding::exchange("x.archive").to("x.news"));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Binding {
    pub(super) target: Target,
    pub(crate) source: String,
    pub(super) keys: Vec<String>,
    pub(super) arguments: Arguments,
}

/// The receiving end of a [`Binding`], waiting for its exchange.
#[derive(Clone, Debug)]
#[must_use]
pub struct BindingTarget(Target);

impl BindingTarget {
    /// The exchange that messages come from.
    pub fn to(self, exchange: impl Into<String>) -> Binding {
        let (keys, arguments) = Default::default();
        Binding {
            target: self.0,
            source: exchange.into(),
            keys,
            arguments,
        }
    }
}

impl Binding {
    /// Starts a binding that delivers to a queue.
    pub fn queue(name: impl Into<String>) -> BindingTarget {
        BindingTarget(Target::Queue(name.into()))
    }

    /// Starts a binding that delivers to an exchange.
    pub fn exchange(name: impl Into<String>) -> BindingTarget {
        BindingTarget(Target::Exchange(name.into()))
    }

    /// Adds a routing key or topic pattern. With none, the key is `#`.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.keys.push(key.into());
        self
    }

    /// Adds a header for a headers exchange to match. All must match, by default.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.arguments.set(name, value);
        self
    }

    /// One matching header is enough.
    pub fn match_any(self) -> Self {
        self.header("x-match", "any")
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let default = self.keys.is_empty().then_some("#");
        self.keys.iter().map(String::as_str).chain(default)
    }

    /// The keys or the headers that it matches.
    pub(crate) fn pattern(&self) -> String {
        if self.arguments.is_empty() {
            self.keys().collect::<Vec<_>>().join(", ")
        } else {
            self.arguments.to_string()
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let (Target::Queue(target) | Target::Exchange(target)) = &self.target;
        check_name("binding target", target)?;
        Exchange::new(&self.source, None).check()?;
        self.keys()
            .try_for_each(|key| check_short("binding key", key))?;
        self.arguments.check()
    }

    pub(super) fn check_routing(&self, kind: &Kind) -> Result<(), String> {
        let (exchange, name) = (&self.source, kind.name());
        let is_weight = |key: &str| key.parse::<u32>().is_ok_and(|weight| weight > 0);
        match kind {
            Kind::Direct if self.keys.is_empty() => Err(format!(
                "{exchange:?} is a direct exchange, so the binding needs a key"
            )),
            Kind::Plugin(_) if name == "x-consistent-hash" && !self.keys().all(is_weight) => {
                Err(format!(
                    "{exchange:?} is an {name} exchange, so the binding's key is its weight, as \"1\""
                ))
            }
            Kind::Direct | Kind::Fanout | Kind::Topic if !self.arguments.is_empty() => {
                Err(format!(
                    "{exchange:?} is a {name} exchange, which ignores headers; use a headers exchange"
                ))
            }
            _ => Ok(()),
        }
    }
}

/// The exchange and what is matched there, as in `x.news [tech.*, science.#]`.
impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}]", self.source, self.pattern())
    }
}
