//! The ladder of queues behind delayed sends.
//!
//! A queue expires messages from its head only, so one queue can serve one delay. Level `n`
//! holds a message for 2^n ms, and a message visits the levels whose bits are set in its delay:
//! 32 queues serve every delay, and none waits behind a longer one. Each level's headers
//! exchange takes a message into its queue or passes it down; the routing key never changes.

use std::time::Duration;

use super::{Binding, Exchange, Queue, Topology};
use crate::message::HeaderValue;
use crate::message::names::{DELAY_PREFIX, DELAY_TARGET};

/// Below the lowest level: sorts due messages by the exchange that they are for.
const DUE: &str = "rmq.delay.due";

/// The route of one delayed message.
pub(crate) struct Ladder<'a> {
    millis: u32,
    exchange: &'a str,
}

impl<'a> Ladder<'a> {
    pub(crate) fn new(delay: Duration, exchange: &'a str) -> Result<Self, String> {
        match u32::try_from(delay.as_nanos().div_ceil(1_000_000)) {
            Ok(millis) => Ok(Self {
                millis: millis.max(1),
                exchange,
            }),
            Err(_) => Err("the delay is longer than the limit of 49 days".into()),
        }
    }

    fn levels(&self) -> impl Iterator<Item = u32> {
        (0..u32::BITS).filter(|level| self.millis >> level & 1 == 1)
    }

    /// The exchange to publish to.
    pub(crate) fn entrance(&self) -> String {
        level_name(self.millis.ilog2())
    }

    /// The headers that steer the message.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (String, HeaderValue)> {
        let levels = self
            .levels()
            .map(|level| (format!("{DELAY_PREFIX}{level}"), true.into()));
        levels.chain([(DELAY_TARGET.to_owned(), self.exchange.into())])
    }

    /// Bit `n` for each level `n` that the message visits.
    pub(crate) fn level_bits(&self) -> u32 {
        self.millis
    }

    /// All that must exist for the message to arrive.
    pub(crate) fn topology(&self) -> Result<Topology, String> {
        let mut topology = Topology::default();
        let below = |level: u32| level.checked_sub(1).map_or(DUE.to_owned(), level_name);
        for level in 0..=self.millis.ilog2() {
            topology.add_exchange(Exchange::headers(level_name(level)).alternate(&below(level)))?;
        }
        for level in self.levels() {
            let (name, hold) = (level_name(level), Duration::from_millis(1 << level));
            topology.add_queue(Queue::holding(name.clone(), hold, &below(level)))?;
            let header = format!("{DELAY_PREFIX}{level}");
            topology.add_binding(Binding::queue(&name).to(&name).header(header, true))?;
        }
        // The last hop has a queue for each exchange. A message that is unroutable when it is
        // due stays there, where it cannot hold up those for other exchanges.
        let last = match self.exchange {
            "" => DUE.to_owned(),
            exchange => format!("{DUE}.{exchange}"),
        };
        topology.add_exchange(Exchange::headers(DUE))?;
        topology.add_queue(Queue::holding(last.clone(), Duration::ZERO, self.exchange))?;
        topology.add_binding(
            Binding::queue(last)
                .to(DUE)
                .header(DELAY_TARGET, self.exchange),
        )?;
        Ok(topology)
    }
}

fn level_name(level: u32) -> String {
    format!("rmq.delay.{}ms", 1u64 << level)
}
