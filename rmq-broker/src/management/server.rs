//! The HTTP server. It drives hyper itself, because `axum::serve` has no deadlines or limits.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{Request, Uri};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::access::Peer;
use super::call::Context;
use super::routes::router;
use crate::server::{ACCEPT_PAUSE, Shared};

/// Further clients wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// With one request to a connection, this bounds a slow sender and a slow reader alike.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs until it is dropped, and takes its connections with it.
pub(crate) async fn serve(listener: TcpListener, shared: Arc<Shared>, amqp: SocketAddr) {
    let routes = TowerToHyperService::new(router(Context { shared, amqp }));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD)
        .keep_alive(false);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                let Ok((stream, peer)) = accepted else {
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let routes = routes.clone();
                let service = service_fn(move |request| routes.call(prepare(request, peer)));
                let connection = http.serve_connection(TokioIo::new(stream), service);
                connections.spawn(timeout(REQUEST_TIMEOUT, connection));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Notes the peer, and drops a slash that ends the path, which RabbitMQ ignores.
fn prepare<B>(mut request: Request<B>, peer: SocketAddr) -> Request<B> {
    let uri = request.uri();
    if let Some(path) = uri.path().strip_suffix('/').filter(|path| !path.is_empty())
        && let Ok(trimmed) = Uri::try_from(format!("{path}?{}", uri.query().unwrap_or_default()))
    {
        *request.uri_mut() = trimmed;
    }
    request.extensions_mut().insert(Peer(peer));
    request
}
