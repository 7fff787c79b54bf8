//! A TCP proxy on loopback that fails in the ways that networks do.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lapin::uri::AMQPUri;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::eventually;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Pass,
    /// New connections are closed at once, as by a load balancer with no backend.
    AcceptThenClose,
    /// Connections, old and new, stay open and carry nothing ever again.
    BlackHole,
    /// New connections lose their first ack, as a queue may that was cut off from their node.
    LoseAnAck,
}

pub struct Proxy {
    url: String,
    /// The mode, and how many cuts there have been.
    state: watch::Sender<(Mode, u64)>,
    accepted: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub async fn to(url: &str) -> Self {
        Self::on(SocketAddr::from(([127, 0, 0, 1], 0)), url).await
    }

    /// For a server on loopback that is not a broker.
    pub async fn to_port(port: u16) -> Self {
        Self::to(&format!("amqp://127.0.0.1:{port}")).await
    }

    pub fn port(&self) -> u16 {
        self.url.parse::<AMQPUri>().unwrap().authority.port
    }

    pub async fn on(address: SocketAddr, url: &str) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let uri: AMQPUri = url.parse().unwrap();
        let url = Self::url_at(listener.local_addr().unwrap(), url);
        let (state, accepted) = (
            watch::Sender::new((Mode::Pass, 0)),
            Arc::<AtomicUsize>::default(),
        );
        let (states, count) = (state.subscribe(), accepted.clone());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::SeqCst);
                while connections.try_join_next().is_some() {}
                connections.spawn(relay(
                    client,
                    (uri.authority.host.clone(), uri.authority.port),
                    states.clone(),
                ));
            }
        });
        Self {
            url,
            state,
            accepted,
            task,
        }
    }

    /// `url` with its host and port replaced.
    pub fn url_at(address: SocketAddr, url: &str) -> String {
        let AMQPUri {
            authority, vhost, ..
        } = url.parse().unwrap();
        let (user, vhost) = (authority.userinfo, vhost.replace('/', "%2f"));
        format!(
            "amqp://{}:{}@{address}/{vhost}",
            user.username, user.password
        )
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn set(&self, mode: Mode) {
        self.state.send_modify(|state| state.0 = mode);
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        self.state.send_modify(|state| state.1 += 1);
    }

    /// Waits until `count` more connections have come in.
    pub async fn attempts(&self, count: usize) {
        let target = self.accepted.load(Ordering::SeqCst) + count;
        eventually("attempts to connect", async || {
            self.accepted.load(Ordering::SeqCst) >= target
        })
        .await;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(
    mut client: TcpStream,
    target: (String, u16),
    mut states: watch::Receiver<(Mode, u64)>,
) {
    let (mode, cuts) = *states.borrow();
    if mode == Mode::AcceptThenClose {
        return;
    }
    let Ok(mut server) = TcpStream::connect(target).await else {
        return;
    };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    if mode == Mode::LoseAnAck {
        let ((from_client, mut to_client), (mut from_server, to_server)) =
            (client.split(), server.split());
        tokio::select! {
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
            _ = until_first_ack(from_client, to_server) => {}
        }
    }
    tokio::select! {
        biased;
        _ = states.wait_for(|state| state.0 == Mode::BlackHole || state.1 != cuts) => {}
        _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, 1 << 16, 1 << 16) => return,
    }
    let _ = states.wait_for(|state| state.1 != cuts).await;
}

/// Passes on what a client sends, up to its first `basic.ack`.
async fn until_first_ack(mut client: ReadHalf<'_>, mut server: WriteHalf<'_>) -> io::Result<()> {
    server.write_u64(client.read_u64().await?).await?;
    loop {
        let mut frame = vec![0; 7];
        client.read_exact(&mut frame).await?;
        let size = u32::from_be_bytes(frame[3..].try_into().unwrap());
        frame.resize(8 + size as usize, 0);
        client.read_exact(&mut frame[7..]).await?;
        if frame[0] == 1 && frame[7..].starts_with(&[0, 60, 0, 80]) {
            return Ok(());
        }
        server.write_all(&frame).await?;
    }
}
