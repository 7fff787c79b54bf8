//! Sends many messages in order without waiting for each confirm.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use tokio::sync::oneshot;
use tokio::task::coop::consume_budget;

use super::{Destination, RabbitTemplate, Sending};
use crate::client::SendError;

/// Unconfirmed messages from one call. Packing needs more, to fill its batches.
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
            let (mut in_line, mut intercepted) = (VecDeque::new(), FuturesUnordered::new());
            let window = if this.0.packed { 4 * WINDOW } else { WINDOW };
            while let Some(message) = values.next().map(|value| format.encode(&value)) {
                let index = total;
                total += 1;
                let outgoing = match message {
                    _ if outage.load(Ordering::Relaxed) => {
                        let error = SendError::NotSent("an earlier message timed out".into());
                        note((index, Err(error)));
                        continue;
                    }
                    Err(why) => {
                        note((index, Err(SendError::Invalid(why))));
                        continue;
                    }
                    Ok(message) => options.apply(to.clone().into_outgoing(message)),
                };
                let mut chain = this.chain_from_now(&options);
                if this.0.interceptors.is_empty() {
                    match chain.submit(outgoing).await {
                        Ok(outcome) => in_line.push_back(outcome.map(with(index))),
                        Err(error) => note((index, Err(error))),
                    }
                    if in_line.len() > window
                        && let Some(oldest) = in_line.pop_front()
                    {
                        note(oldest.await);
                    }
                    consume_budget().await;
                    continue;
                }
                // An interceptor may hold something until its send ends, so all are polled at once.
                // The next starts only once this one has its place in line.
                let (turn, mut has_place) = oneshot::channel();
                chain.turn = Some(turn);
                intercepted.push(chain.run(outgoing).map(with(index)));
                loop {
                    tokio::select! {
                        biased;
                        Some(outcome) = intercepted.next() => note(outcome),
                        _ = &mut has_place, if intercepted.len() <= window => break,
                    }
                }
            }
            for outcome in in_line {
                note(outcome.await);
            }
            while let Some(outcome) = intercepted.next().await {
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

fn with<T>(index: usize) -> impl FnOnce(T) -> (usize, T) {
    move |outcome| (index, outcome)
}
