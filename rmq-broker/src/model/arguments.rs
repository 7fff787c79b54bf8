//! Queue and consumer arguments: which each queue type takes, how they are checked, and the
//! settings that they amount to. Arguments that RabbitMQ does not know are ignored, as there.

use std::time::Duration;

use bytes::Bytes;

use super::exception::{Code, Resource, Result, precondition_failed};
use super::message::check_ttl;
use crate::wire::{Field, OwnedTable, Table};

pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
const DEFAULT_DELIVERY_LIMIT: i64 = 20;
pub(crate) const DEFAULT_CONSUMER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

// In the order in which RabbitMQ compares them, which decides the one that an error names.
const CLASSIC: &[&str] = &[
    "x-expires",
    "x-message-ttl",
    DEAD_LETTER_EXCHANGE,
    "x-dead-letter-routing-key",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-overflow",
    "x-queue-mode",
    "x-queue-version",
    "x-single-active-consumer",
    QUEUE_TYPE,
    "x-queue-master-locator",
    "x-queue-leader-locator",
];
const QUORUM: &[&str] = &[
    DEAD_LETTER_EXCHANGE,
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-overflow",
    "x-single-active-consumer",
    QUEUE_TYPE,
    "x-quorum-initial-group-size",
    "x-delivery-limit",
    "x-message-ttl",
    "x-queue-leader-locator",
];
const STREAM: &[&str] = &[
    "x-max-age",
    "x-stream-max-segment-size-bytes",
    "x-initial-cluster-size",
];
const STREAM_CONSUMER: &[&str] = &[
    "x-stream-offset",
    "x-stream-filter",
    "x-stream-match-unfiltered",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueType {
    Classic,
    Quorum,
}

impl QueueType {
    pub(crate) fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Classic => CLASSIC,
            Self::Quorum => QUORUM,
        }
    }

    fn refuse_foreign(self, queue: Resource<'_>, table: Table<'_>, foreign: &[&str]) -> Result {
        let mut names = table
            .entries()
            .filter_map(|(name, _)| str::from_utf8(name).ok());
        let Some(name) =
            names.find(|name| foreign.contains(name) && !self.arguments().contains(name))
        else {
            return Ok(());
        };
        let module = match self {
            Self::Classic => "rabbit_classic_queue",
            Self::Quorum => "rabbit_quorum_queue",
        };
        precondition_failed(format_args!(
            "invalid arg '{name}' for {queue} of queue type {module}"
        ))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    DropHead,
    Reject,
    RejectAndDeadLetter,
}

pub(crate) struct DeadLettering {
    pub(crate) exchange: Bytes,
    pub(crate) routing_key: Option<Bytes>,
    pub(crate) at_least_once: bool,
}

pub(crate) struct Settings {
    pub(crate) kind: QueueType,
    pub(crate) expires: Option<Duration>,
    pub(crate) message_ttl: Option<Duration>,
    pub(crate) dead_lettering: Option<DeadLettering>,
    pub(crate) max_length: Option<usize>,
    pub(crate) max_bytes: Option<usize>,
    pub(crate) overflow: Overflow,
    pub(crate) max_priority: u8,
    pub(crate) single_active_consumer: bool,
    pub(crate) delivery_limit: Option<u64>,
    pub(crate) consumer_timeout: Option<Duration>,
}

/// The arguments as they are stored and compared: a queue always has a type.
pub(crate) fn with_queue_type(table: Table<'_>) -> OwnedTable {
    let default = (QUEUE_TYPE.as_bytes(), Field::text("classic"));
    OwnedTable::new(
        table
            .entries()
            .chain(table.get(QUEUE_TYPE).is_none().then_some(default)),
    )
}

impl Settings {
    pub(crate) fn parse(queue: Resource<'_>, table: Table<'_>) -> Result<Self> {
        check_names_exchange(queue, table, DEAD_LETTER_EXCHANGE)?;
        let kind = queue_type(queue, table)?;
        let own = Arguments {
            queue,
            table,
            known: kind.arguments(),
        };
        let expires = own.get("x-expires", |field| check_ttl(non_zero(field)?.into()))?;
        let message_ttl = own.get("x-message-ttl", |field| check_ttl(integer(field)?.into()))?;
        let exchange = own.get(DEAD_LETTER_EXCHANGE, text)?;
        let routing_key = own.get("x-dead-letter-routing-key", |field| {
            let key = text(field)?;
            exchange
                .map(|_| key)
                .ok_or("routing_key_but_no_dlx_defined".to_owned())
        })?;
        let at_least_once = own.get("x-dead-letter-strategy", |field| match text(field)? {
            b"at-most-once" => Ok(false),
            b"at-least-once" => Ok(true),
            _ => Err("invalid_dlx_strategy".to_owned()),
        })?;
        let max_length = own.get("x-max-length", size)?;
        let max_bytes = own.get("x-max-length-bytes", size)?;
        own.get("x-max-in-memory-length", size)?;
        own.get("x-max-in-memory-bytes", size)?;
        let max_priority = own.get("x-max-priority", |field| {
            let max = size(field)?;
            u8::try_from(max.max(1)).map_err(|_| format!("{{max_value_exceeded,{max}}}"))
        })?;
        let overflow = own.get("x-overflow", |field| match (text(field)?, kind) {
            (b"drop-head", _) | (b"reject-publish-dlx", QueueType::Quorum) => {
                Ok(Overflow::DropHead)
            }
            (b"reject-publish", _) => Ok(Overflow::Reject),
            (b"reject-publish-dlx", _) => Ok(Overflow::RejectAndDeadLetter),
            _ => Err("invalid_overflow".to_owned()),
        })?;
        own.check_storage()?;
        let single_active = own.get("x-single-active-consumer", |field| {
            field.as_bool().ok_or_else(|| unacceptable(field))
        })?;
        own.check_placement()?;
        kind.refuse_foreign(queue, table, &[CLASSIC, QUORUM, STREAM].concat())?;

        // RabbitMQ checks neither of these two, and does without a value that it cannot use.
        let delivery_limit = table.get("x-delivery-limit").and_then(Field::as_integer);
        let consumer_timeout = match table.get("x-consumer-timeout") {
            Some(field) => field
                .as_integer()
                .map(|ms| Duration::from_millis(ms.max(0) as u64)),
            None => Some(DEFAULT_CONSUMER_TIMEOUT),
        };
        Ok(Self {
            kind,
            expires,
            message_ttl,
            dead_lettering: exchange.map(|exchange| DeadLettering {
                exchange: Bytes::copy_from_slice(exchange),
                routing_key: routing_key.map(Bytes::copy_from_slice),
                at_least_once: at_least_once == Some(true) && overflow == Some(Overflow::Reject),
            }),
            max_length,
            max_bytes,
            overflow: overflow.unwrap_or(Overflow::DropHead),
            max_priority: max_priority.unwrap_or(0),
            single_active_consumer: single_active == Some(true),
            delivery_limit: match kind {
                QueueType::Classic => None,
                QueueType::Quorum => delivery_limit
                    .unwrap_or(DEFAULT_DELIVERY_LIMIT)
                    .try_into()
                    .ok(),
            },
            consumer_timeout,
        })
    }
}

/// Checks the arguments of `basic.consume`, and gives the consumer's priority.
pub(crate) fn consumer_priority(
    queue: Resource<'_>,
    kind: QueueType,
    table: Table<'_>,
) -> Result<i64> {
    let priority = Arguments {
        queue,
        table,
        known: &["x-priority"],
    }
    .get("x-priority", integer)?;
    kind.refuse_foreign(queue, table, STREAM_CONSUMER)?;
    Ok(priority.unwrap_or(0))
}

/// An argument that names an exchange must be a string.
pub(crate) fn check_names_exchange(owner: Resource<'_>, table: Table<'_>, name: &str) -> Result {
    match table.get(name) {
        Some(field) if field.as_text().is_none() => precondition_failed(format_args!(
            "invalid type '{}' for arg '{name}' in {owner}",
            field.type_name()
        )),
        _ => Ok(()),
    }
}

fn queue_type(queue: Resource<'_>, table: Table<'_>) -> Result<QueueType> {
    let arguments = Arguments {
        queue,
        table,
        known: &[QUEUE_TYPE],
    };
    let name = arguments.get(QUEUE_TYPE, |field| match text(field)? {
        name @ (b"classic" | b"quorum" | b"stream" | b"undefined") => Ok(name),
        name => Err(unsupported("type", String::from_utf8_lossy(name))),
    })?;
    match name {
        Some(b"quorum") => Ok(QueueType::Quorum),
        Some(b"stream") => {
            Err(Code::NotImplemented.because("rmq-broker has no queue type 'stream'"))
        }
        _ => Ok(QueueType::Classic),
    }
}

/// A value, or RabbitMQ's term for what is wrong with it.
type Checked<T> = std::result::Result<T, String>;

struct Arguments<'a> {
    queue: Resource<'a>,
    table: Table<'a>,
    known: &'a [&'a str],
}

impl<'a> Arguments<'a> {
    fn get<T>(&self, name: &str, check: impl Fn(Field<'a>) -> Checked<T>) -> Result<Option<T>> {
        let field = self.table.get(name).filter(|_| self.known.contains(&name));
        field.map(check).transpose().or_else(|why| {
            precondition_failed(format_args!(
                "invalid arg '{name}' for {}: {why}",
                self.queue
            ))
        })
    }

    /// How messages are stored has no effect that a client could see.
    fn check_storage(&self) -> Result {
        self.get("x-queue-mode", |field| match text(field)? {
            b"default" | b"lazy" => Ok(()),
            mode => Err(unsupported("mode", String::from_utf8_lossy(mode))),
        })?;
        self.get("x-queue-version", |field| match size(field)? {
            1 | 2 => Ok(()),
            version => Err(unsupported("version", version)),
        })?;
        Ok(())
    }

    /// Nor, on one node, has where the queue is placed.
    fn check_placement(&self) -> Result {
        self.get("x-quorum-initial-group-size", |field| {
            size(field).and(non_zero(field))
        })?;
        self.get("x-queue-leader-locator", |field| match text(field)? {
            b"client-local" | b"balanced" | b"random" | b"least-leaders" | b"min-masters" => Ok(()),
            _ => Err("invalid_queue_locator_arg".to_owned()),
        })?;
        Ok(())
    }
}

fn integer(field: Field<'_>) -> Checked<i64> {
    let wrong_type = || format!("\"expected integer, got {}\"", field.type_name());
    field.as_integer().ok_or_else(wrong_type)
}

fn non_zero(field: Field<'_>) -> Checked<i64> {
    match integer(field)? {
        0 => Err("{value_zero,0}".to_owned()),
        value => Ok(value),
    }
}

fn size(field: Field<'_>) -> Checked<usize> {
    match integer(field)? {
        value @ ..0 => Err(format!("{{value_negative,{value}}}")),
        value => Ok(value.try_into().unwrap_or(usize::MAX)),
    }
}

fn text(field: Field<'_>) -> Checked<&[u8]> {
    field.as_text().ok_or_else(|| unacceptable(field))
}

fn unacceptable(field: Field<'_>) -> String {
    format!("{{unacceptable_type,{}}}", field.type_name())
}

fn unsupported(what: &str, value: impl std::fmt::Display) -> String {
    format!("\"unsupported queue {what} '{value}'\"")
}
