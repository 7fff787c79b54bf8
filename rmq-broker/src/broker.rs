//! The handle of a running broker: its address, its clock, what it holds, and its faults.

use std::fmt::{self, Write};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

use crate::builder::Builder;
use crate::engine::{ConnectionInfo, Message, QueueInfo};
use crate::error::Error;
#[cfg(feature = "management")]
use crate::management;
use crate::server::{self, Shared};

/// A running broker. It lives on the tokio runtime that started it, and stops when dropped.
pub struct Broker {
    shared: Arc<Shared>,
    addr: SocketAddr,
    guest_password: String,
    tasks: JoinSet<()>,
}

impl Builder {
    /// Starts the broker. It accepts connections as soon as this returns.
    pub async fn start(self) -> Result<Broker, Error> {
        let (listener, addr) =
            listen(self.addr).map_err(|error| Error::listening(self.addr, error))?;
        let shared = Arc::new(Shared::new(self.config, listener));
        let mut tasks = JoinSet::new();
        tasks.spawn(server::run(shared.clone(), self.timeouts));
        Ok(Broker {
            shared,
            addr,
            guest_password: self.guest_password,
            tasks,
        })
    }
}

fn listen(addr: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if addr.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    // On Windows the option would let two brokers share a port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(addr)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(1024)?, bound))
}

impl Broker {
    /// Starts a broker on a free port of 127.0.0.1, with user `guest` and virtual host `/`.
    pub async fn start() -> Result<Self, Error> {
        Self::builder().start().await
    }

    /// Begins a broker with other settings.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// The address that it listens on.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The URL by which `guest` reaches the virtual host `/` from this machine.
    pub fn url(&self) -> String {
        let mut addr = self.addr;
        match addr.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => addr.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => addr.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let mut password = String::new();
        for byte in self.guest_password.bytes() {
            match byte.is_ascii_alphanumeric() {
                true => password.push(byte.into()),
                false => drop(write!(password, "%{byte:02X}")),
            }
        }
        format!("amqp://guest:{password}@{addr}/%2f")
    }

    /// Moves broker time forward, from deadline to deadline, so that a message passes through as
    /// many TTLs as fit. Heartbeats run on real time, so this never costs a connection.
    pub fn advance(&self, duration: Duration) {
        self.shared.with(|state| state.advance(duration));
    }

    /// The broker time until the next TTL, queue expiry, consumer timeout or dead-letter retry.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.shared.with(|state| state.until_next_deadline())
    }

    /// The queues of virtual host `/` at one instant, by name.
    pub fn queues(&self) -> Vec<QueueInfo> {
        self.shared.with(|state| state.engine.queue_infos())
    }

    /// The ready messages of a queue in `/`, in order and as they would be delivered. Looking
    /// changes nothing. `None` if there is no such queue.
    pub fn peek(&self, queue: &str) -> Option<Vec<Message>> {
        self.shared.with(|state| state.engine.peek(queue))
    }

    /// What clients have published in `/`, oldest first, if [`Builder::record_published`] was set.
    ///
    /// It has the unroutable and the nacked, but not what closed its channel or was rolled back.
    /// Beyond 100,000 messages or 256 MiB, the oldest are forgotten.
    pub fn published(&self) -> Vec<Message> {
        self.shared.with(|state| state.engine.published())
    }

    /// The open connections.
    pub fn connections(&self) -> Vec<ConnectionInfo> {
        self.shared.with(|state| state.engine.connection_infos())
    }

    /// The bytes that messages occupy, as counted against [`Builder::memory_limit`].
    pub fn memory_used(&self) -> usize {
        self.shared.with(|state| state.engine.memory_used())
    }

    /// Stops and starts in an instant, on the same port. Connections are closed with 320. Durable
    /// exchanges and queues survive, with their bindings and persistent messages.
    pub fn restart(&self) {
        self.shared.with(|state| state.engine.restart());
    }

    /// Closes every socket without a word. What was unacknowledged is requeued.
    pub fn cut_connections(&self) {
        self.shared.with(|state| state.engine.cut_connections());
    }

    /// While on, no bytes pass either way, on existing or new connections. They pass afterwards,
    /// unless a heartbeat or the handshake has timed out meanwhile.
    pub fn black_hole(&self, on: bool) {
        self.shared.with(|state| state.set_black_hole(on));
    }

    /// Raises or clears a memory alarm: a connection that publishes is told that it is blocked,
    /// and is not read until the alarm is cleared.
    pub fn block_publishers(&self, on: bool) {
        self.shared.with(|state| state.engine.block_publishers(on));
    }

    /// Nacks the next `count` publishes on channels in confirm mode, and enqueues none of them.
    /// A later call replaces the count.
    pub fn nack_next_confirms(&self, count: usize) {
        self.shared
            .with(|state| state.engine.nack_next_confirms(count));
    }

    /// Enqueues the next `count` publishes on channels in confirm mode, and never confirms them,
    /// not even by a later `multiple` ack. A later call replaces the count.
    pub fn lose_next_confirms(&self, count: usize) {
        self.shared
            .with(|state| state.engine.lose_next_confirms(count));
    }

    /// A delivery that is acked while this is on comes again once its channel has closed, as when
    /// the ack was still on its way.
    pub fn lose_acks(&self, on: bool) {
        self.shared.with(|state| state.engine.lose_acks(on));
    }
}

#[cfg(feature = "management")]
impl Broker {
    /// Serves RabbitMQ's management HTTP API and the web page until the broker is dropped. Gives
    /// the address, which tells the port if `addr` has port 0.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rmq_broker::Error> {
    /// let mut broker = rmq_broker::Broker::start().await?;
    /// let addr = broker.serve_management(([127, 0, 0, 1], 0).into()).await?;
    /// println!("open http://{addr} as guest");
    /// # Ok(())
    /// # }
    /// ```
    pub async fn serve_management(&mut self, addr: SocketAddr) -> Result<SocketAddr, Error> {
        let (listener, addr) = listen(addr).map_err(|error| Error::listening(addr, error))?;
        self.tasks
            .spawn(management::serve(listener, self.shared.clone(), self.addr));
        Ok(addr)
    }

    /// Declares what a definitions file exported from RabbitMQ holds: all of it, or on an error
    /// nothing. Gives a sentence for each thing in it that the broker does not honour.
    ///
    /// If the file changes the password of `guest`, [`Broker::url`] still has the old one.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rmq_broker::Error> {
    /// let broker = rmq_broker::Broker::start().await?;
    /// let not_honoured = broker.import_definitions(r#"{"queues": [{"name": "orders"}]}"#)?;
    /// assert!(not_honoured.is_empty());
    /// assert_eq!(broker.queues()[0].name, "orders");
    /// # Ok(())
    /// # }
    /// ```
    pub fn import_definitions(&self, json: impl AsRef<[u8]>) -> Result<Vec<String>, Error> {
        management::import_file(&self.shared, json.as_ref()).map_err(Error::Definitions)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.shared.stop_listening();
        self.cut_connections();
        self.tasks.abort_all();
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker")
            .field("addr", &self.addr)
            .finish_non_exhaustive()
    }
}
