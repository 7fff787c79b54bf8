//! Runs `Wire.java`, and tells it what to send.

use std::sync::atomic::{AtomicUsize, Ordering};

use rmq_tests::{Fixture, Process};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::Mutex;

pub(crate) struct Boot {
    process: Process,
    input: Mutex<ChildStdin>,
    answered: AtomicUsize,
}

impl Boot {
    pub(crate) async fn start(major: &str, fx: &Fixture) -> Self {
        let url: url::Url = fx.url.parse().unwrap();
        let (address, vhost) = (
            format!("{}:{}", url.host().unwrap(), url.port().unwrap()),
            url.path()[1..].to_lowercase().replace("%2f", "/"),
        );
        let prefix = fx.name("");
        let settings = [
            ("SPRING_RABBITMQ_ADDRESSES", &*address),
            ("SPRING_RABBITMQ_VIRTUALHOST", &vhost),
            ("SPRING_RABBITMQ_LISTENER_SIMPLE_PREFETCH", "1"),
            ("T", prefix.trim_end_matches('.')),
        ];
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/spring");
        let (process, input) = Process::with_input(script, &["run", major, "wire"], &settings);
        process.line("Started Judge").await;
        Self {
            process,
            input: input.into(),
            answered: 0.into(),
        }
    }

    /// Has it do one of the things in `Wire.obey`, and gives its answer.
    pub(crate) async fn obey(
        &self,
        action: &str,
        queue: &str,
        what: impl ToString,
        charset: &str,
    ) -> String {
        let line = format!("{action}\t{queue}\t{}\t{charset}\n", what.to_string());
        self.input
            .lock()
            .await
            .write_all(line.as_bytes())
            .await
            .unwrap();
        let number = self.answered.fetch_add(1, Ordering::Relaxed);
        let answer = |lines: &[String]| {
            lines
                .iter()
                .filter_map(|line| line.strip_prefix("answer\t"))
                .nth(number)
                .map(String::from)
        };
        answer(
            &self
                .process
                .lines
                .until(|lines| answer(lines).is_some())
                .await,
        )
        .unwrap()
    }

    pub(crate) async fn send(&self, action: &str, queue: &str, id: u32) {
        assert_eq!(self.obey(action, queue, id, "UTF-8").await, "done");
    }

    pub(crate) async fn sees(&self, what: &str) {
        self.process.line(&format!("saw {what}.")).await;
    }

    /// The ids of the orders that it has been given unchanged.
    pub(crate) fn orders(&self) -> Vec<u32> {
        let id = |line: &String| {
            line.strip_prefix("saw order ")?
                .split(' ')
                .next()?
                .parse()
                .ok()
        };
        self.process.lines.now().iter().filter_map(id).collect()
    }

    pub(crate) async fn logs(&self, text: &str) {
        self.process.line(text).await;
    }
}
