//! An exchange to declare.

use super::arguments::Arguments;
use super::queue::check_name;
use crate::message::HeaderValue;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Kind {
    Direct,
    Fanout,
    #[default]
    Topic,
    Headers,
}

/// The names of the types, in the order of [`Kind`].
pub(crate) const EXCHANGE_TYPES: [&str; 4] = ["direct", "fanout", "topic", "headers"];

impl Kind {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::Direct, Self::Fanout, Self::Topic, Self::Headers];
        all.into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    pub(crate) fn name(self) -> &'static str {
        EXCHANGE_TYPES[self as usize]
    }
}

/// A durable exchange to declare. If it exists it must match, or start-up fails.
///
/// ```
/// # use rmq_core::prelude::*;
/// let app = App::new().register(Exchange::fanout("x.hr"));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Exchange {
    pub(super) name: String,
    /// `None` accepts whatever exists, and otherwise makes a topic exchange.
    pub(super) kind: Option<Kind>,
    pub(super) durable: bool,
    pub(super) arguments: Arguments,
}

impl Exchange {
    pub(crate) fn new(name: impl Into<String>, kind: Option<Kind>) -> Self {
        Self {
            name: name.into(),
            kind,
            durable: true,
            arguments: Arguments::default(),
        }
    }

    /// Routes to the bindings whose key equals the routing key.
    pub fn direct(name: impl Into<String>) -> Self {
        Self::new(name, Some(Kind::Direct))
    }

    /// Routes to every binding.
    pub fn fanout(name: impl Into<String>) -> Self {
        Self::new(name, Some(Kind::Fanout))
    }

    /// Routes by patterns of dotted words: `*` is one word, `#` any number.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::new(name, Some(Kind::Topic))
    }

    /// Routes by the message's headers.
    pub fn headers(name: impl Into<String>) -> Self {
        Self::new(name, Some(Kind::Headers))
    }

    /// The exchange does not survive a broker restart.
    pub fn transient(self) -> Self {
        Self {
            durable: false,
            ..self
        }
    }

    /// `alternate-exchange`: gets the messages that no binding matches.
    pub fn alternate(self, exchange: &str) -> Self {
        self.argument("alternate-exchange", exchange)
    }

    /// Any other argument.
    pub fn argument(mut self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.arguments.set(name, value);
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.name.is_empty() {
            return Err("the default exchange cannot be declared or bound to; \
                 it already routes to every queue by name"
                .into());
        }
        check_name("exchange", &self.name)?;
        self.arguments
            .check()
            .map_err(|flaw| format!("exchange {:?}: {flaw}", self.name))
    }

    pub(super) fn merge(&mut self, other: Self) -> Result<(), String> {
        let merged = match (self.kind, other.kind) {
            (Some(one), Some(another)) if one != another => Err(format!(
                "its type is stated both as {} and as {}",
                one.name(),
                another.name()
            )),
            _ => self.arguments.merge(other.arguments),
        };
        self.kind = self.kind.or(other.kind);
        self.durable &= other.durable;
        merged.map_err(|clash| format!("exchange {:?}: {clash}; keep one", self.name))
    }
}
