//! Small pieces of shared state: locks, counts of things in progress, and task lifetimes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

/// Locks a mutex whose data every critical section leaves whole, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many of something are in progress.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gauge(Arc<AtomicUsize>);

impl Gauge {
    /// Counts one more until the result is dropped.
    pub(crate) fn enter(&self) -> Counted {
        self.0.fetch_add(1, Ordering::SeqCst);
        Counted(self.clone())
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

/// One unit of a [`Gauge`].
#[derive(Debug)]
pub(crate) struct Counted(Gauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Background tasks that all end when their owner does.
#[derive(Clone)]
pub(crate) struct Tasks {
    runtime: Handle,
    end: CancellationToken,
}

impl Tasks {
    pub(crate) fn on(runtime: &Handle) -> Self {
        Self {
            runtime: runtime.clone(),
            end: CancellationToken::new(),
        }
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_on(&self.runtime, task);
    }

    pub(crate) fn spawn_on(
        &self,
        runtime: &Handle,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        // A token of its own keeps tasks from contending for one lock at every poll.
        runtime.spawn(self.end.child_token().run_until_cancelled_owned(task));
    }

    /// Drops every task at its next await, and any that is spawned later at once.
    pub(crate) fn abort(&self) {
        self.end.cancel();
    }
}
