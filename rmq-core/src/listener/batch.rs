//! Batches: many messages go into one call, and each still comes out with its own result.

use std::slice;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tracing::{Instrument, Span};

use super::call::{self, finish, has_interceptors, intercepted, invoke};
use super::container::Container;
use super::dispatch::{Call, Dispatcher};
use super::inbox;
use crate::handler::{HandlerError, HandlerResult, caught};
use crate::message::Envelope;
use crate::retry::Reason;
use crate::telemetry::spans;

pub(super) async fn handle(container: &Arc<Container>, call: &Call) {
    let span = |envelope| call::span(container, envelope);
    let spans: Vec<Span> = call.envelopes.iter().map(span).collect();
    let batch = Batch { container, call };
    let results = match has_interceptors(container) {
        false if container.plan.routes[0].type_ids.is_empty() => batch.call(&call.envelopes).await,
        _ => batch.intercepted(&spans).await,
    };
    for ((id, span), result) in call.ids.iter().zip(spans).zip(results) {
        span.in_scope(|| finish(container, *id, result));
    }
}

struct Batch<'a> {
    container: &'a Arc<Container>,
    call: &'a Call,
}

impl Batch<'_> {
    /// Runs the interceptors around each message. Those that come through meet in one call.
    async fn intercepted(&self, spans: &[Span]) -> Vec<HandlerResult> {
        let (container, all) = (self.container, &self.call.envelopes);
        let (arrive, mut arrivals) = mpsc::unbounded_channel();
        let chains = join_all(all.iter().enumerate().map(|(index, envelope)| {
            let arrive = arrive.clone();
            intercepted(container, envelope, move |_, passed| async move {
                let (sender, result) = oneshot::channel();
                let _ = arrive.send((index, passed, sender));
                drop(arrive);
                result.await.map_err(HandlerError::new)?
            })
            .instrument(spans[index].clone())
        }));
        drop(arrive);
        let calls = async {
            while let Some(first) = arrivals.recv().await {
                // The wait has a limit, as an interceptor may let only a few through at a time.
                let mut arrived = vec![first];
                let rest = async { while arrivals.recv_many(&mut arrived, all.len()).await > 0 {} };
                let _ = tokio::time::timeout(container.plan.rules.batch_wait, rest).await;
                arrived.sort_by_key(|(index, ..)| *index);
                let (envelopes, senders): (Vec<_>, Vec<_>) = arrived
                    .into_iter()
                    .map(|(_, passed, sender)| (passed, sender))
                    .unzip();
                for (sender, result) in senders.into_iter().zip(self.call(&envelopes).await) {
                    let _ = sender.send(result);
                }
            }
        };
        tokio::join!(chains, calls).0
    }

    /// Leaves out the messages that do not decode, and calls the function with the others.
    async fn call(&self, envelopes: &[Envelope]) -> Vec<HandlerResult> {
        let whole = self.invoke(envelopes).await;
        let is_undecodable = |error: &HandlerError| error.hopeless == Some(Reason::Undecodable);
        if !whole.as_ref().is_err_and(is_undecodable) {
            return self.apportion(whole, envelopes).await;
        }
        let route = &self.container.plan.routes[0];
        let converters = self.container.services.rabbit.converters();
        let (mut results, mut sound) = (Vec::new(), Vec::new());
        for envelope in envelopes {
            let probe = async {
                if route.transactor.is_some() {
                    inbox::id_of(self.container, envelope).transpose()?;
                }
                (route.callable.probe)(converters, envelope.message())
            };
            let result = caught(probe).await;
            sound.extend(result.is_ok().then(|| envelope.clone()));
            results.push(result);
        }
        if !sound.is_empty() {
            let whole = self.invoke(&sound).await;
            let places = results.iter_mut().filter(|result| result.is_ok());
            places
                .zip(self.apportion(whole, &sound).await)
                .for_each(|(place, result)| *place = result);
        }
        results
    }

    /// A failed call does not say which message is to blame, so each is then called alone. One
    /// that asks for a wait is not called again before it.
    async fn apportion(&self, whole: HandlerResult, envelopes: &[Envelope]) -> Vec<HandlerResult> {
        let is_shared = whole
            .as_ref()
            .err()
            .is_none_or(|error| error.wait.is_some());
        if is_shared || envelopes.len() == 1 || self.container.is_overtaken(self.call.number) {
            return vec![whole; envelopes.len()];
        }
        let mut results = Vec::new();
        for envelope in envelopes {
            let slot = self.container.dispatch(Dispatcher::reserve);
            self.container.services.clock.sleep_until(slot).await;
            results.push(self.invoke(slice::from_ref(envelope)).await);
        }
        results
    }

    async fn invoke(&self, envelopes: &[Envelope]) -> HandlerResult {
        let plan = &self.container.plan;
        let span = spans::batch(&plan.queue.name, envelopes);
        let invoked = invoke(self.container, self.call, &plan.routes[0], envelopes, None);
        let result = invoked.instrument(span.clone()).await.map(drop);
        result.inspect_err(|error| spans::mark_failed(&span, error.kind()))
    }
}
