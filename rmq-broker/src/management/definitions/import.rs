//! Applies definitions, and names what it does not honour. As on RabbitMQ, a queue or exchange
//! that exists stays as it is.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{accounts, export};
use crate::engine::{DEFAULT_USER, DEFAULT_VHOST, Engine};
use crate::management::api::bindings::{self, Ends};
use crate::management::api::{exchanges, queues, vhosts};
use crate::management::fields::Object;
use crate::management::refusal::{Refusal, Result, bad};
use crate::model::exception::Code;
use crate::model::ids::VhostId;

/// The sections that the broker has no counterpart for, and what to call an entry of each.
const UNSUPPORTED: [(&str, &str); 4] = [
    ("policies", "policy"),
    ("parameters", "parameter"),
    ("global_parameters", "global parameter"),
    ("topic_permissions", "topic permission of user"),
];
/// Global parameters that only label a cluster.
const LABELS: [&str; 3] = ["internal_cluster_id", "cluster_name", "cluster_tags"];

/// A failure is a sentence that names its cause.
type Outcome<T = ()> = std::result::Result<T, String>;

/// What an import did.
#[derive(Default)]
pub(super) struct Report {
    pub(super) not_honoured: Vec<String>,
    /// By virtual host, how many of each kind were applied.
    applied: BTreeMap<String, BTreeMap<&'static str, usize>>,
    new_users: Vec<String>,
    replaced_users: Vec<String>,
}

impl Report {
    fn count(&mut self, vhost: &str, noun: &'static str) {
        *self
            .applied
            .entry(vhost.into())
            .or_default()
            .entry(noun)
            .or_default() += 1;
    }

    pub(super) fn to_json(&self) -> Value {
        json!({
            "not_honoured": self.not_honoured,
            "applied": self.applied,
            "new_users": self.new_users,
            "replaced_users": self.replaced_users,
        })
    }
}

/// Rehearses on a copy of the topology first, so that a bad file changes nothing. With `into`,
/// everything goes to that virtual host, and users and virtual hosts are left out.
pub(super) fn all_or_nothing(
    engine: &mut Engine,
    file: Object<'_>,
    into: Option<&str>,
) -> Outcome<Report> {
    let mut copy = engine.blank_copy();
    if let Value::Object(present) = export::everything(engine.view()) {
        Import::run(&mut copy, Object(&present), None)?;
    }
    Import::run(&mut copy, file, into)?;
    Import::run(engine, file, into)
}

struct Import<'a> {
    engine: &'a mut Engine,
    file: Object<'a>,
    into: Option<&'a str>,
    report: Report,
    /// By virtual host, whether it is a queue, and name. Their bindings are left out too.
    left_out: BTreeSet<(VhostId, bool, &'a str)>,
}

impl<'a> Import<'a> {
    fn run(engine: &'a mut Engine, file: Object<'a>, into: Option<&'a str>) -> Outcome<Report> {
        let mut import = Self {
            engine,
            file,
            into,
            report: Report::default(),
            left_out: BTreeSet::new(),
        };
        if into.is_none() {
            import.each("vhosts", Self::vhost)?;
            import.accounts()?;
        }
        import.each("exchanges", |import, entry| import.resource(entry, false))?;
        import.each("queues", |import, entry| import.resource(entry, true))?;
        import.each("bindings", Self::binding)?;
        for (section, noun) in UNSUPPORTED {
            import.each(section, |import, entry| import.unsupported(noun, entry))?;
        }
        import
            .vhost_settings("the virtual host", file)
            .map_err(|refusal| sentence(&refusal))?;
        if [
            "vhosts",
            "users",
            "permissions",
            "exchanges",
            "queues",
            "bindings",
        ]
        .iter()
        .all(|section| file.get(section).is_none())
        {
            (import.report.not_honoured)
                .push("the file has no vhosts, users, exchanges, queues or bindings".into());
        }
        Ok(import.report)
    }

    fn each(
        &mut self,
        section: &str,
        apply: impl Fn(&mut Self, Object<'a>) -> Result<()>,
    ) -> Outcome {
        let Some(entries) = self.file.get(section) else {
            return Ok(());
        };
        let entries = entries
            .as_array()
            .ok_or_else(|| format!("{section} must be a list"))?;
        for (index, entry) in entries.iter().enumerate() {
            let object = entry.as_object().ok_or_else(|| bad("it must be an object"));
            object
                .and_then(|object| apply(self, Object(object)))
                .map_err(|refusal| {
                    let name = entry["name"]
                        .as_str()
                        .map(|name| format!(" ({name:.255})").escape_debug().to_string());
                    format!(
                        "{section}[{index}]{}: {}",
                        name.unwrap_or_default(),
                        sentence(&refusal)
                    )
                })?;
        }
        Ok(())
    }

    fn accounts(&mut self) -> Outcome {
        self.each("users", |import, entry| {
            let (name, report) = (name(entry, "name")?, &mut import.report);
            match import.engine.view().users.contains_key(name) {
                true => report.replaced_users.push(name.into()),
                false => report.new_users.push(name.into()),
            }
            (report.not_honoured).extend(accounts::put_user(import.engine, name, entry)?);
            Ok(())
        })?;
        self.each("permissions", |import, entry| {
            let (_, vhost) = import.vhost_of(entry)?;
            accounts::put_permission(import.engine, vhost, entry)
        })?;
        self.report
            .not_honoured
            .extend(accounts::unenforced(self.engine));
        let users = self.file.get("users").and_then(Value::as_array);
        if users.is_some_and(|users| {
            !users.is_empty() && users.iter().all(|user| user["name"] != DEFAULT_USER)
        }) {
            self.report.not_honoured.push(
                "the file has no user \"guest\", who can still log in from loopback".to_owned(),
            );
        }
        Ok(())
    }

    fn vhost(&mut self, entry: Object<'a>) -> Result<()> {
        let name = name(entry, "name")?;
        self.report.applied.entry(name.into()).or_default();
        vhosts::declare(
            self.engine,
            name,
            entry.object("metadata")?.unwrap_or(entry),
        )?;
        self.vhost_settings(&format!("virtual host {name:?}"), entry)
    }

    fn vhost_settings(&mut self, vhost: &str, entry: Object<'a>) -> Result<()> {
        let nested = entry
            .object("metadata")?
            .map(vhosts::other_queue_type)
            .transpose()?;
        if let Some(kind) = nested.flatten().or(vhosts::other_queue_type(entry)?) {
            self.report.not_honoured.push(format!(
                "the default queue type of {vhost} is classic, not {kind:?}"
            ));
        }
        let is_empty = |limits: &Value| {
            limits.as_array().is_some_and(Vec::is_empty)
                || limits.as_object().is_some_and(|limits| limits.is_empty())
        };
        if !entry.get("limits").is_none_or(is_empty) {
            self.report
                .not_honoured
                .push(format!("the limits of {vhost} are not enforced"));
        }
        Ok(())
    }

    /// The definitions of a single virtual host name none, and go to `/` unless told otherwise.
    fn vhost_of(&self, entry: Object<'a>) -> Result<(VhostId, &'a str)> {
        let name = self.into.or(entry.short("vhost")?).unwrap_or(DEFAULT_VHOST);
        let missing = || {
            bad(format!(
                "Please create virtual host \"{name}\" prior to importing definitions."
            ))
        };
        Ok((self.engine.find_vhost(name).ok_or_else(missing)?, name))
    }

    fn resource(&mut self, entry: Object<'a>, is_queue: bool) -> Result<()> {
        // Every virtual host has the default exchange, and some tools list it.
        if !is_queue && entry.text("name")? == Some("") {
            return Ok(());
        }
        let ((id, vhost), name) = (self.vhost_of(entry)?, name(entry, "name")?);
        let present = &self.engine.view().vhosts[id];
        let (noun, existed) = match is_queue {
            true => ("queue", present.queues.contains_key(name)),
            false => ("exchange", present.exchanges.contains_key(name)),
        };
        let operator = self.engine.operator(id, DEFAULT_USER);
        let outcome = match is_queue {
            true => queues::declare(operator, name, entry, true),
            false => exchanges::declare(operator, name, entry, true),
        };
        if outcome.is_ok() {
            self.report.count(vhost, noun);
        }
        let Err(refusal @ Refusal::Engine(exception)) = &outcome else {
            return outcome;
        };
        let is_of_plugin = !is_queue
            && entry
                .text("type")?
                .is_some_and(|kind| kind.starts_with("x-"));
        let fate = match exception.code {
            Code::PreconditionFailed if existed => "stays as it is",
            code if is_of_plugin
                || name.starts_with("amq.")
                || matches!(code, Code::NotImplemented | Code::ResourceLocked) =>
            {
                self.left_out.insert((id, is_queue, name));
                "is left out, with its bindings"
            }
            _ => return outcome,
        };
        self.report.not_honoured.push(format!(
            "{noun} {name:?} in {vhost:?} {fate}: {}",
            sentence(refusal)
        ));
        Ok(())
    }

    fn binding(&mut self, entry: Object<'a>) -> Result<()> {
        let (vhost, vhost_name) = self.vhost_of(entry)?;
        if entry.text("source")? == Some("") {
            let queue = name(entry, "destination")?;
            if entry.text("routing_key")? != Some(queue) {
                let note = format!(
                    "the default exchange reaches {queue:?} by its name, and by no other key"
                );
                self.report.not_honoured.push(note);
            }
            return Ok(());
        }
        let (source, destination) = (name(entry, "source")?, name(entry, "destination")?);
        let to_queue = match entry.text("destination_type")? {
            Some("queue") => true,
            Some("exchange") => false,
            _ => return Err(bad("destination_type must be queue or exchange")),
        };
        let ends = [(vhost, false, source), (vhost, to_queue, destination)];
        if !ends.iter().any(|end| self.left_out.contains(end)) {
            let ends = Ends {
                source,
                destination,
                to_queue,
            };
            bindings::declare(self.engine.operator(vhost, DEFAULT_USER), ends, entry)?;
            self.report.count(vhost_name, "binding");
        }
        Ok(())
    }

    /// A parameter's value can hold a password, so only names are quoted.
    fn unsupported(&mut self, noun: &str, entry: Object<'a>) -> Result<()> {
        let name = entry
            .text("name")?
            .or(entry.text("user")?)
            .unwrap_or_default();
        if noun != "global parameter" || !LABELS.contains(&name) {
            let component = entry
                .text("component")?
                .map(|component| format!(" of {component:?}"));
            let vhost = self
                .into
                .or(entry.text("vhost")?)
                .map(|vhost| format!(" in {vhost:?}"));
            let [component, vhost] = [component, vhost].map(Option::unwrap_or_default);
            self.report
                .not_honoured
                .push(format!("{noun} {name:?}{component}{vhost} is not applied"));
        }
        Ok(())
    }
}

fn name<'a>(entry: Object<'a>, field: &str) -> Result<&'a str> {
    let name = entry.short(field)?.filter(|name| !name.is_empty());
    name.ok_or_else(|| bad(format!("it has no {field}")))
}

/// The reason, with nothing in it that a terminal would act on.
fn sentence(refusal: &Refusal) -> String {
    let reason = refusal.reason();
    let text = reason
        .as_str()
        .map_or_else(|| reason.to_string(), str::to_owned);
    text.replace(char::is_control, " ")
}
