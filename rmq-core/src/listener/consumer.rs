//! The consumer on a channel, which can be replaced by one with another prefetch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use lapin::Channel;
use lapin::message::Delivery;
use lapin::options::QueueDeclareOptions;

use super::dispatch::Resized;
use crate::connection::{CallError, Link, PARTING_TIMEOUT};

/// A new consumer that gets nothing for this long, with messages ready, is only standing by.
const STANDBY: Duration = Duration::from_millis(500);

/// A channel, and the queue that is consumed on it.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) link: Arc<Link>,
    pub(super) channel: Channel,
    pub(super) queue: Arc<str>,
}

impl Source {
    /// How many messages are ready, and how many consumers there are.
    pub(super) async fn inspect(&self) -> Result<(u32, u32), CallError> {
        let options = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let find = (self.channel).queue_declare((*self.queue).into(), options, Default::default());
        let found = self.link.call(find).await?;
        Ok((found.message_count(), found.consumer_count()))
    }

    /// Also gives how long the queue took to answer.
    async fn consume(&self, prefetch: u16) -> Result<(lapin::Consumer, Duration), CallError> {
        let Self { link, channel, .. } = self;
        link.call(channel.basic_qos(prefetch, Default::default()))
            .await?;
        // A quorum queue takes a closed channel's messages back in the order of their consumers' tags.
        static CONSUMERS: AtomicU64 = AtomicU64::new(0);
        let tag = format!("rmq-{:010}", CONSUMERS.fetch_add(1, Ordering::Relaxed));
        let (start, options, arguments) = (Instant::now(), Default::default(), Default::default());
        let consume = channel.basic_consume((*self.queue).into(), tag.into(), options, arguments);
        Ok((link.call(consume).await?, start.elapsed()))
    }

    async fn cancel(&self, consumer: &lapin::Consumer) -> Result<(), CallError> {
        let cancel = self
            .channel
            .basic_cancel(consumer.tag(), Default::default());
        self.link.call(cancel).await
    }
}

pub(super) struct Consumer {
    pub(super) source: Source,
    /// `None` once it is cancelled.
    current: Option<lapin::Consumer>,
    /// The queue is known to have no single active consumer.
    can_replace: bool,
    /// In the channel's order, each with whether it came to the current consumer.
    arrived: Vec<(Delivery, bool)>,
}

impl Consumer {
    /// Also gives how long the queue took to answer.
    pub(super) async fn start(
        source: Source,
        prefetch: u16,
        can_replace: bool,
    ) -> Result<(Self, Duration), CallError> {
        let (current, round_trip) = source.consume(prefetch).await?;
        let consumer = Self {
            source,
            current: Some(current),
            can_replace,
            arrived: Vec::new(),
        };
        Ok((consumer, round_trip))
    }

    /// Waits until there is something to [`Self::take`]. Cancelling this loses nothing.
    pub(super) async fn wait(&mut self) -> Result<(), CallError> {
        if self.arrived.is_empty() {
            let Some(current) = &mut self.current else {
                return std::future::pending().await;
            };
            let cancelled = || CallError::Lost("the broker cancelled the consumer".into());
            let delivery = current.next().await.ok_or_else(cancelled)??;
            self.arrived.push((delivery, true));
        }
        Ok(())
    }

    /// All that has come.
    pub(super) fn take(&mut self) -> Result<Vec<(Delivery, bool)>, CallError> {
        if let Some(current) = &mut self.current {
            drain(current, true, &mut self.arrived)?;
        }
        Ok(std::mem::take(&mut self.arrived))
    }

    /// RabbitMQ 3.13 shuffles what a quorum queue had on its way to a cancelled consumer. To keep
    /// order, a consumer of one message takes over first, which needs acks to pause as a resize does.
    pub(super) async fn cancel(&mut self, in_order: bool) -> Result<(), CallError> {
        if in_order && self.can_replace {
            let resized = tokio::time::timeout(PARTING_TIMEOUT, self.resize(1)).await;
            resized.map_err(|_| CallError::lost())??;
        }
        if let Some(current) = &mut self.current {
            let cancel = (self.source.channel).basic_cancel(current.tag(), Default::default());
            self.source.link.parting(cancel).await;
            drain(current, true, &mut self.arrived)?;
        }
        self.current = None;
        Ok(())
    }

    /// `basic.qos` reaches only new consumers, so this starts another and then cancels the old one.
    /// The other way round would delete an auto-delete queue. No ack may go meanwhile: a quorum
    /// queue would deliver to both out of order, and take back what it had sent to the old one.
    pub(super) async fn resize(&mut self, prefetch: u16) -> Result<Resized, CallError> {
        let source = &self.source;
        let Some(old) = &mut self.current else {
            return Ok(Resized::NotNow);
        };
        if !self.can_replace && source.inspect().await?.0 == 0 {
            return Ok(Resized::NotNow);
        }
        let (mut new, _) = source.consume(prefetch).await?;
        let mut to_new = Vec::new();
        if !self.can_replace {
            if let Ok(Some(delivery)) = tokio::time::timeout(STANDBY, new.next()).await {
                to_new.push((delivery?, true));
                self.can_replace = true;
            } else {
                let has_ready = source.inspect().await?.0 > 0;
                source.cancel(&new).await?;
                drain(&mut new, false, &mut self.arrived)?;
                drain(old, true, &mut self.arrived)?;
                self.arrived
                    .sort_by_key(|(delivery, _)| delivery.delivery_tag);
                return Ok([Resized::NotNow, Resized::SingleActive][usize::from(has_ready)]);
            }
        }
        source.cancel(old).await?;
        (self.arrived.iter_mut()).for_each(|(_, current)| *current = false);
        drain(old, false, &mut self.arrived)?;
        drain(&mut new, true, &mut to_new)?;
        self.arrived.append(&mut to_new);
        self.arrived
            .sort_by_key(|(delivery, _)| delivery.delivery_tag);
        self.current = Some(new);
        Ok(Resized::Done)
    }
}

fn drain(
    consumer: &mut lapin::Consumer,
    current: bool,
    into: &mut Vec<(Delivery, bool)>,
) -> Result<(), CallError> {
    while let Some(Some(delivery)) = consumer.next().now_or_never() {
        into.push((delivery?, current));
    }
    Ok(())
}
