//! One live connection, with a deadline on every call and a switch that always ends it.

use std::fmt;
use std::net::{Shutdown, TcpStream};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use lapin::{Channel, Connection, ErrorKind, Event};
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::inbound::{Returned, Returns};
use crate::text::Printable;

/// A broker that takes longer than this to answer is given up on.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The same while closing, where giving up costs nothing but a redelivery.
pub(crate) const PARTING_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a call on a link failed.
#[derive(Clone, Debug)]
pub(crate) enum CallError {
    /// The broker closed the channel over this call, with a reply code and text.
    Refused(u16, String),
    /// The connection or channel is gone; the call may or may not have had its effect.
    Lost(String),
}

impl CallError {
    pub(crate) const ACCESS_REFUSED: u16 = 403;
    pub(crate) const NOT_FOUND: u16 = 404;
    pub(crate) const PRECONDITION_FAILED: u16 = 406;

    pub(crate) fn lost() -> Self {
        Self::Lost("the connection was lost".into())
    }
}

impl From<lapin::Error> for CallError {
    fn from(error: lapin::Error) -> Self {
        match error.kind() {
            ErrorKind::ProtocolError(reply) => {
                let text = Printable(reply.get_message().as_str()).to_string();
                if error.is_amqp_soft_error() {
                    Self::Refused(reply.get_id(), text)
                } else {
                    Self::Lost(text)
                }
            }
            _ => Self::Lost(error.to_string()),
        }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(_, text) | Self::Lost(text)) = self;
        f.write_str(text)
    }
}

/// A second handle on the socket. lapin's own `close` hangs on a dead or blocked peer and
/// leaves its thread behind; shutting the socket fails all that is pending and ends the thread.
pub(super) struct KillSwitch {
    socket: TcpStream,
    dead: CancellationToken,
}

impl KillSwitch {
    pub(super) fn new(socket: TcpStream, dead: CancellationToken) -> Self {
        Self { socket, dead }
    }

    /// Marks the link as dead when dropped.
    pub(super) fn guard(&self) -> DropGuard {
        self.dead.clone().drop_guard()
    }

    fn pull(&self) {
        // This fails only if the socket is already down.
        let _ = self.socket.shutdown(Shutdown::Both);
        self.dead.cancel();
    }
}

impl Drop for KillSwitch {
    fn drop(&mut self) {
        self.pull();
    }
}

pub(crate) struct Link {
    id: u64,
    connection: Connection,
    switch: KillSwitch,
    returns: Arc<Returns>,
    flow: Notify,
}

impl Link {
    pub(super) fn new(connection: Connection, switch: KillSwitch, returns: Arc<Returns>) -> Self {
        static LINKS: AtomicU64 = AtomicU64::new(1);
        let id = LINKS.fetch_add(1, Ordering::Relaxed);
        Self {
            id,
            connection,
            switch,
            returns,
            flow: Notify::new(),
        }
    }

    /// Differs from that of every other link, and from zero.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn frame_max(&self) -> usize {
        self.connection.configuration().frame_max() as usize
    }

    /// The messages returned on `channel` since the last call.
    pub(crate) fn take_returns(&self, channel: &Channel) -> Vec<Returned> {
        self.returns.take(channel.id())
    }

    pub(crate) fn is_alive(&self) -> bool {
        !self.switch.dead.is_cancelled() && self.connection.status().connected()
    }

    pub(crate) async fn dead(&self) {
        self.switch.dead.cancelled().await;
    }

    /// Whether the broker has stopped reading, as it does under a memory or disk alarm.
    pub(crate) fn is_blocked(&self) -> bool {
        self.connection.status().blocked()
    }

    /// Waits until [`Self::is_blocked`] gives `blocked`, or the link is dead.
    pub(crate) async fn until_blocked_is(&self, blocked: bool) {
        let flow = async {
            loop {
                let changed = self.flow.notified();
                if self.is_blocked() == blocked {
                    return;
                }
                changed.await;
            }
        };
        self.switch.dead.run_until_cancelled(flow).await;
    }

    pub(crate) async fn channel(&self) -> Result<Channel, CallError> {
        self.call(self.connection.create_channel()).await
    }

    pub(crate) async fn call<T>(
        &self,
        call: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, CallError> {
        self.within(CALL_TIMEOUT, call).await
    }

    /// Makes a call on the way out, whose failure only means that the broker tidies up instead.
    pub(crate) async fn parting(&self, call: impl Future<Output = lapin::Result<()>>) {
        let _ = self.within(PARTING_TIMEOUT, call).await;
    }

    /// Closes a channel, which gives back whatever is unacknowledged on it.
    pub(crate) async fn close_channel(&self, channel: &Channel) {
        self.parting(channel.close(200, "OK".into())).await;
    }

    async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, CallError> {
        tokio::select! {
            biased;
            result = call => Ok(result?),
            () = self.dead() => Err(CallError::lost()),
            () = tokio::time::sleep(limit) => {
                // A blocked broker is silent for a reason, and a new link would fare no better.
                if !self.is_blocked() {
                    self.kill();
                }
                Err(CallError::Lost(format!("the broker did not answer within {limit:?}")))
            }
        }
    }

    /// Follows the connection until it ends, and says why it did.
    pub(super) async fn watch(&self) -> String {
        let mut events = pin!(self.connection.events_listener());
        let mut why = None;
        while self.connection.status().connected() {
            tokio::select! {
                biased;
                Some(event) = events.next() => match event {
                    Event::ConnectionBlocked(reason) => {
                        let reason = Printable(&reason);
                        tracing::warn!("the broker has blocked publishing: {reason}");
                        self.flow.notify_waiters();
                    }
                    Event::ConnectionUnblocked => {
                        tracing::info!("the broker has unblocked publishing");
                        self.flow.notify_waiters();
                    }
                    Event::Error(error) if !error.is_amqp_soft_error() => why = Some(error.into()),
                    _ => {}
                },
                () = self.dead() => break,
            }
        }
        self.kill();
        why.unwrap_or_else(CallError::lost).to_string()
    }

    pub(super) async fn close(&self) {
        if !self.is_blocked() {
            self.parting(self.connection.close(200, "OK".into())).await;
        }
        self.kill();
    }

    pub(super) fn kill(&self) {
        self.switch.pull();
    }
}
