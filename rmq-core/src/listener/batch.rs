//! Batches: many messages go into one call, and each still comes out with its own result.

use std::pin::pin;
use std::slice;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tracing::{Instrument, Span};

use super::container::Container;
use super::plan::Batching;
use super::ticket::Delivery;
use crate::handler::{Envelope, HandlerError, HandlerResult, caught};
use crate::retry::Reason;

impl Container {
    pub(super) async fn handle_batch(self: &Arc<Self>, batching: Batching) {
        let mut gathered = self.gather(batching).await.into_iter();
        // A Spring batch can hold more than fit in one call.
        while gathered.len() > 0 {
            let mut batch: Vec<Delivery> = gathered.by_ref().take(batching.size).collect();
            loop {
                batch.retain(|delivery| !delivery.ticket.closing().is_cancelled());
                if batch.is_empty() {
                    break;
                }
                let spans: Vec<Span> = batch
                    .iter()
                    .map(|delivery| self.span(&delivery.envelope))
                    .collect();
                let results = self.attempt_batch(&batch, &spans, batching).await;
                let conclude = |((delivery, span), result): ((Delivery, Span), HandlerResult)| {
                    self.conclude(delivery, result.map(|()| None))
                        .instrument(span)
                };
                let again = join_all(batch.into_iter().zip(spans).zip(results).map(conclude)).await;
                batch = again.into_iter().flatten().collect();
            }
        }
    }

    /// Waits for one message, then for more until the batch is full or its time is up.
    async fn gather(self: &Arc<Self>, batching: Batching) -> Vec<Delivery> {
        let _gathering = self.gathering.lock().await;
        let mut next = self.inbox.pop().await;
        let closing = next.ticket.closing().clone();
        let mut time_up =
            pin!(closing.run_until_cancelled(self.services.clock.linger(batching.wait)));
        let (mut batch, mut counted) = (Vec::new(), Vec::new());
        loop {
            if next.envelope.message().is_spring_batch() {
                batch.extend(self.split(next).await);
            } else {
                batch.push(next);
            }
            if batch.len() >= batching.size {
                return batch;
            }
            counted.push(self.gathered.enter());
            next = tokio::select! {
                biased;
                next = self.inbox.pop() => next,
                _ = &mut time_up => return batch,
            };
        }
    }

    /// Runs the interceptors around each message. Those that come through meet in one call.
    async fn attempt_batch(
        &self,
        batch: &[Delivery],
        spans: &[Span],
        batching: Batching,
    ) -> Vec<HandlerResult> {
        let (arrive, mut arrivals) = mpsc::unbounded_channel();
        let chains = join_all(batch.iter().enumerate().map(|(index, delivery)| {
            let arrive = arrive.clone();
            self.intercepted(&delivery.envelope, async move {
                self.plan.route(delivery.envelope.message())?;
                let (sender, result) = oneshot::channel();
                let _ = arrive.send((index, sender));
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
                let rest =
                    async { while arrivals.recv_many(&mut arrived, batch.len()).await > 0 {} };
                let _ = tokio::time::timeout(batching.wait, rest).await;
                arrived.sort_by_key(|(index, _)| *index);
                let envelopes: Vec<_> = arrived
                    .iter()
                    .map(|(i, _)| batch[*i].envelope.clone())
                    .collect();
                for ((_, sender), result) in
                    arrived.into_iter().zip(self.call_batch(&envelopes).await)
                {
                    let _ = sender.send(result);
                }
            }
        };
        tokio::join!(chains, calls).0
    }

    /// Leaves out the messages that do not decode, and calls the function with the others.
    async fn call_batch(&self, envelopes: &[Envelope]) -> Vec<HandlerResult> {
        let route = &self.plan.routes[0];
        let whole = self.call(route, envelopes, None).await.map(drop);
        if !whole
            .as_ref()
            .is_err_and(|error| error.hopeless == Some(Reason::Undecodable))
        {
            return self.apportion(whole, envelopes).await;
        }
        let (mut results, mut sound) = (Vec::new(), Vec::new());
        for envelope in envelopes {
            let converters = self.services.rabbit.converters();
            let result =
                caught(async { (route.callable.probe)(converters, envelope.message()) }).await;
            sound.extend(result.is_ok().then(|| envelope.clone()));
            results.push(result);
        }
        if !sound.is_empty() {
            let whole = self.call(route, &sound, None).await.map(drop);
            let places = results.iter_mut().filter(|result| result.is_ok());
            places
                .zip(self.apportion(whole, &sound).await)
                .for_each(|(place, result)| *place = result);
        }
        results
    }

    /// A failed call does not say which message is to blame, so each is then called alone.
    async fn apportion(&self, whole: HandlerResult, envelopes: &[Envelope]) -> Vec<HandlerResult> {
        if whole.is_ok() || envelopes.len() == 1 {
            return vec![whole; envelopes.len()];
        }
        let mut results = Vec::new();
        for envelope in envelopes {
            results.push(
                self.call(&self.plan.routes[0], slice::from_ref(envelope), None)
                    .await
                    .map(drop),
            );
        }
        results
    }
}
