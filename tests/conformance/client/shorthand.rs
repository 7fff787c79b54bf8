//! The methods and exchanges of methods that most tests need, on channel 1.

use super::{Client, Method, Value, method};

pub fn queue(name: &str) -> Method {
    method("queue.declare").with("queue", name).set("durable")
}

pub fn quorum_queue(name: &str) -> Method {
    queue(name).argument("x-queue-type", "quorum")
}

pub fn dead_letters_to(declare: Method, target: &str) -> Method {
    declare
        .argument("x-dead-letter-exchange", "")
        .argument("x-dead-letter-routing-key", target)
}

/// Through the default exchange, unless another is set.
pub fn publish(key: &str, body: &str) -> Method {
    method("basic.publish").with("key", key).body(body)
}

impl Method {
    pub fn argument(mut self, name: &str, value: impl Into<Value>) -> Self {
        let Some(Value::Table(entries)) = self.values.get_mut("arguments") else {
            panic!("{} has no arguments", self.name)
        };
        entries.push((name.to_owned(), value.into()));
        self
    }

    /// Checks that it is a close with this code, and a text that starts so.
    #[track_caller]
    pub fn assert_closed(&self, code: i64, text: &str) {
        assert!(
            self["code"] == code.into() && self["text"].text().starts_with(text),
            "{self:?}"
        );
    }
}

impl Client {
    /// Connects, and turns confirms on.
    pub async fn confirming(login: &super::Login) -> Self {
        let mut client = Self::connect(login).await;
        client.call(method("confirm.select")).await;
        client
    }

    /// Publishes, and waits for the ack.
    pub async fn confirm(&mut self, publish: Method) {
        self.send(1, &publish).await;
        let answer = self.find(1, |m| m.name != "basic.deliver").await;
        assert_eq!(
            answer.as_ref().map(|m| m.name),
            Some("basic.ack"),
            "{answer:?}"
        );
    }

    pub async fn consume(&mut self, queue: &str) {
        self.call(method("basic.consume").with("queue", queue))
            .await;
    }

    pub async fn delivery(&mut self) -> Method {
        self.expect(1, "basic.deliver").await
    }

    pub async fn get(&mut self, queue: &str) -> Method {
        self.call(method("basic.get").with("queue", queue)).await
    }

    /// Empties a queue, and gives the bodies.
    pub async fn drain(&mut self, queue: &str) -> Vec<String> {
        let (get, mut bodies) = (
            method("basic.get").with("queue", queue).set("no-ack"),
            Vec::new(),
        );
        while let got @ Method {
            name: "basic.get-ok",
            ..
        } = self.call(get.clone()).await
        {
            bodies.push(String::from_utf8(got.body).unwrap());
        }
        bodies
    }

    /// Returns once the broker has handled all that was sent on the channel.
    pub async fn round_trip(&mut self) {
        self.call(method("channel.flow").set("active")).await;
    }
}
