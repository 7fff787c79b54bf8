//! The brokers that a test runs on. On RabbitMQ a test gets a virtual host of its own, so it
//! needs no unique names and leaves nothing behind.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use lapin::uri::AMQPUri;
use rmq_broker::{Broker, Builder};

use crate::client::{Login, PATIENCE};

/// Runs a test on our broker, and then on RabbitMQ if there is one.
pub async fn on_each_broker(test: impl AsyncFn(&Login)) {
    let (_broker, login) = ours(Broker::builder()).await;
    test(&login).await;
    if let Some(rabbitmq) = RabbitMq::from_env() {
        println!("passed on our broker; now on RabbitMQ");
        test(&rabbitmq.login).await;
    }
}

pub async fn ours(builder: Builder) -> (Broker, Login) {
    let broker = builder.start().await.unwrap();
    let login = login_to(&broker, "/");
    (broker, login)
}

pub async fn until(condition: impl Fn() -> bool) {
    let polling = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling)
        .await
        .expect("the condition comes to hold");
}

pub fn login_to(broker: &Broker, vhost: &str) -> Login {
    let (user, password) = ("guest".to_owned(), "guest".to_owned());
    Login {
        addr: broker.addr().to_string(),
        user,
        password,
        vhost: vhost.to_owned(),
    }
}

/// A new virtual host on the RabbitMQ in `RMQ_TEST_URL`, deleted when this is dropped. It is made
/// through the management API, on the port after the AMQP one.
pub struct RabbitMq {
    pub login: Login,
    pub management: String,
}

impl RabbitMq {
    pub fn from_env() -> Option<Self> {
        let url = std::env::var("RMQ_TEST_URL")
            .ok()
            .filter(|url| !url.is_empty())?;
        // The error would quote the URL, password and all.
        let Ok(AMQPUri { authority, .. }) = url.parse() else {
            panic!("RMQ_TEST_URL is no AMQP URL")
        };
        let rabbitmq = Self {
            management: format!("{}:{}", authority.host, authority.port + 1),
            login: Login {
                addr: format!("{}:{}", authority.host, authority.port),
                user: authority.userinfo.username,
                password: authority.userinfo.password,
                vhost: format!("conformance-{:08x}", fastrand::u32(..)),
            },
        };
        let answer = rabbitmq
            .manage_vhost("PUT")
            .expect("the management API is on the next port");
        assert!(
            answer.starts_with("HTTP/1.1 20"),
            "cannot create a virtual host: {answer}"
        );
        Some(rabbitmq)
    }

    fn manage_vhost(&self, verb: &str) -> std::io::Result<String> {
        let Login {
            user,
            password,
            vhost,
            ..
        } = &self.login;
        let mut stream = TcpStream::connect(&self.management)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let request = format!(
            "{verb} /api/vhosts/{vhost} HTTP/1.1\r\nHost: {}\r\nAuthorization: Basic {}\r\n\
             Content-Type: application/json\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
            self.management,
            base64(format!("{user}:{password}").as_bytes()),
        );
        stream.write_all(request.as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).map(|_| answer)
    }
}

impl Drop for RabbitMq {
    fn drop(&mut self) {
        self.manage_vhost("DELETE").ok();
    }
}

pub fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let quad = |chunk: &[u8]| {
        let bits = (0..3).fold(0, |bits, i| {
            bits << 8 | usize::from(*chunk.get(i).unwrap_or(&0))
        });
        [0, 1, 2, 3].map(|i| {
            if i > chunk.len() {
                '='
            } else {
                DIGITS[bits >> (18 - 6 * i) & 63].into()
            }
        })
    };
    bytes.chunks(3).flat_map(quad).collect()
}
