//! Decides when this replica is the one to empty the outbox.
//!
//! It takes the lease when there is something to send, and gives it up once there has long been
//! nothing. So where only one replica is busy, its commits wake the relay in its own process.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::backend::Backend;
use super::courier::Courier;
use super::lease::Lease;
use super::store::{Store, is_outage};
use crate::support::clock::Clock;
use crate::support::text::Printable;

/// For this long after the last send, it looks often for those that did not wake it.
const ACTIVE: Duration = Duration::from_secs(2);
const OFTEN: Duration = Duration::from_millis(10);
const SELDOM: Duration = Duration::from_millis(250);
/// The time that a stopping replica has for what it has committed.
const PARTING: Duration = Duration::from_secs(2);

pub(super) async fn relay<DB: Backend>(store: &Store<DB>, clock: &Clock) {
    let mut relay = Relay {
        store,
        lease: Lease::new(store, "relay"),
        courier: Courier::new(store, clock),
        active_until: Instant::now(),
    };
    let stopped = async {
        store.stop.cancelled().await;
        sleep(PARTING).await;
    };
    tokio::select! {
        () = relay.run() => {}
        () = stopped => {}
    }
    let _ = timeout(PARTING, relay.lease.release()).await;
}

struct Relay<'a, DB: Backend> {
    store: &'a Store<DB>,
    lease: Lease<'a, DB>,
    courier: Courier<'a, DB>,
    active_until: Instant,
}

enum Round {
    /// There may be more.
    Busy,
    Empty,
    /// Another replica relays, or nothing can be sent now.
    Unable,
}

impl<DB: Backend> Relay<'_, DB> {
    async fn run(&mut self) {
        let (stop, mut logged) = (&self.store.stop, String::new());
        loop {
            let (is_last, round) = (stop.is_cancelled(), self.round().await);
            if let Err(error) = &round
                && !is_outage(error)
                && error.to_string() != logged
            {
                logged = error.to_string();
                tracing::error!("cannot relay the outbox: {}", Printable(&logged));
            }
            match round.unwrap_or(Round::Unable) {
                Round::Busy => {}
                _ if is_last => return,
                Round::Unable => drop(timeout(SELDOM, stop.cancelled()).await),
                Round::Empty => {
                    let pause = if Instant::now() < self.active_until {
                        OFTEN
                    } else {
                        SELDOM
                    };
                    let woken = stop.run_until_cancelled(self.store.wake.notified());
                    if timeout(pause, woken).await.is_ok() {
                        self.active_until = Instant::now() + ACTIVE;
                    }
                }
            }
        }
    }

    async fn round(&mut self) -> sqlx::Result<Round> {
        let can_send = self
            .store
            .rabbit()
            .client()
            .publisher
            .connector
            .trouble()
            .is_none();
        if !can_send || Instant::now() > self.active_until {
            self.lease.release().await?;
        }
        if !self.lease.is_held() {
            let has_work = self.courier.has_work().await?;
            if !has_work {
                return Ok(Round::Empty);
            } else if !can_send || !self.lease.is_free().await? || !self.take_lease().await? {
                return Ok(Round::Unable);
            }
            self.active_until = Instant::now() + ACTIVE;
            self.courier.take_over();
        }
        let (sent, may_be_more) = self.lease.during(self.courier.deliver()).await?;
        if sent > 0 || may_be_more {
            self.active_until = Instant::now() + ACTIVE;
        }
        Ok(if may_be_more {
            Round::Busy
        } else {
            Round::Empty
        })
    }

    /// On SQLite, a function that has the turn to write may be waiting for what is to be sent.
    async fn take_lease(&mut self) -> sqlx::Result<bool> {
        match DB::DIALECT.has_one_writer {
            true => timeout(ACTIVE, self.lease.take()).await.unwrap_or(Ok(true)),
            false => self.lease.take().await,
        }
    }
}
