//! A worker: takes deliveries from the inbox, and calls the interceptors and the function.

use std::pin::pin;
use std::slice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tracing::{Instrument, Span};

use super::container::Container;
use super::plan::Route;
use super::ticket::{Delivery, Ticket};
use crate::duration;
use crate::handler::{Ack, Context, Envelope, HandlerError, HandlerResult, Next, caught};
use crate::message::Message;
use crate::retry::Reason;
use crate::telemetry::spans;

/// A function that never awaits would keep its thread from sending the acks that it has earned.
const LONGEST_TURN: Duration = Duration::from_millis(2);

/// The end of an attempt: success, perhaps with a reply, or failure.
pub(super) type Attempted = HandlerResult<Option<Message>>;

impl Container {
    pub(super) async fn work(self: Arc<Self>) {
        let mut turn = Instant::now();
        loop {
            if let Some(batching) = self.plan.batch {
                Box::pin(self.handle_batch(batching)).await;
            } else {
                let delivery = self.inbox.pop().await;
                if delivery.envelope.message().is_spring_batch() {
                    for part in Box::pin(self.split(delivery)).await {
                        self.handle(part).await;
                    }
                } else {
                    self.handle(delivery).await;
                }
            }
            if turn.elapsed() > LONGEST_TURN {
                tokio::task::yield_now().await;
                turn = Instant::now();
            }
        }
    }

    /// The messages of a Spring batch; none, if it is malformed and has been parked whole.
    pub(super) async fn split(self: &Arc<Self>, delivery: Delivery) -> Vec<Delivery> {
        match delivery.split() {
            Ok(parts) => parts,
            Err(why) => {
                self.conclude(
                    delivery,
                    Err(HandlerError::because(Reason::Undecodable, why)),
                )
                .await;
                Vec::new()
            }
        }
    }

    async fn handle(self: &Arc<Self>, delivery: Delivery) {
        if !self.plan.manual || self.plan.ordered {
            return self.attempts(delivery, None).await;
        }
        // The message may be settled long after the call, and the worker need not wait for that.
        let (returned, has_returned) = oneshot::channel();
        let this = self.clone();
        self.services
            .tasks
            .spawn(async move { this.attempts(delivery, Some(returned)).await });
        let _ = has_returned.await;
    }

    /// One attempt, and those that follow it in place. `returned` is dropped after the first call.
    async fn attempts(
        self: &Arc<Self>,
        delivery: Delivery,
        mut returned: Option<oneshot::Sender<()>>,
    ) {
        let mut next = Some(delivery);
        while let Some(delivery) = next.filter(|next| !next.ticket.closing().is_cancelled()) {
            let span = self.span(&delivery.envelope);
            next = self
                .attempt(delivery, returned.take())
                .instrument(span)
                .await;
        }
    }

    async fn attempt(
        self: &Arc<Self>,
        mut delivery: Delivery,
        returned: Option<oneshot::Sender<()>>,
    ) -> Option<Delivery> {
        let (Delivery { envelope, ticket }, mut reply) = (&mut delivery, None);
        let listener = async {
            let route = self.plan.route(envelope.message())?;
            if self.plan.manual {
                return Box::pin(self.call_manual(route, envelope, ticket, returned)).await;
            }
            reply = self.call(route, slice::from_ref(envelope), None).await?;
            Ok(())
        };
        let result = self.intercepted(envelope, listener).await;
        self.conclude(delivery, result.map(|()| reply)).await
    }

    pub(super) fn span(&self, envelope: &Envelope) -> Span {
        spans::delivery(
            &self.plan.queue.name,
            envelope.routing_key(),
            envelope.attempt(),
            envelope.message(),
        )
    }

    pub(super) async fn intercepted(
        &self,
        envelope: &Envelope,
        listener: impl Future<Output = HandlerResult> + Send,
    ) -> HandlerResult {
        let chain = &self.services.interceptors[..];
        if chain.is_empty() {
            return listener.await;
        }
        caught(
            Next {
                chain,
                envelope,
                listener: listener.boxed(),
            }
            .run(),
        )
        .await
    }

    /// Decodes, extracts and calls, under the listener's timeout.
    pub(super) async fn call(
        &self,
        route: &Route,
        envelopes: &[Envelope],
        ack: Option<Ack>,
    ) -> Attempted {
        let _running = (self.running.enter(), self.meters.call(envelopes.len()));
        let call = caught(async {
            let call =
                route
                    .callable
                    .start(&Context::of_messages(&self.services, envelopes, ack))?;
            call.await
        });
        let Some(limit) = self.plan.timeout else {
            return call.await;
        };
        let timed_out = |_| {
            Err(HandlerError::new(format!(
                "timed out after {}",
                duration::format(limit)
            )))
        };
        tokio::time::timeout(limit, call)
            .await
            .unwrap_or_else(timed_out)
    }

    /// Calls the function and waits for its `Ack`. An ack counts at once, and stands even if the
    /// function then fails; otherwise the function's error goes before the `Ack`'s.
    async fn call_manual(
        &self,
        route: &Route,
        envelope: &Envelope,
        ticket: &mut Ticket,
        returned: Option<oneshot::Sender<()>>,
    ) -> HandlerResult {
        let (ack, verdict) = Ack::new(self.unsettled.enter());
        let mut call = pin!(self.call(route, slice::from_ref(envelope), Some(ack)));
        let mut verdict = pin!(verdict);
        let (result, early) = tokio::select! {
            result = &mut call => (result, (&mut verdict).now_or_never()),
            early = &mut verdict => {
                if early.is_ok() {
                    ticket.ack();
                }
                (call.await, Some(early))
            }
        };
        drop(returned);
        match (result, early) {
            (Err(error), Some(Ok(()))) => {
                self.log_failure(envelope, &error, format_args!("it had been acked already"));
                Ok(())
            }
            (Err(error), _) => Err(error),
            (Ok(_), Some(early)) => early,
            (Ok(_), None) => tokio::select! {
                verdict = verdict => verdict,
                () = ticket.void() => Err(HandlerError::new("its channel closed before the Ack was used")),
            },
        }
    }
}
