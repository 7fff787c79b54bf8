//! What each policy and limit would do to rmq's queues.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::definitions::{Definitions, Limit, Policy, Table};
use crate::topology::{Class, NO_DELIVERY_LIMIT, Queue, Role, delay};

/// All of rmq's queues, by their names.
const OWN: &str = r"^rmq\.(delay|singleton)\.|\.(dead|quarantine|wait\.[0-9]+[a-z]+(\.high)?)$";

#[derive(Serialize)]
pub(super) struct Finding {
    /// `policy`, `operator policy` or `limit`.
    pub(super) kind: &'static str,
    pub(super) name: String,
    pub(super) vhost: Option<String>,
    pub(super) user: Option<String>,
    /// Whether messages can be lost or misrouted, and not only held up.
    pub(super) harmful: bool,
    pub(super) effects: Vec<String>,
    /// The command that exempts rmq's queues.
    pub(super) remedy: Option<String>,
}

pub(super) fn all(definitions: &Definitions) -> Result<Vec<Finding>, String> {
    let mut rivals = BTreeMap::<_, Vec<&Policy>>::new();
    for policy in &definitions.policies {
        (rivals
            .entry((&policy.vhost, policy.by_operator))
            .or_default())
        .push(policy);
    }
    let mut findings = Vec::new();
    for ((vhost, _), policies) in rivals {
        findings.extend(of_policies(&policies, &own_queues(definitions, vhost))?);
    }
    findings.extend(
        definitions
            .limits()
            .into_iter()
            .filter_map(|limit| of_limit(definitions, limit)),
    );
    Ok(findings)
}

/// Those that are there, and then those that rmq may yet create.
fn own_queues(definitions: &Definitions, vhost: &Option<String>) -> Vec<String> {
    let there = definitions
        .queues
        .iter()
        .filter(|queue| queue.vhost == *vhost);
    let (mut own, mut work): (Vec<_>, Vec<_>) =
        (there.map(|queue| queue.name.clone())).partition(|name| Role::of(name).is_some());
    if work.is_empty() {
        work.push("q".into());
    }
    for name in work {
        let wait = Queue::wait(&name, Duration::from_mins(1), Class::Normal);
        own.extend([Queue::dead(&name).name, wait.name]);
    }
    own.extend(
        (0..u32::BITS)
            .rev()
            .map(|level| delay::level_queue(level, Class::Normal)),
    );
    own.extend([delay::READY.into(), "rmq.singleton.job".into()]);
    own
}

/// Of a virtual host's policies, a queue has only the matching one with the highest priority. The
/// same goes for its operator policies.
fn of_policies(policies: &[&Policy], queues: &[String]) -> Result<Vec<Finding>, String> {
    let patterns = policies.iter().map(|policy| policy.pattern());
    let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
    // For each policy, by its key and the harm: the first queue that would suffer it.
    let mut effects = vec![BTreeMap::new(); policies.len()];
    for (queue, role) in queues
        .iter()
        .filter_map(|name| Some((name, Role::of(name)?)))
    {
        // A pattern that takes too long to say is taken to match.
        let matches = |index: &usize| {
            (patterns[*index].as_ref()).is_some_and(|p| p.is_match(queue).unwrap_or(true))
        };
        let matching = BTreeSet::from_iter((0..policies.len()).filter(matches));
        let highest = matching.iter().map(|index| policies[*index].priority).max();
        for index in matching
            .into_iter()
            .filter(|index| Some(policies[*index].priority) == highest)
        {
            let definition = &policies[index].definition;
            for (key, value) in definition {
                if let Some(harm) = harm(role, key, value, definition) {
                    effects[index].entry((key, harm)).or_insert(queue);
                }
            }
        }
    }
    let priority = policies
        .iter()
        .map(|policy| policy.priority)
        .max()
        .unwrap_or(0)
        .saturating_add(1);
    let harmful = policies
        .iter()
        .zip(effects)
        .filter(|(_, effects)| !effects.is_empty());
    let finding = |(policy, effects): (&&Policy, BTreeMap<(&String, &str), &String>)| Finding {
        kind: if policy.by_operator {
            "operator policy"
        } else {
            "policy"
        },
        name: policy.name.clone(),
        vhost: policy.vhost.clone(),
        user: None,
        harmful: true,
        effects: (effects.into_iter())
            .map(|((key, harm), queue)| {
                format!("{key}={} {harm}, as in {queue}", policy.definition[key])
            })
            .collect(),
        remedy: Some(exemption(policy, priority)),
    };
    Ok(harmful.map(finding).collect())
}

fn harm(role: Role, key: &str, value: &Value, definition: &Table) -> Option<&'static str> {
    use Role::{Dead, Delay, Quarantine, Singleton, Wait};
    let refuses = definition
        .get("overflow")
        .is_some_and(|o| o == "reject-publish");
    let is_below = |most: u128| value.as_u64().is_some_and(|n| u128::from(n) < most);
    Some(match (key, role) {
        (_, Quarantine) => return None,
        ("expires", Singleton) => "forgets a job's last tick while no service runs",
        ("expires", _) => "deletes a queue, with its messages, while no service runs",
        ("max-length" | "max-length-bytes", Dead) if !refuses => {
            "drops the oldest dead letters, from any dead queue that lacks x-overflow=reject-publish"
        }
        ("max-length" | "max-length-bytes", Wait(_) | Delay(_))
            if !refuses && definition.contains_key("overflow") =>
        {
            "sends waiting messages on early"
        }
        ("overflow", Wait(_) | Delay(_)) if !refuses => {
            "lets a crash of the broker lose waiting messages"
        }
        ("message-ttl", Dead) => "drops dead letters",
        ("message-ttl", Singleton) => "forgets a job's last tick while no service runs",
        ("message-ttl", Wait(wait) | Delay(wait)) if is_below(wait.as_millis()) => {
            "sends waiting messages on early"
        }
        ("delivery-limit", _) if is_below(NO_DELIVERY_LIMIT as u128) => match role {
            Dead => "drops dead letters that have been looked at",
            Singleton => "forgets a job's last tick after restarts",
            _ => "sends waiting messages on early",
        },
        ("dead-letter-routing-key", Delay(_)) => {
            "reroutes delayed messages that fall due while no service runs"
        }
        ("federation-upstream" | "federation-upstream-set", Delay(_) | Singleton) => {
            "takes messages from another broker's queue of the same name"
        }
        _ => return None,
    })
}

/// A policy must say something, so this says what rmq's queues do in any case.
fn exemption(policy: &Policy, priority: i64) -> String {
    let (command, definition) = match policy.by_operator {
        true => (
            "set_operator_policy",
            format!(r#"{{"delivery-limit":{NO_DELIVERY_LIMIT}}}"#),
        ),
        false => ("set_policy", r#"{"overflow":"reject-publish"}"#.to_owned()),
    };
    let quoted = |vhost: &String| format!("'{}'", vhost.replace('\'', r"'\''"));
    let vhost = policy.vhost.as_ref().map_or("VHOST".into(), quoted);
    format!(
        "rabbitmqctl {command} -p {vhost} --apply-to queues --priority {priority} rmq '{OWN}' '{definition}'"
    )
}

fn of_limit(definitions: &Definitions, limit: Limit) -> Option<Finding> {
    let Limit {
        is_on_user,
        owner,
        name,
        most,
    } = limit;
    let queues = definitions
        .queues
        .iter()
        .filter(|queue| queue.vhost == owner)
        .count();
    let effect = match name.as_str() {
        "max-queues" => format!(
            "leaves room for {} more queues; once they are taken, delayed sends fail and messages \
             cannot be parked",
            most.saturating_sub(queues as u64)
        ),
        "max-connections" => format!(
            "has room for {} replicas, with two connections each; more wait",
            most / 2
        ),
        "max-channels" => {
            "has listeners and sends wait once it is reached; each listener, each exchange that is \
            sent to, and delays take a channel"
                .into()
        }
        _ => return None,
    };
    let (user, vhost) = if is_on_user {
        (owner, None)
    } else {
        (None, owner)
    };
    Some(Finding {
        kind: "limit",
        harmful: name == "max-queues" && most <= queues as u64,
        effects: vec![format!("{name}={most} {effect}")],
        remedy: None,
        name,
        vhost,
        user,
    })
}
