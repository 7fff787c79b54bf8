//! One consumer on one channel: takes deliveries in, and sees their verdicts out.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use lapin::{Channel, Consumer};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use super::acks;
use super::container::Container;
use super::control::ListenerStatus;
use super::ticket::{Delivery, Session, Ticket};
use crate::connection::{CallError, Link};
use crate::handler::{Envelope, HandlerError};
use crate::message::{names, unique_id};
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
            // The last one may linger on the broker, locked by a connection that it thinks alive.
            queue = format!("rmq.private.{}", unique_id());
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

    /// Runs until the listener has stopped and all that it began is settled, or until the
    /// consumer is lost.
    pub(super) async fn run(mut self, container: &Arc<Container>) -> Result<(), CallError> {
        let (verdicts, mut finished) = mpsc::unbounded_channel();
        let (closing, _unfinished) = (Default::default(), container.sessions.token());
        let session = Arc::new(Session {
            verdicts,
            closing,
            _unfinished,
        });
        let (link, channel, closing) = (
            self.link.clone(),
            self.channel.clone(),
            session.closing.clone(),
        );
        let intake = async {
            let session = session;
            tokio::select! {
                biased;
                () = container.control.until_should_run(false) => {}
                lost = self.take_in(container, &session) => return Err(lost),
                () = link.dead() => return Err(CallError::lost()),
            }
            session.closing.cancel();
            self.give_back(container, &session).await;
            container.control.report(ListenerStatus::Stopping);
            Ok(())
        };
        let result = tokio::try_join!(intake, acks::settle(&link, &channel, &mut finished));
        // In this order: a worker that gives up one message must not then begin the next.
        closing.cancel();
        drop(finished);
        container.inbox.take_all();
        link.close_channel(&channel).await;
        result.map(drop)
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
    async fn give_back(&mut self, container: &Container, session: &Arc<Session>) {
        let prefetched = container.inbox.take_all();
        // Cancelling would wake the next single active consumer while a message is still being
        // handled here. Closing the channel afterwards hands over everything at once, in order.
        if container.plan.ordered {
            return;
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
