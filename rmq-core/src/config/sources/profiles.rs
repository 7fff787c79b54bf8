//! Which profiles and cloud platform are active, and which documents they switch on.

use std::iter::Peekable;

use super::Sources;
use super::search::list;
use crate::config::key;
use crate::config::layer::{self, Entry, Layer, MAX_DEPTH};
use crate::config::section::Section;

/// The variables by which Spring knows each platform.
const PLATFORMS: [(&str, &[&str]); 7] = [
    ("cloudfoundry", &["VCAP_APPLICATION"]),
    ("cloudfoundry", &["VCAP_SERVICES"]),
    ("heroku", &["DYNO"]),
    ("sap", &["HC_LANDSCAPE"]),
    ("nomad", &["NOMAD_ALLOC_ID"]),
    (
        "kubernetes",
        &["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"],
    ),
    (
        "azureappservice",
        &[
            "WEBSITE_SITE_NAME",
            "WEBSITE_INSTANCE_ID",
            "WEBSITE_RESOURCE_GROUP",
            "WEBSITE_SKU",
        ],
    ),
];

/// The folded name of the cloud platform, or `none`.
pub(super) fn platform(sources: &Sources, entries: &[Entry]) -> Result<String, String> {
    let root = Section::root(entries);
    let stated = list(&root, &root.at("spring.main.cloud-platform"))?.pop();
    let found = PLATFORMS
        .iter()
        .find(|(_, all)| all.iter().all(|name| sources.variable(name).is_some()));
    let is_ecs = sources
        .variable("AWS_EXECUTION_ENV")
        .is_some_and(|name| name.starts_with("AWS_ECS"));
    let found = found.map(|(name, _)| *name).or(is_ecs.then_some("awsecs"));
    Ok(key::fold(stated.as_deref().or(found).unwrap_or("none")))
}

/// The active profiles, of which the last wins, and whether each names a group.
pub(super) fn active(layers: &[&Layer]) -> Result<Vec<(String, bool)>, String> {
    let entries = layer::merge(layers.iter().copied())?;
    let (root, mut wanted) = (Section::root(&entries), Vec::new());
    for layer in layers.iter().rev() {
        let own = layer::merge([*layer])?;
        wanted.extend(names(
            &root,
            &Section::root(&own).at("spring.profiles.include"),
        )?);
    }
    let mut stated = [root.at("spring.profiles.active"), root.at("rmq.profile")];
    stated.sort_by_key(|section| section.value().layer());
    let last = names(&root, &stated[1])?;
    wanted.extend(if last.is_empty() {
        names(&root, &stated[0])?
    } else {
        last
    });
    if wanted.is_empty() {
        let default = root.at("spring.profiles.default");
        wanted = if default.members.is_empty() {
            vec!["default".into()]
        } else {
            names(&root, &default)?
        };
    }
    wanted.reverse();
    let mut active: Vec<(String, bool)> = Vec::new();
    while let Some(name) = wanted.pop() {
        if active.iter().all(|(other, _)| *other != name) {
            let group = names(&root, &root.at(&format!("spring.profiles.group.{name}")))?;
            active.push((name, !group.is_empty()));
            wanted.extend(group.into_iter().rev());
        }
    }
    Ok(active)
}

fn names(root: &Section, section: &Section) -> Result<Vec<String>, String> {
    let names = list(root, section)?;
    let problem = match names.iter().find(|name| !is_name(name)) {
        None => return Ok(names),
        Some(name) if name.starts_with('@') && name.ends_with('@') => {
            format!("Maven's placeholder {name} was not filled in")
        }
        Some(_) => {
            "write profile names of letters, digits, `-`, `_` and `.`, separated by commas".into()
        }
    };
    Err(format!("{}: {problem}", section.origin()))
}

fn is_name(name: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || "-_.+@".contains(c);
    !name.is_empty() && !name.starts_with('@') && name.chars().all(allowed)
}

/// What `spring.config.activate` asks of a document.
#[derive(Default)]
pub(super) struct Condition {
    platform: Option<String>,
    /// The names and operators of an expression.
    profiles: Vec<String>,
    /// If the document chooses profiles, the error for it being off as they are chosen.
    pub(super) if_off: Option<String>,
}

impl Condition {
    pub(super) fn read(
        root: &Section,
        own: &Section,
        is_from_profile: bool,
    ) -> Result<Self, String> {
        let platform = list(root, &own.at("spring.config.activate.on-cloud-platform"))?.pop();
        // The second is how Spring Boot wrote it before 2.4.
        let keys = ["spring.config.activate.on-profile", "spring.profiles"].map(|key| own.at(key));
        let mut spaced = [list(root, &keys[0])?, list(root, &keys[1])?]
            .concat()
            .join("|");
        for operator in ["(", ")", "&", "|", "!"] {
            spaced = spaced.replace(operator, &format!(" {operator} "));
        }
        let profiles: Vec<_> = spaced.split_whitespace().map(str::to_owned).collect();
        if !profiles.is_empty() && evaluate(&profiles, &[]).is_none() {
            let origin = keys[usize::from(!keys[0].is_set())].origin();
            return Err(format!(
                "{origin}: write profile names joined by `|`, `&`, `!` and parentheses"
            ));
        }
        let choices = ["active", "default", "include", "group"]
            .map(|key| own.at(&format!("spring.profiles.{key}")));
        let choice = choices[..4 - usize::from(is_from_profile)]
            .iter()
            .find(|choice| choice.is_set());
        let if_off = choice.map(|choice| {
            format!(
                "{}: Spring Boot does not allow this in a profile's file, or a document that may be \
                 off; to have one profile bring in another, write spring.profiles.group.<profile> in \
                 the main file",
                choice.origin()
            )
        });
        let platform = platform.map(|name| key::fold(&name));
        match if_off {
            Some(problem) if is_from_profile => Err(problem),
            _ => Ok(Condition {
                platform,
                profiles,
                if_off,
            }),
        }
    }

    /// What is not known yet does not hold.
    pub(super) fn holds(&self, platform: Option<&str>, active: Option<&[String]>) -> bool {
        self.platform
            .as_deref()
            .is_none_or(|wanted| Some(wanted) == platform)
            && (self.profiles.is_empty()
                || active.and_then(|active| evaluate(&self.profiles, active)) == Some(true))
    }

    pub(super) fn names(&self, profile: &String) -> bool {
        self.profiles.contains(profile)
    }
}

/// `None` if the expression is malformed.
fn evaluate(tokens: &[String], active: &[String]) -> Option<bool> {
    type Tokens<'t> = Peekable<std::slice::Iter<'t, String>>;
    fn any(tokens: &mut Tokens, active: &[String], depth: usize) -> Option<bool> {
        let (mut earlier, mut all) = (false, one(tokens, active, depth)?);
        while let Some(operator) = tokens.next_if(|token| *token == "&" || *token == "|") {
            let next = one(tokens, active, depth)?;
            (earlier, all) = if operator == "&" {
                (earlier, all && next)
            } else {
                (earlier || all, next)
            };
        }
        Some(earlier || all)
    }
    fn one(tokens: &mut Tokens, active: &[String], depth: usize) -> Option<bool> {
        match tokens.next().filter(|_| depth < MAX_DEPTH)? {
            token if token == "!" => one(tokens, active, depth + 1).map(|holds| !holds),
            token if token == "(" => {
                any(tokens, active, depth + 1).filter(|_| tokens.next().is_some_and(|t| t == ")"))
            }
            name => is_name(name).then(|| active.contains(name)),
        }
    }
    let mut tokens = tokens.iter().peekable();
    any(&mut tokens, active, 0).filter(|_| tokens.next().is_none())
}
