//! Turns listeners as written into plans, one for each queue, and finds every mistake in them.

use std::sync::Arc;

use super::Listener;
use super::key::{self, Key};
use super::plan::{Plan, Route};
use super::rules;
use crate::config::Config;
use crate::config::options::Options;
use crate::handler::{Role, States};
use crate::message::{Header, HeaderValue};
use crate::template::Destination;
use crate::topology::{Binding, EXCHANGE_TYPES, Exchange, Kind, Queue};

/// Options that each function has for itself.
const OWN: [&str; 5] = [
    "queue",
    "exchange",
    "exchange_type",
    "send_to",
    "default_handler",
];
/// Options of the queue's one consumer, on which its functions must agree.
#[rustfmt::skip]
const SHARED: [&str; 21] = [
    "id", "concurrency", "prefetch", "retry", "timeout", "queue_type", "max_priority", "ttl",
    "delivery_limit", "auto_start", "declare", "ordered", "batch", "batch_wait", "ack", "key",
    "breaker", "rate", "ordered_by", "on_exhausted", "dedupe_by",
];

/// Stands for the name of a private queue until there is one.
const PRIVATE: &str = "(private)";

/// One `#[listener]`, resolved.
struct Member {
    listener: Listener,
    /// What `rmq.listeners.<id>` calls it.
    id: String,
    queue: Option<String>,
    binding: Option<(Exchange, Binding)>,
    type_ids: Vec<String>,
    options: Options,
}

/// Plans every listener, adding to `mistakes` all that is wrong with them, and to `ids` what the
/// configuration may call them.
pub(crate) fn plan_all(
    listeners: Vec<Listener>,
    config: &Config,
    states: &States,
    ids: &mut Vec<String>,
    mistakes: &mut Vec<String>,
) -> Vec<Plan> {
    let mut groups: Vec<Vec<Member>> = Vec::new();
    for member in listeners
        .into_iter()
        .map(|listener| Member::new(listener, config))
    {
        let shares =
            |group: &&mut Vec<Member>| member.queue.is_some() && group[0].queue == member.queue;
        match groups.iter_mut().find(shares) {
            Some(group) => group.push(member),
            None => groups.push(vec![member]),
        }
    }
    ids.extend(groups.iter().flatten().map(|member| member.id.clone()));

    let mut plans = Vec::new();
    for mut group in groups {
        let mut shared = share(&mut group, config);
        let named = shared.text("id").is_some();
        let plan = plan(&mut group, &mut shared, config, states);
        group[0].options.mistakes.append(&mut shared.mistakes);
        for Member {
            listener, options, ..
        } in &group
        {
            mistakes.extend(
                options
                    .mistakes
                    .iter()
                    .map(|text| format!("{}: {text}", listener.origin)),
            );
        }
        plans.push((plan, named));
    }
    name_apart(plans, mistakes)
}

impl Member {
    fn new(listener: Listener, config: &Config) -> Self {
        let known = [&OWN[..], &SHARED[..]].concat();
        let mut options = Options::resolve(&listener.options, &known, config);
        let id = options
            .text("id")
            .unwrap_or_else(|| listener.origin.name().to_owned());
        for name in known {
            options.values.extend(
                config
                    .listeners()
                    .for_one(&id, name)
                    .map(|value| (name, value)),
            );
        }
        let unresolved = |name: &str| listener.options.contains_key(name);
        let queue = options
            .values
            .get("queue")
            .map(|queue| queue.value.trim().to_owned());
        if queue.is_none() && options.text("exchange").is_none() && !unresolved("queue") {
            options.mistake("it needs a `queue`, or an `exchange` to bind a private queue to");
        }
        let type_ids = list(&listener.type_ids, &mut options, config);
        let binding = binding(&listener, queue.as_deref(), &mut options, config);
        Self {
            listener,
            id,
            queue,
            binding,
            type_ids,
            options,
        }
    }
}

/// Resolves each text; one that comes from the configuration may be a list.
fn list(written: &[String], options: &mut Options, config: &Config) -> Vec<String> {
    let mut items = Vec::new();
    for text in written {
        match options.placeholders(text, config) {
            Some(resolved) if resolved != *text => items.extend(split(&resolved)),
            resolved => items.extend(resolved),
        }
    }
    items
}

fn split(list: &str) -> Vec<String> {
    list.split(',').map(|item| item.trim().to_owned()).collect()
}

fn binding(
    listener: &Listener,
    queue: Option<&str>,
    options: &mut Options,
    config: &Config,
) -> Option<(Exchange, Binding)> {
    let keys = match options.values.remove("key") {
        Some(keys) => split(&keys.value),
        None => list(&listener.keys, options, config),
    };
    let kind = options.parse("exchange_type", EXCHANGE_TYPES, Kind::named);
    let Some(exchange) = options.text("exchange") else {
        let binds = !keys.is_empty() || !listener.headers.is_empty() || kind.is_some();
        if binds && !listener.options.contains_key("exchange") {
            options.mistake("`key`, `headers` and `exchange_type` need an `exchange`");
        }
        return None;
    };
    let mut binding = Binding::queue(queue.unwrap_or(PRIVATE)).to(&exchange);
    for (name, value) in &listener.headers {
        let resolved = Header(value.field())
            .as_str()
            .and_then(|text| options.placeholders(text, config));
        binding = binding.header(
            name,
            resolved.map_or_else(|| value.clone(), HeaderValue::from),
        );
    }
    let kind = kind.or((!listener.headers.is_empty()).then_some(Kind::Headers));
    Some((
        Exchange::new(exchange, kind),
        keys.into_iter().fold(binding, Binding::key),
    ))
}

/// Gathers the options of the queue's consumer from all its functions.
fn share(group: &mut [Member], config: &Config) -> Options {
    let mut shared = Options::default();
    for name in SHARED {
        for member in &mut *group {
            let Some(value) = member.options.values.remove(name) else {
                continue;
            };
            match shared.values.get(name) {
                Some(first) if first.value != value.value => member.options.mistake(format!(
                    "{} is {:?}, but {:?} for another listener on its queue; state it once",
                    value.origin, value.value, first.value
                )),
                _ => drop(shared.values.insert(name, value)),
            }
        }
    }
    let ordered = shared.is("ordered", "true") && shared.text("ordered_by").is_none();
    let private = group[0].queue.is_none();
    for name in SHARED {
        let applies = match name {
            "concurrency" => !ordered,
            "queue_type" | "declare" => !private,
            _ => true,
        };
        if let (true, Some(default)) = (applies, config.listeners().for_all(name)) {
            shared.values.entry(name).or_insert(default);
        }
    }
    shared
}

fn plan(group: &mut [Member], o: &mut Options, config: &Config, states: &States) -> Plan {
    let private = group[0].queue.is_none();
    let takes_batches = group.iter().any(|member| member.listener.takes_batches);
    let timeout = match o.is("timeout", "none") {
        true => None,
        false => o.period("timeout"),
    };
    // A call is not stuck while its own timeout has yet to end it.
    let stuck_after = (config.settings().stuck_after).max(timeout.unwrap_or_default() * 11 / 10);
    let (rules, key) = rules::read(o, private, takes_batches, stuck_after);
    let role = match (takes_batches, rules.manual) {
        (true, _) => Role::BatchListener,
        (false, true) => Role::ManualListener,
        (false, false) => Role::Listener,
    };
    let (exchanges, bindings) = group
        .iter()
        .filter_map(|member| member.binding.clone())
        .unzip();
    let dedupe_by = o.parse(
        "dedupe_by",
        &format!("{}, or \"none\"", key::EXPECTED),
        Key::parse_id,
    );
    let plan = Plan {
        id: o.text("id").unwrap_or_else(|| group[0].id.clone()),
        queue: queue(group[0].queue.as_deref(), key.is_some(), o),
        routes: routes(group, role, states),
        delivery_limit: o.count("delivery_limit", u16::MAX),
        auto_start: o.flag("auto_start").unwrap_or(true),
        declare: o.flag("declare").unwrap_or(config.settings().declare),
        dedupe_by: dedupe_by.clone().unwrap_or(Some(Key::MessageId)),
        private,
        exchanges,
        bindings,
        rules,
        key,
        takes_batches,
        timeout,
    };
    if takes_batches && plan.routes.len() > 1 {
        o.mistake("a `batch` listener cannot share its queue");
    }
    let has_tx = plan.routes.iter().any(|route| route.transactor.is_some());
    if dedupe_by.flatten().is_some() && !has_tx && !states.may_be_missing {
        o.mistake("`dedupe_by` needs a function that takes a `Tx`");
    }
    let has_pointer = [&plan.key, &plan.dedupe_by]
        .iter()
        .any(|key| matches!(key, Some(Key::Pointer(_))));
    if has_pointer
        && plan
            .routes
            .iter()
            .any(|route| route.callable.payload.protobuf().is_some())
    {
        o.mistake("a JSON pointer cannot read Protobuf, which names no fields; use a header or the routing key");
    }
    let replies_in_tx =
        |route: &Route| route.transactor.is_some() && route.callable.reply.is_some();
    if config.settings().broker.is_some() && plan.routes.iter().any(replies_in_tx) {
        o.mistake("a `Tx` sends to the default broker, so on another it cannot go with a `Reply`");
    }
    if private && !plan.declare {
        o.mistake("a private queue must be declared; name a `queue` instead");
    }
    plan
}

fn queue(name: Option<&str>, ordered: bool, o: &mut Options) -> Queue {
    let mut queue = name.map_or_else(|| Queue::new(PRIVATE).private(), Queue::new);
    if let Some(queue_type) = o.word("queue_type", &["classic", "quorum"]) {
        queue = queue.queue_type(queue_type);
    }
    if let Some(priority) = o.count("max_priority", u8::MAX.into()) {
        queue = queue.max_priority(priority as u8);
    }
    if let Some(ttl) = o.duration("ttl") {
        queue = queue.ttl(ttl);
    }
    if ordered {
        queue.single_active_consumer()
    } else {
        queue
    }
}

/// One route for each function. A function with several attributes is one function.
fn routes(group: &mut [Member], role: Role, states: &States) -> Vec<Route> {
    let first = group[0].listener.callable.clone();
    let alone = group
        .iter()
        .all(|member| member.listener.callable.is(&first));
    let mut routes: Vec<(Route, bool)> = Vec::new();
    for Member {
        listener,
        type_ids,
        options,
        queue,
        binding,
        ..
    } in group
    {
        let Listener {
            origin,
            callable,
            payload_type_id,
            interceptors,
            description,
            ..
        } = listener.clone();
        let binding = binding.clone().map(|(_, binding)| binding);
        if let Some((route, _)) = routes
            .iter_mut()
            .find(|(route, _)| route.callable.is(&callable))
        {
            route.type_ids.append(type_ids);
            route.bindings.extend(binding);
            let is_same = |(a, b)| Arc::ptr_eq(a, b);
            if route.interceptors.is_empty() {
                route.interceptors = interceptors;
            } else if !route.interceptors.iter().zip(&interceptors).all(is_same) {
                options.mistake("`interceptor` is given twice for one queue; state it once");
            }
            continue;
        }
        let default = options.flag("default_handler").unwrap_or(false);
        if default {
            type_ids.clear();
        } else if type_ids.is_empty() && !alone {
            type_ids.extend(payload_type_id.map(str::to_owned));
        }
        let untyped = |ids: &[String], default: bool| ids.is_empty() && !default;
        let rival = routes.iter().find(|(other, other_default)| {
            untyped(type_ids, default)
                || untyped(&other.type_ids, *other_default)
                || (default && *other_default)
                || type_ids.iter().any(|id| other.type_ids.contains(id))
        });
        if let Some((rival, _)) = rival {
            options.mistake(format!(
                "it would steal messages from {}, which also listens on {:?}; give each its own \
                 queue, or its own `type_id` (one may be the `default_handler`)",
                rival.origin,
                queue.as_deref().unwrap_or_default(),
            ));
        }
        let send_to = options
            .text("send_to")
            .map(|address| Destination::of_address(&address));
        if send_to.is_some() && callable.reply.is_none() {
            options.mistake("`send_to` needs a function that returns a `Reply`");
        } else if callable.reply.is_some() && role != Role::Listener {
            options.mistake("a `Reply` goes with neither `batch` nor manual `ack`");
        }
        let (mistakes, transactor) = callable.review(states, role);
        options.mistakes.extend(mistakes);
        routes.push((
            Route {
                origin,
                callable,
                type_ids: type_ids.clone(),
                send_to,
                interceptors,
                description,
                bindings: binding.into_iter().collect(),
                transactor,
            },
            default,
        ));
    }
    routes.into_iter().map(|(route, _)| route).collect()
}

/// Functions may share a name, so an id that was not chosen gives way: `name:queue`.
fn name_apart(plans: Vec<(Plan, bool)>, mistakes: &mut Vec<String>) -> Vec<Plan> {
    let wanted: Vec<String> = plans.iter().map(|(plan, _)| plan.id.clone()).collect();
    let mut done: Vec<Plan> = Vec::new();
    for (index, (mut plan, chosen)) in plans.into_iter().enumerate() {
        if !chosen && wanted.iter().filter(|id| **id == plan.id).count() > 1 {
            let mark = if plan.private {
                index.to_string()
            } else {
                plan.queue.name.clone()
            };
            plan.id = format!("{}:{mark}", plan.id);
        }
        if let Some(other) = done.iter().find(|other| other.id == plan.id) {
            let (origin, other) = (&plan.routes[0].origin, &other.routes[0].origin);
            mistakes.push(format!(
                "{origin}: {other} has the id {:?} too; change one",
                plan.id
            ));
        }
        done.push(plan);
    }
    done
}
