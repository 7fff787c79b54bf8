//! Readdresses a delayed message to the ladder of delay queues, declaring what it needs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::publisher::Receipt;
use super::{Client, Outgoing, SendError};
use crate::amqp::{CallError, FRAME_MAX, Link, Property};
use crate::message::names;
use crate::support::backoff::Backoff;
use crate::topology::delay::Ladder;
use crate::topology::{Class, Topology, exchange_exists, queue_exists};

/// How many destinations are remembered as ready.
const REMEMBERED: usize = 4096;
/// A queue that is missing is said to be so at once. Other delayed sends wait for the answer.
const SILENT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Delays {
    /// The link on which delay queues were declared, and which levels for each destination and class.
    pub(super) declared: tokio::sync::Mutex<(u64, HashMap<String, [u32; 2]>)>,
    /// Cancelled once this process is to forward due messages, and once it is to stop.
    pub(crate) start_forwarding: CancellationToken,
    pub(crate) stop_forwarding: CancellationToken,
    pub(crate) forwarding: TaskTracker,
}

impl Client {
    /// Sends one message after `delay`, within the send timeout and past the interceptors.
    pub(crate) async fn publish_delayed(
        &self,
        outgoing: Outgoing,
        delay: Duration,
    ) -> Result<(), SendError> {
        let deadline = Instant::now() + self.settings.send_timeout;
        let receipt = self.submit_delayed(outgoing, delay, deadline).await?;
        self.outcome(&receipt).await
    }

    pub(crate) async fn submit_delayed(
        &self,
        outgoing: Outgoing,
        delay: Duration,
        deadline: Instant,
    ) -> Result<Receipt<'_>, SendError> {
        let outgoing = self.delayed(outgoing, delay, deadline).await?;
        self.publisher.submit(outgoing, deadline).await
    }

    /// Fails unless the message can be delayed so.
    pub(crate) fn ladder<'a>(
        &self,
        outgoing: &'a Outgoing,
        delay: Duration,
    ) -> Result<Ladder<'a>, SendError> {
        let invalid = |why: &str| Err(SendError::Invalid(why.into()));
        if outgoing.message.raw(Property::Expiration).is_some() {
            return invalid("a ttl would end its delay early; use one or the other");
        } else if !outgoing.mandatory {
            return invalid(
                "a delayed message is kept until it is routable, so it cannot be allowed to be unroutable",
            );
        } else if !self.settings.declare {
            return invalid("a delay needs queues to be declared, and rmq.declare is false");
        }
        outgoing.check(FRAME_MAX).map_err(SendError::Invalid)?;
        let class = Class::of(&outgoing.message);
        Ladder::new(delay, &outgoing.exchange, class).map_err(SendError::Invalid)
    }

    async fn delayed(
        &self,
        outgoing: Outgoing,
        delay: Duration,
        deadline: Instant,
    ) -> Result<Outgoing, SendError> {
        let ladder = self.ladder(&outgoing, delay)?;
        match timeout_at(deadline, self.prepare(&outgoing, &ladder)).await {
            Ok(prepared) => prepared?,
            Err(_) => {
                return Err(SendError::NotSent(
                    "the delay queues were out of reach".into(),
                ));
            }
        }
        let (exchange, mut headers) = (ladder.entrance(), Vec::from_iter(ladder.headers()));
        headers.push((names::DELAY_KEY.into(), (&outgoing.routing_key).into()));
        if let Some(keys) = outgoing.message.header(names::BCC) {
            headers.push((names::DELAY_BCC.into(), keys.into()));
        }
        let until = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + delay;
        headers.push((names::DELAY_UNTIL.into(), (until.as_secs() + 1).into()));
        let message = outgoing.message.with_headers(&headers);
        Ok(Outgoing {
            exchange,
            message,
            ..outgoing
        })
    }

    async fn prepare(&self, outgoing: &Outgoing, ladder: &Ladder<'_>) -> Result<(), SendError> {
        let destination = match outgoing.exchange.as_str() {
            "" => format!("queue {}", outgoing.routing_key),
            exchange => format!("exchange {exchange}"),
        };
        let mut backoff = Backoff::new();
        while let Some(link) = self.consuming.link().await {
            let (declared_on, ready) = &mut *self.delays.declared.lock().await;
            if *declared_on != link.id() || ready.len() >= REMEMBERED {
                (*declared_on, *ready) = (link.id(), Default::default());
            }
            let levels = &mut ready.entry(destination.clone()).or_default()[ladder.class as usize];
            if ladder.level_bits() & !*levels == 0 {
                return Ok(());
            }
            let mut topology = self.publisher.topology.empty_part();
            ladder.add_to(&mut topology).map_err(SendError::Invalid)?;
            match declare(&link, outgoing, &topology).await {
                Ok(()) => {
                    *levels |= ladder.level_bits();
                    ladder
                        .queues()
                        .for_each(|(queue, _)| self.lease(queue.name));
                    self.delays.start_forwarding.cancel();
                }
                Err(CallError::Refused(CallError::NOT_FOUND, text)) => {
                    return Err(SendError::Unroutable(text));
                }
                Err(CallError::Refused(_, text)) => return Err(SendError::Refused(text)),
                Err(CallError::Lost(_)) => backoff.pause().await,
            }
        }
        Err(SendError::NotSent("the application has shut down".into()))
    }
}

/// Routing happens when the message is due, so its destination is all that can be checked now.
async fn declare(
    link: &Arc<Link>,
    outgoing: &Outgoing,
    ladder: &Topology,
) -> Result<(), CallError> {
    let found = match outgoing.exchange.as_str() {
        "" => (timeout(SILENT, queue_exists(link, &outgoing.routing_key)).await)
            .map_or(Ok(()), |found| found.map(drop)),
        exchange => exchange_exists(link, exchange).await,
    };
    match found {
        // From RabbitMQ 4.2.6, asking about a queue takes a permission that sending to it does not.
        Err(CallError::Refused(CallError::ACCESS_REFUSED, _)) if outgoing.exchange.is_empty() => {
            ladder.declare(link).await
        }
        Ok(()) => ladder.declare(link).await,
        missing => missing,
    }
}
