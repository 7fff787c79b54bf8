//! What happens as broker time passes: messages and queues expire, consumers time out, and
//! dead letters are tried again.

use std::time::Duration;

use super::Engine;
use crate::model::arguments::DEFAULT_CONSUMER_TIMEOUT;
use crate::model::exception::Code;
use crate::model::ids::{ChannelId, QueueId};
use crate::model::timers::{Time, Timer};
use crate::wire::MethodId;

impl Engine {
    /// Moves to `time` one deadline after another, so that what a deadline sets off is timed
    /// from that deadline.
    pub(crate) fn run_until(&mut self, time: Time) {
        self.horizon = time.max(self.now);
        while let Some((at, timer)) = self.timers.first().filter(|(at, _)| *at <= self.horizon) {
            self.now = at.max(self.now);
            match timer {
                Timer::MessageTtl(queue) => self.serve(queue),
                Timer::DeadLetterRetry(queue) => self.retry_held(queue),
                Timer::QueueExpiry(queue) => self.remove_queue(queue),
                Timer::ConsumerTimeout(channel) => self.time_out(channel),
            }
            self.finish_step();
        }
        self.now = self.horizon;
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.timers.first().map(|(at, _)| at)
    }

    /// Starts a queue's `x-expires` afresh, or stops it while the queue has consumers.
    pub(super) fn renew_lease(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        let lease = queue
            .settings
            .expires
            .filter(|_| queue.reported_consumers() == 0);
        let at = lease.map(|lease| self.now + lease);
        self.timers
            .set(&mut queue.expiry_timer, Timer::QueueExpiry(id), at);
    }

    /// As on RabbitMQ, only a channel's oldest unsettled delivery is timed.
    pub(super) fn watch_consumer_timeout(&mut self, id: ChannelId) {
        let at = self
            .oldest_delivery(id)
            .map(|(sent, timeout)| sent + timeout);
        self.timers.set(
            &mut self.channels[id].timeout_timer,
            Timer::ConsumerTimeout(id),
            at,
        );
    }

    fn oldest_delivery(&self, id: ChannelId) -> Option<(Time, Duration)> {
        let (_, oldest) = self.channels[id].unacked.first_key_value()?;
        let timeout = match self.queues.get(oldest.queue) {
            Some(queue) => queue.settings.consumer_timeout?,
            None => DEFAULT_CONSUMER_TIMEOUT,
        };
        Some((oldest.sent, timeout))
    }

    fn time_out(&mut self, id: ChannelId) {
        // Deleting a queue takes its own timeout with it.
        let expired = self
            .oldest_delivery(id)
            .filter(|(sent, timeout)| *sent + *timeout <= self.now);
        let Some((_, timeout)) = expired else {
            return self.watch_consumer_timeout(id);
        };
        let exception = Code::PreconditionFailed.because(format_args!(
            "delivery acknowledgement on channel {} timed out. Timeout value used: {} ms. This \
             timeout value can be configured, see consumers doc guide to learn more",
            self.channels[id].number,
            timeout.as_millis()
        ));
        self.fail_channel(id, &exception, MethodId::default());
    }
}
