//! The dice of a scenario, and the tables that they fill: queue arguments, binding arguments and
//! headers, mostly sensible and sometimes not.

use crate::client::{Value, table};

pub const QUEUES: [&str; 4] = ["q0", "q1", "q2", "q3"];
pub const EXCHANGES: [&str; 3] = ["x0", "x1", "x2"];
pub const KEYS: [&str; 8] = ["a", "a", "b", "a.b", "a.b.c", "", "a..b", "한.b"];
/// Never reached in a scenario, unlike a TTL of zero.
pub const LONG_TTL: i64 = 3_600_000;

const ARGUMENT_NAMES: [&str; 22] = [
    "x-expires",
    "x-message-ttl",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-in-memory-length",
    "x-max-priority",
    "x-overflow",
    "x-queue-mode",
    "x-queue-version",
    "x-single-active-consumer",
    "x-queue-type",
    "x-quorum-initial-group-size",
    "x-max-age",
    "x-initial-cluster-size",
    "x-queue-leader-locator",
    "x-queue-master-locator",
    "x-delivery-limit",
    "x-consumer-timeout",
    "x-unknown",
];

pub type Entries = Vec<(String, Value)>;

/// When one operation sends messages into a queue along two ways, RabbitMQ's order is a matter of
/// chance. So each scenario has only one of the two things that together would cause it.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// A message can reach many queues, and is dead-lettered only when a client rejects it.
    FanOut,
    /// A message reaches one queue at most, and is dead-lettered for every reason.
    Chains,
}

pub struct Dice(pub fastrand::Rng, pub Family);

impl Dice {
    pub fn chance(&mut self, percent: u8) -> bool {
        self.0.u8(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    /// A small number in any of the integer types.
    fn small(&mut self, range: std::ops::RangeInclusive<i64>) -> Value {
        Value::Number(self.pick(b"bBsuIil"), self.0.i64(range))
    }

    /// `dead_letters_to` is an exchange, with or without a key.
    pub fn queue_arguments(
        &mut self,
        quorum: bool,
        dead_letters_to: Option<(&str, Option<&str>)>,
    ) -> Entries {
        let mut entries = Entries::new();
        let mut add = |name: &str, value: Value| entries.push((name.to_owned(), value));
        if quorum || self.chance(10) {
            add(
                "x-queue-type",
                if quorum { "quorum" } else { "classic" }.into(),
            );
        }
        if let Some((exchange, key)) = dead_letters_to {
            add("x-dead-letter-exchange", exchange.into());
            key.into_iter()
                .for_each(|key| add("x-dead-letter-routing-key", key.into()));
        }
        let may_drop = self.1 == Family::Chains || dead_letters_to.is_none();
        let at_least_once = quorum && self.chance(30);
        if at_least_once {
            add("x-dead-letter-strategy", "at-least-once".into());
        }
        if at_least_once && self.chance(80) {
            add("x-overflow", "reject-publish".into());
        } else if self.chance(25) {
            add(
                "x-overflow",
                self.pick(&["drop-head", "reject-publish", "reject-publish-dlx"])
                    .into(),
            );
        }
        if may_drop && self.chance(30) {
            add("x-max-length", self.small(0..=5));
        }
        if may_drop && self.chance(10) {
            add("x-max-length-bytes", self.small(0..=30));
        }
        if may_drop && self.chance(12) {
            add("x-message-ttl", self.pick(&[0, LONG_TTL]).into());
        }
        if self.chance(5) {
            add("x-expires", LONG_TTL.into());
        }
        if self.chance(15) {
            add("x-single-active-consumer", self.chance(90).into());
        }
        if quorum && may_drop && self.chance(50) {
            add("x-delivery-limit", self.pick(&[-1, 0, 1, 2]).into());
        } else if !quorum && self.chance(25) {
            add("x-max-priority", self.small(0..=6));
        }
        entries
    }

    /// Removes an argument, or sets one to a value that is most likely wrong.
    pub fn spoil(&mut self, entries: &mut Entries) {
        if !entries.is_empty() && self.chance(30) {
            entries.remove(self.0.usize(..entries.len()));
            return;
        }
        let name = self.pick(&ARGUMENT_NAMES);
        let values = [
            (-1).into(),
            LONG_TTL.into(),
            (LONG_TTL << 20).into(),
            "odd".into(),
            true.into(),
        ];
        let value = match self.pick(&values) {
            // It would close the channel, but only when RabbitMQ next looks.
            Value::Number(_, -1) if name == "x-consumer-timeout" => LONG_TTL.into(),
            value => value,
        };
        entries.retain(|entry| entry.0 != name);
        entries.push((name.to_owned(), value));
    }

    /// What headers and the bindings of a headers exchange have in common.
    fn conditions(&mut self) -> Entries {
        let values = [
            "v".into(),
            Value::Raw(b'x', vec![0, 0, 0, 1, b'v']),
            Value::Number(b'b', 1),
            Value::Number(b'L', 1),
            Value::Number(b'T', 1),
            Value::Raw(b'f', 1f32.to_be_bytes().into()),
            Value::Raw(b'd', 1f64.to_be_bytes().into()),
            Value::Raw(b'D', vec![1, 0, 0, 0, 10]),
            Value::Raw(b'V', Vec::new()),
            true.into(),
            table([("z", 1.into()), ("a", Value::Array(vec!["v".into()]))]),
        ];
        let mut entries = Entries::new();
        for name in ["k", "x-k", "j"] {
            if self.chance(40) {
                let value = if self.chance(50) {
                    "v".into()
                } else {
                    self.pick(&values)
                };
                entries.push((name.to_owned(), value));
            }
        }
        entries
    }

    pub fn binding_arguments(&mut self) -> Value {
        let mut entries = self.conditions();
        if self.chance(60) {
            let modes = ["all", "any", "any", "all-with-x", "any-with-x"].map(Value::from);
            let mode = if self.chance(95) {
                self.pick(&modes)
            } else {
                self.pick(&["some".into(), 1.into()])
            };
            entries.push(("x-match".to_owned(), mode));
        }
        Value::Table(entries)
    }

    pub fn headers(&mut self) -> Value {
        let mut entries = self.conditions();
        for name in ["CC", "BCC"] {
            if self.chance(12) {
                let queue = if self.1 == Family::FanOut {
                    self.pick(&QUEUES)
                } else {
                    "missing"
                };
                let keys = vec![self.pick(&KEYS).into(), 7.into(), queue.into()];
                let value = if self.chance(95) {
                    Value::Array(keys)
                } else {
                    "a".into()
                };
                entries.push((name.to_owned(), value));
            }
        }
        if self.chance(8) {
            let name = self.pick(&["x-death", "x-delivery-count", "x-first-death-queue"]);
            entries.push((name.to_owned(), "from the publisher".into()));
        }
        Value::Table(entries)
    }
}
