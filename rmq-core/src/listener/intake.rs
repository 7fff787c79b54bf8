//! One subscription on one channel: takes deliveries in to the dispatcher, and sees verdicts out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::mpsc;
use tokio::time::{timeout, timeout_at};

use super::acks::Acks;
use super::consumer::Consumer;
use super::container::{Container, Ending, Outlet};
use super::dispatch::{
    Arrival, BUDGET, ChannelCommand, Delivery, Few, Order, SubscriptionId, Verdict,
};
use super::upkeep::{keep_bound, until_forgotten};
use crate::amqp::{self, CallError, Link};
use crate::message::Envelope;
use crate::retry::{DeliveryLimit, Failure, Placement, Reason};
use crate::support::sync::lock;
use crate::topology::{Form, PRIVATE};

/// The longest that a listener puts off being ready, to see to what the last process left.
const FIRST_LOOK: Duration = Duration::from_secs(5);
/// How long it then waits for a delivery that the queue seems to owe.
const OWED: Duration = Duration::from_millis(500);
/// The dispatcher is asked whether it has room after each so many bytes.
const STEP: usize = 256 << 10;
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
            queue = format!("{PRIVATE}{}.{}", container.private_id, link.id());
            let private = topology.with_private_queue(&queue, &plan.queue, &plan.bindings);
            private.declare(&link).await?;
        } else if plan.declare && !declared {
            let own = topology.around(plan.queues().iter().map(|q| q.name.as_str()));
            own.declare(&link).await?;
        }
        let (channel, traits) = (link.channel().await?, plan.traits(topology));
        let prefetch = container.dispatch(|dispatcher, _| dispatcher.subscribing(traits));
        if plan.rules.prefetch.is_none() && !traits.auto_delete {
            channel.shed_past(BUDGET);
        }
        let form = topology.form(&plan.queue.name);
        let is_as_stated = plan.private || !matches!(form, None | Some(Form::Found { .. }));
        let started = Consumer::start(channel, queue.into(), prefetch, is_as_stated).await;
        let consumer = started.map_err(|error| match error {
            CallError::Refused(code @ CallError::NOT_FOUND, text) if !plan.declare => {
                let text = format!("{text}; declaring is off, so create the {}", plan.queue);
                CallError::Refused(code, text)
            }
            CallError::Refused(code, text) if text.ends_with("rabbit_stream_queue") => {
                let why = format!(
                    "the queue {:?} is a stream, and a listener would skip what is in it and after \
                     each reconnection; use a classic or a quorum queue",
                    plan.queue.name
                );
                CallError::Refused(code, container.unfit.get_or_init(|| why).clone())
            }
            error => error,
        })?;
        *lock(&container.queue) = consumer.queue.clone();
        Ok(Self {
            container,
            consumer,
        })
    }

    /// Runs in the background until its channel has closed, which also closes the events.
    pub(super) fn start(self) -> mpsc::UnboundedReceiver<Event> {
        let Self {
            container,
            consumer,
        } = self;
        let (commands, inbox) = mpsc::unbounded_channel();
        let ((events, receiver), ending) = (mpsc::unbounded_channel(), Ending::new());
        let id = container.connect(|dispatcher, now| Outlet {
            id: dispatcher.subscribed(consumer.round_trip, now),
            channel: consumer.channel.clone(),
            acks: Acks::new(dispatcher.acks_at_once()),
            commands,
            events: events.clone(),
            ending: ending.clone(),
        });
        let running = Running {
            limit: container.plan.delivery_limit(&container.topology),
            container: container.clone(),
            consumer,
            id,
            ending,
            events,
            waiting: VecDeque::new(),
            has_room: true,
            unrenewed: 0,
        };
        container.spawn(running.run(inbox));
        receiver
    }
}

struct Running {
    container: Arc<Container>,
    consumer: Consumer,
    id: SubscriptionId,
    limit: DeliveryLimit,
    ending: Ending,
    events: mpsc::UnboundedSender<Event>,
    /// Deliveries that the dispatcher has had no room for, each with its tag and its consumer.
    waiting: VecDeque<(u64, u64, Envelope)>,
    has_room: bool,
    /// How many deliveries it has had, but for those that it sent to the queue again.
    unrenewed: usize,
}

impl Running {
    async fn run(mut self, commands: mpsc::UnboundedReceiver<ChannelCommand>) {
        let (container, queue) = (self.container.clone(), self.consumer.queue.clone());
        let (channel, id) = (self.consumer.channel.clone(), self.id);
        let result = tokio::select! {
            biased;
            result = self.take_in(commands) => result,
            why = until_forgotten(&container, id, &channel, &queue) => Err(why),
            never = keep_bound(&container, &channel.link, &queue) => match never {},
        };
        if let Err(why) = result {
            let timed_out = matches!(&why, CallError::Refused(CallError::PRECONDITION_FAILED, text)
                if text.contains("timed out"));
            container.disconnect(self.id, timed_out);
            self.ending.gone.cancel();
            let _ = self.events.send(Event::Lost(why));
        }
        // Whatever still comes goes back with the rest.
        channel.shed_past(0);
        channel.close().await;
    }

    /// Returns once the dispatcher has closed the subscription.
    async fn take_in(
        &mut self,
        mut commands: mpsc::UnboundedReceiver<ChannelCommand>,
    ) -> Result<(), CallError> {
        let gone = self.ending.gone.clone();
        self.first_look().await?;
        let _ = self.events.send(Event::Ready);
        loop {
            tokio::select! {
                biased;
                command = commands.recv() => match command {
                    Some(command) => gone.run_until_cancelled(self.obey(command)).await.unwrap_or(Ok(()))?,
                    None => return Ok(()),
                },
                arrived = self.consumer.channel.wait() => arrived?,
            }
            self.admit().await?;
        }
    }

    /// A process may end as soon as it has started. Before that, the messages that it was sent must
    /// be clear of their delivery limit, and a marker must tell the next process what happened.
    async fn first_look(&mut self) -> Result<(), CallError> {
        let deadline = Instant::now() + FIRST_LOOK;
        let (channel, gone) = (self.consumer.channel.clone(), self.ending.gone.clone());
        let single_active = (self.container.plan.traits(&self.container.topology)).single_active;
        while !self.container.plan.private && Instant::now() < deadline {
            let answered = gone.run_until_cancelled(channel.inspect(&self.consumer.queue));
            let Some((ready, consumers)) = answered.await.transpose()? else {
                break;
            };
            // A queue that counts not even this consumer was too busy to answer.
            if self.admit().await? || consumers == 0 {
                continue;
            }
            // Its answer can overtake an ack, and the deliveries that it is still reading from disk.
            let is_owed = ready > 0 && self.unrenewed < self.consumer.first_prefetch.into();
            let is_standby = single_active && consumers > 1 && self.unrenewed == 0;
            if !is_owed || is_standby || timeout(OWED, channel.wait()).await.is_err() {
                break;
            }
        }
        let marked = self.container.quarantine.until_marked(&self.container);
        let _ = timeout_at(deadline.into(), marked).await;
        Ok(())
    }

    async fn obey(&mut self, command: ChannelCommand) -> Result<(), CallError> {
        let (container, id) = (self.container.clone(), self.id);
        let pause_acks = || {
            container.with_acks(id, |acks, _, _| {
                acks.paused = true;
                acks.enough
            })
        };
        match command {
            ChannelCommand::Resize(prefetch) => {
                pause_acks();
                let outcome = self.consumer.resize(prefetch).await?;
                container.with_acks(id, |acks, dispatcher, now| {
                    dispatcher.resized(id, outcome, now);
                    (acks.paused, acks.enough) = (false, dispatcher.acks_at_once());
                });
            }
            ChannelCommand::CountConsumers => {
                let (channel, queue) = (self.consumer.channel.clone(), self.consumer.queue.clone());
                self.container.services.tasks.spawn(async move {
                    let (_, consumers) = channel.inspect(&queue).await.unwrap_or_default();
                    container.dispatch(|dispatcher, now| dispatcher.counted(consumers, now));
                });
            }
            ChannelCommand::Cancel => {
                // Only a wide window has more than a few on their way.
                let in_order = pause_acks() > Some(0) && container.plan.rules.concurrency == 1;
                self.consumer.cancel(in_order).await?;
                self.admit().await?;
                container.with_acks(id, |acks, dispatcher, now| {
                    acks.paused = false;
                    dispatcher.cancelled(id, now);
                });
            }
            _ => self.has_room = true,
        }
        Ok(())
    }

    /// Hands over what has come, as far as there is room. Gives whether any had to be renewed.
    async fn admit(&mut self) -> Result<bool, CallError> {
        let Consumer {
            channel,
            queue,
            events,
            ..
        } = &mut self.consumer;
        let (known, mut shed) = (self.waiting.len(), None);
        channel.take_events(events);
        for event in events.drain(..) {
            match event {
                amqp::Event::Deliver(mut delivery) => {
                    // A stuck key may leave one message on each of very many pages.
                    if self.container.plan.rules.order != Order::None {
                        delivery.leave_page();
                    }
                    let (tag, consumer) = (delivery.tag, delivery.consumer);
                    (self.waiting).push_back((
                        tag,
                        consumer,
                        Envelope::of_delivery(delivery, queue.clone()),
                    ));
                }
                amqp::Event::Shed(bytes) => shed = Some(bytes),
                _ => return Err(CallError::Lost("the broker cancelled the consumer".into())),
            }
        }
        let is_near = |(_, _, envelope): &(_, _, Envelope)| self.limit.is_near(envelope);
        let renewed = self.waiting.range(known..).any(is_near) && self.renew(known).await;
        self.unrenewed += self.waiting.len() - known;
        while self.has_room && !self.waiting.is_empty() {
            let (mut deliveries, mut bytes) = (Vec::with_capacity(self.waiting.len().min(256)), 0);
            while bytes < STEP
                && let Some((tag, consumer, envelope)) = self.waiting.pop_front()
            {
                let current = self.consumer.number == Some(consumer);
                let delivery = unpack(&self.container, tag, current, envelope);
                bytes += delivery.bytes;
                deliveries.push(delivery);
            }
            self.has_room =
                (self.container).dispatch(|d, now| d.delivered(self.id, deliveries, now));
        }
        if let Some(bytes) = shed {
            (self.container).dispatch(|dispatcher, now| dispatcher.shed(self.id, bytes, now));
        }
        Ok(renewed)
    }

    /// Sends those from `first` on that are near their delivery limit to the queue again. One that
    /// cannot be sent is handled here instead.
    async fn renew(&mut self, first: usize) -> bool {
        let Container { plan, services, .. } = &*self.container;
        let publisher = &services.rabbit.client().publisher;
        let frame_max = self.consumer.channel.frame_max();
        let near =
            (self.waiting.range(first..)).filter(|(.., envelope)| self.limit.is_near(envelope));
        let renew = async |(tag, _, envelope): &(u64, u64, Envelope)| {
            (Placement::renew(envelope, publisher, frame_max).await).then_some(*tag)
        };
        let renewed: Vec<u64> = join_all(near.map(renew))
            .await
            .into_iter()
            .flatten()
            .collect();
        // These go at once, as the process may be about to end.
        let acks = self.container.with_acks(self.id, |acks, _, _| {
            renewed.iter().for_each(|tag| acks.add(*tag, Verdict::Ack));
            acks.hurry();
        });
        if acks.is_none() {
            renewed
                .iter()
                .for_each(|tag| self.consumer.channel.ack(*tag));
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
            failure: flaw.map(|why| Failure::new(Some(Reason::Undecodable), why).into()),
            envelope,
            key,
        }
    };
    let is_batch = envelope.message().is_spring_batch();
    let messages = match is_batch.then(|| envelope.split_batch()) {
        None => Few::from([arrival(envelope, None)]),
        Some(Ok(parts)) => parts.into_iter().map(|part| arrival(part, None)).collect(),
        Some(Err(why)) => Few::from([arrival(envelope, Some(why))]),
    };
    let weigh = |arrival: &Arrival| arrival.envelope.message().size() + OVERHEAD;
    let least = match plan.rules.order {
        Order::None => amqp::PAGE + OVERHEAD,
        Order::Queue | Order::Keys => 0,
    };
    Delivery {
        tag,
        current,
        bytes: least.max(messages.iter().map(weigh).sum()),
        messages,
    }
}
