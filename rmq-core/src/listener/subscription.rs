//! One consumer on one channel: takes deliveries in, and sees their verdicts out.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use lapin::{Channel, Consumer};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::acks::{self, Verdict};
use super::container::Container;
use super::ticket::{Delivery, Session, Ticket};
use crate::connection::{CallError, Link};
use crate::handler::{Envelope, HandlerError};
use crate::message::names;
use crate::retry::Reason;
use crate::sync::lock;

/// The longest that intake pauses for messages near their delivery limit to be parked.
const PARKING_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Subscription {
    link: Arc<Link>,
    channel: Channel,
    consumer: Consumer,
    queue: Arc<str>,
}

impl Subscription {
    /// Declares what the listener needs, unless `declared` says it is there, and subscribes.
    pub(super) async fn open(
        container: &Container,
        link: Arc<Link>,
        declared: bool,
    ) -> Result<Self, CallError> {
        let Container { plan, topology, .. } = container;
        let mut queue = plan.queue.name.clone();
        if plan.private {
            // On another link the last one may linger, locked by a connection that seems alive.
            queue = format!("rmq.private.{}.{}", container.private_id, link.id());
            topology
                .with_private_queue(&queue, &plan.queue, &plan.bindings)
                .declare(&link)
                .await?;
        } else if plan.declare && !declared {
            topology
                .around(plan.queues().iter().map(|q| q.name.as_str()))
                .declare(&link)
                .await?;
        }
        let channel = link.channel().await?;
        link.call(channel.basic_qos(plan.prefetch, Default::default()))
            .await?;
        let (name, options, arguments) = (
            queue.as_str().into(),
            Default::default(),
            Default::default(),
        );
        let consume = channel.basic_consume(name, "".into(), options, arguments);
        let consumer = link.call(consume).await.map_err(|error| match error {
            CallError::Refused(code @ CallError::NOT_FOUND, text) if !plan.declare => {
                CallError::Refused(
                    code,
                    format!("{text}; declaring is off, so create the {}", plan.queue),
                )
            }
            error => error,
        })?;
        let queue: Arc<str> = queue.into();
        *lock(&container.queue) = queue.clone();
        Ok(Self {
            link,
            channel,
            consumer,
            queue,
        })
    }

    /// Runs until the consumer is lost, or until the listener is told to stop. What it has begun by
    /// then is settled in the background, so that it can subscribe again meanwhile.
    pub(super) async fn run(mut self, container: &Arc<Container>) -> Result<(), CallError> {
        let (verdicts, finished) = mpsc::unbounded_channel();
        let (closing, _unfinished) = (CancellationToken::new(), container.sessions.token());
        let session = Arc::new(Session {
            verdicts,
            closing: closing.clone(),
            _unfinished,
        });
        let (link, channel, queue) = (self.link.clone(), self.channel.clone(), self.queue.clone());
        let lost = CancellationToken::new();
        let mut settling = Box::pin(settle_all(
            link.clone(),
            channel,
            container.plan.acks_at_once(),
            finished,
            closing,
            lost.clone(),
        ));
        let result = tokio::select! {
            biased;
            () = container.control.until_should_run(false) => Ok(()),
            why = self.take_in(container, &session) => Err(why),
            () = &mut settling => {
                container.inbox.take_all();
                return Err(CallError::lost());
            }
            never = keep_bound(container, &link, &queue) => match never {},
        };
        session.closing.cancel();
        let prefetched = container.inbox.take_all();
        container
            .services
            .tasks
            .spawn(container.sessions.track_future(settling));
        match result {
            Ok(()) => self.give_back(container, &session, prefetched).await,
            Err(_) => lost.cancel(),
        }
        result
    }

    async fn take_in(&mut self, container: &Arc<Container>, session: &Arc<Session>) -> CallError {
        let parks_at = container.plan.parks_at(&container.topology);
        let mut parking = None::<TaskTracker>;
        loop {
            let delivery = match self.consumer.next().await {
                Some(Ok(delivery)) => delivery,
                Some(Err(error)) => return error.into(),
                None => return CallError::Lost("the broker cancelled the consumer".into()),
            };
            let ticket = Ticket::new(session.clone(), delivery.delivery_tag);
            let envelope = Envelope::new(delivery, self.queue.clone());
            let count = envelope
                .redelivered()
                .then(|| envelope.header(names::DELIVERY_COUNT)?.as_i64());
            let delivery = Delivery { envelope, ticket };
            // This is checked here and not by a worker, as a crash counts against a message that
            // is only prefetched too.
            if let Some(count) = count.flatten().filter(|count| *count >= parks_at) {
                let why = format!(
                    "it was delivered {count} times without an answer, and the queue would soon drop it"
                );
                let error = HandlerError::because(Reason::DeliveryLimit, why);
                let park = container.clone().follow_up(delivery, Err(error)).map(drop);
                container
                    .services
                    .tasks
                    .spawn(parking.get_or_insert_default().track_future(park));
                continue;
            }
            // The next message may be the one that crashes the process.
            if let Some(parking) = parking.take() {
                parking.close();
                let _ = tokio::time::timeout(PARKING_PAUSE, parking.wait()).await;
            }
            container.inbox.push(delivery);
        }
    }

    /// Lets other consumers have the prefetched messages while running calls finish.
    async fn give_back(
        mut self,
        container: &Container,
        session: &Arc<Session>,
        prefetched: VecDeque<Delivery>,
    ) {
        // Cancelling, as dropping the consumer does too, would wake the next single active consumer
        // while a message is still being handled here. Closing the channel afterwards hands over
        // everything at once, in order.
        if container.plan.ordered {
            let ended = async move { while self.consumer.next().await.is_some() {} };
            return container.services.tasks.spawn(ended);
        }
        self.link
            .parting(
                self.channel
                    .basic_cancel(self.consumer.tag(), Default::default()),
            )
            .await;
        prefetched
            .into_iter()
            .for_each(|delivery| delivery.ticket.requeue());
        while let Some(Some(Ok(delivery))) = self.consumer.next().now_or_never() {
            Ticket::new(session.clone(), delivery.delivery_tag).requeue();
        }
    }
}

/// Sends verdicts until there can be no more, or the consumer is `lost`; then closes the channel.
async fn settle_all(
    link: Arc<Link>,
    channel: Channel,
    enough: usize,
    mut finished: mpsc::UnboundedReceiver<(u64, Verdict)>,
    closing: CancellationToken,
    lost: CancellationToken,
) {
    tokio::select! {
        _ = acks::settle(&link, &channel, enough, &mut finished) => {}
        () = link.dead() => {}
        () = lost.cancelled() => {}
    }
    // In this order: a worker that gives up one message must not then begin the next.
    closing.cancel();
    drop(finished);
    link.close_channel(&channel).await;
}

/// Deleting an exchange takes its bindings with it, and the broker tells no consumer. The
/// application restores those of named queues; a private queue is known only here.
async fn keep_bound(container: &Container, link: &Link, queue: &str) -> Infallible {
    let Container {
        plan,
        topology,
        services,
        ..
    } = container;
    if !plan.private {
        return std::future::pending().await;
    }
    let bindings = topology
        .with_private_queue(queue, &plan.queue, &plan.bindings)
        .without_queues();
    loop {
        tokio::time::sleep(2 * services.rabbit.client().settings.heartbeat).await;
        if let Err(CallError::Refused(_, text)) = bindings.declare(link).await {
            tracing::error!(listener = plan.id, "{text}");
        }
    }
}
