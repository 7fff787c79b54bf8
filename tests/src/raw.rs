//! Speaks AMQP byte by byte, to send and read what lapin refuses to.

use lapin::uri::AMQPUri;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::eventually;

pub fn short(bytes: &[u8]) -> Vec<u8> {
    [&[u8::try_from(bytes.len()).unwrap()], bytes].concat()
}

pub fn long(bytes: &[u8]) -> Vec<u8> {
    [&u32::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

/// Property flags and properties that hold one header, whose value starts with its type tag.
pub fn one_header(name: &[u8], value: &[u8]) -> Vec<u8> {
    [&[0x20, 0][..], &long(&[&short(name), value].concat())].concat()
}

/// Publishes one message and waits for its confirm. `properties` begin with their flags.
pub async fn publish(url: &str, exchange: &str, key: &[u8], properties: &[u8], body: &[u8]) {
    let mut peer = Peer::open(url).await;
    peer.method(1, 85, 10, &[&[0]]).await;
    peer.expect(85, 11).await;
    let route = [short(exchange.as_bytes()), short(key)].concat();
    peer.method(1, 60, 40, &[&[0, 0], &route, &[0]]).await;
    let size = (body.len() as u64).to_be_bytes();
    let header = [&[0, 60, 0, 0], &size[..], properties].concat();
    peer.frame(2, 1, &header).await;
    peer.frame(3, 1, body).await;
    peer.expect(60, 80).await;
}

/// Waits for a message whose body is one frame, takes it, and gives its properties and body.
pub async fn take(url: &str, queue: &str) -> (Vec<u8>, Vec<u8>) {
    let (mut peer, name) = (Peer::open(url).await, short(queue.as_bytes()));
    let got = async || {
        peer.method(1, 60, 70, &[&[0, 0], &name, &[1]]).await;
        peer.payload().await.starts_with(&[0, 60, 0, 71])
    };
    eventually(&format!("a message in {queue}"), got).await;
    (peer.payload().await.split_off(12), peer.payload().await)
}

struct Peer(TcpStream);

impl Peer {
    /// Logs in, and opens channel 1.
    async fn open(url: &str) -> Self {
        let AMQPUri {
            authority, vhost, ..
        } = url.parse().unwrap();
        let socket = TcpStream::connect((authority.host, authority.port)).await;
        let (mut peer, user) = (Self(socket.unwrap()), authority.userinfo);
        peer.0.set_nodelay(true).unwrap();
        peer.0.write_all(b"AMQP\0\0\x09\x01").await.unwrap();
        peer.expect(10, 10).await;
        let login = long(format!("\0{}\0{}", user.username, user.password).as_bytes());
        let start = [long(b""), short(b"PLAIN"), login, short(b"en_US")];
        peer.method(0, 10, 11, &[&start.concat()]).await;
        let tune = peer.expect(10, 30).await;
        peer.method(0, 10, 31, &[&tune]).await;
        peer.method(0, 10, 40, &[&short(vhost.as_bytes()), &[0, 0]])
            .await;
        peer.expect(10, 41).await;
        peer.method(1, 20, 10, &[&[0]]).await;
        peer.expect(20, 11).await;
        peer
    }

    async fn frame(&mut self, kind: u8, channel: u8, payload: &[u8]) {
        self.0
            .write_all(&[&[kind, 0, channel], &long(payload)[..], &[0xce]].concat())
            .await
            .unwrap();
    }

    async fn method(&mut self, channel: u8, class: u8, method: u8, fields: &[&[u8]]) {
        self.frame(
            1,
            channel,
            &[&[0, class, 0, method], &fields.concat()[..]].concat(),
        )
        .await;
    }

    async fn payload(&mut self) -> Vec<u8> {
        self.0.read_exact(&mut [0; 3]).await.unwrap();
        let mut payload = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut payload).await.unwrap();
        self.0.read_u8().await.unwrap();
        payload
    }

    /// Reads a method frame, and gives its fields.
    async fn expect(&mut self, class: u8, method: u8) -> Vec<u8> {
        let mut payload = self.payload().await;
        assert_eq!(
            payload[..4],
            [0, class, 0, method],
            "{}",
            payload.escape_ascii()
        );
        payload.split_off(4)
    }
}
