//! The brokers that a test runs on. On RabbitMQ a test gets a virtual host of its own, so it
//! needs no unique names and leaves nothing behind.

use std::time::Duration;

use lapin::uri::AMQPAuthority;
use rmq_broker::{Broker, Builder};
use rmq_tests::Vhost;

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

/// A virtual host of its own on the RabbitMQ in `RMQ_TEST_URL`.
pub struct RabbitMq {
    pub login: Login,
    pub management: String,
    _vhost: Vhost,
}

impl RabbitMq {
    pub fn from_env() -> Option<Self> {
        let vhost = Vhost::from_env()?;
        let AMQPAuthority {
            userinfo,
            host,
            port,
        } = vhost.authority.clone();
        Some(Self {
            management: vhost.management(),
            login: Login {
                addr: format!("{host}:{port}"),
                user: userinfo.username,
                password: userinfo.password,
                vhost: vhost.name.clone(),
            },
            _vhost: vhost,
        })
    }
}
