//! Says which dead letters are meant. A letter must meet every condition that is set.

use chrono::{DateTime, Utc};

use super::readable::searchable;
use super::record::text_body;
use super::survey::group_of;
use crate::admin::DeadLetter;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Filter {
    /// A part of the error, in any letter case.
    pub(crate) error: Option<String>,
    /// A part of the id, the error or the body, in any letter case, escaping and indentation.
    pub(crate) search: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) routing_key: Option<String>,
    /// Any of these message ids.
    pub(crate) ids: Vec<String>,
    /// A letter that does not say when it was parked meets neither bound.
    pub(crate) parked_by: Option<DateTime<Utc>>,
    pub(crate) parked_since: Option<DateTime<Utc>>,
}

impl Filter {
    pub(crate) fn matches(&self, letter: &DeadLetter) -> bool {
        let id = letter.message().message_id();
        let has = |text: &str, part: &str| text.to_lowercase().contains(&part.to_lowercase());
        let mentions = |part: &String| {
            has(id.unwrap_or_default(), part)
                || has(letter.error(), part)
                || text_body(letter.message()).is_some_and(|body| {
                    has(&body, part) || searchable(&body).contains(&searchable(part))
                })
        };
        (self.ids.is_empty() || self.ids.iter().any(|wanted| Some(wanted.as_str()) == id))
            && self.reason.iter().all(|reason| reason == letter.reason())
            && self
                .routing_key
                .iter()
                .all(|key| key == letter.routing_key())
            && self.error.iter().all(|part| has(letter.error(), part))
            && self.group.iter().all(|group| *group == group_of(letter))
            && (self.parked_by).is_none_or(|by| letter.failed_at().is_some_and(|at| at <= by))
            && (self.parked_since).is_none_or(|t| letter.failed_at().is_some_and(|at| at >= t))
            && self.search.iter().all(mentions)
    }
}
