//! One dead letter as the page shows it: cut to size, and tried against its listener's type.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use crate::admin::DeadLetter;
use crate::admin::named::Key;
use crate::admin::report::{Facts, properties, readable_body};
use crate::amqp::Properties;
use crate::listener::Plan;
use crate::message::{Converters, Message};
use crate::support::text::{LONGEST_ERROR, shorten, unless_panic};

const LONGEST_BODY: usize = 16 << 10;
const LONGEST_BINARY: usize = 512;
const LONGEST_HEADER: usize = 1 << 10;
const MOST_HEADERS: usize = 64;

#[derive(Serialize)]
pub(super) struct Sample {
    #[serde(skip)]
    pub(super) key: Key,
    /// Without its body, to try an edited one with.
    #[serde(skip)]
    pub(super) emptied: Message,
    #[serde(flatten)]
    facts: Facts,
    properties: BTreeMap<&'static str, Value>,
    headers: BTreeMap<String, String>,
    headers_left_out: usize,
    size: usize,
    /// The start of the body: text, or else base64.
    body: String,
    binary: bool,
    cut: bool,
    /// Why it would not decode into the listener's payload now.
    undecodable: Option<String>,
}

impl Sample {
    pub(super) fn new(letter: &DeadLetter, plan: &Plan, converters: &Converters) -> Self {
        let (message, text) = (letter.message(), readable_body(letter.message()));
        let bytes = message.body();
        let (body, cut) = match &text {
            Some(text) => (shorten(text, LONGEST_BODY), text.len() > LONGEST_BODY),
            None => {
                let start = &bytes[..bytes.len().min(LONGEST_BINARY)];
                (BASE64_STANDARD.encode(start), start.len() < bytes.len())
            }
        };
        let headers = (message.headers().take(MOST_HEADERS))
            .map(|(name, value)| (name.into(), shorten(&value.to_string(), LONGEST_HEADER)));
        // A copy, as a slice would keep all that was read with it.
        let (facts, own) = (
            Facts::of(letter),
            Properties(message.properties().0.to_vec().into()),
        );
        Self {
            key: facts.key,
            emptied: Message::received(Default::default(), own),
            facts,
            properties: properties(message),
            headers: headers.collect(),
            headers_left_out: message.headers().skip(MOST_HEADERS).count(),
            size: bytes.len(),
            body,
            binary: text.is_none(),
            cut,
            undecodable: undecodable(message, plan, converters),
        }
    }

    /// Roughly the memory that it takes.
    pub(super) fn weight(&self) -> usize {
        let headers = self.headers.iter().map(|(n, value)| n.len() + value.len());
        2048 + self.emptied.size()
            + self.body.len()
            + self.facts.error.len()
            + headers.sum::<usize>()
    }
}

/// This runs users' `Deserialize` and converters, but never the listener.
pub(super) fn undecodable(
    message: &Message,
    plan: &Plan,
    converters: &Converters,
) -> Option<String> {
    let probed = unless_panic(|| probe(message, plan, converters)).flatten();
    probed.err().map(|why| shorten(&why, LONGEST_ERROR))
}

fn probe(message: &Message, plan: &Plan, converters: &Converters) -> Result<(), String> {
    let parts = match message.is_spring_batch() {
        true => message.split_batch()?,
        false => vec![message.clone()],
    };
    let decode = |part: &Message| (plan.route(part)?.callable.probe)(converters, part);
    parts.iter().try_for_each(decode).map_err(|e| e.to_string())
}
