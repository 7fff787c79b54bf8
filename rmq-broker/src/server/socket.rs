//! One client's socket. Each turn hands the engine all that has been read and takes all that is
//! to be written, so that a busy connection needs few locks and few system calls.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::shared::Shared;
use super::watchdog::{Due, Timeouts, Watchdog};
use crate::engine::{ConnectionId, Link, Phase};

const READ_SIZE: usize = 64 << 10;
/// The most that an empty output buffer keeps allocated.
const KEPT_OUTPUT: usize = 4 << 20;
/// How long unread input is drained after the last frame, lest a reset overtake that frame.
const LINGER: Duration = Duration::from_secs(1);

/// Takes the connection out of the engine however its task ends.
struct Registration {
    shared: Arc<Shared>,
    id: ConnectionId,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.shared.with(|state| {
            state.engine.disconnect(self.id);
            state.sockets.remove(self.id);
        });
    }
}

enum Ending {
    /// All has been said.
    Finished,
    /// The client or a fault ended it.
    Cut,
    TimedOut(&'static str),
}

pub(super) async fn serve(
    shared: Arc<Shared>,
    stream: TcpStream,
    peer: SocketAddr,
    timeouts: Timeouts,
) {
    // Without it the connection is slower, and no less correct.
    stream.set_nodelay(true).ok();
    let woken = Arc::new(Notify::new());
    let id = shared.with(|state| {
        let id = state.engine.connect(peer);
        state.sockets.insert(id, woken.clone());
        id
    });
    let mut socket = Socket {
        registration: Registration {
            shared: shared.clone(),
            id,
        },
        stream,
        input: BytesMut::new(),
        output: Vec::new(),
        written: 0,
        watchdog: Watchdog::new(timeouts),
    };
    let ending = socket.pump(&woken).await;
    let mut stream = socket.into_stream();
    match ending {
        Ending::Cut => {}
        Ending::Finished => {
            stream.shutdown().await.ok();
            timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink()))
                .await
                .ok();
        }
        Ending::TimedOut(reason) => {
            tracing::warn!(%peer, reason, "dropping a connection");
            outlast_black_hole(&shared).await;
        }
    }
}

/// In a black hole, not even the closing of the socket may reach the client.
async fn outlast_black_hole(shared: &Shared) {
    let lifted = shared.with(|state| state.hole_lifted.clone());
    loop {
        let notified = lifted.notified();
        if !shared.with(|state| state.black_hole) {
            return;
        }
        notified.await;
    }
}

struct Socket {
    registration: Registration,
    stream: TcpStream,
    input: BytesMut,
    output: Vec<u8>,
    written: usize,
    watchdog: Watchdog,
}

impl Socket {
    async fn pump(&mut self, woken: &Notify) -> Ending {
        let mut timer = std::pin::pin!(sleep(Duration::MAX));

        loop {
            let Some((link, passable)) = self.exchange() else {
                return Ending::Cut;
            };
            let writing = self.written < self.output.len();
            if link.phase == Phase::Finished && !writing && passable {
                return Ending::Finished;
            }
            self.input.reserve(READ_SIZE);
            let deadline = self.watchdog.next(link, writing);
            match deadline {
                Some((at, due)) if at <= Instant::now() => match self.on_deadline(due, passable) {
                    Some(reason) => return Ending::TimedOut(reason),
                    None => continue,
                },
                // Traffic only moves deadlines later, so the timer is left to ring early.
                Some((at, _)) if timer.is_elapsed() || at < timer.deadline() => {
                    timer.as_mut().reset(at)
                }
                _ => {}
            }

            let (mut reader, mut writer) = self.stream.split();
            tokio::select! {
                result = writer.write(&self.output[self.written..]), if writing && passable => match result {
                    Ok(count @ 1..) => {
                        self.written += count;
                        self.watchdog.wrote();
                    }
                    _ => return Ending::Cut,
                },
                result = reader.read_buf(&mut self.input), if link.takes_input && passable => match result {
                    Ok(1..) => self.watchdog.heard(),
                    _ => return Ending::Cut,
                },
                () = woken.notified() => {}
                () = &mut timer, if deadline.is_some() => {}
            }
        }
    }

    /// Gives the reason if the connection is to be dropped.
    fn on_deadline(&mut self, due: Due, passable: bool) -> Option<&'static str> {
        match due {
            Due::Drop(reason) => return Some(reason),
            // If it is this process that was held up, the client's heartbeats are waiting.
            Due::Silence
                if passable && matches!(self.stream.try_read_buf(&mut self.input), Ok(1..)) =>
            {
                self.watchdog.heard();
            }
            Due::Silence => return Some("missed heartbeats"),
            Due::Heartbeat => {
                let Registration { shared, id } = &self.registration;
                shared.with(|state| state.engine.send_heartbeat(*id));
                self.watchdog.wrote();
            }
        }
        None
    }

    /// Trades bytes with the engine. Gives the connection's state, and whether bytes may pass.
    fn exchange(&mut self) -> Option<(Link, bool)> {
        let Registration { shared, id } = &self.registration;
        let idle = self.written == self.output.len();
        if idle {
            self.written = 0;
            self.output.clear();
            self.output.shrink_to(KEPT_OUTPUT);
        }
        let outcome = shared.with(|state| {
            if !state.black_hole {
                let used = state.engine.receive(*id, &self.input);
                self.input.advance(used);
                if idle {
                    state.engine.take_output(*id, &mut self.output);
                }
            }
            Some((state.engine.link(*id)?, !state.black_hole))
        });
        if idle && !self.output.is_empty() {
            self.watchdog.wrote();
        }
        outcome
    }

    /// Releases all but the socket itself.
    fn into_stream(self) -> TcpStream {
        self.stream
    }
}
