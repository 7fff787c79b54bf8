//! What a definitions export says of policies and limits.

use std::collections::BTreeMap;

use fancy_regex::Regex;
use serde::Deserialize;
use serde_json::Value;

pub(super) type Table = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Definitions {
    pub(super) policies: Vec<Policy>,
    pub(super) queues: Vec<Queue>,
    parameters: Vec<Parameter>,
    users: Vec<Limited>,
    vhosts: Vec<Limited>,
}

#[derive(Deserialize)]
pub(super) struct Policy {
    #[serde(default)]
    pub(super) name: String,
    /// The export of one virtual host does not name it.
    pub(super) vhost: Option<String>,
    pattern: String,
    #[serde(rename = "apply-to")]
    apply_to: Option<String>,
    #[serde(default)]
    pub(super) priority: i64,
    pub(super) definition: Table,
    #[serde(skip)]
    pub(super) by_operator: bool,
}

#[derive(Deserialize)]
pub(super) struct Queue {
    pub(super) name: String,
    pub(super) vhost: Option<String>,
}

#[derive(Deserialize)]
struct Parameter {
    component: String,
    name: String,
    vhost: Option<String>,
    value: Value,
}

#[derive(Deserialize)]
struct Limited {
    name: String,
    #[serde(default)]
    limits: Value,
}

/// A limit on a user or a virtual host.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Limit {
    pub(super) is_on_user: bool,
    pub(super) owner: Option<String>,
    pub(super) name: String,
    pub(super) most: u64,
}

impl Definitions {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let whole: Value =
            serde_json::from_str(text).map_err(|e| format!("it is not JSON: {e}"))?;
        if ["policies", "parameters", "queues", "vhosts"].map(|key| whole.get(key)) == [None; 4] {
            return Err("it is not a definitions export, as it has no \"policies\"".into());
        }
        let mut all = Self::deserialize(whole).map_err(|error| error.to_string())?;
        for parameter in all
            .parameters
            .iter()
            .filter(|p| p.component == "operator_policy")
        {
            let policy = Policy::deserialize(as_object(&parameter.value))
                .map_err(|error| format!("the operator policy {:?}: {error}", parameter.name))?;
            all.policies.push(Policy {
                name: parameter.name.clone(),
                vhost: parameter.vhost.clone(),
                by_operator: true,
                ..policy
            });
        }
        Ok(all)
    }

    pub(super) fn limits(&self) -> Vec<Limit> {
        let users = (self.users.iter()).map(|user| (true, Some(&user.name), &user.limits));
        let vhosts = (self.vhosts.iter()).map(|vhost| (false, Some(&vhost.name), &vhost.limits));
        let parameters = self
            .parameters
            .iter()
            .filter(|p| p.component == "vhost-limits");
        let parameters = parameters.map(|p| (false, p.vhost.as_ref(), &p.value));
        let mut limits = Vec::new();
        for (is_on_user, owner, table) in users.chain(vhosts).chain(parameters) {
            for (name, most) in Table::deserialize(as_object(table)).unwrap_or_default() {
                // A negative one is none.
                limits.extend(most.as_u64().map(|most| Limit {
                    is_on_user,
                    owner: owner.cloned(),
                    name,
                    most,
                }));
            }
        }
        limits.sort();
        limits.dedup();
        limits
    }
}

impl Policy {
    /// Its pattern, unless it is for no quorum queue.
    pub(super) fn pattern(&self) -> Result<Option<Regex>, String> {
        if !matches!(
            self.apply_to.as_deref(),
            None | Some("all" | "queues" | "quorum_queues")
        ) {
            return Ok(None);
        }
        let unread = |error| format!("the pattern of the policy {:?}: {error}", self.name);
        Regex::new(&self.pattern).map(Some).map_err(unread)
    }
}

/// Some releases export a table as a list of pairs.
fn as_object(value: &Value) -> Value {
    let Some(pairs) = value.as_array() else {
        return value.clone();
    };
    let pair = |pair: &Value| Some((pair[0].as_str()?.to_owned(), as_object(&pair[1])));
    pairs.iter().filter_map(pair).collect()
}
