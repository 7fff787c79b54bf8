//! A producer, a consumer and RabbitMQ, and the things that can happen to them.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use rmq_tests::{Fixture, Mode, Node, Process, Proxy};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::ledger::{Ledger, QUEUE};
use crate::runs::LONGEST_STALL;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillConsumer,
    KillProducer,
    /// In a cluster, the node that leads the work queue or a wait queue.
    KillBroker,
    Cut,
    BlackHole,
    MemoryAlarm,
    /// The consumer is killed 25 times, each within 200 ms of its launch.
    CrashLoop,
    /// A message that aborts the consumer.
    Killer,
    Pauses,
    /// A node that leads a queue runs on, but cannot reach the other nodes.
    Partition,
}

pub struct System {
    pub nodes: Vec<Node>,
    proxies: Vec<Proxy>,
    pub confirmed: Ledger,
    pub handled: Ledger,
    consumer: Option<Process>,
    producer: Option<Process>,
    consumer_settings: Vec<(&'static str, String)>,
    /// How many producers there have been; each numbers its messages apart from the others.
    producers: u64,
    rate: u64,
    pub killers: u64,
    _files: TempDir,
}

impl System {
    pub async fn start(ports: &[u16], rate: u64, lose: Option<u64>) -> Self {
        let mut configuration = String::new();
        if ports.len() > 1 {
            configuration += "cluster_formation.peer_discovery_backend = classic_config\n";
            for port in ports {
                configuration += &format!(
                    "cluster_formation.classic_config.nodes.{port} = rmq{port}@localhost\n"
                );
            }
        }
        let nodes = join_all(ports.iter().map(|port| Node::new(*port, &configuration))).await;
        if ports.len() > 1 {
            nodes[0]
                .ctl(&["await_online_nodes", &ports.len().to_string()])
                .await;
        }
        let proxies = join_all(nodes.iter().map(async |node| Proxy::to(&node.url()).await)).await;
        let files = tempfile::tempdir().unwrap();
        let [confirmed, handled] =
            ["confirmed", "handled"].map(|name| Ledger(files.path().join(name)));
        let queue_type = if ports.len() > 1 { "quorum" } else { "" };
        let mut consumer_settings = vec![
            ("RUN_FAILURES", "true".into()),
            ("RUN_TYPE", queue_type.into()),
        ];
        consumer_settings.extend(lose.map(|id| ("RUN_LOSE", id.to_string())));
        let (consumer, producer, producers) = (None, None, 0);
        let mut system = Self {
            nodes,
            proxies,
            confirmed,
            handled,
            consumer,
            producer,
            consumer_settings,
            producers,
            rate,
            killers: 0,
            _files: files,
        };
        system.start_consumer().line("started").await;
        system.start_producer();
        system
    }

    fn spawn(&self, ledger: &Ledger, role: &str, own: &[(&'static str, String)]) -> Process {
        let urls: Vec<&str> = self.proxies.iter().map(Proxy::url).collect();
        let mut settings = vec![("RMQ_HEARTBEAT", "2s"), ("RMQ_CONNECT_TIMEOUT", "3s")];
        settings.extend(own.iter().map(|(name, value)| (*name, value.as_str())));
        ledger.spawn(role, &urls.join(","), &settings)
    }

    fn start_consumer(&mut self) -> &Process {
        let consumer = self.spawn(&self.handled, "pausable", &self.consumer_settings);
        self.consumer.insert(consumer)
    }

    fn start_producer(&mut self) {
        const EACH: u64 = 10_000_000;
        let settings = [
            ("RUN_FIRST", self.producers * EACH),
            ("RUN_COUNT", EACH),
            ("RUN_RATE", self.rate),
        ];
        self.producer = Some(self.spawn(
            &self.confirmed,
            "produce",
            &settings.map(|(name, n)| (name, n.to_string())),
        ));
        self.producers += 1;
    }

    pub async fn stop_producer(&mut self) {
        kill(self.producer.take()).await;
    }

    /// The logs of both processes, and the queues as the broker has them.
    pub async fn describe(&self) -> String {
        let logs = [&self.consumer, &self.producer].into_iter().flatten();
        let mut lines = Vec::from_iter(logs.flat_map(|process| process.lines.now()));
        let list = [
            "list_queues",
            "name",
            "messages_ready",
            "messages_unacknowledged",
            "consumers",
        ];
        lines.push(self.nodes[0].ctl(&list).await);
        lines.join("\n")
    }

    /// Lets the fault happen, and ends it.
    pub async fn suffer(&mut self, fault: Fault, random: &mut fastrand::Rng) {
        let lasting = tokio::time::sleep(Duration::from_millis(random.u64(500..6000)));
        match fault {
            Fault::KillConsumer => {
                kill(self.consumer.take()).await;
                self.start_consumer();
            }
            Fault::CrashLoop => {
                for _ in 0..25 {
                    kill(self.consumer.take()).await;
                    self.start_consumer();
                    tokio::time::sleep(Duration::from_millis(random.u64(20..200))).await;
                }
            }
            Fault::Killer => {
                self.killers += 1;
                let killer =
                    json!({ "id": u64::MAX - self.killers, "padding": "", "lethal": true });
                let fx = Fixture::at(&self.nodes[0].url()).await;
                fx.fill(QUEUE, [&killer]).await;
                let (pause, since) = (Duration::from_secs(8), Instant::now());
                while !has_parked(&fx, &killer).await {
                    let is_late = since.elapsed() > 2 * LONGEST_STALL;
                    assert!(
                        !is_late,
                        "{killer} is not parked:\n{}",
                        self.describe().await
                    );
                    while (timeout(pause, self.consumer.as_mut().unwrap().outlive()).await).is_ok()
                    {
                        self.start_consumer();
                    }
                }
            }
            Fault::Pauses => {
                let consumer = self.consumer.as_ref().unwrap();
                consumer.line("awaiting signals").await;
                consumer.signal("USR1").await;
            }
            Fault::KillProducer => {
                self.stop_producer().await;
                self.start_producer();
            }
            Fault::KillBroker => {
                let node = self.leader(random.bool()).await;
                node.kill().await;
                node.start().await;
            }
            Fault::Partition => {
                let node = self.leader(random.bool()).await;
                let others = "[N || N <- rabbit_nodes:list_members(), N /= node()]";
                let each = |work: &str| format!("[begin {work} end || Other <- {others}].");
                let part = "erlang:set_cookie(Other, wrong), erlang:disconnect_node(Other)";
                node.ctl(&["eval", &each(part)]).await;
                lasting.await;
                let heal = "erlang:set_cookie(Other, erlang:get_cookie()), net_adm:ping(Other)";
                node.ctl(&["eval", &each(heal)]).await;
            }
            Fault::Cut => self.proxies.iter().for_each(Proxy::cut),
            Fault::BlackHole => {
                self.proxies
                    .iter()
                    .for_each(|proxy| proxy.set(Mode::BlackHole));
                lasting.await;
                self.proxies.iter().for_each(|proxy| proxy.set(Mode::Pass));
            }
            Fault::MemoryAlarm => {
                let node = &self.nodes[random.usize(..self.nodes.len())];
                node.memory_alarm(true).await;
                lasting.await;
                node.memory_alarm(false).await;
            }
        }
    }

    async fn leader(&self, of_wait_queue: bool) -> &Node {
        if let [only] = &self.nodes[..] {
            return only;
        }
        let queue = format!(
            "{QUEUE}{}\t",
            if of_wait_queue { ".wait.300ms" } else { "" }
        );
        let leaders = self.nodes[0].ctl(&["list_queues", "name", "leader"]).await;
        let leads = |node: &&Node| {
            leaders
                .lines()
                .any(|line| line.starts_with(&queue) && line.contains(&node.name()))
        };
        self.nodes
            .iter()
            .find(leads)
            .unwrap_or_else(|| panic!("no leader in {leaders}"))
    }
}

/// Looks through the dead letters, and leaves them there.
async fn has_parked(fx: &Fixture, wanted: &Value) -> bool {
    let (channel, dead) = (fx.channel().await, format!("{QUEUE}.dead"));
    // With no prefetch stated, a quorum queue stops at 2,000.
    (channel.basic_qos(u16::MAX, Default::default()).await).unwrap();
    let letters = channel.basic_consume(
        dead.into(),
        "".into(),
        Default::default(),
        Default::default(),
    );
    let mut letters = letters.await.unwrap();
    while let Ok(letter) = timeout(Duration::from_millis(500), letters.next()).await {
        if serde_json::from_slice::<Value>(&letter.unwrap().unwrap().data).unwrap() == *wanted {
            return true;
        }
    }
    false
}

pub async fn kill(process: Option<Process>) {
    let mut process = process.expect("it is running");
    process.signal("KILL").await;
    process.exit().await;
}
