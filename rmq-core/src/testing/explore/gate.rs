//! The places in an application where an exploration holds a call up, cuts it off or repeats a send.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::director::Director;
use super::fault::{Fault, Kind};
use super::run::{Paused, Turn};
use super::story::{Event, quote};
use crate::app::Blueprint;
use crate::client::{Outgoing, SendError};
use crate::handler::{Called, HandlerResult, Interceptor, Next};
use crate::message::Envelope;
use crate::support::sync::lock;
use crate::template::{SendInterceptor, SendNext};
use crate::testing::sent::address;

const CUT: &str = "the call was cut off";

tokio::task_local! {
    /// The call whose function is being polled.
    static CALL: Arc<Mutex<Progress>>;
}

struct Progress {
    turn: Turn,
    awaits: u8,
    sends_under_way: usize,
    is_cut: bool,
}

/// The outermost interceptor of calls, and the innermost of sends.
pub(super) struct Gate {
    director: Arc<Director>,
    broker: usize,
    /// The queues where one call holds up others, each with the exchanges that it is bound to.
    ordered: Vec<(String, Vec<String>)>,
}

/// The innermost interceptor of a function that has others.
struct InnerGate(Arc<Gate>);

impl Gate {
    pub(super) fn install(director: Arc<Director>, broker: usize, blueprint: &mut Blueprint) {
        let ordered = (blueprint.listeners.iter().filter(|plan| plan.key.is_some())).map(|plan| {
            let exchanges = plan
                .bindings_in(&blueprint.topology)
                .map(|b| b.source.clone());
            (plan.queue.name.clone(), exchanges.collect())
        });
        let gate = Arc::new(Self {
            director,
            broker,
            ordered: ordered.collect(),
        });
        for plan in &mut blueprint.listeners {
            let is_shared = plan.routes.len() > 1;
            for route in &mut plan.routes {
                if !(blueprint.interceptors.is_empty() && route.interceptors.is_empty()) {
                    route.interceptors.push(Arc::new(InnerGate(gate.clone())));
                }
                let name = if is_shared {
                    route.origin.name()
                } else {
                    &plan.id
                };
                let (gate, name) = (gate.clone(), name.to_owned());
                (route.callable).wrap(move |all, called| gate.watch(&name, &all[0], called));
            }
        }
        blueprint.interceptors.insert(0, gate.clone());
        blueprint.send_interceptors.push(gate);
    }

    fn pause(&self, envelope: &Envelope) -> (Paused, oneshot::Receiver<Turn>) {
        let ((go, turn), envelope, broker) = (oneshot::channel(), envelope.clone(), self.broker);
        (
            Paused {
                broker,
                envelope,
                overtaken: 0,
                go,
            },
            turn,
        )
    }

    /// Holds a call that was cut off until its channel has gone.
    async fn hold(&self, envelope: &Envelope) {
        let (paused, released) = self.pause(envelope);
        self.director.run().cut.push(paused);
        let _ = released.await;
    }

    /// Drops the function at the `await` that the schedule names.
    fn watch(&self, function: &str, envelope: &Envelope, mut called: Called) -> Called {
        let Some(&turn) = envelope.extension::<Turn>() else {
            return called;
        };
        let director = self.director.clone();
        director.run().reach_function(turn, function);
        let progress = Arc::new(Mutex::new(Progress {
            turn,
            awaits: 0,
            sends_under_way: 0,
            is_cut: false,
        }));
        poll_fn(move |context| {
            let poll = CALL.sync_scope(progress.clone(), || called.poll_unpin(context));
            let progress = &mut *lock(&progress);
            if poll.is_pending() && !progress.is_cut && progress.sends_under_way == 0 {
                progress.awaits = progress.awaits.saturating_add(1);
                progress.is_cut = director.run().cuts_at_await(turn, progress.awaits);
            }
            match progress.is_cut {
                true => Poll::Ready(Err(CUT.into())),
                false => poll,
            }
        })
        .boxed()
    }

    /// Never returns if the call that sends is cut off here.
    async fn pass(&self, fault: Fault, place: impl Fn() -> String) {
        let cuts = |call: &Arc<Mutex<Progress>>| {
            let progress = &mut *lock(call);
            progress.is_cut |= self.director.run().cuts(progress.turn, fault, &place);
            progress.is_cut
        };
        if CALL.try_with(cuts).unwrap_or(false) {
            pending().await
        }
    }

    /// Lets the calls run that could hold up this request.
    fn make_way_for(&self, request: &Outgoing) {
        let may_get_it = |(queue, exchanges): &&(String, Vec<String>)| match &*request.exchange {
            "" => *queue == request.routing_key,
            _ => exchanges.contains(&request.exchange),
        };
        for (queue, _) in self.ordered.iter().filter(may_get_it) {
            let begun = self
                .director
                .run()
                .make_way(&request.message, self.broker, queue);
            self.director.lose_acks_until_the_outage();
            begun
                .into_iter()
                .for_each(|(paused, turn)| _ = paused.go.send(turn));
        }
    }
}

/// Its `Ok` for a message that is to come again is an ack on a channel that has gone.
#[async_trait]
impl Interceptor for Gate {
    async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult {
        let (paused, turn) = self.pause(envelope);
        let at_once = self.director.run().arrive(paused);
        if let Some((paused, turn)) = at_once {
            self.director.lose_acks_until_the_outage();
            let _ = paused.go.send(turn);
        }
        let Ok(turn) = turn.await else { return Ok(()) };
        if turn.event.is_some() {
            let result = next.with_extension(turn).run().await;
            let error = result.as_ref().err().map(ToString::to_string);
            if let Some(call) = (self.director.run().call(turn)).filter(|call| call.cut.is_none()) {
                call.error = error;
                return result;
            }
        }
        self.hold(envelope).await;
        Ok(())
    }
}

#[async_trait]
impl Interceptor for InnerGate {
    async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult {
        let Some(&turn) = envelope.extension::<Turn>() else {
            return next.run().await;
        };
        let cuts = |count, place: &str| {
            let fault = Fault::new(Kind::CutInInterceptors, count, turn.name);
            self.0.director.run().cuts(turn, fault, || place.into())
        };
        let mut result = Err(CUT.into());
        if !cuts(1, "between its interceptors and its function") {
            result = next.run().await;
        }
        if result.is_ok() && cuts(2, "before its interceptors knew of its success") {
            result = Err(CUT.into());
        }
        // A process that dies tells its interceptors nothing.
        if self.0.director.run().dies_in(turn) {
            self.0.hold(envelope).await;
            pending::<()>().await;
        }
        result
    }
}

#[async_trait]
impl SendInterceptor for Gate {
    async fn intercept(&self, send: Outgoing, next: SendNext<'_>) -> Result<(), SendError> {
        let director = &self.director;
        let name = director.run().send(&send.message);
        let to = match send.to_caller {
            true => "its caller".into(),
            false => address(&send.exchange, &send.routing_key),
        };
        let text = format!("{} to {to}", quote(&send.message));
        let [before, after] =
            [Kind::CutBeforeSend, Kind::CutAfterSend].map(|k| Fault::new(k, 1, name));
        self.pass(before, || format!("before it sent {text}")).await;
        let _ = CALL.try_with(|call| lock(call).sends_under_way += 1);
        // A request is repeated by a lost ack instead, as its caller takes one reply.
        if send.reply_by.is_some() {
            self.make_way_for(&send);
        } else if !send.to_caller && director.run().loses_confirm(name) {
            let _ = next.twin().run(send.clone()).await;
            director.run().events.push(Event::LostConfirm(text.clone()));
        }
        let outcome = next.run(send).await;
        if let Ok(call) = CALL.try_get() {
            let progress = &mut *lock(&call);
            progress.sends_under_way -= 1;
            if let (Ok(()), Some(call)) = (&outcome, director.run().call(progress.turn)) {
                call.sent.push(text);
            }
        }
        self.pass(after, || "just after that".into()).await;
        outcome
    }
}
