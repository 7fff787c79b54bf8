//! Waiting for conditions, never for durations.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use rmq_core::{Listener, Payload};
use tokio::sync::watch;

/// Generous, as tests share two cores with RabbitMQ. A passing test never waits this long.
const LIMIT: Duration = Duration::from_secs(60);

/// Awaits something that must not hang.
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(LIMIT, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls until the condition holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    soon(what, poll).await;
}

/// A list that handlers add to and tests wait on.
pub struct Seen<T>(Arc<watch::Sender<Vec<T>>>);

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Seen<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone + Debug> Seen<T> {
    pub fn push(&self, item: T) {
        self.0.send_modify(|items| items.push(item));
    }

    pub fn now(&self) -> Vec<T> {
        self.0.borrow().clone()
    }

    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub async fn until(&self, enough: impl Fn(&[T]) -> bool) -> Vec<T> {
        let mut items = self.0.subscribe();
        let reached = tokio::time::timeout(LIMIT, items.wait_for(|items| enough(items))).await;
        assert!(
            reached.map(drop).is_ok(),
            "gave up waiting, having seen {:?}",
            self.now()
        );
        self.now()
    }

    /// Waits for at least `count` items, and gives all there are.
    pub async fn count(&self, count: usize) -> Vec<T> {
        self.until(|items| items.len() >= count).await
    }
}

impl<T: Clone + Debug + Payload + Sync> Seen<T> {
    /// A listener that adds each payload.
    #[track_caller]
    pub fn listener(&self) -> Listener {
        let seen = self.clone();
        Listener::new(move |payload: T| {
            seen.push(payload);
            async {}
        })
    }
}

/// Holds handlers until a test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<watch::Sender<bool>>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub async fn pass(&self) {
        self.0.subscribe().wait_for(|open| *open).await.unwrap();
    }
}
