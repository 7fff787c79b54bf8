//! Makes the calls that the dispatcher begins: the interceptors, and then the function.
//!
//! Whatever users' code does, short of ending the process, each message gets an outcome.

use std::pin::pin;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tracing::{Instrument, Span};

use super::container::Container;
use super::dispatch::{Call, Id};
use super::plan::Route;
use super::{batch, inbox, report, settle};
use crate::client::Outgoing;
use crate::config::duration;
use crate::handler::{Ack, Context, HandlerError, HandlerResult, Next, caught};
use crate::message::Envelope;
use crate::message::propagated::Propagated;
use crate::telemetry::spans;

/// A function that never awaits would keep its thread from sending the acks that it has earned.
const LONGEST_TURN: Duration = Duration::from_millis(2);

/// Makes a call, and each that the dispatcher has ready when the last returns.
pub(super) async fn work(container: Arc<Container>, first: Call) {
    let Container {
        meters, services, ..
    } = &*container;
    let mut began = services.clock.now();
    let (mut next, mut turn) = (Some(first), began);
    while let Some(call) = next {
        if began > turn + LONGEST_TURN {
            tokio::task::yield_now().await;
            began = services.clock.now();
            turn = began;
        }
        let (number, messages, mut handled) = (call.number, call.ids.len(), None);
        meters.call_begins(messages);
        if container.plan.takes_batches {
            Box::pin(batch::handle(&container, &call)).await;
        } else if container.plan.rules.manual {
            // The message may be settled long after the call, and the next need not wait for that.
            let (returned, has_returned) = oneshot::channel();
            let span = span(&container, &call.envelopes[0]);
            container.spawn(handle_manual(container.clone(), call, returned).instrument(span));
            let _ = has_returned.await;
        } else {
            let span = span(&container, &call.envelopes[0]);
            handled = handle(&container, &call).instrument(span).await;
        }
        let now;
        (next, now) = container.next_call(number, handled);
        meters.call_ended(messages, now - std::mem::replace(&mut began, now));
    }
}

/// Gives the message if it was simply handled, which the dispatcher has then yet to be told.
async fn handle(container: &Arc<Container>, call: &Call) -> Option<Id> {
    let (id, envelope, mut reply) = (call.ids[0], &call.envelopes[0], None);
    let slot = &mut reply;
    let listener = |route, passed| async move {
        *slot = invoke(container, call, route, slice::from_ref(&passed), None).await?;
        Ok(())
    };
    match (intercepted(container, envelope, listener).await, reply) {
        (Ok(()), Some(reply)) => {
            container.dispatch(|dispatcher, _| dispatcher.replying(id));
            let (subscription, envelope) = (call.subscription, envelope.clone());
            let mut sent =
                settle::reply(container.clone(), id, subscription, envelope, reply).boxed();
            // Starting it here keeps replies in order; the next call need not wait for the confirm.
            if (&mut sent).now_or_never().is_none() {
                container.spawn(sent.in_current_span());
            }
        }
        (Ok(()), None) => {
            container.meters.handled.add_one();
            return Some(id);
        }
        (failed, _) => finish(container, id, failed),
    }
    None
}

/// Calls the function and waits for its `Ack`. An ack counts at once, and stands even if the
/// function then fails; otherwise the function's error goes before the `Ack`'s.
async fn handle_manual(container: Arc<Container>, call: Call, returned: oneshot::Sender<()>) {
    let (id, envelope, mut acked) = (call.ids[0], &call.envelopes[0], false);
    let (container, call, has_acked) = (&container, &call, &mut acked);
    let listener = |route, passed| async move {
        let ((ack, verdict), passed) = (Ack::new(container.unsettled.enter()), [passed]);
        let mut invoked = pin!(invoke(container, call, route, &passed, Some(ack)));
        let mut verdict = pin!(verdict);
        let (result, early) = tokio::select! {
            result = &mut invoked => (result, (&mut verdict).now_or_never()),
            early = &mut verdict => {
                if early.is_ok() {
                    *has_acked = true;
                    finish(container, id, Ok(()));
                }
                (invoked.await, Some(early))
            }
        };
        drop(returned);
        match (result, early) {
            (Err(error), Some(Ok(()))) => {
                let went = format_args!("it had been acked already");
                report::failed(container, envelope, &error.into_failure(), went);
                Ok(())
            }
            (Err(error), _) => Err(error),
            (Ok(_), Some(early)) => early,
            (Ok(_), None) => {
                let ending = container.ending(call.subscription);
                let verdict = async { ending?.gone.run_until_cancelled(verdict).await };
                let closed = || {
                    Err(HandlerError::new(
                        "its channel closed before the Ack was used",
                    ))
                };
                verdict.await.unwrap_or_else(closed)
            }
        }
    };
    let result = intercepted(container, envelope, listener).await;
    if !acked {
        finish(container, id, result);
    }
}

/// Tells the dispatcher how an attempt ended. This is done in the message's span.
pub(super) fn finish(container: &Arc<Container>, id: Id, result: HandlerResult) {
    match &result {
        Ok(()) => container.meters.handled.add_one(),
        Err(error) => {
            container.meters.failed.add_one();
            spans::mark_failed(&Span::current(), error.kind());
        }
    }
    let outcome = result.map_err(HandlerError::into_failure);
    container.dispatch(|dispatcher, now| dispatcher.finished(id, outcome, now));
}

pub(super) fn span(container: &Container, envelope: &Envelope) -> Span {
    let (queue, key) = (&container.plan.queue.name, envelope.routing_key());
    spans::delivery(queue, key, envelope.attempt(), envelope.message())
}

/// The application's interceptors come before the choice of a function, and its own after that.
pub(super) async fn intercepted<'a, F: Future<Output = HandlerResult> + Send + 'a>(
    container: &'a Container,
    envelope: &Envelope,
    listener: impl FnOnce(&'a Route, Envelope) -> F + Send + 'a,
) -> HandlerResult {
    let Container { plan, services, .. } = container;
    if !has_interceptors(container) {
        return listener(plan.route(envelope.message())?, envelope.clone()).await;
    }
    let routed = |passed: Envelope| async {
        let route = plan.route(passed.message())?;
        (Next::new(&route.interceptors, passed, |passed| {
            listener(route, passed)
        })
        .run())
        .await
    };
    let next = Next::new(&services.interceptors, envelope.clone(), routed);
    Box::pin(propagated(container, slice::from_ref(envelope)).during(caught(next.run()))).await
}

pub(super) fn has_interceptors(container: &Container) -> bool {
    let mut routes = container.plan.routes.iter();
    !container.services.interceptors.is_empty() || routes.any(|r| !r.interceptors.is_empty())
}

pub(super) fn propagated(container: &Container, envelopes: &[Envelope]) -> Propagated {
    Propagated::of(&container.services.config.settings().propagate, envelopes)
}

/// Decodes, extracts and calls, until the listener's timeout or the broker's. Gives any reply.
pub(super) async fn invoke(
    container: &Arc<Container>,
    call: &Call,
    route: &Route,
    envelopes: &[Envelope],
    ack: Option<Ack>,
) -> HandlerResult<Option<Outgoing>> {
    let (request, headers) = (
        call.envelopes[0].message(),
        propagated(container, envelopes),
    );
    let timed_out = async {
        let Some(limit) = container.plan.timeout else {
            return std::future::pending().await;
        };
        tokio::time::sleep(limit).await;
        format!("timed out after {}", duration::format(limit))
    };
    let called = pin!(caught(async {
        let function = match &route.transactor {
            None => (route.callable).start(&Context::of_messages(
                &container.services,
                envelopes,
                ack,
            ))?,
            Some(transactor) => {
                let called = inbox::call(container, route, &**transactor, envelopes, request);
                called.map(|result| result.map(|()| None)).boxed()
            }
        };
        tokio::select! {
            biased;
            result = function => result,
            why = timed_out => Err(HandlerError::new(why)),
            () = overtaken(container, call.number) => {
                Err(HandlerError::new("the call outlasted the broker's consumer timeout"))
            }
        }
    }));
    let reply = headers.clone().during(called).await?;
    (reply.map(|reply| route.address(request, headers.fill(reply)))).transpose()
}

async fn overtaken(container: &Arc<Container>, call: usize) {
    loop {
        let abort = container.abort.notified();
        if container.is_overtaken(call) {
            return;
        }
        abort.await;
    }
}
