//! The messages that one channel has published and the broker has yet to answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lapin::Channel;
use lapin::options::BasicPublishOptions;
use metrics::Histogram;
use tokio::time::Instant;

use super::SendError;
use super::parcel::Entry;
use crate::connection::{CallError, Link, Returned};
use crate::telemetry::meters;

/// A message's number, and whether the broker acked it.
pub(super) type Answer = (u64, Result<bool, CallError>);

struct Flying {
    entry: Entry,
    since: Instant,
    returned: bool,
}

pub(super) struct Flight<'a> {
    link: &'a Link,
    channel: Arc<Channel>,
    flying: BTreeMap<u64, Flying>,
    /// Polled first in the order they were pushed, which is the order on the wire.
    answers: FuturesUnordered<BoxFuture<'static, Answer>>,
    published: u64,
    confirm_seconds: Histogram,
}

impl<'a> Flight<'a> {
    pub(super) fn new(link: &'a Link, channel: Channel) -> Self {
        // A set that has polled all its futures wakes itself, and tokio then wakes a second thread.
        // One future that is never woken spares a lone publish that.
        let (flying, answers) = (
            BTreeMap::new(),
            [std::future::pending().boxed()].into_iter().collect(),
        );
        Self {
            link,
            channel: Arc::new(channel),
            flying,
            answers,
            published: 0,
            confirm_seconds: meters::confirm_seconds(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.flying.is_empty()
    }

    /// Whether the broker has answered any message on this channel.
    pub(super) fn has_landed(&self) -> bool {
        self.published > self.flying.len() as u64
    }

    pub(super) fn oldest(&self) -> Option<Instant> {
        self.flying.values().next().map(|flying| flying.since)
    }

    pub(super) fn publish(&mut self, entry: Entry) {
        self.published += 1;
        let (number, channel, parcel) =
            (self.published, self.channel.clone(), entry.parcel.clone());
        self.flying.insert(
            number,
            Flying {
                entry,
                since: Instant::now(),
                returned: false,
            },
        );
        let answer = async move {
            let outgoing = &parcel.outgoing;
            let confirm = channel.basic_publish(
                outgoing.exchange.as_str().into(),
                outgoing.routing_key.as_str().into(),
                BasicPublishOptions {
                    mandatory: outgoing.mandatory,
                    immediate: false,
                },
                &outgoing.message.body,
                (*outgoing.message.properties).clone(),
            );
            Ok(confirm.await?.await?.is_ack())
        };
        self.answers
            .push(answer.map(move |answer| (number, answer)).boxed());
    }

    /// The next answer; never, while nothing is flying.
    pub(super) async fn answer(&mut self) -> Answer {
        self.answers.select_next_some().await
    }

    /// Gives a message's sender its outcome. An error means that the channel is gone.
    pub(super) fn land(&mut self, (number, acked): Answer) -> Result<(), CallError> {
        let acked = acked?;
        for returned in self.link.take_returns(&self.channel) {
            self.mark(&returned);
        }
        if let Some(Flying {
            entry,
            returned,
            since,
        }) = self.flying.remove(&number)
        {
            self.confirm_seconds.record(since.elapsed());
            let outcome = match (returned, acked) {
                (true, _) => Err(entry.parcel.outgoing.no_route()),
                (false, true) => Ok(()),
                (false, false) => Err(SendError::Refused("a queue is full or unavailable".into())),
            };
            entry.resolve(outcome);
        }
        Ok(())
    }

    /// Finds the message that came back. Several may share an id, so all that routing looks at
    /// is compared; headers only break ties, because a broker may add its own.
    fn mark(&mut self, returned: &Returned) {
        let mut chosen = None;
        for flying in self.flying.values_mut() {
            let outgoing = &flying.entry.parcel.outgoing;
            if outgoing.mandatory && !flying.returned && outgoing.resembles(returned) {
                if outgoing.has_headers_of(returned) {
                    chosen = Some(flying);
                    break;
                }
                chosen.get_or_insert(flying);
            }
        }
        if let Some(flying) = chosen {
            flying.returned = true;
        }
    }

    /// After an error: lands the answers that came before it, and finds the broker's own
    /// reason, which a publish onto the already closed channel does not get to see.
    pub(super) async fn cause(&mut self, mut cause: CallError) -> CallError {
        let remaining = async {
            while self.answers.len() > 1 {
                let answer = self.answer().await;
                if let Err(refusal @ CallError::Refused(..)) = self.land(answer) {
                    cause = refusal;
                }
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), remaining).await;
        cause
    }

    /// The unanswered messages, in order.
    pub(super) fn into_unanswered(self) -> Vec<Entry> {
        self.flying
            .into_values()
            .map(|flying| flying.entry)
            .collect()
    }
}
