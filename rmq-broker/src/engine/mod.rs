//! The broker without sockets or a clock: bytes and the time go in, bytes and a deadline come out.
//!
//! A driver calls [`Engine::run_until`], then hands in what happened (`connect`, `receive`,
//! `disconnect`), then collects [`Engine::take_output`] for each of [`Engine::woken`].

mod channels;
mod connections;
mod consume;
mod dead_letter;
mod deliver;
mod exchanges;
mod faults;
mod handshake;
mod input;
mod inspect;
#[cfg(feature = "management")]
mod manage;
#[cfg(feature = "management")]
mod operator;
mod output;
mod publish;
mod queues;
mod reply_to;
mod route;
mod settle;
mod time;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use slotmap::SlotMap;

use crate::model::channel::Channel;
use crate::model::connection::Connection;
pub(crate) use crate::model::connection::Phase;
use crate::model::consumer::Consumers;
use crate::model::exchange::Exchange;
pub(crate) use crate::model::ids::ConnectionId;
use crate::model::ids::{ChannelId, ExchangeId, Name, QueueId, VhostId};
use crate::model::memory::Gauge;
use crate::model::message;
use crate::model::queue::Queue;
pub(crate) use crate::model::timers::Time;
use crate::model::timers::Timers;
use crate::model::user::User;
use crate::model::vhost::Vhost;
use faults::Faults;
use inspect::Recording;
pub use inspect::{ConnectionInfo, Message, QueueInfo};
#[cfg(feature = "management")]
pub(crate) use manage::View;
#[cfg(feature = "management")]
pub(crate) use operator::{Draft, Got, Operator};
pub(crate) use output::Link;

/// The release of RabbitMQ that the broker answers as.
pub(crate) const RABBITMQ_VERSION: &str = "4.2.5";
pub(crate) const DEFAULT_VHOST: &str = "/";
pub(crate) const DEFAULT_USER: &str = "guest";

/// Not `Debug`, since it holds passwords.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) users: BTreeMap<String, User>,
    /// Those beside `/`.
    pub(crate) vhosts: Vec<String>,
    pub(crate) memory_limit: usize,
    pub(crate) record_published: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            users: [(DEFAULT_USER.to_owned(), User::new("guest".to_owned()))].into(),
            vhosts: Vec::new(),
            memory_limit: 2 << 30,
            record_published: false,
        }
    }
}

/// Work that one step leaves for its end. RabbitMQ does these in other processes; here it means
/// that no queue or channel changes under the code that is serving it.
enum Followup {
    /// A message dead-lettered at most once arrives at a queue.
    Offer(QueueId, Arc<message::Message>),
    /// A queue tries to pass on what it dead-letters at least once.
    Forward(QueueId),
    Evict(ConnectionId),
}

pub(crate) struct Engine {
    config: Config,
    default_vhost: VhostId,
    vhosts: SlotMap<VhostId, Vhost>,
    connections: SlotMap<ConnectionId, Connection>,
    channels: SlotMap<ChannelId, Channel>,
    exchanges: SlotMap<ExchangeId, Exchange>,
    queues: SlotMap<QueueId, Queue>,
    consumers: Consumers,
    subscriptions: u64,
    now: Time,
    /// Where time is headed. It is ahead of `now` only while timers are caught up with.
    horizon: Time,
    timers: Timers,
    followups: VecDeque<Followup>,
    /// The channels that have gathered confirms during the current input.
    confirming: Vec<ChannelId>,
    woken: Vec<ConnectionId>,
    memory: Gauge,
    any_blocked: bool,
    faults: Faults,
    recording: Recording,
    rng: fastrand::Rng,
}

impl Engine {
    /// `seed` decides the names that the broker makes up.
    pub(crate) fn new(config: Config, now: Time, seed: u64) -> Self {
        let vhosts = config.vhosts.clone();
        let mut engine = Self {
            config,
            default_vhost: VhostId::default(),
            vhosts: SlotMap::default(),
            connections: SlotMap::default(),
            channels: SlotMap::default(),
            exchanges: SlotMap::default(),
            queues: SlotMap::default(),
            consumers: SlotMap::default(),
            subscriptions: 0,
            now,
            horizon: now,
            timers: Timers::default(),
            followups: VecDeque::new(),
            confirming: Vec::new(),
            woken: Vec::new(),
            memory: Gauge::default(),
            any_blocked: false,
            faults: Faults::default(),
            recording: Recording::default(),
            rng: fastrand::Rng::with_seed(seed),
        };
        engine.default_vhost = engine.ensure_vhost(DEFAULT_VHOST);
        #[cfg(feature = "management")]
        engine.describe_vhost(engine.default_vhost, Some("Default virtual host"), None);
        for name in vhosts {
            engine.ensure_vhost(&name);
        }
        engine
    }

    pub(crate) fn find_vhost(&self, name: &str) -> Option<VhostId> {
        self.vhosts
            .iter()
            .find_map(|(id, vhost)| (&*vhost.name == name).then_some(id))
    }

    pub(crate) fn ensure_vhost(&mut self, name: &str) -> VhostId {
        self.find_vhost(name).unwrap_or_else(|| {
            let id = self.vhosts.insert(Vhost::new(name));
            self.declare_standard_exchanges(id);
            id
        })
    }

    fn unique_name(&mut self, prefix: &str) -> Name {
        let random = std::iter::repeat_with(|| self.rng.alphanumeric()).take(22);
        prefix.chars().chain(random).collect::<String>().into()
    }

    /// Ends every step: a frame, a timer, or the loss of a connection.
    fn finish_step(&mut self) {
        while let Some(followup) = self.followups.pop_front() {
            match followup {
                Followup::Offer(queue, message) => self.offer_dead_letter(queue, message),
                Followup::Forward(queue) => self.forward_held(queue),
                Followup::Evict(connection) => self.evict(connection),
            }
        }
        self.unblock_if_clear();
    }
}
