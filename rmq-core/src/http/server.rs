//! The server on `rmq.http`. `axum::serve` sets no deadlines, so this drives hyper itself.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Access, Service};
use crate::error::Error;
use crate::support::threads;

/// A connection beyond these is closed at once.
const MOST_CONNECTIONS: usize = 256;
const LARGEST_HEAD: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection carries one request, so this covers a slow body and a slow reader too.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

/// It stops when it is dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    has_console: bool,
    task: JoinSet<()>,
}

impl Server {
    pub(crate) async fn start(address: SocketAddr, services: &[Service]) -> Result<Self, Error> {
        let token = &services[0].services.config.settings().http_token;
        let is_loopback = address.ip().to_canonical().is_loopback();
        let has_console = token.is_some() || is_loopback;
        let access = match token {
            Some(token) => Access::token(token.expose())?,
            None if is_loopback => {
                let own = address.to_string();
                let own = own.rsplit_once(':').map_or("", |(host, _)| host);
                Access::open_at(["localhost", "127.0.0.1", "[::1]", own])
            }
            None => Access::nobody(),
        };
        let unbound = |error| Error::io(format!("cannot listen on {address} (rmq.http)"), error);
        // On a thread of rmq's, so that health is answered while users' code blocks all of its own.
        let runtime = threads::watch();
        let bound = runtime.spawn(TcpListener::bind(address)).await;
        let listener = bound.map_err(Into::into).flatten().map_err(unbound)?;
        let address = listener.local_addr().map_err(unbound)?;
        let home = get(async || Redirect::temporary("console"));
        let mut task = JoinSet::new();
        task.spawn_on(
            serve(listener, super::router(services, access).route("/", home)),
            runtime,
        );
        Ok(Self {
            address,
            has_console,
            task,
        })
    }

    /// Logs where the console is.
    pub(crate) fn announce(&self) {
        let mut address = self.address;
        if !self.has_console {
            return tracing::info!(
                "health and metrics are on {address}; the console is off there until \
                 rmq.http-token is set"
            );
        }
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        tracing::info!("the console is at http://{address}/console");
    }

    /// Returns once the port is free.
    pub(crate) async fn stop(mut self) {
        self.task.shutdown().await;
    }
}

async fn serve(listener: TcpListener, router: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(LARGEST_HEAD)
        .keep_alive(false);
    let mut connections = JoinSet::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // The process is out of file descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() < MOST_CONNECTIONS {
            let service = TowerToHyperService::new(router.clone());
            let connection = http.serve_connection(TokioIo::new(socket), service);
            connections.spawn(timeout(CONNECTION_TIMEOUT, connection));
        }
    }
}
