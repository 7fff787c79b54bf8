//! The connections and channels on which a scenario is played, the same on either broker. It
//! answers closes and opens anew, so that every seat always has a channel.

use std::collections::BTreeMap;
use std::time::Duration;

use super::aliases::Aliases;
use crate::client::{Client, Login, Method, method};

/// Each seat's connection and channel. The first two share a connection.
pub const SEATS: [(usize, u16); 4] = [(0, 1), (0, 2), (1, 1), (2, 1)];
pub const CONNECTIONS: usize = 3;
/// The channel on which each connection looks at queues.
const PROBE: u16 = 9;

#[derive(Debug, Clone)]
pub enum Act {
    Send(Method),
    CloseChannel,
    CloseConnection,
    DropSocket,
}

/// What came back: by connection, by channel, and by whether it concerns consumers. Only within
/// such a lane does RabbitMQ keep an order.
pub type Lanes = BTreeMap<(usize, u16, bool), Vec<Method>>;

/// One act, and all that followed from it.
pub struct Step {
    /// Its place in the scenario.
    pub operation: usize,
    pub seat: usize,
    pub act: Act,
    pub seen: Lanes,
    pub probes: Vec<Probe>,
}

/// How a queue looked afterwards, from a connection that may look.
pub struct Probe {
    pub connection: usize,
    pub queue: String,
    pub answer: Method,
}

impl Step {
    pub fn saw(&self, name: &str) -> bool {
        self.seen
            .values()
            .flatten()
            .any(|method| method.name == name)
    }

    pub fn ends_connection(&self) -> bool {
        matches!(self.act, Act::CloseConnection | Act::DropSocket) || self.saw("connection.close")
    }

    pub fn ends_channel(&self) -> bool {
        self.ends_connection() || self.saw("channel.close") || self.saw("channel.close-ok")
    }
}

pub struct Stage {
    login: Login,
    clients: Vec<Client>,
    aliases: Aliases,
    seen: Lanes,
}

impl Stage {
    pub async fn open(login: &Login) -> Self {
        let mut stage = Self {
            login: login.clone(),
            clients: Vec::new(),
            aliases: Aliases::default(),
            seen: Lanes::new(),
        };
        for connection in 0..CONNECTIONS {
            let client = stage.connect(connection).await;
            stage.clients.push(client);
        }
        stage
    }

    async fn connect(&self, connection: usize) -> Client {
        let mut client = Client::connect(&self.login).await;
        let others = SEATS
            .iter()
            .filter(|seat| seat.0 == connection && seat.1 != 1);
        for channel in others.map(|seat| seat.1).chain([PROBE]) {
            client.call_on(channel, method("channel.open")).await;
        }
        client
    }

    /// Returns once the seat's channel has handled the act; its queues may not have yet.
    pub async fn perform(&mut self, seat: usize, act: &Act) {
        let (connection, channel) = SEATS[seat];
        let client = &mut self.clients[connection];
        let no_op = method("channel.flow").set("active");
        let last = match act {
            // Nothing may follow a commit before its answer.
            Act::Send(commit) if commit.name == "tx.commit" => commit.clone(),
            Act::Send(first) => {
                client.send(channel, &self.aliases.reveal(first)).await;
                no_op
            }
            Act::CloseChannel => method("channel.close"),
            Act::CloseConnection => {
                client.call_on(0, method("connection.close")).await;
                return self.reconnect(connection).await;
            }
            Act::DropSocket => return self.reconnect(connection).await,
        };
        client.send(channel, &last).await;
        let ok = format!("{}-ok", last.name);
        let answer = client
            .find(channel, |m| m.name == ok || m.name == "channel.close")
            .await;
        let answer = answer.unwrap_or_else(|| method("connection.close").with("text", "hung up"));
        let name = answer.name;
        if name != "channel.flow-ok" {
            client.unread.push_back((channel, answer));
        }
        if name == "connection.close" {
            client.send(0, &method("connection.close-ok")).await;
            return self.reconnect(connection).await;
        }
        if name == "channel.close" {
            client.send(channel, &method("channel.close-ok")).await;
        }
        if name.starts_with("channel.close") {
            client.send(channel, &method("channel.open")).await;
            client.find(channel, |m| m.name == "channel.open-ok").await;
        }
    }

    async fn reconnect(&mut self, connection: usize) {
        self.gather();
        drop(self.clients.remove(connection));
        let client = self.connect(connection).await;
        self.clients.insert(connection, client);
    }

    /// A passive declaration of the queue: its counts, or the error.
    pub async fn probe(&mut self, connection: usize, queue: &str) -> Method {
        let client = &mut self.clients[connection];
        let declare = method("queue.declare").with("queue", queue).set("passive");
        client.send(PROBE, &self.aliases.reveal(&declare)).await;
        let answer = client
            .find(PROBE, |_| true)
            .await
            .unwrap_or_else(|| method("connection.close"));
        if answer.name == "channel.close" {
            client.send(PROBE, &method("channel.close-ok")).await;
            client.call_on(PROBE, method("channel.open")).await;
        }
        self.aliases.hide(answer)
    }

    /// Reads all that each connection had been sent when this was called.
    pub async fn sync(&mut self) {
        for client in &mut self.clients {
            client
                .send(PROBE, &method("channel.flow").set("active"))
                .await;
            client.find(PROBE, |_| true).await;
        }
    }

    /// Reads until no lane is shorter than in `expected`, or until patience runs out.
    pub async fn catch_up(&mut self, expected: &Lanes, patience: Duration) {
        let reading = async {
            for (lane, methods) in expected {
                self.gather();
                while self.seen.get(lane).map_or(0, Vec::len) < methods.len()
                    && self.clients[lane.0].read().await
                {
                    self.gather();
                }
            }
        };
        tokio::time::timeout(patience, reading).await.ok();
    }

    /// What has come back since the last call.
    pub fn take_seen(&mut self) -> Lanes {
        self.gather();
        let mut seen = std::mem::take(&mut self.seen);
        for method in seen.values_mut().flatten() {
            *method = self.aliases.hide(method.clone());
        }
        seen
    }

    fn gather(&mut self) {
        for (connection, client) in self.clients.iter_mut().enumerate() {
            for (channel, method) in client.unread.drain(..) {
                let consuming = method.values.contains_key("consumer");
                self.seen
                    .entry((connection, channel, consuming))
                    .or_default()
                    .push(method);
            }
        }
    }

    /// Closes the connections, and deletes what the scenario may have left.
    pub async fn clear(self, queues: &[String], exchanges: &[String]) {
        for mut client in self.clients {
            client.send(0, &method("connection.close")).await;
            client.find(0, |m| m.name == "connection.close-ok").await;
        }
        let mut client = Client::connect(&self.login).await;
        let queues = queues
            .iter()
            .map(|name| method("queue.delete").with("queue", name));
        let exchanges = exchanges
            .iter()
            .map(|name| method("exchange.delete").with("exchange", name));
        for delete in queues
            .chain(exchanges)
            .map(|delete| self.aliases.reveal(&delete))
        {
            // An exclusive queue is locked until the moment at which it is gone.
            loop {
                client.send(1, &delete).await;
                let answer = client
                    .find(1, |_| true)
                    .await
                    .expect("an answer to a delete");
                if answer.name != "channel.close" {
                    break;
                }
                assert_eq!(answer["code"], 405.into(), "{answer:?}");
                client.send(1, &method("channel.close-ok")).await;
                client.call(method("channel.open")).await;
            }
        }
        client.call_on(0, method("connection.close")).await;
    }
}
