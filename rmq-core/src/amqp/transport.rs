//! The stream that lapin's thread reads and writes, and the runtime glue that lets it.
//!
//! lapin logs as errors things that rmq expects and handles, such as a closed channel. So none of
//! its code runs with a subscriber.

use std::cell::OnceCell;
use std::io::{self, IoSlice, Read};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use async_rs::Tokio;
use async_rs::traits::{Executor, Reactor, RuntimeKit};
use async_rs::util::Task;
use futures_util::Stream;
use tracing::Dispatch;
use tracing::dispatcher::{DefaultGuard, set_default};
use tracing::instrument::WithSubscriber;

use super::socket::Socket;
use crate::support::sync::lock;

pub(super) fn quietly<F: Future>(future: F) -> impl Future<Output = F::Output> {
    future.with_subscriber(Dispatch::none())
}

/// The frames of a [`Socket`] that are lapin's. lapin drops it when its thread ends, which is the
/// end of the link.
pub(super) struct Transport {
    socket: Arc<Socket>,
    /// Written, but not yet a whole frame.
    partial: Vec<u8>,
}

impl Transport {
    pub(super) fn new(socket: Arc<Socket>) -> Self {
        let partial = Vec::new();
        Self { socket, partial }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.socket.dead.cancel();
    }
}

impl futures_io::AsyncRead for Transport {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let (unread, waiting) = &mut *lock(&self.socket.control);
        if !unread.is_empty() {
            return Poll::Ready(unread.read(buffer));
        }
        if !self.socket.dead.is_cancelled() {
            *waiting = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(match self.socket.cause.get() {
            Some((kind, why, _)) => Err(io::Error::new(*kind, why.clone())),
            None => Ok(0),
        })
    }
}

impl futures_io::AsyncWrite for Transport {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buffer)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, partial } = &mut *self;
        buffers
            .iter()
            .for_each(|buffer| partial.extend_from_slice(buffer));
        while let Some(&[kind, _, _, s0, s1, s2, s3]) = partial.first_chunk() {
            // The protocol header, `AMQP` and a version, is as long as an empty frame.
            let payload = if kind == b'A' {
                0
            } else {
                u32::from_be_bytes([s0, s1, s2, s3])
            };
            let Some(frame) = partial.get(..payload as usize + 8) else {
                break;
            };
            socket.send_control(frame);
            partial.drain(..frame.len());
        }
        Poll::Ready(Ok(buffers.iter().map(|buffer| buffer.len()).sum()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// tokio, with [`Transport`] as the stream type that lapin expects from its runtime.
#[derive(Clone, Debug)]
pub(super) struct Kit(pub(super) Tokio);

impl RuntimeKit for Kit {}

impl Executor for Kit {
    type Task<T: Send + 'static> = <Tokio as Executor>::Task<T>;

    /// This is the first that lapin's thread does, and only it does this.
    fn block_on<T, F: Future<Output = T>>(&self, f: F) -> T {
        thread_local!(static QUIET: OnceCell<DefaultGuard> = const { OnceCell::new() });
        QUIET.with(|quiet| {
            quiet.get_or_init(|| set_default(&Dispatch::none()));
        });
        self.0.block_on(f)
    }

    fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        f: F,
    ) -> Task<Self::Task<T>> {
        self.0.spawn(quietly(f))
    }

    fn spawn_blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        f: F,
    ) -> Task<Self::Task<T>> {
        self.0.spawn_blocking(f)
    }
}

/// lapin is handed its one socket, so it never opens or registers any.
impl Reactor for Kit {
    type TcpStream = Transport;
    type Sleep = tokio::time::Sleep;

    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl futures_io::AsyncRead + futures_io::AsyncWrite + Send + Unpin + 'static>
    {
        Err::<Transport, _>(io::ErrorKind::Unsupported.into())
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, duration: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(duration)
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Transport>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
