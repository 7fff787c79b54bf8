//! A child process whose output a test can wait on. It is killed when dropped.

use std::process::{ExitStatus, Stdio};

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::task::JoinSet;

use crate::{Seen, soon};

pub struct Process {
    child: Child,
    readers: JoinSet<()>,
    /// Standard output and standard error.
    pub lines: Seen<String>,
}

impl Process {
    pub fn spawn(program: &str, arguments: &[&str], environment: &[(&str, &str)]) -> Self {
        Self::with_input(program, arguments, environment).0
    }

    pub fn with_input(
        program: &str,
        arguments: &[&str],
        environment: &[(&str, &str)],
    ) -> (Self, ChildStdin) {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .envs(environment.iter().copied())
            .kill_on_drop(true);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        let (mut readers, lines) = (JoinSet::new(), Seen::default());
        readers.spawn(collect(child.stdout.take().unwrap(), lines.clone()));
        readers.spawn(collect(child.stderr.take().unwrap(), lines.clone()));
        let input = child.stdin.take().unwrap();
        (
            Self {
                child,
                readers,
                lines,
            },
            input,
        )
    }

    pub fn id(&self) -> u32 {
        self.child.id().expect("the process has ended")
    }

    /// Waits for a line that contains `text`.
    pub async fn line(&self, text: &str) -> String {
        let lines = self
            .lines
            .until(|lines| lines.iter().any(|line| line.contains(text)))
            .await;
        lines.into_iter().find(|line| line.contains(text)).unwrap()
    }

    /// Sends a signal, by the name that `kill` knows it by.
    pub async fn signal(&self, name: &str) {
        let kill = Command::new("sh")
            .args(["-c", &format!("kill -{name} {}", self.id())])
            .status();
        assert!(kill.await.unwrap().success());
    }

    /// Waits for the process to end, and for all its output.
    pub async fn exit(&mut self) -> ExitStatus {
        soon("the process to exit", self.outlive()).await
    }

    /// The same for one that may rightly go on for ever.
    pub async fn outlive(&mut self) -> ExitStatus {
        let status = self.child.wait().await.unwrap();
        while self.readers.join_next().await.is_some() {}
        status
    }
}

async fn collect(output: impl AsyncRead + Unpin, lines: Seen<String>) {
    let mut output = BufReader::new(output).lines();
    while let Ok(Some(line)) = output.next_line().await {
        lines.push(line);
    }
}
