//! One attempt to reach a broker: TCP, TLS and the AMQP handshake, under one deadline.

use std::io;
use std::sync::{Arc, Mutex};

use async_rs::{Runtime, Tokio};
use lapin::uri::{AMQPAuthority, AMQPQueryString, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{AsyncTcpStream, Connection, ConnectionProperties, ErrorKind};
use tokio::net::TcpStream;

use super::socket::{Socket, Stream};
use super::transport::{Kit, Transport, quietly};
use super::{ChannelLimit, FRAME_MAX, Link};
use crate::config::{Endpoint, Settings};
use crate::support::sync::lock;
use crate::support::text::Printable;

/// Why an attempt failed.
#[derive(Clone, Debug)]
pub(crate) struct DialError {
    pub(crate) text: String,
    /// The peer said no, or is not what it should be, so waiting is unlikely to help.
    pub(crate) refused: bool,
}

/// Knows where the brokers are and how to log in.
pub(crate) struct Dialer {
    pub(crate) endpoints: Vec<Endpoint>,
    settings: Settings,
}

impl Dialer {
    /// Fails if an endpoint needs TLS and the certificates cannot be used.
    pub(crate) fn new(endpoints: Vec<Endpoint>, settings: &Settings) -> Result<Self, String> {
        if endpoints.iter().any(|endpoint| endpoint.tls) {
            #[cfg(feature = "tls")]
            super::tls::connector(&settings.tls)?;
            #[cfg(not(feature = "tls"))]
            return Err("an amqps:// URL needs the `tls` feature of rmq-core".into());
        }
        Ok(Self {
            endpoints,
            settings: settings.clone(),
        })
    }

    /// The link's socket and heartbeats are driven by the runtime that this is called on.
    pub(crate) async fn dial(
        &self,
        endpoint: &Endpoint,
        name: &str,
        limit: Arc<ChannelLimit>,
    ) -> Result<Link, DialError> {
        let attempt = self.open(endpoint, name, limit);
        let attempt = tokio::time::timeout(self.settings.connect_timeout, attempt);
        let timed_out =
            || io::Error::new(io::ErrorKind::TimedOut, "no answer in rmq.connect-timeout");
        let result = attempt.await.unwrap_or_else(|_| Err(timed_out().into()));
        result.map_err(|error| {
            let (why, refused) = match error.kind() {
                ErrorKind::IOError(error) => (
                    error.to_string(),
                    error.kind() == io::ErrorKind::InvalidData,
                ),
                ErrorKind::ProtocolError(error) => {
                    let text = error.get_message().as_str();
                    match error.get_id() {
                        403 => (format!("wrong user name or password: {text}"), true),
                        530 if text.contains("connection limit") => (text.to_owned(), false),
                        530 => (format!("the virtual host was refused: {text}"), true),
                        _ => (text.to_owned(), false),
                    }
                }
                _ => (error.to_string(), false),
            };
            DialError {
                text: format!("cannot connect to {endpoint}: {}", Printable(&why)),
                refused,
            }
        })
    }

    async fn open(
        &self,
        endpoint: &Endpoint,
        name: &str,
        limit: Arc<ChannelLimit>,
    ) -> lapin::Result<Link> {
        let tcp = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
        tcp.set_nodelay(true)?;
        let (stream, socket) = (self.secure(endpoint, tcp).await?, Arc::<Socket>::default());
        // From here on, dropping this future shuts the socket and so ends lapin's thread.
        let kill = socket.dead.clone().drop_guard();
        tokio::spawn(socket.clone().drive(stream));
        let transport = Mutex::new(Some(Transport::new(socket.clone())));
        let connection = Connection::connector(
            self.uri(endpoint),
            Runtime::new(Kit(Tokio::current())),
            async move |_, _| match lock(&transport).take() {
                Some(transport) => Ok(AsyncTcpStream::Plain(transport)),
                None => Err(io::Error::from(io::ErrorKind::ConnectionAborted).into()),
            },
            ConnectionProperties::default().with_connection_name(name.into()),
        );
        Ok(Link::new(quietly(connection).await?, socket, limit, kill))
    }

    async fn secure(&self, endpoint: &Endpoint, tcp: TcpStream) -> io::Result<Box<dyn Stream>> {
        match endpoint.tls {
            false => Ok(Box::new(tcp)),
            #[cfg(feature = "tls")]
            true => Ok(Box::new(
                super::tls::handshake(&self.settings.tls, &endpoint.host, tcp).await?,
            )),
            #[cfg(not(feature = "tls"))]
            true => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn uri(&self, endpoint: &Endpoint) -> AMQPUri {
        let userinfo = AMQPUserInfo {
            username: endpoint.username.clone(),
            password: endpoint.password.expose().to_owned(),
        };
        AMQPUri {
            scheme: AMQPScheme::AMQP,
            authority: AMQPAuthority {
                userinfo,
                host: endpoint.host.clone(),
                port: endpoint.port,
            },
            vhost: endpoint.vhost.clone(),
            query: AMQPQueryString {
                frame_max: Some(FRAME_MAX as u32),
                heartbeat: Some(
                    self.settings
                        .heartbeat
                        .as_secs()
                        .try_into()
                        .unwrap_or(u16::MAX),
                ),
                ..Default::default()
            },
        }
    }
}
