//! Sends many messages in order without waiting for each confirm.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;
use tokio::sync::oneshot;

use super::{Destination, RabbitTemplate, Sending};
use crate::client::SendError;

/// Unconfirmed messages from one call.
const WINDOW: usize = 1024;

/// The messages of a [`RabbitTemplate::convert_and_send_all`] that failed. The rest were sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SendAllError {
    total: usize,
    failures: Vec<(usize, SendError)>,
}

impl SendAllError {
    /// The position of each failed value, from 0 and in order, with its error.
    pub fn failures(&self) -> &[(usize, SendError)] {
        &self.failures
    }
}

impl fmt::Display for SendAllError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {} messages failed",
            self.failures.len(),
            self.total
        )?;
        let first = self.failures.first();
        first.map_or(Ok(()), |(index, error)| {
            write!(f, ", first the one at index {index}: {error}")
        })
    }
}

impl std::error::Error for SendAllError {}

impl RabbitTemplate {
    /// Sends every value as a message of its own, in order and pipelined.
    ///
    /// The timeout counts for each message. Once one has timed out, those not yet started fail
    /// as [`SendError::NotSent`], so an outage costs one timeout rather than many.
    pub fn convert_and_send_all<'a, I>(
        &self,
        to: impl Into<Destination>,
        values: I,
    ) -> Sending<'a, Result<(), SendAllError>>
    where
        I: IntoIterator<Item: Serialize, IntoIter: Send + 'a>,
    {
        let (this, to, mut values) = (self.clone(), to.into(), values.into_iter());
        Sending::new(move |options| async move {
            let format = this.0.converters.preferred();
            let (mut total, mut failures) = (0, Vec::new());
            let outage = AtomicBool::new(false);
            let mut note = |(index, outcome): (usize, Result<(), SendError>)| {
                if let Err(error) = outcome {
                    outage.fetch_or(error.is_outage(), Ordering::Relaxed);
                    failures.push((index, error));
                }
            };
            let mut flying = FuturesUnordered::new();
            while let Some(message) = values.next().map(|value| format.encode(&value)) {
                let index = total;
                total += 1;
                let message = match message {
                    _ if outage.load(Ordering::Relaxed) => {
                        Err(SendError::NotSent("an earlier message timed out".into()))
                    }
                    message => message.map_err(SendError::Invalid),
                };
                let (turn, mut in_line) = oneshot::channel();
                let (this, to, options) = (&this, &to, &options);
                flying.push(async move {
                    let send = async {
                        this.dispatch(to.clone().into_outgoing(message?), options, Some(turn))
                            .await
                    };
                    (index, send.await)
                });
                // The next message starts only once this one has its place in line.
                loop {
                    tokio::select! {
                        biased;
                        Some(outcome) = flying.next() => note(outcome),
                        _ = &mut in_line, if flying.len() <= WINDOW => break,
                    }
                }
            }
            while let Some(outcome) = flying.next().await {
                note(outcome);
            }
            failures.sort_by_key(|(index, _)| *index);
            if failures.is_empty() {
                Ok(())
            } else {
                Err(SendAllError { total, failures })
            }
        })
    }
}
