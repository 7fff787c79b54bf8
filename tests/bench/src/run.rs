//! What one contender does in its turn.

use serde::{Deserialize, Serialize};

use crate::measure::PREFETCH;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Handler {
    Note,
    /// For so many milliseconds.
    Sleep(u64),
    /// Sleeps 10 ms, but fails for one customer in a thousand until the others are done.
    StickOneKey,
    FailATenth,
    /// Takes 100 at once.
    Batch,
    ManualAck,
}

/// What rmq is asked for beyond its defaults.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Feature {
    None,
    Packed,
    Gzip,
    Tls,
    TenHeaders,
    Interceptor,
    Propagated,
    MessagePack,
    MetricsAndTraces,
    Delay,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Send,
    Export,
    Replay,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Engine {
    Postgres,
    MySql,
    Sqlite,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Transactional {
    Relay,
    DirectSend,
    Commit,
    ByHand,
    Inbox,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Shape {
    EndToEnd,
    FillThenDrain,
    Topics(usize),
}

/// What `Bench.java` does.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Spring {
    Consume,
    Send,
    Request,
    FirstMessage,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Work {
    Listener { concurrency: u16, handler: Handler },
    Send { at_once: usize },
    SendAll,
    Request,
    SendToHandler,
    Idle { listeners: usize },
    LapinConsume { ack_every: u64 },
    LapinPublish { at_once: usize, like_rmq: bool },
    LapinRequest { confirms: bool },
    LapinSendToHandler,
    Amqprs { ack_every: u64 },
    Command(Command),
    RustStream { workers: u16 },
    Load(Shape),
    Database(Engine, Transactional),
    TestKit,
    FirstMessage,
    Spring(Spring),
}

impl Work {
    /// Whether the queue is to be full before, and whether it must be full after.
    pub fn queue_is_full(self) -> (bool, bool) {
        use Work::*;
        let consumes = matches!(
            self,
            Listener { .. }
                | LapinConsume { .. }
                | Amqprs { .. }
                | RustStream { .. }
                | FirstMessage
                | Spring(self::Spring::Consume | self::Spring::FirstMessage)
                | Database(_, Transactional::ByHand | Transactional::Inbox)
        );
        let fills = matches!(self, Command(command) if command != self::Command::Export);
        (
            consumes,
            fills
                || matches!(
                    self,
                    Send { .. }
                        | SendAll
                        | Spring(self::Spring::Send)
                        | LapinPublish { .. }
                        | Database(_, Transactional::Relay)
                ),
        )
    }
}

/// One contender's turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub name: String,
    pub work: Work,
    pub count: usize,
    pub size: usize,
    pub quorum: bool,
    pub on_rmq_broker: bool,
    pub url: String,
    pub database_url: String,
    pub feature: Feature,
    /// Options of the listener.
    pub options: Vec<(String, String)>,
    /// Added by a proxy, in milliseconds.
    pub round_trip: Option<u64>,
    /// RabbitMQ is killed and started again once the queue is full.
    pub after_crash: bool,
    /// How many of the first messages are of 250 bytes, whatever the size.
    pub small_first: usize,
}

impl Run {
    /// For a loop that is written by hand.
    pub fn prefetch(&self) -> u16 {
        let stated = self.options.iter().find(|(name, _)| name == "prefetch");
        stated
            .and_then(|(_, count)| count.parse().ok())
            .unwrap_or(PREFETCH)
    }

    pub fn using(self, feature: Feature) -> Self {
        Self { feature, ..self }
    }

    pub fn with(mut self, option: &str, value: impl ToString) -> Self {
        self.options.push((option.into(), value.to_string()));
        self
    }
}
