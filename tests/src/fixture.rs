//! The broker for one test: the RabbitMQ in `RMQ_TEST_URL`, or else a private `rmq-broker`.

use std::sync::Mutex;

use lapin::message::Delivery;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};
use rmq_broker::Broker;
use rmq_core::{App, RabbitTemplate};

use crate::{Proxy, Vhost, eventually, soon};

/// The queues that rmq may have derived from a test's, to delete afterwards.
const SUFFIXES: [&str; 12] = [
    "",
    ".quarantine",
    ".dead.dead",
    ".dead",
    ".wait.20ms",
    ".wait.50ms",
    ".wait.1s",
    ".wait.1s.high",
    ".wait.2s",
    ".wait.10s",
    ".wait.30s",
    ".wait.1m",
];

/// Gives a test names of its own, and a plain lapin connection to see the broker through.
pub struct Fixture {
    pub url: String,
    prefix: String,
    names: Mutex<Vec<String>>,
    connection: tokio::sync::Mutex<Connection>,
    broker: Option<Broker>,
    vhost: Option<Vhost>,
}

impl Fixture {
    pub async fn new() -> Self {
        match std::env::var("RMQ_TEST_URL") {
            Ok(url) => Self::at(&url).await,
            Err(_) => {
                let broker = Broker::start().await.unwrap();
                let mut fixture = Self::at(&broker.url()).await;
                fixture.broker = Some(broker);
                fixture
            }
        }
    }

    /// In a virtual host of its own, where no other test's service forwards its delayed messages.
    pub async fn isolated() -> Self {
        let Some(vhost) = Vhost::from_env() else {
            return Self::new().await;
        };
        let mut fixture = Self::at(&vhost.url).await;
        fixture.vhost = Some(vhost);
        fixture
    }

    pub async fn at(url: &str) -> Self {
        let (prefix, names) = (
            format!("t{:012x}", fastrand::u64(..1 << 48)),
            Mutex::default(),
        );
        Self {
            url: url.into(),
            prefix,
            names,
            connection: connect(url).await.into(),
            broker: None,
            vhost: None,
        }
    }

    /// A name for a queue or an exchange. In an attribute, it is `"${t}.name"`.
    pub fn name(&self, name: &str) -> String {
        let name = format!("{}.{name}", self.prefix);
        self.names.lock().unwrap().push(name.clone());
        name
    }

    pub fn app(&self) -> App {
        App::new().set("rmq.url", &self.url).set("t", &self.prefix)
    }

    /// An application that reaches the broker through a network that can fail.
    pub async fn proxied_app(&self) -> (App, Proxy) {
        let proxy = Proxy::to(&self.url).await;
        (self.app().set("rmq.url", proxy.url()), proxy)
    }

    pub async fn channel(&self) -> Channel {
        let mut connection = self.connection.lock().await;
        if let Ok(channel) = connection.create_channel().await {
            return channel;
        }
        // RabbitMQ 3.13 can end a connection that polls a queue while that is being created.
        *connection = connect(&self.url).await;
        connection.create_channel().await.unwrap()
    }

    pub async fn declare(&self, queue: &str, arguments: &[(&str, AMQPValue)]) {
        let mut table = FieldTable::default();
        for (name, value) in arguments {
            table.insert((*name).into(), value.clone());
        }
        let options = QueueDeclareOptions::durable();
        self.channel()
            .await
            .queue_declare(queue.into(), options, table)
            .await
            .unwrap();
    }

    /// Declares a quorum queue as another program, or release 0.1, would.
    pub async fn declare_quorum(&self, queue: &str, more: &[(&str, AMQPValue)]) {
        let quorum = ("x-queue-type", AMQPValue::LongString("quorum".into()));
        self.declare(queue, &[&[quorum], more].concat()).await;
    }

    /// Sends values through a template of its own.
    pub async fn fill<T: serde::Serialize>(
        &self,
        queue: &str,
        values: impl IntoIterator<Item = T, IntoIter: Send>,
    ) {
        let rabbit = RabbitTemplate::connect(&self.url).await.unwrap();
        rabbit.convert_and_send_all(queue, values).await.unwrap();
    }

    /// Declares a queue's quarantine as rmq would, and gives its name.
    pub async fn declare_quarantine(&self, queue: &str) -> String {
        let name = format!("{queue}.quarantine");
        let arguments = [
            ("x-delivery-limit", i32::MAX.into()),
            ("x-message-ttl", 86_400_000.into()),
        ];
        self.declare_quorum(&name, &arguments).await;
        name
    }

    /// Takes the first message and gives it back, as a process that dies does.
    pub async fn redeliver(&self, queue: &str) {
        let channel = self.channel().await;
        let got = channel.basic_get(queue.into(), Default::default()).await;
        assert!(got.unwrap().is_some());
        channel.close(200, "OK".into()).await.unwrap();
        let is_back = async || {
            self.inspect(queue)
                .await
                .is_some_and(|(ready, _)| ready > 0)
        };
        eventually("the message to be back", is_back).await;
    }

    pub async fn delete(&self, queue: &str) {
        self.channel()
            .await
            .queue_delete(queue.into(), Default::default())
            .await
            .unwrap();
    }

    /// The ready messages and the consumers of a queue, if it exists.
    pub async fn inspect(&self, queue: &str) -> Option<(u32, u32)> {
        let options = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let found = self
            .channel()
            .await
            .queue_declare(queue.into(), options, Default::default())
            .await;
        found
            .ok()
            .map(|queue| (queue.message_count(), queue.consumer_count()))
    }

    pub async fn until_ready(&self, queue: &str, count: u32) {
        let holds = async || {
            self.inspect(queue)
                .await
                .is_some_and(|(ready, _)| ready == count)
        };
        eventually(&format!("{count} messages in {queue}"), holds).await;
    }

    pub async fn until_consumers(&self, queue: &str, count: u32) {
        let has = async || {
            self.inspect(queue)
                .await
                .is_some_and(|(_, consumers)| consumers == count)
        };
        eventually(&format!("{count} consumers on {queue}"), has).await;
    }

    /// Publishes to a queue as another program would, and waits for the confirm.
    pub async fn publish(&self, queue: &str, body: &[u8], properties: BasicProperties) {
        let channel = self.channel().await;
        channel.confirm_select(Default::default()).await.unwrap();
        let sent = channel.basic_publish(
            "".into(),
            queue.into(),
            Default::default(),
            body,
            properties,
        );
        assert!(sent.await.unwrap().await.unwrap().is_ack());
    }

    /// Waits for a queue and for a message in it, and takes the message.
    pub async fn take(&self, queue: &str) -> Delivery {
        let mut taken = None;
        let get = async || {
            let got = self
                .channel()
                .await
                .basic_get(queue.into(), BasicGetOptions { no_ack: true })
                .await;
            taken = got.ok().flatten();
            taken.is_some()
        };
        eventually(&format!("a message in {queue}"), get).await;
        taken.unwrap().delivery
    }

    pub async fn take_dead(&self, queue: &str) -> Delivery {
        self.take(&format!("{queue}.dead")).await
    }
}

async fn connect(url: &str) -> Connection {
    let connection = soon("a connection", Connection::connect(url, Default::default()));
    connection.await.unwrap()
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if self.broker.is_some() || self.vhost.is_some() {
            return;
        }
        let (url, names) = (
            self.url.clone(),
            std::mem::take(self.names.get_mut().unwrap()),
        );
        let tidy = async move {
            let connection = Connection::connect(&url, Default::default()).await?;
            let channel = connection.create_channel().await?;
            for name in names {
                for suffix in SUFFIXES {
                    channel
                        .queue_delete(format!("{name}{suffix}").into(), Default::default())
                        .await?;
                }
                channel
                    .exchange_delete(name.into(), Default::default())
                    .await?;
            }
            connection.close(200, "OK".into()).await
        };
        let runtime = || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
        };
        // Leftovers fail no test: the broker may be one that the test has just killed.
        let _ = std::thread::spawn(move || runtime().block_on(soon("the clean-up", tidy))).join();
    }
}

/// A header of a delivery, with text as it is and an integer in decimal.
pub fn header(delivery: &Delivery, name: &str) -> Option<String> {
    Some(
        match delivery.properties.headers().as_ref()?.inner().get(name)? {
            AMQPValue::LongString(text) => text.to_string(),
            AMQPValue::LongLongInt(number) => number.to_string(),
            other => format!("{other:?}"),
        },
    )
}
