//! The time that a listener waits in. It is real time, plus whatever a test has skipped.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::sync::lock;

#[derive(Default)]
pub(crate) struct Clock {
    state: Mutex<State>,
    skipped: Notify,
    hurried: Notify,
}

#[derive(Default)]
struct State {
    offset: Duration,
    sleepers: BTreeSet<(Instant, u64)>,
    next_id: u64,
}

struct Sleeper<'a>(&'a Clock, (Instant, u64));

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).sleepers.remove(&self.1);
    }
}

impl Clock {
    /// Starts a sleep, which a test can see from this call on.
    pub(crate) fn sleep(&self, duration: Duration) -> impl Future<Output = ()> {
        let mut state = lock(&self.state);
        state.next_id += 1;
        let sleeper = Sleeper(
            self,
            (Instant::now() + state.offset + duration, state.next_id),
        );
        state.sleepers.insert(sleeper.1);
        async move {
            let Sleeper(clock, (deadline, _)) = &sleeper;
            loop {
                let skipped = clock.skipped.notified();
                let left = *deadline - (Instant::now() + lock(&clock.state).offset);
                if left.is_zero() || tokio::time::timeout(left, skipped).await.is_err() {
                    return;
                }
            }
        }
    }

    /// Waits for more work to gather; a test that wants everything finished cuts this short.
    pub(crate) async fn linger(&self, duration: Duration) {
        let _ = tokio::time::timeout(duration, self.hurried.notified()).await;
    }
}

#[cfg(feature = "testing")]
impl Clock {
    pub(crate) fn advance(&self, duration: Duration) {
        lock(&self.state).offset += duration;
        self.skipped.notify_waiters();
    }

    pub(crate) fn hurry(&self) {
        self.hurried.notify_waiters();
    }

    /// The time until the first sleeper is due; zero while one is due and has yet to wake.
    pub(crate) fn next_deadline(&self) -> Option<Duration> {
        let state = lock(&self.state);
        let (deadline, _) = state.sleepers.first()?;
        Some(*deadline - (Instant::now() + state.offset))
    }
}
