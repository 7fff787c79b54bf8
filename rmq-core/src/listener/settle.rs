//! What must be confirmed before a message is acked: its reply, or its copy.

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use tracing::Span;

use super::call::{finish, propagated};
use super::container::Container;
use super::dispatch::{Copy, Id, SubscriptionId};
use super::report;
use crate::amqp::FRAME_MAX;
use crate::client::{Outgoing, SendError};
use crate::config::duration;
use crate::handler::{HandlerError, HandlerResult, caught};
use crate::message::{Envelope, Message, names};
use crate::retry::{Failure, Fate, Placement, waiting_caller};
use crate::support::backoff::Backoff;
use crate::support::text::{Caused, LONGEST_ERROR, shorten};
use crate::telemetry::spans;
use crate::template::reply;

pub(super) async fn copy(container: Arc<Container>, copy: Copy) {
    let original = Original {
        container: &container,
        subscription: copy.subscription,
        envelope: &copy.envelope,
    };
    let confirmed = match &copy.failure {
        Some((failure, fate)) => {
            tokio::join!(
                original.place(failure, *fate),
                original.tell_caller(failure)
            )
            .0
        }
        None => {
            let publisher = &container.services.rabbit.client().publisher;
            Placement::renew(&copy.envelope, publisher, original.frame_max()).await
        }
    };
    container.dispatch(|dispatcher, now| dispatcher.copied(copy.id, confirmed, now));
}

pub(super) async fn reply(
    container: Arc<Container>,
    id: Id,
    subscription: SubscriptionId,
    envelope: Envelope,
    reply: Outgoing,
) {
    let request = Original {
        container: &container,
        subscription,
        envelope: &envelope,
    };
    match request.reply(reply).await {
        Some(result) => finish(&container, id, result),
        None => container.dispatch(|dispatcher, now| dispatcher.copied(id, false, now)),
    }
}

/// A message that is held until something is sent for it.
struct Original<'a> {
    container: &'a Container,
    subscription: SubscriptionId,
    envelope: &'a Envelope,
}

impl Original<'_> {
    /// Gives whether the copy is confirmed. If not, the original is not to be acked.
    async fn place(&self, failure: &Failure, fate: Fate) -> bool {
        let Container { plan, meters, .. } = self.container;
        let log =
            |went: fmt::Arguments<'_>| report::failed(self.container, self.envelope, failure, went);
        if plan.private {
            log(format_args!(
                "dropped, as a private queue has no dead queue"
            ));
            return true;
        }
        let Some(Placement { fate, queue, .. }) = self.send_copy(failure, fate).await else {
            log(format_args!("left to be tried again"));
            return false;
        };
        match fate {
            Fate::Wait(_) => log(format_args!("waits in {}", queue.name)),
            Fate::Delay(wait) => log(format_args!("waits for {}", duration::format(wait))),
            Fate::Back => log(format_args!("sent to the back of its queue")),
            Fate::Dead(why) => log(format_args!("parked in {} ({})", queue.name, why.name())),
        }
        match fate {
            Fate::Dead(_) => meters.parked.add_one(),
            _ => meters.retried.add_one(),
        }
        true
    }

    async fn send_copy(&self, failure: &Failure, mut fate: Fate) -> Option<Placement> {
        let Container { plan, services, .. } = self.container;
        let client = services.rabbit.client();
        // A message that came without a trace joins this attempt's, so that its retries share one.
        let message = match self.envelope.message().clone() {
            traced if traced.header(names::TRACE_PARENT).is_some() => traced,
            untraced => spans::stamp(&Span::current(), untraced),
        };
        loop {
            let mut placement = Placement::of_failure(
                self.envelope,
                &message,
                (&plan.id, failure),
                fate,
                self.frame_max(),
            );
            match placement.fate {
                // The queue may be full, and then only more probes can make room in it.
                Fate::Back => client
                    .publisher
                    .try_publish(placement.outgoing())
                    .await
                    .ok()?,
                Fate::Delay(wait) => {
                    let delay =
                        async || match client.publish_delayed(placement.outgoing(), wait).await {
                            Err(SendError::Invalid(_) | SendError::Refused(_)) => Ok(false),
                            sent => sent.map(|()| true),
                        };
                    // Without the right to declare, or to use the delay queues, its own must do.
                    if !(plan.declare && self.insist("its copy", delay).await?) {
                        fate = (plan.rules.retry.nearest_wait(wait)).map_or(Fate::Back, Fate::Wait);
                        continue;
                    }
                }
                Fate::Wait(_) | Fate::Dead(_) => {
                    let placement = tokio::sync::Mutex::new(&mut placement);
                    let place =
                        || async { placement.lock().await.place(client, plan.declare).await };
                    self.insist("its copy", place).await?;
                }
            }
            return Some(placement);
        }
    }

    /// Sends the function's reply. `None` leaves the request to the broker.
    async fn reply(&self, reply: Outgoing) -> Option<HandlerResult> {
        let rabbit = &self.container.services.rabbit;
        let propagate = &rabbit.client().settings.propagate;
        let send = || async {
            let sent = reply::deliver(reply.clone(), propagate, |each| rabbit.reply(each));
            match caught(sent.map(Ok)).await {
                Ok(Err(outage)) if outage.is_outage() => Err(outage),
                Ok(Err(invalid @ SendError::Invalid(_))) => Ok(Err(HandlerError::fatal(invalid))),
                Ok(Err(error)) => Ok(Err(Caused::by("cannot send the reply", error.into()).into())),
                Ok(Ok(())) => Ok(Ok(())),
                Err(panic) => Ok(Err(panic)),
            }
        };
        self.insist("its reply", send).await
    }

    /// Tells an rmq caller that its request failed. Any other caller would take that for a result.
    async fn tell_caller(&self, failure: &Failure) {
        if waiting_caller(self.envelope).is_none() {
            return;
        }
        let error = shorten(&failure.error, LONGEST_ERROR);
        let error = Message::bytes([]).with_header(names::REMOTE_ERROR, error);
        let error = propagated(self.container, std::slice::from_ref(self.envelope)).fill(error);
        if let Some(outgoing) = reply::address(self.envelope.message(), None, error) {
            let publisher = &self.container.services.rabbit.client().publisher;
            // If this fails, the caller's timeout tells it instead.
            let publish = || publisher.publish(outgoing.clone()).map(Ok::<_, SendError>);
            self.insist("its error", publish).await;
        }
    }

    /// Repeats a publish, holding the original, until it works or the original cannot be acked.
    async fn insist<T, E: fmt::Display, F: Future<Output = Result<T, E>>>(
        &self,
        what: &str,
        publish: impl Fn() -> F,
    ) -> Option<T> {
        let ending = self.container.ending(self.subscription)?;
        let attempts = async {
            let (mut backoff, mut logged) = (Backoff::new(), String::new());
            loop {
                let why = match publish().await {
                    Ok(done) => return Some(done),
                    Err(why) => why.to_string(),
                };
                if why != logged {
                    let (queue, message_id) = (self.envelope.queue(), self.envelope.message_id());
                    tracing::error!(
                        queue,
                        message_id,
                        headers = report::headers(self.container, self.envelope),
                        "holding a message until {what} is sent: {why}"
                    );
                    logged = why;
                }
                ending.closing.run_until_cancelled(backoff.pause()).await?;
            }
        };
        let hopeless = async {
            ending.closing.cancelled().await;
            let publisher = &self.container.services.rabbit.client().publisher;
            publisher.connector.troubled().await;
        };
        tokio::select! {
            biased;
            () = ending.gone.cancelled() => None,
            done = attempts => done,
            () = hopeless => None,
        }
    }

    fn frame_max(&self) -> usize {
        let link = self.container.services.rabbit.client().consuming.current();
        link.map_or(FRAME_MAX, |link| link.frame_max())
    }
}
