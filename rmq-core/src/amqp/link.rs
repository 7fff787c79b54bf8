//! One live connection, with a deadline on every call and a switch that always ends it.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lapin::Connection;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::channel::Opened;
use super::socket::{BACKLOG, Socket};
use super::transport::quietly;
use super::{CallError, Channel};
use crate::support::sync::lock;

/// A call that takes longer than this is given up on. The connection is not: one slow queue must
/// not cost the others theirs, and heartbeats tell if it is dead.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The same while closing, where giving up costs nothing but a redelivery.
pub(super) const PARTING_TIMEOUT: Duration = Duration::from_secs(5);

/// How many channels a connection may open. A broker tells of an account's limit only by closing
/// the whole connection, so the links that follow one remember where that was.
pub(crate) struct ChannelLimit {
    most: AtomicUsize,
    reached: AtomicBool,
}

impl Default for ChannelLimit {
    fn default() -> Self {
        Self {
            most: usize::MAX.into(),
            reached: false.into(),
        }
    }
}

impl ChannelLimit {
    /// Whether a channel has been denied since this was last asked.
    pub(crate) fn was_reached(&self) -> bool {
        self.reached.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn raise(&self, by: usize) {
        self.most.fetch_add(by, Ordering::Relaxed);
    }
}

pub(crate) struct Link {
    id: u64,
    connection: Connection,
    pub(super) socket: Arc<Socket>,
    limit: Arc<ChannelLimit>,
    /// Held while a channel is opened under a limit, so that two do not take the last.
    opening: tokio::sync::Mutex<()>,
    /// A channel that has only declared, which spares opening the next.
    pub(super) spare: Mutex<Option<Opened>>,
    answered: Notify,
    /// Its publishers ask for a fresh link, and learn that there is one.
    pub(crate) stalled: Notify,
    pub(crate) replaced: CancellationToken,
    /// lapin's own `close` hangs on a dead or blocked peer, and leaves its thread behind.
    _kill: DropGuard,
}

impl Link {
    pub(super) fn new(
        connection: Connection,
        socket: Arc<Socket>,
        limit: Arc<ChannelLimit>,
        kill: DropGuard,
    ) -> Self {
        static LINKS: AtomicU64 = AtomicU64::new(1);
        Self {
            id: LINKS.fetch_add(1, Ordering::Relaxed),
            connection,
            socket,
            limit,
            opening: Default::default(),
            spare: Mutex::default(),
            answered: Notify::new(),
            stalled: Notify::new(),
            replaced: CancellationToken::new(),
            _kill: kill,
        }
    }

    /// Differs from that of every other link, and from zero.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn frame_max(&self) -> usize {
        self.connection.configuration().frame_max() as usize
    }

    pub(crate) fn is_alive(&self) -> bool {
        !self.socket.dead.is_cancelled() && self.socket.cause.get().is_none()
    }

    /// Waits for the connection to end, and says why it did.
    pub(crate) async fn dead(&self) -> CallError {
        self.socket.dead.cancelled().await;
        if let Some((_, why, channels)) = self.socket.cause.get()
            && why.starts_with("NOT_ALLOWED - number of channels")
        {
            self.limit.most.store(*channels, Ordering::Relaxed);
        }
        self.socket.why_dead()
    }

    /// Whether the broker has stopped reading, as it does under a memory or disk alarm.
    pub(crate) fn is_blocked(&self) -> bool {
        *self.socket.blocked.borrow()
    }

    /// Waits until [`Self::is_blocked`] gives `blocked`, or the link is dead.
    pub(crate) async fn until_blocked_is(&self, blocked: bool) {
        let mut flow = self.socket.blocked.subscribe();
        let reached = flow.wait_for(|is| *is == blocked);
        self.socket.dead.run_until_cancelled(reached).await;
    }

    /// How many more bytes may be written before the socket has taken those that wait.
    pub(crate) fn room(&self) -> usize {
        BACKLOG.saturating_sub(lock(&self.socket.unwritten).len())
    }

    pub(crate) async fn until_room(&self) {
        let taken = self.socket.has_room.notified();
        if self.room() == 0 {
            taken.await;
        }
    }

    pub(crate) async fn channel(self: &Arc<Self>) -> Result<Channel, CallError> {
        if let Some(spare) = lock(&self.spare).take() {
            return Ok(Channel::new(self.clone(), spare));
        }
        let most = self.limit.most.load(Ordering::Relaxed);
        let _opening = match most {
            usize::MAX => None,
            _ => Some(self.opening.lock().await),
        };
        if lock(&self.socket.inboxes).len() >= most {
            self.limit.reached.store(true, Ordering::Relaxed);
            return Err(CallError::Lost(
                "the account has all the channels that the broker allows it".into(),
            ));
        }
        let channel = (self.call(CALL_TIMEOUT, self.connection.create_channel())).await?;
        let inbox = lock(&self.socket.inboxes).get(&channel.id()).cloned();
        let opened = Opened::new(channel, inbox.ok_or_else(CallError::lost)?);
        Ok(Channel::new(self.clone(), opened))
    }

    pub(super) async fn call<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, CallError> {
        tokio::select! {
            biased;
            result = quietly(call) => {
                self.answered.notify_waiters();
                result.map_err(CallError::of)
            }
            why = self.dead() => Err(why),
            () = tokio::time::sleep(limit) => {
                Err(CallError::Lost(format!("the broker did not answer within {limit:?}")))
            }
        }
    }

    /// Waits until no call has been answered for this long.
    pub(crate) async fn until_unanswered_for(&self, time: Duration) {
        while (tokio::time::timeout(time, self.answered.notified()).await).is_ok() {}
    }

    pub(crate) async fn close(&self) {
        if !self.is_blocked() {
            let _ = (self.call(PARTING_TIMEOUT, self.connection.close(200, "OK".into()))).await;
        }
        self.kill();
    }

    pub(crate) fn kill(&self) {
        self.socket.dead.cancel();
    }
}
