//! The task that carries the messages for one exchange, from channel to channel.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::BasicConsumeOptions;
use lapin::{Channel, Consumer};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::flight::Flight;
use super::parcel::Entry;
use super::{DIRECT_REPLY_TO, Publisher, SendError};
use crate::backoff::Backoff;
use crate::connection::{CallError, Link};
use crate::message::Message;
use crate::sync::lock;

/// An idle lane gives up its channel after this long, or at once if there are many lanes.
const IDLE: Duration = Duration::from_secs(60);
const MANY_LANES: usize = 64;

pub(super) struct Lane {
    publisher: Arc<Publisher>,
    exchange: String,
    /// Direct reply-to answers on the channel that asked, so this lane consumes replies too.
    requests: bool,
    inbox: mpsc::UnboundedReceiver<Entry>,
    /// Goes before the inbox: what is to be sent again.
    waiting: VecDeque<Entry>,
    /// How many more messages go one at a time, to find the one that the broker refuses.
    suspects: usize,
    /// The topology was declared again for this exchange, and nothing has been confirmed since.
    repaired: bool,
    last_used: Instant,
    replies_until: Instant,
}

enum End {
    Idle,
    Failed(CallError),
}

impl Lane {
    pub(super) fn new(
        publisher: Arc<Publisher>,
        exchange: String,
        requests: bool,
        inbox: mpsc::UnboundedReceiver<Entry>,
    ) -> Self {
        let now = Instant::now();
        let waiting = VecDeque::new();
        let (suspects, repaired, last_used, replies_until) = (0, false, now, now);
        Self {
            publisher,
            exchange,
            requests,
            inbox,
            waiting,
            suspects,
            repaired,
            last_used,
            replies_until,
        }
    }

    pub(super) async fn run(mut self) {
        let mut backoff = Backoff::new();
        loop {
            self.waiting.retain(|entry| !entry.parcel.is_abandoned());
            if self.waiting.is_empty() && self.retire() {
                return;
            }
            let Some(link) = self.publisher.connector.link().await else {
                return;
            };
            link.until_blocked_is(false).await;
            let Ok((channel, replies)) = self.open(&link).await else {
                backoff.pause().await;
                continue;
            };
            backoff = Backoff::new();
            let mut flight = Flight::new(&link, channel);
            match self.pump(&link, &mut flight, replies).await {
                End::Idle => return,
                End::Failed(error) => {
                    let cause = flight.cause(error).await;
                    self.recover(&link, cause, flight).await;
                }
            }
        }
    }

    /// Leaves the publisher's map, unless a message has slipped in. Senders hold the same lock.
    fn retire(&self) -> bool {
        let mut lanes = lock(&self.publisher.lanes[usize::from(self.requests)]);
        self.inbox.is_empty() && lanes.remove(&self.exchange).is_some()
    }

    async fn open(&self, link: &Link) -> Result<(Channel, Option<Consumer>), CallError> {
        if let Err(refusal @ CallError::Refused(..)) = self.publisher.declare_once(link).await {
            tracing::error!("{refusal}");
        }
        let channel = link.channel().await?;
        // An earlier channel with this number may have left some behind.
        link.take_returns(&channel);
        link.call(channel.confirm_select(Default::default()))
            .await?;
        if !self.requests {
            return Ok((channel, None));
        }
        let options = BasicConsumeOptions {
            no_ack: true,
            ..Default::default()
        };
        let consume = channel.basic_consume(
            DIRECT_REPLY_TO.into(),
            "".into(),
            options,
            Default::default(),
        );
        let replies = link.call(consume).await?;
        Ok((channel, Some(replies)))
    }

    /// Publishes and collects answers until the channel fails or the lane is no longer needed.
    async fn pump(
        &mut self,
        link: &Link,
        flight: &mut Flight<'_>,
        replies: Option<Consumer>,
    ) -> End {
        let mut replies = futures_util::stream::iter(replies).flatten();
        let mut dead = pin!(link.dead());
        let mut second = tokio::time::interval(Duration::from_secs(1));
        let mut unblocked = Instant::now();
        loop {
            // lapin would queue a publish on a blocked link, and send it after its sender's timeout.
            let blocked = link.is_blocked();
            while !blocked && self.has_way(flight) {
                match self
                    .waiting
                    .pop_front()
                    .or_else(|| self.inbox.try_recv().ok())
                {
                    Some(entry) => self.launch(link, flight, entry),
                    None => break,
                }
            }
            if flight.is_empty() && self.is_surplus(MANY_LANES) && self.retire() {
                return End::Idle;
            }
            let has_way = !blocked && self.has_way(flight);
            tokio::select! {
                biased;
                Some(Ok(reply)) = replies.next(), if self.requests => {
                    self.publisher.replies.deliver(Message::received(reply.data, reply.properties));
                }
                answer = flight.answer() => match flight.land(answer) {
                    Ok(()) => self.repaired = false,
                    Err(error) => return End::Failed(error),
                },
                Some(entry) = self.inbox.recv(), if has_way => self.waiting.push_back(entry),
                () = &mut dead => return End::Failed(CallError::lost()),
                () = link.until_blocked_is(false), if blocked => unblocked = Instant::now(),
                now = second.tick() => {
                    let idle = flight.is_empty() && now > self.last_used + IDLE;
                    if idle && self.is_surplus(0) && self.retire() {
                        return End::Idle;
                    }
                    // A confirm that never comes would hold its room for ever.
                    let due = flight.oldest().map(|at| at.max(unblocked) + self.publisher.send_timeout);
                    if due.is_some_and(|due| now > due) && !link.is_blocked() && !blocked {
                        return End::Failed(CallError::Lost("a confirm never came".into()));
                    }
                }
            }
        }
    }

    fn has_way(&self, flight: &Flight<'_>) -> bool {
        self.suspects == 0 || flight.is_empty()
    }

    /// Whether nothing waits for this lane, and it is one of more than `limit`.
    fn is_surplus(&self, limit: usize) -> bool {
        self.waiting.is_empty()
            && (!self.requests || Instant::now() > self.replies_until)
            && lock(&self.publisher.lanes[usize::from(self.requests)]).len() > limit
    }

    fn launch(&mut self, link: &Link, flight: &mut Flight<'_>, entry: Entry) {
        self.suspects = self.suspects.saturating_sub(1);
        let outgoing = &entry.parcel.outgoing;
        if let Err(why) = outgoing.check(link.frame_max()) {
            entry.resolve(Err(SendError::Invalid(why)));
        } else if entry.parcel.hand_over() {
            self.last_used = Instant::now();
            self.replies_until = self
                .replies_until
                .max(outgoing.reply_by.unwrap_or(self.last_used));
            flight.publish(entry);
        }
    }

    /// Decides the fate of the messages that a failed channel left unanswered.
    async fn recover(&mut self, link: &Link, cause: CallError, flight: Flight<'_>) {
        let exchange_existed = flight.has_landed();
        let mut unanswered = flight.into_unanswered();
        // The broker drops the confirms that it owes when it closes a channel. So those before the
        // message that it refused may be in queues, and only the last is surely not among them.
        let in_doubt = match cause {
            CallError::Lost(_) => unanswered.len(),
            CallError::Refused(CallError::NOT_FOUND, _) if !exchange_existed => 0,
            CallError::Refused(..) => unanswered.len().saturating_sub(1),
        };
        unanswered[..in_doubt]
            .iter_mut()
            .for_each(|entry| entry.maybe_delivered = true);
        match cause {
            CallError::Lost(_) => {}
            CallError::Refused(CallError::NOT_FOUND, text) => {
                if !self.repair(link).await {
                    let error = SendError::Unroutable(text);
                    unanswered
                        .drain(..)
                        .for_each(|entry| entry.resolve(Err(error.clone())));
                }
            }
            CallError::Refused(_, text) if unanswered.len() == 1 => {
                // The fault is in this message, so every attempt at it was refused alike.
                let entry = Entry {
                    maybe_delivered: false,
                    ..unanswered.remove(0)
                };
                entry.resolve(Err(SendError::Refused(text)));
            }
            CallError::Refused(..) => self.suspects += unanswered.len() + 1,
        }
        unanswered
            .into_iter()
            .rev()
            .for_each(|entry| self.waiting.push_front(entry));
    }

    /// Brings back this lane's exchange and its bindings, if they are the application's own.
    async fn repair(&mut self, link: &Link) -> bool {
        let topology = &self.publisher.topology;
        if std::mem::take(&mut self.repaired) || !topology.has_exchange(&self.exchange) {
            return false;
        }
        tracing::warn!(
            exchange = self.exchange,
            "the exchange is gone; declaring it again"
        );
        self.repaired = true;
        !matches!(topology.declare(link).await, Err(CallError::Refused(..)))
    }
}
