//! Checks what an application has sent against what it states that it sends.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::TestApp;
use crate::app::Blueprint;
use crate::client::{Outgoing, SendError};
use crate::contract::{Contract, Sends};
use crate::message::shape::{Shape, argument, short};
use crate::support::sync::lock;
use crate::support::text::Printable;
use crate::template::{Destination, SendInterceptor, SendNext};

/// The exchange, the key, and the Rust type unless it was a `Message`.
type Record = (String, String, Option<&'static str>);

/// With the number of the broker.
#[derive(Clone, Default)]
pub(super) struct Sent(Arc<Mutex<BTreeSet<(usize, Record)>>>);

struct Recorder(Sent, usize);

impl Sent {
    /// An application that states nothing is left to send exactly as it does in production.
    pub(super) fn watch(&self, blueprints: &mut [Blueprint]) {
        if blueprints
            .iter()
            .any(|each| !each.contract.sends.is_empty())
        {
            for (broker, blueprint) in blueprints.iter_mut().enumerate() {
                (blueprint.send_interceptors).push(Arc::new(Recorder(self.clone(), broker)));
            }
        }
    }
}

#[async_trait]
impl SendInterceptor for Recorder {
    async fn intercept(&self, send: Outgoing, next: SendNext<'_>) -> Result<(), SendError> {
        let (Self(Sent(all), broker), name) = (self, send.message.made_from);
        let record = (send.exchange.clone(), send.routing_key.clone(), name);
        lock(all).extend((!send.to_caller).then_some((*broker, record)));
        next.run(send).await
    }
}

impl TestApp {
    /// Settles, and panics if the application has sent a type to a destination that neither a
    /// [`sends!`](crate::sends) nor a listener's `send_to` states. What the test sends through
    /// [`rabbit`](Self::rabbit) does not count.
    ///
    /// Gives the statements that nothing has borne out yet.
    pub async fn check_sends(&self) -> Vec<String> {
        self.settle().await;
        let contracts = Vec::from_iter(self.rig.app().services.iter().map(|each| &*each.contract));
        let states_any = contracts.iter().any(|contract| !contract.sends.is_empty());
        assert!(
            states_any,
            "the application states no sends; register `sends!(Type, to = ..)`"
        );
        let (all, mut strays, mut unused) =
            (lock(&self.rig.sent.0).clone(), Vec::new(), Vec::new());
        for (broker, contract) in contracts.into_iter().enumerate() {
            let sent = || {
                all.iter()
                    .filter(|(its, _)| *its == broker)
                    .map(|(_, record)| record)
            };
            let about = |text| contract.config.settings().about_broker(text);
            for record @ (exchange, key, name) in sent() {
                if !statements(contract).any(|statement| covers(statement, record)) {
                    strays.push(about(describe(exchange, key, name.unwrap_or("Message"))));
                }
            }
            for Sends { to, payload, .. } in &contract.sends {
                if !sent().any(|record| covers((to, payload), record)) {
                    unused.push(about(describe(
                        &to.exchange,
                        &to.routing_key,
                        payload.name(),
                    )));
                }
            }
        }
        let strays = strays.join("\n  ");
        assert!(
            strays.is_empty(),
            "the application has sent what no `sends!` states:\n  {strays}"
        );
        unused
    }
}

fn statements(contract: &Contract) -> impl Iterator<Item = (&Destination, &Shape)> {
    let routes = contract.listeners.iter().flat_map(|plan| &plan.routes);
    let replies = routes.filter_map(|r| r.send_to.as_ref().zip(r.callable.reply.as_ref()));
    (contract
        .sends
        .iter()
        .map(|sends| (&sends.to, &sends.payload)))
    .chain(replies)
}

fn describe(exchange: &str, key: &str, name: &str) -> String {
    format!(
        "{} to {}",
        short(&owned(name)),
        Printable(&address(exchange, key))
    )
}

pub(super) fn address(exchange: &str, key: &str) -> String {
    match exchange {
        "" => key.into(),
        _ => format!("{exchange} [{key}]"),
    }
}

fn covers((to, shape): (&Destination, &Shape), (exchange, key, name): &Record) -> bool {
    let [pattern, words] = [&to.routing_key, key].map(|text| Vec::from_iter(text.split('.')));
    to.exchange == *exchange
        && matches(&pattern, &words)
        && (shape.is_raw() || name.is_some_and(|name| owned(name) == owned(shape.name())))
}

fn matches(pattern: &[&str], words: &[&str]) -> bool {
    match (pattern, words) {
        (["#", rest @ ..], _) => (0..=words.len()).any(|skipped| matches(rest, &words[skipped..])),
        ([wanted, rest @ ..], [word, others @ ..]) => {
            ["*", word].contains(wanted) && matches(rest, others)
        }
        _ => pattern.is_empty() && words.is_empty(),
    }
}

/// The name of the owned type that is written as this one is.
fn owned(name: &str) -> String {
    let name = name.trim_start_matches('&');
    let inside = |wrapper| argument(name, wrapper);
    let item = name
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let item = item.map(|item| item.rsplit_once("; ").map_or(item, |(item, _length)| item));
    if let Some(target) = inside("alloc::boxed::Box").or(inside("alloc::sync::Arc")) {
        owned(target)
    } else if let Some(item) = item.or(inside("alloc::vec::Vec")) {
        format!("Vec<{}>", owned(item))
    } else if name == "str" {
        std::any::type_name::<String>().into()
    } else {
        name.into()
    }
}
