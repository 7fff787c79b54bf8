//! Carries out a schedule on a real application: lets one call run at a time, and injects the faults.
//!
//! Each listener may begin as many calls as several replicas could, and each waits here for its turn.
//! So only an order that the listener's own dispatcher allows can be chosen.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use rmq_broker::Broker;
use tokio::sync::{mpsc, oneshot};

use super::fault::{Fault, Kind};
use super::run::{Paused, Run, Turn, is_awaited};
use super::story::{Event, quote};
use crate::app::{App, Blueprint};
use crate::client::{Outgoing, SendError};
use crate::handler::{Called, HandlerResult, Interceptor, Next};
use crate::listener::{Container, Order};
use crate::message::Envelope;
use crate::support::sync::lock;
use crate::template::{SendInterceptor, SendNext};
use crate::testing::rig::Rig;
use crate::testing::sent::address;

/// How many messages of a queue can wait for their turn.
const WINDOW: u16 = 1024;

tokio::task_local! {
    /// The call whose function is being polled.
    static CALL: Arc<Mutex<Progress>>;
}

pub(in crate::testing) struct Script {
    pub(super) run: Arc<Mutex<Run>>,
    /// Asks for the application to be built again.
    pub(super) rebuild: mpsc::Sender<oneshot::Sender<App>>,
}

pub(in crate::testing) struct Director {
    script: Script,
    brokers: Arc<Vec<Broker>>,
    /// The calls that have their turn, with their queues. Only a request adds a second.
    turns: Mutex<Vec<(String, Turn, bool)>>,
    /// The calls that were cut off, and wait for their channel to be lost.
    cut: Mutex<Vec<Paused>>,
}

struct Progress {
    turn: Turn,
    awaits: u8,
    sends_under_way: usize,
    is_cut: bool,
}

impl Director {
    pub(in crate::testing) fn new(script: Script, brokers: Arc<Vec<Broker>>) -> Arc<Self> {
        let (turns, cut) = Default::default();
        Arc::new(Self {
            script,
            brokers,
            turns,
            cut,
        })
    }

    pub(in crate::testing) fn take_over(self: &Arc<Self>, blueprints: &mut [Blueprint]) {
        for (broker, blueprint) in blueprints.iter_mut().enumerate() {
            let gate = Arc::new(Gate {
                director: self.clone(),
                broker,
            });
            blueprint.interceptors.insert(0, gate.clone());
            blueprint.send_interceptors.push(gate);
            for plan in &mut blueprint.listeners {
                let rules = &mut plan.rules;
                // A private queue has no other replica, and retries in place.
                if rules.order != Order::Queue && !(plan.private && rules.concurrency == 1) {
                    rules.concurrency = WINDOW.into();
                }
                (rules.batch, rules.prefetch, rules.rate) = (1, Some(WINDOW), None);
                // No message is to blame for these restarts, so none goes through the quarantine.
                (rules.retry.breaker, rules.private) = (None, true);
                let is_shared = plan.routes.len() > 1;
                for route in &mut plan.routes {
                    let name = if is_shared {
                        route.origin.name()
                    } else {
                        &plan.id
                    };
                    let (this, name) = (self.clone(), name.to_owned());
                    (route.callable)
                        .wrap(move |envelopes, called| this.watch(&name, &envelopes[0], called));
                }
            }
        }
    }

    /// How many calls of this queue wait.
    pub(in crate::testing) fn paused(&self, broker: usize, queue: &str) -> usize {
        let count = |all: &[Paused]| {
            all.iter()
                .filter(|p| p.broker == broker && p.envelope.queue() == queue)
                .count()
        };
        let waiting = count(&self.run().paused);
        waiting + count(&lock(&self.cut))
    }

    /// Makes the next thing happen to an application that is at rest. False if there is none.
    pub(in crate::testing) async fn step(&self, rig: &Rig) -> bool {
        let outage = self.run().due_outage();
        if let Some(outage) = outage {
            self.interrupt(rig, outage.restarts).await;
            return true;
        }
        let next = self.run().next_call();
        self.lose_acks_until_the_outage();
        next.map(|(paused, turn)| paused.go.send(turn)).is_some()
    }

    fn lose_acks_until_the_outage(&self) {
        let on = self.run().outage.is_some();
        self.brokers.iter().for_each(|broker| broker.lose_acks(on));
    }

    async fn interrupt(&self, rig: &Rig, restarts: bool) {
        self.lose_acks_until_the_outage();
        let _stale = [
            std::mem::take(&mut self.run().paused),
            std::mem::take(&mut *lock(&self.cut)),
        ];
        if restarts {
            self.run().events.push(Event::Restarted);
            rig.kill().await;
            let (ask, built) = oneshot::channel();
            let _ = self.script.rebuild.send(ask).await;
            let app = built.await.expect("the exploration outlives its runs");
            return (rig.start_again(app).await).unwrap_or_else(|error| panic!("{error}"));
        }
        self.run().events.push(Event::Reconnected);
        let subscription =
            |container: &Arc<Container>| container.dispatch(|d, _| d.newest_subscription());
        for service in &rig.app().services {
            let before = Vec::from_iter(service.containers.iter().map(|c| (c, subscription(c))));
            service
                .services
                .rabbit
                .client()
                .consuming
                .current()
                .inspect(|link| link.kill());
            // A call that returned sooner would make way for another on the old channel.
            while before
                .iter()
                .any(|(c, old)| old.is_some() && subscription(c) == *old)
            {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    /// Drops the function at the `await` that the schedule names.
    fn watch(self: &Arc<Self>, function: &str, envelope: &Envelope, mut called: Called) -> Called {
        let own = lock(&self.turns)
            .iter()
            .rfind(|(queue, ..)| queue == envelope.queue())
            .cloned();
        let Some((_, turn, may_be_cut)) = own else {
            return called;
        };
        self.run().reach_function(turn, function);
        if !may_be_cut {
            return called;
        }
        let progress = Arc::new(Mutex::new(Progress {
            turn,
            awaits: 0,
            sends_under_way: 0,
            is_cut: false,
        }));
        let this = self.clone();
        poll_fn(move |context| {
            let poll = CALL.sync_scope(progress.clone(), || called.poll_unpin(context));
            let progress = &mut *lock(&progress);
            if poll.is_pending() && !progress.is_cut && progress.sends_under_way == 0 {
                progress.awaits = progress.awaits.saturating_add(1);
                progress.is_cut = this.run().cuts_at_await(turn, progress.awaits);
            }
            match progress.is_cut {
                true => Poll::Ready(Err("the call was cut off".into())),
                false => poll,
            }
        })
        .boxed()
    }

    fn run(&self) -> MutexGuard<'_, Run> {
        lock(&self.script.run)
    }
}

/// The outermost interceptor of calls, and the innermost of sends.
struct Gate {
    director: Arc<Director>,
    broker: usize,
}

impl Gate {
    fn pause(&self, envelope: &Envelope) -> (Paused, oneshot::Receiver<Turn>) {
        let ((go, turn), envelope) = (oneshot::channel(), envelope.clone());
        (
            Paused {
                broker: self.broker,
                envelope,
                overtaken: 0,
                go,
            },
            turn,
        )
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
}

/// Its `Ok` for a message that is to come again is an ack on a channel that has gone.
#[async_trait]
impl Interceptor for Gate {
    async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult {
        let director = &self.director;
        let turn = if is_awaited(envelope) {
            let turn = director.run().begin(self.broker, envelope, false);
            director.lose_acks_until_the_outage();
            turn
        } else {
            let (paused, turn) = self.pause(envelope);
            director.run().paused.push(paused);
            let Ok(turn) = turn.await else { return Ok(()) };
            turn
        };
        if turn.event.is_some() {
            lock(&director.turns).push((envelope.queue().into(), turn, !is_awaited(envelope)));
            let result = next.run().await;
            lock(&director.turns).retain(|(_, other, _)| other.event != turn.event);
            let error = result.as_ref().err().map(ToString::to_string);
            if let Some(call) = director.run().call(turn).filter(|call| call.cut.is_none()) {
                call.error = error;
                return result;
            }
        }
        let (paused, released) = self.pause(envelope);
        lock(&director.cut).push(paused);
        let _ = released.await;
        Ok(())
    }
}

#[async_trait]
impl SendInterceptor for Gate {
    async fn intercept(&self, send: Outgoing, next: SendNext<'_>) -> Result<(), SendError> {
        let director = &self.director;
        let name = director.run().send(&send.message);
        let to = if send.to_caller {
            "its caller".into()
        } else {
            address(&send.exchange, &send.routing_key)
        };
        let text = format!("{} to {to}", quote(&send.message));
        self.pass(Fault::new(Kind::CutBeforeSend, 1, name), || {
            format!("before it sent {text}")
        })
        .await;
        let _ = CALL.try_with(|call| lock(call).sends_under_way += 1);
        // A request's caller takes one reply, and a lost ack repeats the request.
        if send.reply_by.is_none() && !send.to_caller && director.run().loses_confirm(name) {
            let _ = next.twin().run(send.clone()).await;
            director.run().events.push(Event::LostConfirm(text.clone()));
        }
        let outcome = next.run(send).await;
        if let Ok(call) = CALL.try_get() {
            let progress = &mut *lock(&call);
            progress.sends_under_way -= 1;
            let sent = outcome.is_ok().then_some(text);
            director
                .run()
                .call(progress.turn)
                .into_iter()
                .for_each(|call| call.sent.extend(sent.clone()));
        }
        self.pass(Fault::new(Kind::CutAfterSend, 1, name), || {
            "just after that".into()
        })
        .await;
        outcome
    }
}
