//! Hides what two brokers must be allowed to choose differently: the names that they make up,
//! and the time of a death.

use crate::client::{Method, Value};

const MADE_UP: [&str; 3] = ["amq.gen-", "amq.ctag-", "amq.rabbitmq.reply-to."];
/// Reply texts of which only this start is compared. After it, RabbitMQ says nothing where our
/// broker says why, or prints an Erlang term.
const OPEN_ENDED: [&str; 2] = [
    "INTERNAL_ERROR",
    "RESOURCE_ERROR - failed to deliver message: {not_found,",
];
/// Timestamps that the scenarios send are below this, and the present is above it.
const RECENT: i64 = 1_000_000_000;

/// The names that one broker has made up, in the order in which they were first seen.
#[derive(Default, Clone)]
pub struct Aliases(Vec<String>);

/// What the `nth` name of its kind is called. It is as long as a real queue name, because a reply
/// text that quotes it may be cut to length.
pub fn alias(prefix: &str, nth: usize) -> String {
    format!("{prefix}{nth:#>22}")
}

impl Aliases {
    pub fn hide(&mut self, mut method: Method) -> Method {
        if method.name == "connection.close"
            && let Some(start) = OPEN_ENDED
                .iter()
                .find(|start| method["text"].text().starts_with(*start))
        {
            method = method.with("text", *start);
        }
        for value in method.values.values_mut() {
            value.visit(&mut |leaf| match leaf {
                Value::Number(b'T', seconds) if *seconds > RECENT => *seconds = RECENT,
                Value::Text(bytes) => {
                    if let Ok(text) = str::from_utf8(bytes) {
                        let pieces: Vec<_> =
                            text.split('\'').map(|piece| self.alias_of(piece)).collect();
                        *bytes = pieces.join("'").into();
                    }
                }
                _ => {}
            });
        }
        method
    }

    pub fn reveal(&self, method: &Method) -> Method {
        let mut method = method.clone();
        for (name, alias) in self.pairs() {
            let values = method.values.values_mut();
            values
                .filter(|value| **value == Value::from(&alias))
                .for_each(|value| *value = name.into());
        }
        method
    }

    fn alias_of(&mut self, text: &str) -> String {
        if text.contains('#') || !MADE_UP.iter().any(|prefix| text.starts_with(prefix)) {
            return text.to_owned();
        }
        if !self.0.iter().any(|name| name == text) {
            self.0.push(text.to_owned());
        }
        self.pairs().find(|(name, _)| *name == text).unwrap().1
    }

    fn pairs(&self) -> impl Iterator<Item = (&String, String)> {
        MADE_UP.into_iter().flat_map(|prefix| {
            let names = self.0.iter().filter(move |name| name.starts_with(prefix));
            names
                .enumerate()
                .map(move |(nth, name)| (name, alias(prefix, nth)))
        })
    }
}
