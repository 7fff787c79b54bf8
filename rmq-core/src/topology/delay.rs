//! The ladder of queues behind delayed sends.
//!
//! A queue expires messages from its head only, so one queue can serve one delay. Level `n`
//! holds a message for 2^n ms, and a message visits the levels whose bits are set in its delay:
//! 32 queues serve every delay, and none waits behind a longer one. Each level's headers
//! exchange takes a message into its queue or passes it down.
//!
//! A due message comes to a ready queue, from which a running service forwards it. The broker does
//! so only after a grace: it cannot set aside a message with no route, and 32 of those stop it.

use std::time::Duration;

use super::{Binding, Class, Exchange, Queue, Topology};
use crate::message::names::{self, DELAY_CLASS, DELAY_EXCHANGE, DELAY_PREFIX};
use crate::message::{HeaderValue, Message};

/// Below the lowest level.
const DUE: &str = "rmq.delay.due";
/// The dead queue of this one takes the orphans of both classes.
pub(crate) const READY: &str = "rmq.delay.ready";
/// Sorts the messages that no service has forwarded by the exchange that they are for.
const UNATTENDED: &str = "rmq.delay.unattended";
const GRACE: Duration = Duration::from_secs(5);

/// The route of one delayed message.
pub(crate) struct Ladder<'a> {
    millis: u32,
    exchange: &'a str,
    pub(crate) class: Class,
}

impl<'a> Ladder<'a> {
    pub(crate) fn new(delay: Duration, exchange: &'a str, class: Class) -> Result<Self, String> {
        match u32::try_from(delay.as_nanos().div_ceil(1_000_000)) {
            Ok(millis) => Ok(Self {
                millis: millis.max(1),
                exchange,
                class,
            }),
            Err(_) => Err("the delay is longer than the limit of 49 days".into()),
        }
    }

    fn levels(&self) -> impl Iterator<Item = u32> {
        (0..u32::BITS).filter(|level| self.millis >> level & 1 == 1)
    }

    fn level_header(&self, level: u32) -> String {
        format!("{DELAY_PREFIX}{level}{}", self.class.suffix())
    }

    /// The exchange to publish to.
    pub(crate) fn entrance(&self) -> String {
        level_exchange(self.millis.ilog2())
    }

    /// The headers that steer the message.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (String, HeaderValue)> {
        let levels = (self.levels()).map(|level| (self.level_header(level), true.into()));
        levels.chain([
            (DELAY_CLASS.into(), (self.class == Class::High).into()),
            (DELAY_EXCHANGE.into(), self.exchange.into()),
        ])
    }

    /// Bit `n` for each level `n` that the message visits.
    pub(crate) fn level_bits(&self) -> u32 {
        self.millis
    }

    /// The queues that it has beside the ready ones: its levels, and the last hop for its exchange,
    /// where a message with no route holds up none for another exchange.
    pub(crate) fn queues(&self) -> impl Iterator<Item = (Queue, Binding)> {
        let level = |level| {
            let (name, hold) = (
                level_queue(level, self.class),
                Duration::from_millis(1 << level),
            );
            let binding = Binding::queue(&name).to(level_exchange(level));
            let binding = binding.header(self.level_header(level), true);
            (Queue::holding(name, hold, &below(level)), binding)
        };
        let last = match self.exchange {
            "" => DUE.to_owned(),
            exchange => format!("{DUE}.{exchange}"),
        };
        let binding = (Binding::queue(&last).to(UNATTENDED)).header(DELAY_EXCHANGE, self.exchange);
        let last = Queue::holding(last, Duration::ZERO, self.exchange);
        self.levels().map(level).chain([(last, binding)])
    }

    /// Adds all that must exist for the message to arrive.
    pub(crate) fn add_to(&self, topology: &mut Topology) -> Result<(), String> {
        add_ready_queues(topology)?;
        for level in 0..=self.millis.ilog2() {
            let exchange = Exchange::headers(level_exchange(level));
            topology.add_exchange(exchange.alternate(&below(level)))?;
        }
        self.queues().try_for_each(|(queue, binding)| {
            topology.add_queue(queue)?;
            topology.add_binding(binding)
        })
    }
}

pub(crate) fn add_ready_queues(topology: &mut Topology) -> Result<(), String> {
    topology.add_exchange(Exchange::headers(DUE))?;
    topology.add_exchange(Exchange::headers(UNATTENDED))?;
    for class in Class::ALL {
        let name = ready_queue(class);
        let binding = Binding::queue(&name).to(DUE);
        topology.add_binding(binding.header(DELAY_CLASS, class == Class::High))?;
        topology.add_queue(Queue::holding(name, GRACE, UNATTENDED).quick_to_hand_over())?;
    }
    Ok(())
}

pub(crate) fn ready_queue(class: Class) -> String {
    format!("{READY}{}", class.suffix())
}

/// The exchange and the routing key that a delayed message is for. A policy can change the key that
/// it travels by.
pub(crate) fn destination(message: &Message) -> Option<(&str, &str)> {
    (message.text_header(DELAY_EXCHANGE)).zip(message.text_header(names::DELAY_KEY))
}

pub(crate) fn level_exchange(level: u32) -> String {
    format!("rmq.delay.{}ms", 1u64 << level)
}

pub(crate) fn level_queue(level: u32, class: Class) -> String {
    level_exchange(level) + class.suffix()
}

fn below(level: u32) -> String {
    level.checked_sub(1).map_or(DUE.to_owned(), level_exchange)
}
