//! Sends each request to our broker and to RabbitMQ, if there is one, and compares the answers:
//! every field that we serve has to be there too, with the same value.

use std::time::{Duration, Instant};

use rmq_broker::Broker;
use serde_json::Value;

use super::http::{Api, serve};
use crate::client::PATIENCE;
use crate::target::RabbitMq;

/// Fields that tell where and when. Only their types are compared.
const CIRCUMSTANCES: [&str; 4] = ["node", "port", "peer_port", "connected_at"];

pub struct Pair {
    pub ours: Api,
    pub theirs: Option<Api>,
    _brokers: (Broker, Option<RabbitMq>),
}

impl Pair {
    /// Both have an empty virtual host of the same name.
    pub async fn start() -> Self {
        let rabbitmq = RabbitMq::from_env();
        let theirs = rabbitmq.as_ref().map(|rabbitmq| Api {
            addr: rabbitmq.management.clone(),
            login: rabbitmq.login.clone(),
        });
        let vhost = theirs.as_ref().map_or("alone", |api| &api.login.vhost);
        let (broker, ours) = serve(Broker::builder(), vhost).await;
        Self {
            ours,
            theirs,
            _brokers: (broker, rabbitmq),
        }
    }

    pub fn each(&self) -> impl Iterator<Item = &Api> {
        [&self.ours].into_iter().chain(&self.theirs)
    }

    pub fn rabbitmq(&self) -> &Api {
        self.theirs.as_ref().expect("RMQ_TEST_URL names a RabbitMQ")
    }

    /// Gives our answer.
    pub async fn same(&self, request: &str, body: impl ToString, status: u16) -> Value {
        self.compare([request; 2], &body.to_string(), status, |json| json)
            .await
    }

    /// `requests` are for our broker and for RabbitMQ. `view` picks what is compared.
    pub async fn compare(
        &self,
        requests: [&str; 2],
        body: &str,
        status: u16,
        view: impl Fn(Value) -> Value,
    ) -> Value {
        let [request, their_request] = requests;
        let ours = self.ours.call(request, body).await;
        assert_eq!(ours.status, status, "{request} {body}: {ours:?}");
        let deadline = Instant::now() + PATIENCE;
        while let Some(api) = &self.theirs {
            let theirs = api.call(their_request, body).await;
            let problem = match theirs.status == status {
                true => difference("", &view(ours.json()), &view(theirs.json())),
                false => Some(format!("RabbitMQ answers {theirs:?}")),
            };
            let Some(problem) = problem else { break };
            // RabbitMQ's statistics lag by some seconds.
            assert!(
                request.starts_with("GET") && Instant::now() < deadline,
                "{request} {body}: {problem}"
            );
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        ours.json()
    }

    /// For what depends on more than this virtual host: compares fields and their types.
    pub async fn same_shape(&self, request: &str) -> Value {
        self.compare([request; 2], "", 200, shape).await
    }

    /// For errors that we word more helpfully. Gives our reason.
    pub async fn same_error(&self, request: &str, body: impl ToString, status: u16) -> String {
        let error = |json: Value| json["error"].clone();
        self.compare([request; 2], &body.to_string(), status, error)
            .await["reason"]
            .to_string()
    }
}

fn shape(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(name, _)| name != "rmq_broker_version")
            .map(|(name, value)| (name, shape(value)))
            .collect(),
        Value::Array(items) => items
            .into_iter()
            .take(1)
            .filter(Value::is_object)
            .map(shape)
            .collect(),
        Value::String(_) => "text".into(),
        Value::Number(_) => "number".into(),
        Value::Bool(_) => "flag".into(),
        Value::Null => Value::Null,
    }
}

fn difference(path: &str, ours: &Value, theirs: &Value) -> Option<String> {
    let is_connection_name =
        |value: &Value| value.as_str().is_some_and(|text| text.contains(" -> "));
    // What users put in these is compared whole.
    let is_data = ["arguments", "properties"]
        .iter()
        .any(|field| path.ends_with(field));
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) if !is_data => {
            ours.iter().find_map(|(name, ours)| match theirs.get(name) {
                None => Some(format!("RabbitMQ has no {path}/{name}")),
                Some(theirs)
                    if CIRCUMSTANCES.contains(&name.as_str())
                        && shape(ours.clone()) == shape(theirs.clone()) =>
                {
                    None
                }
                Some(theirs) => difference(&format!("{path}/{name}"), ours, theirs),
            })
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            let mut pairs = a.iter().zip(b).enumerate();
            pairs.find_map(|(index, (a, b))| difference(&format!("{path}/{index}"), a, b))
        }
        _ if ours == theirs || is_connection_name(ours) && is_connection_name(theirs) => None,
        _ => Some(format!("{path} is {ours} here and {theirs} on RabbitMQ")),
    }
}

/// The items of a list that spans virtual hosts which belong to this one, in a fixed order.
pub fn within(vhost: &str) -> impl Fn(Value) -> Value {
    move |list| {
        let items = list.as_array().into_iter().flatten();
        let belongs = |item: &&Value| {
            item["vhost"] == vhost || item["queue"]["vhost"] == vhost || item["name"] == vhost
        };
        let mut items: Vec<_> = items.filter(belongs).cloned().collect();
        items.sort_by_key(|item| {
            ["name", "source", "destination", "routing_key"].map(|field| item[field].to_string())
        });
        items.into()
    }
}
