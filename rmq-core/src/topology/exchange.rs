//! An exchange to declare.

use super::arguments::Arguments;
use super::queue::check_name;
use crate::message::HeaderValue;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Kind {
    Direct,
    Fanout,
    #[default]
    Topic,
    Headers,
    Plugin(String),
}

/// The type of exchange that holds a message for its `x-delay` header.
pub(crate) const DELAYED_MESSAGE: &str = "x-delayed-message";

pub(crate) const EXCHANGE_TYPES: &str =
    "write one of direct, fanout, topic, headers, or a plugin's type, which begins with `x-`";

impl Kind {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let all = [Self::Direct, Self::Fanout, Self::Topic, Self::Headers];
        let is_plugin = name.starts_with("x-") && check_name("type", &name).is_ok();
        (all.into_iter().find(|kind| kind.name() == name))
            .or(is_plugin.then_some(Self::Plugin(name)))
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::Plugin(name) => name,
        }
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

    /// An exchange of a type that a plugin of the broker adds, such as `x-consistent-hash`.
    pub fn custom(name: impl Into<String>, exchange_type: &str) -> Self {
        let unknown = || Kind::Plugin(exchange_type.into());
        Self::new(
            name,
            Some(Kind::named(exchange_type).unwrap_or_else(unknown)),
        )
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
        if let Some(kind) = self
            .kind
            .as_ref()
            .filter(|kind| Kind::named(kind.name()).is_none())
        {
            let (name, kind) = (&self.name, kind.name());
            return Err(format!(
                "exchange {name:?} has the type {kind:?}: {EXCHANGE_TYPES}"
            ));
        }
        self.arguments
            .check()
            .map_err(|flaw| format!("exchange {:?}: {flaw}", self.name))
    }

    pub(super) fn merge(&mut self, other: Self) -> Result<(), String> {
        let merged = match (&self.kind, &other.kind) {
            (Some(one), Some(another)) if one != another => Err(format!(
                "its type is stated both as {} and as {}",
                one.name(),
                another.name()
            )),
            _ => self.arguments.merge(other.arguments),
        };
        self.kind = self.kind.take().or(other.kind);
        self.durable &= other.durable;
        merged.map_err(|clash| format!("exchange {:?}: {clash}; keep one", self.name))
    }
}
