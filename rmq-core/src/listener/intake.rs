//! One subscription on one channel: takes deliveries in to the dispatcher, and sees verdicts out.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::{Mutex, mpsc};

use super::acks;
use super::consumer::{Consumer, Source};
use super::container::{Container, Ending, Outlet};
use super::dispatch::{Arrival, ChannelCommand, Delivery, Order, SubscriptionId, Verdict};
use crate::connection::{CallError, Link};
use crate::message::{Envelope, size};
use crate::retry::{DeliveryLimit, Failure, Placement, Reason};
use crate::sync::lock;
use crate::topology::Form;

/// The longest that a listener puts off being ready, to see to what the last process left.
const FIRST_LOOK: Duration = Duration::from_secs(5);
/// The dispatcher is asked whether it has room after each so many bytes.
const STEP: usize = 1 << 20;
/// The memory of a held message beside its body and headers.
const OVERHEAD: usize = 640;

pub(super) enum Event {
    /// Whatever came first is safe from a process that ends now.
    Ready,
    /// No more of its calls begin.
    Released,
    Lost(CallError),
}

pub(super) struct Intake {
    container: Arc<Container>,
    consumer: Consumer,
    round_trip: Duration,
}

impl Intake {
    /// Declares what the listener needs, unless `declared` says it is there, and subscribes.
    pub(super) async fn open(
        container: Arc<Container>,
        link: Arc<Link>,
        declared: bool,
    ) -> Result<Self, CallError> {
        let Container { plan, topology, .. } = &*container;
        let mut queue = plan.queue.name.clone();
        if plan.private {
            // On another link the last one may linger, locked by a connection that seems alive.
            queue = format!("rmq.private.{}.{}", container.private_id, link.id());
            let private = topology.with_private_queue(&queue, &plan.queue, &plan.bindings);
            private.declare(&link).await?;
        } else if plan.declare && !declared {
            let own = topology.around(plan.queues().iter().map(|q| q.name.as_str()));
            own.declare(&link).await?;
        }
        let source = Source {
            channel: link.channel().await?,
            queue: queue.into(),
            link,
        };
        let prefetch = container.dispatch(|d, _| d.subscribing(plan.traits(topology)));
        let form = topology.form(&plan.queue.name);
        let is_as_stated = plan.private || matches!(form, Some(Form::Stated | Form::Unlimited));
        let started = Consumer::start(source, prefetch, is_as_stated).await;
        let (consumer, round_trip) = started.map_err(|error| match error {
            CallError::Refused(code @ CallError::NOT_FOUND, text) if !plan.declare => {
                let text = format!("{text}; declaring is off, so create the {}", plan.queue);
                CallError::Refused(code, text)
            }
            error => error,
        })?;
        *lock(&container.queue) = consumer.source.queue.clone();
        Ok(Self {
            container,
            consumer,
            round_trip,
        })
    }

    /// Runs in the background until its channel has closed, which also closes the events.
    pub(super) fn start(self) -> mpsc::UnboundedReceiver<Event> {
        let (verdicts, finished) = mpsc::unbounded_channel();
        let (commands, inbox) = mpsc::unbounded_channel();
        let (events, receiver) = mpsc::unbounded_channel();
        let (ending, weak_verdicts) = (Ending::new(), verdicts.downgrade());
        let id = self.container.connect(|dispatcher, now| Outlet {
            id: dispatcher.subscribed(self.round_trip, now),
            verdicts,
            commands,
            events: events.clone(),
            ending: ending.clone(),
        });
        let container = self.container;
        let running = Running {
            limit: container.plan.delivery_limit(&container.topology),
            acks_at_once: Arc::new(Mutex::new(container.dispatch(|d, _| d.acks_at_once()))),
            container: container.clone(),
            consumer: self.consumer,
            id,
            verdicts: weak_verdicts,
            events,
            waiting: VecDeque::new(),
            has_room: true,
        };
        container.spawn(running.run(inbox, finished, ending));
        receiver
    }
}

struct Running {
    container: Arc<Container>,
    consumer: Consumer,
    id: SubscriptionId,
    limit: DeliveryLimit,
    /// Weak, as the channel is closed when the dispatcher's sender goes.
    verdicts: mpsc::WeakUnboundedSender<(u64, Verdict)>,
    acks_at_once: Arc<Mutex<usize>>,
    events: mpsc::UnboundedSender<Event>,
    /// Deliveries that the dispatcher has had no room for.
    waiting: VecDeque<(u64, bool, Envelope)>,
    has_room: bool,
}

impl Running {
    async fn run(
        mut self,
        commands: mpsc::UnboundedReceiver<ChannelCommand>,
        mut finished: mpsc::UnboundedReceiver<(u64, Verdict)>,
        ending: Ending,
    ) {
        let (container, source) = (self.container.clone(), self.consumer.source.clone());
        let (Source { link, channel, .. }, acks_at_once) = (&source, self.acks_at_once.clone());
        let result = tokio::select! {
            biased;
            Err(why) = self.take_in(commands) => Err(why),
            result = acks::settle(link, channel, &acks_at_once, &mut finished) => result,
            () = link.dead() => Err(CallError::lost()),
            never = keep_bound(&container, &source) => match never {},
        };
        if let Err(why) = result {
            // Only the consumer is told why the broker closed the channel.
            let why = self.consumer.take().err().unwrap_or(why);
            let timed_out = matches!(&why, CallError::Refused(CallError::PRECONDITION_FAILED, text)
                if text.contains("timed out"));
            container.disconnect(self.id, timed_out);
            let _ = self.events.send(Event::Lost(why));
        }
        ending.gone.cancel();
        // The consumer outlives the channel: dropping it would cancel it, and wake the next single
        // active consumer before this one's messages are back.
        let discard = async {
            while self.consumer.wait().await.is_ok() && self.consumer.take().is_ok() {}
            std::future::pending().await
        };
        tokio::select! {
            () = link.close_channel(channel) => {}
            () = discard => {}
        }
    }

    async fn take_in(
        &mut self,
        mut commands: mpsc::UnboundedReceiver<ChannelCommand>,
    ) -> Result<Infallible, CallError> {
        self.first_look().await?;
        let _ = self.events.send(Event::Ready);
        loop {
            tokio::select! {
                biased;
                Some(command) = commands.recv() => self.obey(command).await?,
                arrived = self.consumer.wait() => arrived?,
            }
            self.admit().await?;
            // lapin's stream is always ready under load, and the acks share this task.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// A process may end as soon as it has started. Before that, the messages that it was sent must
    /// be clear of their delivery limit, and a marker must tell the next process what happened.
    async fn first_look(&mut self) -> Result<(), CallError> {
        let deadline = Instant::now() + FIRST_LOOK;
        // The queue answers a question after it has sent what it can.
        while !self.container.plan.private && Instant::now() < deadline {
            self.consumer.source.inspect().await?;
            if !self.admit().await? {
                break;
            }
            tokio::time::sleep(acks::SPACING).await;
        }
        let marked = self.container.quarantine.until_marked(&self.container);
        let _ = tokio::time::timeout_at(deadline.into(), marked).await;
        Ok(())
    }

    async fn obey(&mut self, command: ChannelCommand) -> Result<(), CallError> {
        let (container, id) = (self.container.clone(), self.id);
        match command {
            ChannelCommand::Resize(prefetch) => {
                let mut acks_at_once = self.acks_at_once.lock().await;
                let outcome = self.consumer.resize(prefetch).await?;
                (self.waiting.iter_mut()).for_each(|(_, current, _)| *current = false);
                *acks_at_once = container.dispatch(|dispatcher, now| {
                    dispatcher.resized(id, outcome, now);
                    dispatcher.acks_at_once()
                });
            }
            ChannelCommand::CountConsumers => {
                let source = self.consumer.source.clone();
                self.container.services.tasks.spawn(async move {
                    if let Ok((_, consumers)) = source.inspect().await {
                        container.dispatch(|dispatcher, now| dispatcher.counted(consumers, now));
                    }
                });
            }
            ChannelCommand::Cancel => {
                let no_acks = self.acks_at_once.lock().await;
                // Only a wide window has more than a few on their way.
                let in_order = container.plan.rules.concurrency == 1 && *no_acks > 0;
                self.consumer.cancel(in_order).await?;
                drop(no_acks);
                self.admit().await?;
                container.dispatch(|dispatcher, now| dispatcher.cancelled(id, now));
            }
            _ => self.has_room = true,
        }
        Ok(())
    }

    /// Hands over what has come, as far as there is room. Gives whether any had to be renewed.
    async fn admit(&mut self) -> Result<bool, CallError> {
        let (queue, known) = (&self.consumer.source.queue.clone(), self.waiting.len());
        let arrived = self.consumer.take()?.into_iter();
        self.waiting.extend(arrived.map(|(delivery, current)| {
            let tag = delivery.delivery_tag;
            (tag, current, Envelope::of_delivery(delivery, queue.clone()))
        }));
        let is_near = |(_, _, envelope): &(_, _, Envelope)| self.limit.is_near(envelope);
        let renewed = self.waiting.range(known..).any(is_near) && self.renew(known).await;
        while self.has_room && !self.waiting.is_empty() {
            let (mut deliveries, mut bytes) = (Vec::new(), 0);
            while bytes < STEP
                && let Some((tag, current, envelope)) = self.waiting.pop_front()
            {
                let delivery = unpack(&self.container, tag, current, envelope);
                bytes += delivery.bytes;
                deliveries.push(delivery);
            }
            self.has_room =
                (self.container).dispatch(|d, now| d.delivered(self.id, deliveries, now));
        }
        Ok(renewed)
    }

    /// Sends those from `first` on that are near their delivery limit to the queue again. One that
    /// cannot be sent is handled here instead.
    async fn renew(&mut self, first: usize) -> bool {
        let Some(verdicts) = self.verdicts.upgrade() else {
            return false;
        };
        let Container { plan, services, .. } = &*self.container;
        let publisher = &services.rabbit.client().publisher;
        let frame_max = self.consumer.source.link.frame_max();
        let near =
            (self.waiting.range(first..)).filter(|(.., envelope)| self.limit.is_near(envelope));
        let renew = async |(tag, _, envelope): &(u64, bool, Envelope)| {
            (Placement::renew(envelope, publisher, frame_max).await).then_some(*tag)
        };
        let renewed: Vec<u64> = join_all(near.map(renew))
            .await
            .into_iter()
            .flatten()
            .collect();
        for tag in &renewed {
            let _ = verdicts.send((*tag, Verdict::Ack));
        }
        (self.waiting).retain(|(tag, ..)| renewed.binary_search(tag).is_err());
        if plan.rules.order != Order::None && !renewed.is_empty() {
            tracing::error!(
                listener = plan.id,
                "{} message(s) went to the back of the queue, out of order, as its delivery limit \
                 would soon have dropped them; lift that limit with a policy, and state it in \
                 `delivery_limit`",
                renewed.len()
            );
        }
        !renewed.is_empty()
    }
}

/// Splits a Spring batch, and finds each message's key.
fn unpack(container: &Container, tag: u64, current: bool, envelope: Envelope) -> Delivery {
    let Container { plan, services, .. } = container;
    let arrival = |envelope: Envelope, flaw: Option<String>| {
        let converters = services.rabbit.converters();
        let key = plan.key.as_ref().map(|key| key.of(&envelope, converters));
        let (key, flaw) = match key.transpose() {
            Ok(key) => (key, flaw),
            Err(missing) => (None, flaw.or(Some(missing))),
        };
        Arrival {
            failure: flaw.map(|why| Failure::new(Some(Reason::Undecodable), why)),
            envelope,
            key,
        }
    };
    let is_batch = envelope.message().is_spring_batch();
    let messages = match is_batch.then(|| envelope.split_batch()) {
        None => vec![arrival(envelope, None)],
        Some(Ok(parts)) => parts.into_iter().map(|part| arrival(part, None)).collect(),
        Some(Err(why)) => vec![arrival(envelope, Some(why))],
    };
    let weigh = |arrival: &Arrival| {
        let message = arrival.envelope.message();
        message.body.len() + size::header_frame(&message.properties) + OVERHEAD
    };
    Delivery {
        tag,
        current,
        bytes: messages.iter().map(weigh).sum(),
        messages,
    }
}

/// Deleting an exchange takes its bindings with it, and the broker tells no consumer. The
/// application restores those of named queues; a private queue is known only here.
async fn keep_bound(container: &Container, source: &Source) -> Infallible {
    let Container {
        plan,
        topology,
        services,
        ..
    } = container;
    if !plan.private {
        return std::future::pending().await;
    }
    let private = topology.with_private_queue(&source.queue, &plan.queue, &plan.bindings);
    let bindings = private.without_queues();
    loop {
        tokio::time::sleep(2 * services.rabbit.client().settings.heartbeat).await;
        if let Err(CallError::Refused(_, text)) = bindings.declare(&source.link).await {
            tracing::error!(listener = plan.id, "{text}");
        }
    }
}
