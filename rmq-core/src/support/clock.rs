//! The time that listeners go by. It is real time, plus whatever a test has skipped.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Notify;

/// A moment, as the time since 1970. Setting the machine's clock does not move it.
pub(crate) type Time = Duration;

pub(crate) struct Clock {
    origin: (Instant, Time),
    skipped_nanos: AtomicU64,
    skip: Notify,
}

impl Default for Clock {
    fn default() -> Self {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            origin: (Instant::now(), wall),
            skipped_nanos: AtomicU64::new(0),
            skip: Notify::new(),
        }
    }
}

impl Clock {
    pub(crate) fn now(&self) -> Time {
        let skipped = Duration::from_nanos(self.skipped_nanos.load(Ordering::SeqCst));
        self.origin.1 + self.origin.0.elapsed() + skipped
    }

    pub(crate) async fn sleep_until(&self, deadline: Time) {
        loop {
            let skip = self.skip.notified();
            let left = deadline.saturating_sub(self.now());
            if left.is_zero() {
                return;
            }
            let _ = tokio::time::timeout(left, skip).await;
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn advance(&self, duration: Duration) {
        let nanos = duration.as_nanos().try_into().unwrap_or(u64::MAX);
        let skipped = self.skipped_nanos.load(Ordering::SeqCst);
        (self.skipped_nanos).store(skipped.saturating_add(nanos), Ordering::SeqCst);
        self.skip.notify_waiters();
    }
}
