//! The prefetched deliveries that a listener's workers share. `prefetch` bounds them.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::sync::Semaphore;

use super::ticket::Delivery;
use crate::sync::lock;

pub(super) struct Inbox {
    deliveries: Mutex<VecDeque<Delivery>>,
    /// A permit for each push, so that each wakes one worker and no more.
    pushed: Semaphore,
}

impl Inbox {
    pub(super) fn new() -> Self {
        Self {
            deliveries: Mutex::default(),
            pushed: Semaphore::new(0),
        }
    }

    pub(super) fn push(&self, delivery: Delivery) {
        lock(&self.deliveries).push_back(delivery);
        self.pushed.add_permits(1);
    }

    /// Cancelling this loses nothing.
    pub(super) async fn pop(&self) -> Delivery {
        loop {
            if let Ok(permit) = self.pushed.acquire().await {
                permit.forget();
            }
            // There is none if the inbox was emptied after the push.
            if let Some(delivery) = lock(&self.deliveries).pop_front() {
                return delivery;
            }
        }
    }

    pub(super) fn take_all(&self) -> VecDeque<Delivery> {
        std::mem::take(&mut lock(&self.deliveries))
    }

    #[cfg(feature = "testing")]
    pub(super) fn len(&self) -> usize {
        lock(&self.deliveries).len()
    }
}
