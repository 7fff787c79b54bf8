//! Lets the sends of a crowd go in groups, since waking a lane and writing for each few of them
//! costs more than the sends do. A group is a small part of the crowd, so the broker has work meanwhile.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio::time::timeout;

const CROWD: usize = 512;
const GROUP: usize = 128;
/// The longest that a group takes to gather.
const GATHER: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Crowd {
    /// Those that have yet to take their outcome.
    senders: AtomicUsize,
    joined: AtomicUsize,
    gathered: Notify,
}

impl Crowd {
    /// A send is with its lane.
    pub(super) fn join(&self) {
        self.senders.fetch_add(1, Relaxed);
        if self.joined.fetch_add(1, Relaxed).is_multiple_of(GROUP) {
            self.gathered.notify_waiters();
        }
    }

    pub(super) fn leave(&self) {
        self.senders.fetch_sub(1, Relaxed);
    }

    /// The wait for the next group after a write of so many sends, if one is to be expected.
    pub(super) fn next_group(&self, written: usize) -> Option<impl Future<Output = ()>> {
        (written > 1 && self.senders.load(Relaxed) >= CROWD)
            .then(|| timeout(GATHER, self.gathered.notified()).map(drop))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::Instant;

    #[tokio::test(start_paused = true)]
    async fn only_a_crowd_waits_and_only_for_a_group_or_its_time() {
        let (crowd, start) = (Crowd::default(), Instant::now());
        (1..CROWD).for_each(|_| crowd.join());
        assert!(crowd.next_group(2).is_none());
        crowd.join();
        assert!(crowd.next_group(1).is_none());

        let group = crowd.next_group(2).unwrap();
        (0..GROUP).for_each(|_| crowd.join());
        group.await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        crowd.next_group(2).unwrap().await;
        assert_eq!(start.elapsed(), GATHER);

        (0..=GROUP).for_each(|_| crowd.leave());
        assert!(crowd.next_group(2).is_none());
    }
}
