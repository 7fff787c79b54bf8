//! Drives the engine with tokio: a task that accepts, a task for each socket, and one clock.

mod shared;
mod socket;
mod watchdog;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;

pub(crate) use shared::Shared;
pub(crate) use watchdog::Timeouts;

/// The pause after a failed accept, which most often means that file descriptors have run out.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Runs until it is dropped, and takes the connections' tasks with it.
pub(crate) async fn run(shared: Arc<Shared>, timeouts: Timeouts) {
    tokio::join!(accept(&shared, timeouts), keep_time(&shared));
}

async fn accept(shared: &Arc<Shared>, timeouts: Timeouts) {
    let mut sockets = JoinSet::new();
    loop {
        tokio::select! {
            accepted = shared.accept() => match accepted {
                Ok((stream, peer)) => {
                    sockets.spawn(socket::serve(shared.clone(), stream, peer, timeouts));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            },
            Some(_) = sockets.join_next() => {}
        }
    }
}

async fn keep_time(shared: &Shared) {
    loop {
        let wait = shared.with(|state| state.set_alarm_clock());
        tokio::select! {
            () = sleep(wait) => {}
            () = shared.deadline_moved() => {}
        }
    }
}
