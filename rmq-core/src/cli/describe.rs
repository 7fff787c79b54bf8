//! How messages, dead letters and their groups read: as text for people, as JSON for scripts.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value;

use super::output::table;
use crate::admin::DeadLetter;
use crate::admin::report::{Facts, Survey, properties, readable_body};
use crate::message::Message;
use crate::support::text::{Printable, shorten};

/// Of a body, a person is shown this many bytes.
const LONGEST_BODY: usize = 16 << 10;
const LONGEST_CELL: usize = 200;

/// A message in full, after the fields of `about`.
#[derive(Serialize)]
pub(super) struct Record<'a, T> {
    #[serde(flatten)]
    about: T,
    properties: BTreeMap<&'static str, Value>,
    headers: BTreeMap<&'a str, Value>,
    #[serde(flatten)]
    body: Body<'a>,
}

/// Either way it is the body byte for byte.
#[derive(Serialize)]
enum Body<'a> {
    #[serde(rename = "body")]
    Text(&'a str),
    #[serde(rename = "body_base64")]
    Bytes(String),
}

impl<'a, T> Record<'a, T> {
    pub(super) fn new(about: T, message: &'a Message) -> Self {
        let bytes = |_| Body::Bytes(BASE64_STANDARD.encode(message.body()));
        Self {
            about,
            properties: properties(message),
            headers: message.headers().map(|(n, v)| (n, v.to_json())).collect(),
            body: str::from_utf8(message.body()).map_or_else(bytes, Body::Text),
        }
    }
}

/// The body as text, not yet made printable.
pub(super) fn body(message: &Message) -> String {
    let Some(text) = readable_body(message) else {
        let start = &message.body()[..message.body().len().min(LONGEST_CELL)];
        let size = message.body().len();
        return format!("({size} bytes, not text) {}", start.escape_ascii());
    };
    shorten(&text, LONGEST_BODY)
}

pub(super) fn letter(letter: &DeadLetter) -> String {
    let (facts, message) = (Facts::of(letter), letter.message());
    let parked = (facts.failed_at.as_ref()).map(|at| format!("{at} ({} ago)", age(Some(at))));
    let route = match facts.exchange.as_str() {
        "" => facts.routing_key,
        exchange => format!("{exchange} [{}]", facts.routing_key),
    };
    let rows = [
        ("error", facts.error),
        ("reason", facts.reason),
        ("attempts", facts.attempts.to_string()),
        ("parked", parked.unwrap_or_default()),
        ("listener", facts.listener),
        ("sent to", route),
    ];
    let rows = rows.into_iter().filter(|(_, text)| !text.is_empty());
    let rows: Vec<_> = rows.map(|(name, text)| [name.into(), text]).collect();
    let plain = |value: Value| value.as_str().map_or(value.to_string(), String::from);
    let properties = properties(message).into_iter();
    let properties: Vec<_> = properties.map(|(n, v)| [n.into(), plain(v)]).collect();
    let headers = message.headers();
    let headers: Vec<_> = headers.map(|(n, v)| [n.into(), v.to_string()]).collect();
    let lines: Vec<_> = body(message).lines().map(|line| [line.into()]).collect();
    let id = facts.id.as_deref().unwrap_or("(no id)");
    let mut text = format!("{}\n{}\n", Printable(id), table("  ", &rows));
    for (title, part) in [
        ("properties", table("    ", &properties)),
        ("headers", table("    ", &headers)),
        ("body", table("    ", &lines)),
    ] {
        if !part.is_empty() {
            text += &format!("  {title}\n{part}\n");
        }
    }
    text
}

pub(super) fn groups(survey: &Survey) -> String {
    let heading = ["COUNT", "OLDEST", "NEWEST", "REASON", "GROUP", "ERROR"].map(String::from);
    let mut rows = vec![heading];
    let or_dash = |text: &str| shorten(if text.is_empty() { "-" } else { text }, LONGEST_CELL);
    rows.extend(survey.groups().into_iter().map(|group| {
        [
            group.count.to_string(),
            age(group.oldest.as_ref()),
            age(group.newest.as_ref()),
            or_dash(&group.reason),
            group.group.clone(),
            or_dash(&group.error),
        ]
    }));
    if survey.ungrouped > 0 {
        let count = survey.ungrouped.to_string();
        rows.push([&count, "-", "-", "-", "-", "(other errors)"].map(String::from));
    }
    table("", &rows)
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn age(since: Option<&String>) -> String {
    let Some(since) = since.and_then(|text| text.parse::<DateTime<Utc>>().ok()) else {
        return "-".into();
    };
    match (Utc::now() - since).num_seconds().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
