//! What it means when the broker returns a message.

use std::collections::HashMap;

use super::publisher::Receipt;
use super::{Client, Outgoing, SendError};
use crate::amqp::CallError;
use crate::message::names;
use crate::topology::{DELAYED_MESSAGE, is_delayed_exchange};

const REMEMBERED: usize = 1024;

/// The link on which they were asked, and whether each exchange is an `x-delayed-message` one.
pub(super) type DelayedExchanges = tokio::sync::Mutex<(u64, HashMap<String, Option<bool>>)>;

impl Client {
    pub(crate) async fn outcome(&self, receipt: &Receipt<'_>) -> Result<(), SendError> {
        match receipt.outcome().await {
            Err(SendError::Unroutable(why)) => {
                Box::pin(self.returned(receipt.outgoing(), why)).await
            }
            outcome => outcome,
        }
    }

    async fn returned(&self, outgoing: &Outgoing, why: String) -> Result<(), SendError> {
        let Outgoing {
            exchange, message, ..
        } = outgoing;
        if message.header(names::DELAY_EXCHANGE).is_some() {
            // The delay queues have been deleted, so the next send declares them again.
            self.delays.declared.lock().await.1.clear();
            return Err(SendError::Unroutable(why));
        }
        // The plugin returns every message that it holds, and delivers it too.
        let delay = message.header(names::PLUGIN_DELAY);
        let delay = delay.and_then(|delay| {
            delay
                .as_i64()
                .or(delay.as_str().and_then(|d| d.parse().ok()))
        });
        if exchange.is_empty() || delay <= Some(0) || why.starts_with("NOT_FOUND") {
            return Err(SendError::Unroutable(why));
        }
        match self.is_delayed_exchange(exchange).await {
            Some(true) => Ok(()),
            Some(false) => Err(SendError::Unroutable(why)),
            None => Err(SendError::OutcomeUnknown(format!(
                "{why}, unless it is an {DELAYED_MESSAGE} exchange; register it to say so"
            ))),
        }
    }

    /// `None` if the broker does not say.
    async fn is_delayed_exchange(&self, exchange: &str) -> Option<bool> {
        if let Some(kind) = self.publisher.topology.exchange_kind(exchange) {
            return Some(kind.name() == DELAYED_MESSAGE);
        }
        let link = self.publisher.connector.current()?;
        let (asked_on, known) = &mut *self.delayed_exchanges.lock().await;
        if *asked_on != link.id() || known.len() >= REMEMBERED {
            (*asked_on, *known) = (link.id(), HashMap::new());
        }
        if !known.contains_key(exchange) {
            match is_delayed_exchange(&link, exchange).await {
                Err(CallError::Lost(_)) => return None,
                answer => known.insert(exchange.into(), answer.ok()),
            };
        }
        known[exchange]
    }
}
