//! Names a dead letter by what it is, so that an action reaches that letter and no other.
//!
//! An id may be missing or repeated, and a place in the queue changes.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::DeadLetter;
use crate::amqp::Property;
use crate::message::{Message, names};

/// Of the headers that tell how a letter came to be parked, those that stay as they are.
const TELLING: [&str; 4] = [
    names::FAILED_AT,
    names::ERROR,
    names::ORIGINAL_EXCHANGE,
    names::ORIGINAL_KEY,
];

/// Exports carry it, so it must stay the same in every release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Key(u128);

impl Key {
    /// Reading and renewing a letter change some of its headers, which are left out.
    pub(crate) fn of(letter: &DeadLetter) -> Self {
        let (mut digest, message) = (Sha256::new(), letter.message());
        let mut add = |bytes: &[u8]| {
            digest.update((bytes.len() as u64).to_be_bytes());
            digest.update(bytes);
        };
        add(message.body());
        for property in [
            Property::MessageId,
            Property::CorrelationId,
            Property::Timestamp,
            Property::Type,
            Property::ReplyTo,
        ] {
            add(message.raw(property).unwrap_or_default());
        }
        for (name, value) in message.headers() {
            if TELLING.contains(&name) || !names::describes_journey(name) {
                add(name.as_bytes());
                add(value.to_string().as_bytes());
            }
        }
        Self((digest.finalize()[..16].iter()).fold(0, |key, byte| key << 8 | u128::from(*byte)))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = u128::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.len() == 32);
        number.map(Self).ok_or("not the key of a dead letter")
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// The body that a letter is to go back with.
#[derive(Clone)]
pub(crate) enum Body {
    Unchanged,
    Text(String),
    #[cfg(feature = "cli")]
    Bytes(Vec<u8>),
}

impl Body {
    pub(crate) fn put_in(self, message: Message) -> Message {
        match self {
            Self::Text(text) if text.as_bytes() != message.body() => {
                message.with_text(Bytes::from(text))
            }
            #[cfg(feature = "cli")]
            Self::Bytes(bytes) => message.with_body(bytes),
            _ => message,
        }
    }
}

/// Letters to act on. One that is named once is acted on once, even if it has an exact twin.
#[derive(Default)]
pub(crate) struct Named {
    bodies: HashMap<Key, VecDeque<Body>>,
    pub(crate) count: u64,
}

impl Named {
    pub(crate) fn add(&mut self, key: Key, body: Body) {
        self.bodies
            .entry(key)
            .or_insert_with(|| VecDeque::with_capacity(1))
            .push_back(body);
        self.count += 1;
    }

    /// If the letter is named, crosses it off and gives it with its new body.
    pub(crate) fn take(&mut self, letter: &DeadLetter) -> Option<DeadLetter> {
        let body = self.bodies.get_mut(&Key::of(letter))?.pop_front()?;
        Some(DeadLetter::new(body.put_in(letter.message().clone())))
    }
}
