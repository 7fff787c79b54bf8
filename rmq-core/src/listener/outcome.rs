//! What follows an attempt: a reply, a retry or parking, and only after that the ack.

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use tracing::{Instrument, Span};

use super::container::Container;
use super::ticket::Delivery;
use super::worker::Attempted;
use crate::backoff::Backoff;
use crate::duration;
use crate::handler::{Envelope, HandlerError, HandlerResult, caught};
use crate::message::size::FRAME_MAX;
use crate::message::{Message, names, unique_id};
use crate::publisher::{DIRECT_REPLY_TO, Outgoing, SendError};
use crate::retry::{Failure, Fate, Placement, Reason};
use crate::telemetry::spans;
use crate::template::Destination;
use crate::text::{LONGEST_ERROR, Printable, shorten};

impl Container {
    /// Sees to the result of an attempt. Gives the delivery back if it is to be tried again here.
    pub(super) async fn conclude(
        self: &Arc<Self>,
        mut delivery: Delivery,
        result: Attempted,
    ) -> Option<Delivery> {
        if let Ok(None) = result {
            self.meters.handled.add_one();
            delivery.ticket.ack();
            return None;
        }
        if result.is_err() && !self.plan.retries_in_place() {
            delivery.ticket.expect_ack();
        }
        let mut follow_up = self.clone().follow_up(delivery, result).boxed();
        if self.plan.retries_in_place() {
            return follow_up.await;
        }
        // Starting it here keeps replies in order; the worker need not wait for the confirm.
        if (&mut follow_up).now_or_never().is_none() {
            self.services
                .tasks
                .spawn(follow_up.map(drop).in_current_span());
        }
        None
    }

    pub(super) async fn follow_up(
        self: Arc<Self>,
        mut delivery: Delivery,
        result: Attempted,
    ) -> Option<Delivery> {
        let result = match result {
            Ok(Some(reply)) => self.reply(&delivery, reply).await?,
            result => result.map(drop),
        };
        if let Err(error) = result {
            self.meters.failed.add_one();
            spans::mark_failed(&Span::current());
            let fate = self.fate(&delivery.envelope, &error);
            if let (Fate::Wait(wait), true) = (fate, self.plan.retries_in_place()) {
                let went = format!("trying again here in {}", duration::format(wait));
                self.log_failure(&delivery.envelope, &error, format_args!("{went}"));
                self.meters.retried.add_one();
                let sleep = self.services.clock.sleep(wait);
                let _sleeping = self.sleeping.enter();
                delivery.ticket.closing().run_until_cancelled(sleep).await?;
                delivery.envelope.next_attempt();
                return Some(delivery);
            }
            let (placed, ()) = tokio::join!(
                self.place(&delivery, &error, fate),
                self.tell_caller(&delivery, &error)
            );
            placed?;
        } else {
            self.meters.handled.add_one();
        }
        delivery.ticket.ack();
        None
    }

    fn fate(&self, envelope: &Envelope, error: &HandlerError) -> Fate {
        // A caller that is told of the failure must not have its request succeed afterwards.
        let wait = self.plan.retry.get(envelope.attempt() as usize - 1);
        match (
            error.hopeless,
            wait.filter(|_| waiting_caller(envelope).is_none()),
        ) {
            (Some(reason), _) => Fate::Dead(reason),
            (None, Some(wait)) => Fate::Wait(*wait),
            (None, None) => Fate::Dead(Reason::Exhausted),
        }
    }

    /// Puts a copy in a wait queue or the dead queue. `None` leaves the original to the broker.
    async fn place(&self, delivery: &Delivery, error: &HandlerError, fate: Fate) -> Option<()> {
        let envelope = &delivery.envelope;
        if self.plan.private {
            self.log_failure(
                envelope,
                error,
                format_args!("dropped, as a private queue has no dead queue"),
            );
            return Some(());
        }
        let text = error.to_string();
        // A message that came without a trace joins this attempt's, so that its retries share one.
        let message = match envelope.message().clone() {
            traced if traced.header(names::TRACE_PARENT).is_some() => traced,
            untraced => spans::stamp(&Span::current(), untraced),
        };
        let failure = Failure {
            message: &message,
            exchange: envelope.exchange(),
            routing_key: envelope.routing_key(),
            listener: &self.plan.id,
            attempt: envelope.attempt(),
            error: &text,
        };
        let client = self.services.rabbit.client();
        let frame_max = client
            .consuming
            .current()
            .map_or(FRAME_MAX, |link| link.frame_max());
        let placement = Placement::new(envelope.queue(), &failure, fate, frame_max);
        let place = || placement.place(&client.publisher, self.plan.declare);
        let placed = self.insist(delivery, "its copy", place).await;
        let queue = &placement.queue.name;
        match (placed, placement.fate) {
            (None, _) => {
                self.log_failure(envelope, error, format_args!("left to be delivered again"))
            }
            (_, Fate::Wait(_)) => {
                self.meters.retried.add_one();
                self.log_failure(envelope, error, format_args!("waits in {queue}"));
            }
            (_, Fate::Dead(reason)) => {
                self.meters.parked.add_one();
                self.log_failure(
                    envelope,
                    error,
                    format_args!("parked in {queue} ({})", reason.name()),
                );
            }
        }
        placed
    }

    /// Sends the function's reply. `None` leaves the request to the broker.
    async fn reply(&self, delivery: &Delivery, reply: Message) -> Option<HandlerResult> {
        let request = delivery.envelope.message();
        let reply_to = request.reply_to().filter(|address| !address.is_empty());
        let send_to = || self.plan.route(request).ok()?.send_to.clone();
        let Some(to) = reply_to.map(Destination::of_address).or_else(send_to) else {
            let why = "its reply has nowhere to go: no reply_to, and the listener has no `send_to`";
            return Some(Err(HandlerError::fatal(why)));
        };
        let outgoing = answer(request, &to, reply);
        let send = || async {
            match caught(self.services.rabbit.reply(outgoing.clone()).map(Ok)).await {
                Ok(Err(outage)) if outage.is_outage() => Err(outage),
                Ok(Err(SendError::Unroutable(why))) if reply_to.is_some() => {
                    let (queue, message_id) = (delivery.envelope.queue(), request.message_id());
                    tracing::warn!(
                        queue,
                        message_id,
                        "dropped a reply, as its caller has gone: {why}"
                    );
                    Ok(Ok(()))
                }
                Ok(Err(invalid @ SendError::Invalid(_))) => Ok(Err(HandlerError::fatal(invalid))),
                Ok(Err(error)) => Ok(Err(HandlerError::new(format!(
                    "cannot send the reply: {error}"
                )))),
                Ok(Ok(())) => Ok(Ok(())),
                Err(panic) => Ok(Err(panic)),
            }
        };
        self.insist(delivery, "its reply", send).await
    }

    /// Tells an rmq caller that its request failed. Any other caller would take that for a result.
    async fn tell_caller(&self, delivery: &Delivery, error: &HandlerError) {
        if let Some(address) = waiting_caller(&delivery.envelope) {
            let error = shorten(&error.to_string(), LONGEST_ERROR);
            let reply = Message::bytes([]).with_header(names::REMOTE_ERROR, error);
            let outgoing = answer(
                delivery.envelope.message(),
                &Destination::of_address(address),
                reply,
            );
            // If this fails, the caller's timeout tells it instead.
            let publish = || {
                self.services
                    .rabbit
                    .client()
                    .publisher
                    .publish(outgoing.clone())
                    .map(Ok::<_, SendError>)
            };
            self.insist(delivery, "its error", publish).await;
        }
    }

    /// Repeats a publish, holding the original, until it works or the original cannot be acked.
    async fn insist<T, E: fmt::Display, F: Future<Output = Result<T, E>>>(
        &self,
        delivery: &Delivery,
        what: &str,
        publish: impl Fn() -> F,
    ) -> Option<T> {
        let Delivery { envelope, ticket } = delivery;
        let attempts = async {
            let (mut backoff, mut logged) = (Backoff::new(), String::new());
            loop {
                let why = match publish().await {
                    Ok(done) => return Some(done),
                    Err(why) => why.to_string(),
                };
                if why != logged {
                    let (queue, message_id) = (envelope.queue(), envelope.message_id());
                    tracing::error!(
                        queue,
                        message_id,
                        "holding a message until {what} is sent: {why}"
                    );
                    logged = why;
                }
                ticket
                    .closing()
                    .run_until_cancelled(backoff.pause())
                    .await?;
            }
        };
        let hopeless = async {
            ticket.closing().cancelled().await;
            self.services
                .rabbit
                .client()
                .publisher
                .connector
                .troubled()
                .await;
        };
        tokio::select! {
            biased;
            () = ticket.void() => None,
            done = attempts => done,
            () = hopeless => None,
        }
    }

    pub(super) fn log_failure(
        &self,
        envelope: &Envelope,
        error: &HandlerError,
        went: fmt::Arguments<'_>,
    ) {
        let (queue, message_id, attempt) =
            (envelope.queue(), envelope.message_id(), envelope.attempt());
        let (listener, error) = (&self.plan.id, shorten(&error.to_string(), LONGEST_ERROR));
        tracing::warn!(
            queue,
            message_id,
            attempt,
            "{listener} failed: {}; {went}",
            Printable(&error)
        );
    }
}

/// The reply address of a request whose caller understands an error for an answer.
fn waiting_caller(envelope: &Envelope) -> Option<&str> {
    envelope
        .header(names::ACCEPTS_ERRORS)
        .and(envelope.message().reply_to())
}

/// Addresses a reply, and correlates it as Spring does.
fn answer(request: &Message, to: &Destination, mut reply: Message) -> Outgoing {
    if let Some(id) = request.correlation_id().or(request.message_id()) {
        reply = reply.with_correlation_id(id);
    }
    // It gets its id here, to keep it if it has to be sent again.
    if reply.message_id().is_none() {
        reply = reply.with_message_id(unique_id());
    }
    let mut outgoing = to.address(reply);
    // Before 4.2, RabbitMQ returns a direct reply even when it has delivered it.
    outgoing.mandatory = !outgoing.routing_key.starts_with(DIRECT_REPLY_TO);
    outgoing
}
