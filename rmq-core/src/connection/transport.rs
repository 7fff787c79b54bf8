//! The stream that lapin's I/O thread reads and writes, and the runtime glue that lets it.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_rs::Tokio;
use async_rs::traits::{Executor, Reactor, RuntimeKit};
use async_rs::util::Task;
use futures_util::Stream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_util::sync::DropGuard;

use super::inbound::Screen;

const READ_SIZE: usize = 64 << 10;

/// A TCP stream, with or without TLS.
pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(super) struct Transport {
    socket: Box<dyn Socket>,
    screen: Screen,
    /// Read, but not yet a whole frame.
    raw: Vec<u8>,
    /// Screened; lapin has had the first `taken` bytes.
    screened: Vec<u8>,
    taken: usize,
    /// lapin drops the transport when its thread ends, which is the end of the link.
    _ended: DropGuard,
}

impl Transport {
    pub(super) fn new(socket: Box<dyn Socket>, screen: Screen, ended: DropGuard) -> Self {
        Self {
            socket,
            screen,
            raw: Vec::new(),
            screened: Vec::new(),
            taken: 0,
            _ended: ended,
        }
    }
}

impl futures_io::AsyncRead for Transport {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        while this.taken == this.screened.len() {
            this.screened.clear();
            this.taken = 0;
            this.raw.reserve(READ_SIZE);
            if ready!(pin!(this.socket.read_buf(&mut this.raw)).poll(cx))? == 0 {
                return Poll::Ready(Ok(0));
            }
            let used = this.screen.pass(&this.raw, &mut this.screened)?;
            this.raw.drain(..used);
        }
        let count = io::Read::read(&mut &this.screened[this.taken..], buffer)?;
        this.taken += count;
        Poll::Ready(Ok(count))
    }
}

impl futures_io::AsyncWrite for Transport {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, buffer)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, buffers)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    /// The link shuts the socket down; waiting on a dead peer here would strand the thread.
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

    fn block_on<T, F: Future<Output = T>>(&self, f: F) -> T {
        self.0.block_on(f)
    }

    fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        f: F,
    ) -> Task<Self::Task<T>> {
        self.0.spawn(f)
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
