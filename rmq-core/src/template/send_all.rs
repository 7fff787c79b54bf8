//! Sends many messages in order without waiting for each confirm.

use std::collections::VecDeque;
use std::fmt;
use std::iter::Peekable;
use std::ops::Range;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::oneshot;
use tokio::task::coop::consume_budget;
use tokio::task::yield_now;

use super::{Destination, Options, RabbitTemplate, Sending};
use crate::client::{Outgoing, Packer, SendError, can_be_packed};
use crate::message::ToMessage;

/// Unconfirmed messages from one call. Packing needs more, to fill its batches.
const WINDOW: usize = 1024;
/// A message is in memory until its outcome has been read.
const WINDOW_BYTES: usize = 32 << 20;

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

impl std::error::Error for SendAllError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.failures.first()?.1)
    }
}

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
        I: IntoIterator<Item: ToMessage, IntoIter: Send + 'a>,
    {
        let (this, to, values) = (self.clone(), to.into(), values.into_iter());
        Sending::new(self.0.sender.headers(), move |options| {
            let (format, own) = (this.0.converters.preferred(), options.clone());
            let messages = values.zip(1..).map(move |(value, number)| {
                let outgoing = to.clone().into_outgoing(format.encode(&value)?);
                Ok(own.apply(outgoing, Some(number)))
            });
            async move { this.send_all(messages.peekable(), &options).await }
        })
    }

    async fn send_all(
        &self,
        mut messages: Peekable<impl Iterator<Item = Result<Outgoing, String>>>,
        options: &Options,
    ) -> Result<(), SendAllError> {
        let mut outcomes = Outcomes::default();
        let (mut in_line, mut intercepted) = (VecDeque::new(), FuturesUnordered::new());
        let window = if self.0.packed { 4 * WINDOW } else { WINDOW };
        let mut bytes = 0;
        while let Some(first) = messages.next() {
            let mut indexes = outcomes.total..outcomes.total + 1;
            let outgoing = match first {
                _ if outcomes.outage => {
                    Err(SendError::NotSent("an earlier message timed out".into()))
                }
                Err(why) => Err(SendError::Invalid(why)),
                Ok(first) => Ok(self.pack(first, &mut messages, &mut indexes)),
            };
            outcomes.total = indexes.end;
            let mut chain = self.chain_from_now(options);
            match outgoing {
                Err(error) => outcomes.note((indexes, Err(error))),
                Ok(outgoing) if self.0.interceptors.is_empty() => {
                    let (is_batch, start) = (indexes.len() > 1, bytes);
                    bytes += outgoing.message.size();
                    match chain.submit(outgoing).await {
                        Ok(outcome) => in_line.push_back((indexes, start, outcome)),
                        Err(error) => outcomes.note((indexes, Err(error))),
                    }
                    let oldest = outcomes.total.saturating_sub(window);
                    while let Some((indexes, _, outcome)) =
                        in_line.pop_front_if(|(indexes, start, _)| {
                            indexes.end <= oldest || bytes - *start > WINDOW_BYTES
                        })
                    {
                        outcomes.note((indexes, outcome.await));
                    }
                    match is_batch {
                        true => yield_now().await,
                        false => consume_budget().await,
                    }
                }
                // An interceptor may hold something until its send ends, so all are polled at once.
                // The next starts only once this one has its place in line.
                Ok(outgoing) => {
                    let (turn, mut has_place) = oneshot::channel();
                    chain.turn = Some(turn);
                    intercepted.push(chain.run(outgoing).map(|outcome| (indexes, outcome)));
                    loop {
                        tokio::select! {
                            biased;
                            Some(outcome) = intercepted.next() => outcomes.note(outcome),
                            _ = &mut has_place, if intercepted.len() <= window => break,
                        }
                    }
                }
            }
        }
        for (indexes, _, outcome) in in_line {
            outcomes.note((indexes, outcome.await));
        }
        while let Some(outcome) = intercepted.next().await {
            outcomes.note(outcome);
        }
        outcomes.finish()
    }

    /// Packs with `first` the messages that are known to be at hand, which spares each the way to
    /// the lane. Interceptors must see them one by one.
    fn pack(
        &self,
        first: Outgoing,
        rest: &mut Peekable<impl Iterator<Item = Result<Outgoing, String>>>,
        indexes: &mut Range<usize>,
    ) -> Outgoing {
        let packs = self.0.packed && self.0.interceptors.is_empty() && rest.size_hint().0 > 0;
        let link = (packs && can_be_packed(&first.message))
            .then(|| self.client().publisher.connector.current());
        let Some(link) = link.flatten() else {
            return first;
        };
        let largest = self.client().settings.max_message_size;
        let mut packer = Packer::new(first, largest, link.frame_max());
        while rest.size_hint().0 > 0
            && let Some(Ok(next)) = rest.next_if(|next| matches!(next, Ok(n) if packer.takes(n)))
        {
            packer.add(&next);
            indexes.end += 1;
        }
        packer.finish()
    }
}

#[derive(Default)]
struct Outcomes {
    total: usize,
    failures: Vec<(usize, SendError)>,
    outage: bool,
}

impl Outcomes {
    fn note(&mut self, (indexes, outcome): (Range<usize>, Result<(), SendError>)) {
        if let Err(error) = outcome {
            self.outage |= error.is_outage();
            (self.failures).extend(indexes.map(|index| (index, error.clone())));
        }
    }

    fn finish(mut self) -> Result<(), SendAllError> {
        self.failures.sort_by_key(|(index, _)| *index);
        match self.failures.is_empty() {
            true => Ok(()),
            false => Err(SendAllError {
                total: self.total,
                failures: self.failures,
            }),
        }
    }
}
