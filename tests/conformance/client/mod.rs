//! A client that hides nothing: it sends any frames, and shows every method that comes back.

mod method;
mod shorthand;
mod value;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub use method::{Method, frame, header_frame, method};
pub use shorthand::{dead_letters_to, publish, queue, quorum_queue};
pub use value::{Value, table};

/// No test waits longer than this for anything.
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const FRAME_MAX: usize = 131_072;

#[derive(Clone)]
pub struct Login {
    /// Host and port.
    pub addr: String,
    pub user: String,
    pub password: String,
    pub vhost: String,
}

impl Login {
    pub fn start_ok(&self) -> Method {
        let capabilities = [
            "authentication_failure_close",
            "consumer_cancel_notify",
            "connection.blocked",
        ];
        method("connection.start-ok")
            .with(
                "properties",
                table([(
                    "capabilities",
                    table(capabilities.map(|name| (name, true.into()))),
                )]),
            )
            .with("mechanism", "PLAIN")
            .with("response", &format!("\0{}\0{}", self.user, self.password))
    }
}

pub fn tune_ok() -> Method {
    method("connection.tune-ok")
        .with("channel-max", 2047)
        .with("frame-max", FRAME_MAX as i64)
}

pub struct Client {
    stream: TcpStream,
    input: BytesMut,
    /// By channel: a method whose content is still arriving, and the size of its body.
    arriving: HashMap<u16, (Method, usize)>,
    /// What was read while waiting for something else.
    pub unread: VecDeque<(u16, Method)>,
    pub heartbeats: usize,
    pub largest_frame: usize,
}

impl Client {
    /// Opens the socket and says nothing.
    pub async fn dial(login: &Login) -> Self {
        let stream = TcpStream::connect(&login.addr)
            .await
            .expect("the broker accepts connections");
        stream.set_nodelay(true).unwrap();
        Self {
            stream,
            input: BytesMut::new(),
            arriving: HashMap::new(),
            unread: VecDeque::new(),
            heartbeats: 0,
            largest_frame: 0,
        }
    }

    /// Goes as far as `connection.start`, and gives that too.
    pub async fn greet(login: &Login) -> (Self, Method) {
        let mut client = Self::dial(login).await;
        client.write(b"AMQP\x00\x00\x09\x01").await;
        let start = client.expect(0, "connection.start").await;
        (client, start)
    }

    /// Logs in without heartbeats, and opens channel 1.
    pub async fn connect(login: &Login) -> Self {
        Self::connect_tuned(login, tune_ok()).await
    }

    pub async fn connect_tuned(login: &Login, tune_ok: Method) -> Self {
        let (mut client, _) = Self::greet(login).await;
        client.send(0, &login.start_ok()).await;
        client.expect(0, "connection.tune").await;
        client.send(0, &tune_ok).await;
        client
            .call_on(0, method("connection.open").with("vhost", &login.vhost))
            .await;
        client.call(method("channel.open")).await;
        client
    }

    /// A broker that has hung up shows when the test next reads.
    pub async fn write(&mut self, bytes: &[u8]) {
        let written = tokio::time::timeout(PATIENCE, self.stream.write_all(bytes)).await;
        written.expect("the broker reads or hangs up").ok();
    }

    pub async fn send(&mut self, channel: u16, method: &Method) {
        self.write(&method.frames(channel, FRAME_MAX)).await;
    }

    /// Sends a method on channel 1, and gives its `-ok`.
    pub async fn call(&mut self, method: Method) -> Method {
        self.call_on(1, method).await
    }

    pub async fn call_on(&mut self, channel: u16, method: Method) -> Method {
        self.send(channel, &method).await;
        let ok = format!("{}-ok", method.name);
        let is_answer =
            |m: &Method| m.name == ok || m.name.ends_with(".close") || m.name == "basic.get-empty";
        let answer = self.find(channel, is_answer).await;
        match answer {
            Some(answer) if !answer.name.ends_with(".close") => answer,
            other => panic!("{method:?} gave {other:?}"),
        }
    }

    /// The next method on a channel, which must have this name.
    pub async fn expect(&mut self, channel: u16, name: &str) -> Method {
        match self.find(channel, |_| true).await {
            Some(method) if method.name == name => method,
            other => panic!("expected {name}, got {other:?}"),
        }
    }

    /// The first method on a channel that is `wanted`, or the close of the connection; `None` if
    /// the broker hangs up first.
    pub async fn find(&mut self, channel: u16, wanted: impl Fn(&Method) -> bool) -> Option<Method> {
        let fits =
            |(on, m): &(u16, Method)| *on == channel && wanted(m) || m.name == "connection.close";
        let search = async {
            let mut position = self.unread.iter().position(fits);
            while position.is_none() && self.read().await {
                position = self
                    .unread
                    .back()
                    .is_some_and(fits)
                    .then(|| self.unread.len() - 1);
            }
            self.unread.remove(position?).map(|(_, method)| method)
        };
        let found = tokio::time::timeout(PATIENCE, search).await;
        found
            .unwrap_or_else(|_| panic!("no answer on channel {channel}; unread: {:?}", self.unread))
    }

    /// Adds one method to `unread`, or says that the broker has hung up. Safe to cancel.
    pub async fn read(&mut self) -> bool {
        let before = self.unread.len();
        while self.unread.len() == before {
            if !self.read_frame().await {
                return false;
            }
        }
        true
    }

    pub async fn await_heartbeat(&mut self) {
        let before = self.heartbeats;
        while self.heartbeats == before {
            let is_open = tokio::time::timeout(PATIENCE, self.read_frame()).await;
            assert_eq!(is_open, Ok(true), "a heartbeat comes");
        }
    }

    async fn read_frame(&mut self) -> bool {
        loop {
            if let Some((kind, channel, payload)) = self.take_frame() {
                let method = self.assemble(kind, channel, &payload);
                self.unread.extend(method.map(|method| (channel, method)));
                return true;
            }
            self.input.reserve(FRAME_MAX);
            if !matches!(self.stream.read_buf(&mut self.input).await, Ok(1..)) {
                return false;
            }
        }
    }

    /// All the bytes that come until the broker hangs up.
    pub async fn read_to_end(&mut self) -> Vec<u8> {
        let reading = async { while let Ok(1..) = self.stream.read_buf(&mut self.input).await {} };
        tokio::time::timeout(PATIENCE, reading)
            .await
            .expect("the broker hangs up");
        self.input.split().into()
    }

    fn take_frame(&mut self) -> Option<(u8, u16, BytesMut)> {
        let mut head = self.input.get(..7)?;
        let (kind, channel, size) = (head.get_u8(), head.get_u16(), head.get_u32() as usize);
        assert_eq!(*self.input.get(7 + size)?, 0xCE, "frame end");
        self.largest_frame = self.largest_frame.max(size + 8);
        self.input.advance(7);
        let payload = self.input.split_to(size);
        self.input.advance(1);
        Some((kind, channel, payload))
    }

    fn assemble(&mut self, kind: u8, channel: u16, payload: &[u8]) -> Option<Method> {
        if kind == 8 {
            self.heartbeats += 1;
            return None;
        }
        let (method, size) = match (kind, self.arriving.remove(&channel)) {
            (1, None) => {
                let method = Method::read(payload);
                let size = if method.has_content() { usize::MAX } else { 0 };
                (method, size)
            }
            (2, Some((mut method, usize::MAX))) => {
                let size = method.read_header(payload);
                (method, size)
            }
            (3, Some((mut method, size))) => {
                method.body.extend_from_slice(payload);
                (method, size)
            }
            (_, arriving) => panic!("a frame of type {kind} came after {arriving:?}"),
        };
        if method.body.len() == size {
            return Some(method);
        }
        self.arriving.insert(channel, (method, size));
        None
    }
}
