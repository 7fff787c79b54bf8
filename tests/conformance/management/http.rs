//! A plain HTTP client, which sends exactly the headers that a test gives it.

use rmq_broker::{Broker, Builder};
use rmq_tests::soon;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::client::Login;
use crate::target::login_to;

#[derive(Clone)]
pub struct Api {
    /// Host and port.
    pub addr: String,
    pub login: Login,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    head: String,
    pub text: String,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers
            .find(|header| header.0.eq_ignore_ascii_case(name))
            .map(|header| header.1)
    }

    /// Null if there is no body.
    pub fn json(&self) -> Value {
        match self.text.as_str() {
            "" => Value::Null,
            text => serde_json::from_str(text).unwrap(),
        }
    }
}

pub async fn serve(builder: Builder, vhost: &str) -> (Broker, Api) {
    let mut broker = builder.vhost(vhost).start().await.unwrap();
    let addr = broker.serve_management(([127, 0, 0, 1], 0).into()).await;
    let api = Api {
        addr: addr.unwrap().to_string(),
        login: login_to(&broker, vhost),
    };
    (broker, api)
}

pub fn escape(segment: &str) -> String {
    segment.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

impl Api {
    pub fn as_user(&self, user: &str, password: &str) -> Self {
        let mut api = self.clone();
        (api.login.user, api.login.password) = (user.to_owned(), password.to_owned());
        api
    }

    /// `request` is a method and a path below `/api`, in which `$` stands for the virtual host.
    pub async fn call(&self, request: &str, body: impl ToString) -> Response {
        self.call_with(request, &[], body).await
    }

    /// The headers replace the usual ones, and an empty one is left out.
    pub async fn call_with(
        &self,
        request: &str,
        headers: &[(&str, &str)],
        body: impl ToString,
    ) -> Response {
        let request = request
            .replacen(' ', " /api/", 1)
            .replace('$', &escape(&self.login.vhost));
        self.send(&request, headers, &body.to_string()).await
    }

    /// The JSON of a call that has to succeed.
    pub async fn ok(&self, request: &str, body: impl ToString) -> Value {
        let response = self.call(request, body).await;
        assert!(response.status < 300, "{request}: {response:?}");
        response.json()
    }

    pub async fn send(&self, request: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let Login { user, password, .. } = &self.login;
        let basic = rmq_tests::basic_auth(user, password);
        let usual = [
            ("host", &*self.addr),
            ("authorization", &basic),
            ("content-type", "application/json"),
        ];
        let all: std::collections::BTreeMap<_, _> = usual.iter().chain(headers).copied().collect();
        let lines = all.iter().filter(|(_, value)| !value.is_empty());
        let lines: String = lines
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        // In HTTP/1.0 an answer is never chunked, and ends with its connection.
        let message = format!(
            "{request} HTTP/1.0\r\n{lines}content-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut answer = String::new();
        let exchange = async {
            let mut stream = TcpStream::connect(&self.addr).await?;
            stream.write_all(message.as_bytes()).await?;
            stream.read_to_string(&mut answer).await
        };
        let outcome = soon(request, exchange).await;
        // A server that refuses without reading the body may reset the connection afterwards.
        let (head, text) = answer
            .split_once("\r\n\r\n")
            .unwrap_or_else(|| panic!("{request}: {outcome:?}"));
        Response {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            text: text.to_owned(),
        }
    }
}
