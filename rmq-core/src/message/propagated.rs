//! The headers of `rmq.propagate`, on their way from a delivery to all that it causes.

use std::sync::Arc;

use super::{Envelope, HeaderValue, Message, check_short, names};
use crate::support::text::shorten;

/// Of a value, a log line gets this many bytes.
const LONGEST_LOGGED: usize = 256;

tokio::task_local! {
    static CURRENT: Propagated;
}

/// Headers for the messages that lack them. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Propagated(Option<Arc<[(String, HeaderValue)]>>);

impl Propagated {
    /// Those of `names` on which all the messages agree.
    pub(crate) fn of(names: &[String], envelopes: &[Envelope]) -> Self {
        if names.is_empty() {
            return Self(None);
        }
        let agreed = |name: &String| {
            let (first, rest) = envelopes.split_first()?;
            let value = first.context(name)?;
            // Clients differ in how they encode one value.
            let agrees = |other: &Envelope| {
                (other.context(name)).is_some_and(|h| h == value || h.to_json() == value.to_json())
            };
            (rest.iter().all(agrees)).then(|| (name.clone(), value.into()))
        };
        Self(Some(names.iter().filter_map(agreed).collect()))
    }

    /// Makes them those of every send that `work` begins.
    pub(crate) fn during<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub(crate) fn fill(&self, mut message: Message) -> Message {
        for header in self.all() {
            if message.header(&header.0).is_none() {
                message = message.with_headers(std::slice::from_ref(header));
            }
        }
        message
    }

    fn all(&self) -> &[(String, HeaderValue)] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// Why this header cannot be propagated.
pub(crate) fn mistake(name: &str) -> Option<String> {
    let reserved = || format!("{name:?} is about one message, and cannot pass to another");
    let why =
        (names::is_reserved(name).then(reserved)).or(check_short("name of a header", name).err());
    why.map(|why| format!("rmq.propagate: {why}"))
}

/// Those of `names` that a message has, for a field of a log line.
pub(crate) fn logged(names: &[String], message: &Message) -> Option<String> {
    let pair = |name: &String| {
        let value = message.header(name)?.to_string();
        Some(format!("{name}={}", shorten(&value, LONGEST_LOGGED)))
    };
    Some(Vec::from_iter(names.iter().filter_map(pair)).join(", ")).filter(|text| !text.is_empty())
}

/// The headers that a template or a database adds to what is sent through it.
#[derive(Clone, Default)]
pub(crate) struct Sender {
    given: Propagated,
    /// Those of the call that it was made for, for a task that this call spawns.
    inherited: Propagated,
}

impl Sender {
    pub(crate) fn with_header(&self, name: String, value: HeaderValue) -> Self {
        let others = self.given.all().iter().filter(|(other, _)| *other != name);
        let mut given = Vec::from_iter(others.cloned());
        given.push((name, value));
        Self {
            given: Propagated(Some(given.into())),
            ..self.clone()
        }
    }

    /// With the headers of the call that is running, unless that changes nothing.
    pub(crate) fn for_this_call(&self) -> Option<Self> {
        let inherited = CURRENT.try_get().ok()?;
        (inherited.0.is_some() || self.inherited.0.is_some()).then(|| Self {
            given: self.given.clone(),
            inherited,
        })
    }

    /// For a send that begins now.
    pub(crate) fn headers(&self) -> Propagated {
        let caused = CURRENT.try_get();
        match (
            &self.given.0,
            caused.unwrap_or_else(|_| self.inherited.clone()),
        ) {
            (None, caused) => caused,
            (_, Propagated(None)) => self.given.clone(),
            (Some(given), caused) => Propagated(Some([given, caused.all()].concat().into())),
        }
    }
}
