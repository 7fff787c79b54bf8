//! Parks letters, runs the command, and speaks HTTP.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rmq_core::{App, RunningApp};
use rmq_tests::{Fixture, eventually, soon};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

pub(crate) const COMMAND: &str = env!("CARGO_BIN_EXE_command");

/// How long a long queue is. The default is over the 2,000 that one consumer may hold.
pub(crate) fn length() -> u32 {
    std::env::var("RMQ_TEST_LETTERS").map_or(3000, |length| length.parse().unwrap())
}

/// A dead letter as rmq writes one.
pub(crate) struct Letter {
    pub(crate) id: String,
    pub(crate) error: String,
    pub(crate) reason: &'static str,
    pub(crate) at: DateTime<Utc>,
    pub(crate) body: Vec<u8>,
    pub(crate) extra: Option<String>,
}

/// Its id and its body are the number.
pub(crate) fn letter(number: u32, error: &str) -> Letter {
    Letter {
        id: number.to_string(),
        error: error.into(),
        reason: "exhausted",
        at: Utc::now(),
        body: number.to_string().into(),
        extra: None,
    }
}

/// Declares a work queue and its dead queue, and gives the name of the first.
pub(crate) async fn queue_with(f: &Fixture, letters: impl IntoIterator<Item = Letter>) -> String {
    let queue = f.name("q");
    let lasting = [
        ("x-queue-type", AMQPValue::LongString("quorum".into())),
        ("x-delivery-limit", AMQPValue::LongInt(i32::MAX)),
    ];
    f.declare(&queue, &[]).await;
    f.declare(&format!("{queue}.dead"), &lasting).await;
    park(f, &queue, letters).await;
    queue
}

pub(crate) async fn park(f: &Fixture, queue: &str, letters: impl IntoIterator<Item = Letter>) {
    let (channel, dead) = (f.channel().await, format!("{queue}.dead"));
    channel.confirm_select(Default::default()).await.unwrap();
    let publish = async |letter: Letter| {
        let mut headers = FieldTable::default();
        headers.insert("retry-count".into(), AMQPValue::LongLongInt(3));
        let texts = [
            ("x-exception-message", letter.error),
            ("x-rmq-reason", letter.reason.into()),
            ("x-rmq-failed-at", letter.at.to_rfc3339()),
            ("x-original-exchange", "x.shop".into()),
            ("x-original-routingKey", "order.created".into()),
        ];
        for (name, text) in texts.into_iter().chain(letter.extra.map(|x| ("extra", x))) {
            headers.insert(name.into(), AMQPValue::LongString(text.into()));
        }
        let properties = BasicProperties::default()
            .with_message_id(letter.id.into())
            .with_delivery_mode(2)
            .with_headers(headers);
        let (key, options) = (dead.as_str().into(), Default::default());
        let sent = channel.basic_publish("".into(), key, options, &letter.body, properties);
        assert!(sent.await.unwrap().await.unwrap().is_ack());
    };
    let mut letters = letters.into_iter().peekable();
    while letters.peek().is_some() {
        soon(
            "confirms",
            join_all(letters.by_ref().take(2000).map(&publish)),
        )
        .await;
    }
}

/// What a run of the command came to.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    /// Each line of its output, if it succeeded.
    #[track_caller]
    pub(crate) fn json(&self) -> Vec<Value> {
        assert_eq!(self.code, 0, "{}", self.err);
        let parse = |line| serde_json::from_str(line).unwrap();
        self.out.lines().map(parse).collect()
    }

    #[track_caller]
    pub(crate) fn failed(&self, code: i32, cause: &str) {
        assert!(self.code == code && self.err.contains(cause), "{self:?}");
    }
}

pub(crate) fn command(arguments: &[&str]) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(COMMAND);
    command.args(arguments).env_clear().kill_on_drop(true);
    (command.stdin(Stdio::piped()).stdout(Stdio::piped())).stderr(Stdio::piped());
    command
}

pub(crate) async fn run(command: &mut tokio::process::Command, input: &[u8]) -> Ran {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // The command may stop reading at a bad line.
    let feed = async move { drop(stdin.write_all(input).await) };
    let limit = Duration::from_secs(60) + Duration::from_millis(2) * length();
    let (_, output) = tokio::join!(feed, tokio::time::timeout(limit, child.wait_with_output()));
    let output = output.expect("the command did not end").unwrap();
    Ran {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

pub(crate) async fn rmq(f: &Fixture, arguments: &[&str]) -> Ran {
    run(command(arguments).args(["--url", &f.url]), b"").await
}

/// The ids, which are numbers, of the dead letters that these filters choose, in order.
pub(crate) async fn parked(f: &Fixture, queue: &str, filters: &[&str]) -> Vec<u32> {
    let ran = rmq(f, &[&["dead", "export", queue], filters].concat()).await;
    let id = |letter: &Value| letter["id"].as_str().unwrap().parse().unwrap();
    ran.json().iter().map(id).collect()
}

/// Starts the application with `rmq.http` on a free port of loopback.
pub(crate) async fn serve(app: App) -> (RunningApp, Site) {
    let app = app.set_default("rmq.http", 0).start().await.unwrap();
    let port = app.http_address().unwrap().port();
    (app, Site(SocketAddr::from(([127, 0, 0, 1], port))))
}

#[derive(Clone, Copy)]
pub(crate) struct Site(pub(crate) SocketAddr);

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Site {
    pub(crate) fn url(self, path: &str) -> String {
        format!("http://{}{path}", self.0)
    }

    /// A POST if there is a body.
    pub(crate) async fn ask(self, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let method = if body.is_empty() { "GET" } else { "POST" };
        let mut request = Request::builder().method(method).uri(self.url(path));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(Body::from(body.to_owned())).unwrap();
        let client = Client::builder(TokioExecutor::new()).build_http();
        let (head, body) = soon(path, client.request(request))
            .await
            .unwrap()
            .into_parts();
        let body = to_bytes(Body::new(body), usize::MAX).await.unwrap();
        Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            text: String::from_utf8(body.into()).unwrap(),
        }
    }

    pub(crate) async fn get(self, path: &str) -> Answer {
        self.ask(path, &[], "").await
    }

    pub(crate) async fn api(self, route: &str) -> Value {
        let answer = self.get(&format!("/console/api/{route}")).await;
        serde_json::from_str(&answer.text).unwrap_or_else(|_| panic!("{answer:?}"))
    }

    pub(crate) async fn post(self, route: &str, body: Value) -> u16 {
        let (path, json) = (format!("/console/api/{route}"), "application/json");
        let body = body.to_string();
        self.ask(&path, &[("content-type", json)], &body)
            .await
            .status
    }

    /// Starts a reading with `read` or an action with `act`, and gives its id.
    pub(crate) async fn begin(self, route: &str, body: &Value) -> String {
        let json = [("content-type", "application/json")];
        let answer = self
            .ask(&format!("/console/api/{route}"), &json, &body.to_string())
            .await;
        serde_json::from_str(&answer.text).unwrap_or_else(|_| panic!("{answer:?}"))
    }

    /// The same, and gives the task once it has ended.
    pub(crate) async fn finish(self, route: &str, body: Value) -> Value {
        let (id, queue) = (
            self.begin(route, &body).await,
            body["queue"].as_str().unwrap(),
        );
        let mut state = Value::Null;
        let has_ended = async || {
            state = self.api(&format!("task?queue={queue}&id={id}")).await;
            state["ended"].is_string()
        };
        eventually(&format!("the end of {route}"), has_ended).await;
        assert_eq!(state["error"], Value::Null);
        state
    }

    /// The first letters of a reading's largest group.
    pub(crate) async fn letters(self, queue: &str, reading: &Value) -> Value {
        let [id, group] =
            [&reading["id"], &reading["groups"][0]["group"]].map(|v| v.as_str().unwrap());
        self.api(&format!("letters?queue={queue}&id={id}&group={group}"))
            .await["letters"]
            .take()
    }
}
