//! Readdresses a delayed message to the ladder of delay queues, declaring what it needs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Client;
use super::publisher::Receipt;
use crate::amqp::FRAME_MAX;
use crate::amqp::{CallError, Link, Property};
use crate::client::{Outgoing, SendError};
use crate::support::backoff::Backoff;
use crate::topology::delay::Ladder;
use crate::topology::{Topology, exchange_exists, queue_exists};

/// How many destinations are remembered as ready.
const REMEMBERED: usize = 4096;

impl Client {
    /// Sends one message after `delay`, within the send timeout and past the interceptors.
    pub(crate) async fn publish_delayed(
        &self,
        outgoing: Outgoing,
        delay: Duration,
    ) -> Result<(), SendError> {
        let deadline = Instant::now() + self.settings.send_timeout;
        let receipt = self.submit_delayed(outgoing, delay, deadline).await?;
        self.note_delayed(receipt.outcome().await).await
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

    /// If the delay queues have been deleted, the next send declares them again.
    pub(crate) async fn note_delayed(
        &self,
        outcome: Result<(), SendError>,
    ) -> Result<(), SendError> {
        if let Err(SendError::Unroutable(_)) = outcome {
            self.ladders.lock().await.1.clear();
        }
        outcome
    }

    async fn delayed(
        &self,
        outgoing: Outgoing,
        delay: Duration,
        deadline: Instant,
    ) -> Result<Outgoing, SendError> {
        let invalid = |why: &str| Err(SendError::Invalid(why.into()));
        if outgoing.message.raw(Property::Expiration).is_some() {
            return invalid("a ttl would end its delay early; use one or the other");
        } else if outgoing.reply_by.is_some() {
            return invalid("a request cannot be delayed");
        } else if !outgoing.mandatory {
            return invalid(
                "a delayed message is kept until it is routable, so it cannot be allowed to be unroutable",
            );
        } else if !self.settings.declare {
            return invalid("a delay needs queues to be declared, and rmq.declare is false");
        }
        outgoing.check(FRAME_MAX).map_err(SendError::Invalid)?;
        let ladder = Ladder::new(delay, &outgoing.exchange).map_err(SendError::Invalid)?;
        match timeout_at(deadline, self.prepare(&outgoing, &ladder)).await {
            Ok(prepared) => prepared?,
            Err(_) => {
                return Err(SendError::NotSent(
                    "the delay queues were out of reach".into(),
                ));
            }
        }
        let (exchange, headers) = (ladder.entrance(), ladder.headers().collect::<Vec<_>>());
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
            let (declared_on, ready) = &mut *self.ladders.lock().await;
            if *declared_on != link.id() || ready.len() >= REMEMBERED {
                (*declared_on, *ready) = (link.id(), Default::default());
            }
            let levels = ready.get(&destination).copied().unwrap_or(0);
            if ladder.level_bits() & !levels == 0 {
                return Ok(());
            }
            let topology = ladder.topology().map_err(SendError::Invalid)?;
            match declare(&link, outgoing, &topology).await {
                Ok(()) => drop(ready.insert(destination.clone(), levels | ladder.level_bits())),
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
    match outgoing.exchange.as_str() {
        "" => queue_exists(link, &outgoing.routing_key).await.map(drop)?,
        exchange => exchange_exists(link, exchange).await?,
    }
    ladder.declare(link).await
}
