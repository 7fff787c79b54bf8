//! Chooses, groups and describes dead letters. Nothing here touches the broker.

mod filter;
mod record;
mod survey;

pub(crate) use filter::Filter;
pub(crate) use record::{Facts, properties, text_body, timestamp};
pub(crate) use survey::Survey;
