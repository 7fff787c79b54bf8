//! The consumer on a channel, which can be replaced by one with another prefetch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dispatch::Resized;
use crate::amqp::{CallError, Channel, Event};

/// A new consumer that gets nothing for this long, with messages ready, is only standing by.
const STANDBY: Duration = Duration::from_millis(500);

pub(super) struct Consumer {
    pub(super) channel: Channel,
    pub(super) queue: Arc<str>,
    /// What its deliveries carry; `None` once it is cancelled.
    pub(super) number: Option<u64>,
    pub(super) first_prefetch: u16,
    /// How long the queue took to answer.
    pub(super) round_trip: Duration,
    /// The queue is known to have no single active consumer.
    can_replace: bool,
    /// What has been taken from the channel.
    pub(super) events: VecDeque<Event>,
}

impl Consumer {
    pub(super) async fn start(
        channel: Channel,
        queue: Arc<str>,
        prefetch: u16,
        can_replace: bool,
    ) -> Result<Self, CallError> {
        channel.qos(prefetch).await?;
        let start = Instant::now();
        Ok(Self {
            number: Some(channel.consume(&queue).await?),
            first_prefetch: prefetch,
            round_trip: start.elapsed(),
            channel,
            queue,
            can_replace,
            events: VecDeque::new(),
        })
    }

    /// RabbitMQ 3.13 shuffles what a quorum queue had on its way to a cancelled consumer. To keep
    /// order, a consumer of one message takes over first, which needs acks to pause as a resize does.
    pub(super) async fn cancel(&mut self, in_order: bool) -> Result<(), CallError> {
        if in_order && self.can_replace {
            self.resize(1).await?;
        }
        match self.number.take() {
            Some(number) => self.channel.cancel(number).await,
            None => Ok(()),
        }
    }

    /// `basic.qos` reaches only new consumers, so this starts another and then cancels the old one.
    /// The other way round would delete an auto-delete queue. No ack may go meanwhile: a quorum
    /// queue would deliver to both out of order, and take back what it had sent to the old one.
    pub(super) async fn resize(&mut self, prefetch: u16) -> Result<Resized, CallError> {
        let Some(old) = self.number else {
            return Ok(Resized::NotNow);
        };
        if !self.can_replace && !self.has_ready().await? {
            return Ok(Resized::NotNow);
        }
        self.channel.qos(prefetch).await?;
        let new = self.channel.consume(&self.queue).await?;
        if !self.can_replace {
            let Ok(served) = tokio::time::timeout(STANDBY, self.until_served(new)).await else {
                let has_ready = self.has_ready().await?;
                self.channel.cancel(new).await?;
                return Ok([Resized::NotNow, Resized::SingleActive][usize::from(has_ready)]);
            };
            served?;
            self.can_replace = true;
        }
        self.channel.cancel(old).await?;
        self.number = Some(new);
        Ok(Resized::Done)
    }

    async fn has_ready(&self) -> Result<bool, CallError> {
        Ok(self.channel.inspect(&self.queue).await?.0 > 0)
    }

    async fn until_served(&mut self, consumer: u64) -> Result<(), CallError> {
        let is_its = |event: &Event| matches!(event, Event::Deliver(d) if d.consumer == consumer);
        while !self.events.iter().any(is_its) {
            self.channel.wait().await?;
            self.channel.take_events(&mut self.events);
        }
        Ok(())
    }
}
