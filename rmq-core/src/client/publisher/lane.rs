//! The task that carries the messages for one exchange, from channel to channel.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout_at};

use super::flight::Flight;
use super::publish::{Publish, Unanswered};
use super::silence::{Doubt, PATIENCE, Silent};
use super::{DIRECT_REPLY_TO, Publisher, SendError, packing};
use crate::amqp::{CallError, Channel, Event, Link};
use crate::support::backoff::Backoff;
use crate::support::sync::lock;

/// An idle lane gives up its channel after this long, or at once if there are many lanes.
const IDLE: Duration = Duration::from_secs(60);
const MANY_LANES: usize = 64;
const TICK: Duration = Duration::from_millis(250);

pub(super) struct Lane {
    publisher: Arc<Publisher>,
    exchange: String,
    /// Direct reply-to answers on the channel that asked, so this lane consumes replies too.
    requests: bool,
    inbox: mpsc::UnboundedReceiver<Arc<Publish>>,
    /// Taken from the inbox, or to be sent again.
    waiting: VecDeque<Arc<Publish>>,
    flight: Flight,
    /// The destinations that do not confirm, and what waits for each.
    apart: Vec<(Silent, VecDeque<Arc<Publish>>)>,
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
    /// A fresh link has taken the place of this one.
    Replaced(Option<Doubt>),
}

impl Lane {
    pub(super) fn new(
        publisher: Arc<Publisher>,
        exchange: String,
        requests: bool,
        inbox: mpsc::UnboundedReceiver<Arc<Publish>>,
    ) -> Self {
        Self {
            publisher,
            exchange,
            requests,
            inbox,
            waiting: VecDeque::new(),
            flight: Flight::default(),
            apart: Vec::new(),
            suspects: 0,
            repaired: false,
            last_used: Instant::now(),
            replies_until: Instant::now(),
        }
    }

    pub(super) async fn run(mut self) {
        let mut backoff = Backoff::new();
        loop {
            self.take_inbox();
            self.waiting.retain(|publish| !publish.is_abandoned());
            if self.waiting.is_empty() && self.retire() {
                return;
            }
            let Some(link) = self.publisher.connector.link().await else {
                return;
            };
            link.until_blocked_is(false).await;
            let Some(opened) = link.replaced.run_until_cancelled(self.open(&link)).await else {
                continue;
            };
            let Ok(channel) = opened else {
                backoff.pause().await;
                continue;
            };
            backoff = Backoff::new();
            match self.pump(&channel).await {
                End::Idle => return,
                End::Failed(cause) => self.recover(&link, cause).await,
                End::Replaced(doubt) => self.move_on(channel, doubt),
            }
        }
    }

    /// Leaves the publisher's map, unless a message has slipped in. Senders hold the same lock.
    fn retire(&self) -> bool {
        let mut lanes = lock(&self.publisher.lanes[usize::from(self.requests)]);
        self.inbox.is_empty() && self.apart.is_empty() && lanes.remove(&self.exchange).is_some()
    }

    async fn open(&self, link: &Arc<Link>) -> Result<Channel, CallError> {
        self.publisher.declare_before_sending(link).await;
        let channel = link.channel().await?;
        channel.select_confirms().await?;
        if self.requests {
            channel.consume_with(DIRECT_REPLY_TO, true, false).await?;
        }
        Ok(channel)
    }

    /// Publishes and collects answers until the channel fails or the lane is no longer needed.
    async fn pump(&mut self, channel: &Channel) -> End {
        let (link, mut events) = (&*channel.link, VecDeque::new());
        let (mut replaced, mut ping) = (pin!(link.replaced.cancelled()), pin!(Fuse::terminated()));
        let (mut tick, mut unblocked, mut doubt) = (interval(TICK), Instant::now(), None);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let publisher = self.publisher.clone();
        let (mut group, mut is_full) = (pin!(Fuse::terminated()), false);
        loop {
            // What is written on a blocked link would be sent after its sender's timeout.
            let blocked = link.is_blocked();
            if group.is_terminated() {
                self.take_inbox();
                let waiting = self.waiting.len();
                is_full = !blocked && self.launch(channel);
                let written = waiting - self.waiting.len();
                if !is_full && let Some(next) = publisher.crowd.next_group(written) {
                    group.set(next.fuse());
                }
            }
            if self.flight.is_empty() && self.is_surplus(MANY_LANES) && self.retire() {
                return End::Idle;
            }
            tokio::select! {
                biased;
                () = &mut replaced => return End::Replaced(doubt.map(|(doubt, _)| doubt)),
                now = tick.tick() => {
                    self.review_apart();
                    let idle = self.flight.is_empty() && now > self.last_used + IDLE;
                    if idle && self.is_surplus(0) && self.retire() {
                        return End::Idle;
                    }
                    let Some((_, oldest)) = self.flight.oldest().filter(|_| !blocked && !link.is_blocked()) else {
                        continue;
                    };
                    // A confirm that never comes would hold its room for ever.
                    if now > oldest.max(unblocked) + self.publisher.send_timeout && ping.is_terminated() {
                        return End::Failed(CallError::Lost("a confirm never came".into()));
                    }
                    let quiet = now - oldest.max(unblocked).max(self.flight.last_answer.unwrap_or(oldest));
                    match &doubt {
                        _ if quiet < PATIENCE => {}
                        None => {
                            doubt = Some((self.publisher.silence.doubt(link.id(), oldest), now));
                            ping.set(channel.ping().fuse());
                        }
                        Some((_, pinged)) if now > *pinged + PATIENCE && self.publisher.silence.has_room() => {
                            link.stalled.notify_waiters();
                        }
                        Some(_) => {}
                    }
                }
                _ = &mut ping => doubt = None,
                arrived = channel.wait() => {
                    if let Err(cause) = arrived {
                        return End::Failed(cause);
                    }
                    channel.take_events(&mut events);
                    self.land(&mut events);
                }
                Some(publish) = self.inbox.recv(), if group.is_terminated() => self.line_up(publish),
                () = &mut group => {}
                () = link.until_room(), if is_full => {}
                // On a dead link this is always ready, and the loop would never yield.
                () = link.until_blocked_is(false), if blocked && link.is_alive() => unblocked = Instant::now(),
            }
        }
    }

    fn take_inbox(&mut self) {
        while let Ok(publish) = self.inbox.try_recv() {
            self.line_up(publish);
        }
    }

    fn line_up(&mut self, publish: Arc<Publish>) {
        let mut apart = self.apart.iter_mut();
        match apart.find(|(silent, _)| silent.has(&publish.outgoing)) {
            Some((_, waiting)) => {
                publish.give_up_room();
                waiting.push_back(publish);
            }
            None => self.waiting.push_back(publish),
        }
    }

    /// Writes what is waiting. Gives whether it stopped because the socket has no room.
    fn launch(&mut self, channel: &Channel) -> bool {
        if self.waiting.is_empty() {
            return false;
        }
        let (mut room, now, mut launched) = (channel.link.room(), Instant::now(), 0);
        let (largest, frame_max) = (self.publisher.max_message_size, channel.frame_max());
        while room > 0 && (self.suspects == 0 || self.flight.is_empty()) {
            let Some(publish) = packing::next(&mut self.waiting, &self.flight, largest, frame_max)
            else {
                break;
            };
            self.suspects = self.suspects.saturating_sub(1);
            if let Err(why) = publish.outgoing.check_frame(frame_max) {
                publish.resolve(Err(SendError::Invalid(why)));
            } else if publish.hand_over() {
                room = room.saturating_sub(publish.outgoing.message.size());
                self.replies_until = self
                    .replies_until
                    .max(publish.outgoing.reply_by.unwrap_or(now));
                self.flight.add(publish, now);
                launched += 1;
            }
        }
        if launched > 0 {
            self.last_used = now;
            channel.write(|frames| {
                for Publish { outgoing: o, .. } in self.flight.latest().take(launched).rev() {
                    let route = (o.exchange.as_bytes(), o.routing_key.as_bytes());
                    frames.publish(route, o.mandatory, o.message.properties(), &o.message.body);
                }
            });
        }
        room == 0
    }

    fn land(&mut self, events: &mut VecDeque<Event>) {
        let now = Instant::now();
        for event in events.drain(..) {
            match event {
                Event::Confirm { tag, multiple, ack } => {
                    self.flight.confirm(tag, multiple, ack, now);
                    self.repaired = false;
                }
                Event::Return(returned) => self.flight.mark_returned(&returned),
                Event::Deliver(reply) => self.publisher.replies.deliver(reply),
                _ => {}
            }
        }
    }

    /// Whether nothing waits for this lane, and it is one of more than `limit`.
    fn is_surplus(&self, limit: usize) -> bool {
        self.waiting.is_empty()
            && (!self.requests || Instant::now() > self.replies_until)
            && lock(&self.publisher.lanes[usize::from(self.requests)]).len() > limit
    }

    /// Sends again, over the fresh link, all that is not for a silent destination.
    fn move_on(&mut self, channel: Channel, doubt: Option<Doubt>) {
        let mut flight = std::mem::take(&mut self.flight);
        let blame = |(doubt, (oldest, _)): (Doubt, (&Publish, _))| {
            self.publisher.silence.blame(&doubt, &oldest.outgoing)
        };
        let silent = doubt.zip(flight.oldest()).and_then(blame);
        let others =
            flight.take(|publish| !silent.as_ref().is_some_and(|s| s.has(&publish.outgoing)));
        (others.iter()).for_each(|publish| publish.set_unanswered(Unanswered::Lost));
        (self.apart).extend(silent.clone().map(|silent| (silent, VecDeque::new())));
        let (publisher, replies_until) = (self.publisher.clone(), self.replies_until);
        self.publisher.tasks.spawn(async move {
            if let Some(silent) = silent {
                silent.await_answer(&publisher, &channel, flight).await;
            }
            // A direct reply can reach only the channel that asked.
            let _ = timeout_at(replies_until, publisher.replies.collect(&channel)).await;
        });
        for publish in others.into_iter().chain(std::mem::take(&mut self.waiting)) {
            self.line_up(publish);
        }
    }

    /// Drops what nobody waits for, and lines up what waited for a destination that has answered.
    fn review_apart(&mut self) {
        self.waiting.retain(|publish| !publish.is_abandoned());
        (self.apart.iter_mut())
            .for_each(|(_, waiting)| waiting.retain(|publish| !publish.is_abandoned()));
        let answered = Vec::from_iter(
            self.apart
                .extract_if(.., |(silent, _)| silent.answered.is_cancelled()),
        );
        for publish in answered.into_iter().flat_map(|(_, waiting)| waiting) {
            self.line_up(publish);
        }
    }

    /// Decides the fate of the messages that a failed channel left unanswered.
    async fn recover(&mut self, link: &Arc<Link>, cause: CallError) {
        let mut flight = std::mem::take(&mut self.flight);
        let unanswered = flight.take(|_| true);
        // The broker drops the confirms that it owes when it closes a channel. So those before the
        // message that it refused may be in queues, and only the last is surely not among them.
        let (in_doubt, why) = match cause {
            CallError::Lost(_) => (unanswered.len(), Unanswered::Lost),
            CallError::Refused(CallError::NOT_FOUND, _) if flight.last_answer.is_none() => {
                (0, Unanswered::Closed)
            }
            CallError::Refused(..) => (unanswered.len().saturating_sub(1), Unanswered::Closed),
        };
        (unanswered[..in_doubt].iter()).for_each(|publish| publish.set_unanswered(why));
        let count = unanswered.len();
        (unanswered.into_iter().rev()).for_each(|publish| self.waiting.push_front(publish));
        let error = match cause {
            CallError::Lost(_) => return,
            CallError::Refused(CallError::NOT_FOUND, _) if self.repair(link).await => return,
            CallError::Refused(CallError::NOT_FOUND, text) => SendError::Unroutable(text),
            CallError::Refused(_, text) if count == 1 => {
                self.waiting[0].was_at_fault();
                SendError::Refused(text)
            }
            CallError::Refused(..) => return self.suspects += count + 1,
        };
        for publish in self.waiting.drain(..count) {
            publish.resolve(Err(error.clone()));
        }
    }

    /// Brings back this lane's exchange and its bindings, if they are the application's own.
    async fn repair(&mut self, link: &Arc<Link>) -> bool {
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

impl Drop for Lane {
    fn drop(&mut self) {
        self.inbox.close();
        self.take_inbox();
        let (waiting, apart) = (
            self.waiting.drain(..),
            self.apart.drain(..).flat_map(|(_, all)| all),
        );
        for publish in self
            .flight
            .take(|_| true)
            .into_iter()
            .chain(waiting)
            .chain(apart)
        {
            publish.cut_short(super::SHUT_DOWN);
        }
    }
}
