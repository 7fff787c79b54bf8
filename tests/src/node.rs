//! A RabbitMQ node of a test's own, run by `.ci/rabbitmq`, to crash or configure at will.

use std::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/rabbitmq");

/// The node is stopped, and its data deleted, when this is dropped.
pub struct Node {
    port: u16,
    configuration: String,
}

impl Node {
    /// Starts an empty node on `port` and the two ports after it.
    pub async fn new(port: u16, configuration: &str) -> Self {
        let node = Self {
            port,
            configuration: configuration.into(),
        };
        node.script("stop", &[]).await;
        node.start().await;
        node
    }

    pub fn url(&self) -> String {
        format!("amqp://guest:guest@127.0.0.1:{}/%2f", self.port)
    }

    pub fn name(&self) -> String {
        format!("rmq{}@localhost", self.port)
    }

    pub async fn start(&self) {
        self.script("start", &[&self.configuration]).await;
    }

    /// `kill -9`, keeping the data.
    pub async fn kill(&self) {
        self.script("kill", &[]).await;
    }

    /// Runs `rabbitmqctl`, and gives its output.
    pub async fn ctl(&self, arguments: &[&str]) -> String {
        self.script("ctl", arguments).await
    }

    /// Sets a policy for the queues that match.
    pub async fn policy(&self, name: &str, pattern: &str, definition: &str) {
        self.ctl(&[
            "set_policy",
            "--apply-to",
            "queues",
            name,
            pattern,
            definition,
        ])
        .await;
    }

    pub async fn enable(&self, plugin: &str) {
        self.script("enable", &[plugin]).await;
    }

    pub async fn memory_alarm(&self, on: bool) {
        self.ctl(&[
            "set_vm_memory_high_watermark",
            if on { "0.0001" } else { "0.6" },
        ])
        .await;
    }

    async fn script(&self, action: &str, arguments: &[&str]) -> String {
        let mut command = tokio::process::Command::from(self.command(action));
        let output = command.args(arguments).output().await.unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success(),
            "rabbitmq {action} {arguments:?} failed: {errors}"
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new("bash");
        command.args([SCRIPT, action, &self.port.to_string()]);
        command
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.command("stop").status();
    }
}
