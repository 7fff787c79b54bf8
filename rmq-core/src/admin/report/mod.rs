//! Chooses, groups and describes dead letters. Nothing here touches the broker.

mod filter;
mod readable;
mod record;
mod survey;

pub(crate) use filter::Filter;
pub(crate) use record::{Facts, properties, readable_body, timestamp};
pub(crate) use survey::Survey;
