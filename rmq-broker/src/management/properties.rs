//! A message's properties as JSON, under RabbitMQ's names, and as a content header has them.

use serde_json::{Map, Value, json};

use super::fields::{Object, table_json, text, whole_number};
use super::refusal::{Result, bad};
use crate::wire::Properties;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Table,
    /// An unsigned integer of this many bytes.
    Number(usize),
}

/// In the order of the property list.
const PROPERTIES: [(&str, Kind); 14] = [
    ("content_type", Kind::Text),
    ("content_encoding", Kind::Text),
    ("headers", Kind::Table),
    ("delivery_mode", Kind::Number(1)),
    ("priority", Kind::Number(1)),
    ("correlation_id", Kind::Text),
    ("reply_to", Kind::Text),
    ("expiration", Kind::Text),
    ("message_id", Kind::Text),
    ("timestamp", Kind::Number(8)),
    ("type", Kind::Text),
    ("user_id", Kind::Text),
    ("app_id", Kind::Text),
    ("cluster_id", Kind::Text),
];

/// Names that are no property are ignored, as on RabbitMQ.
pub(super) fn encode(properties: Option<Object<'_>>) -> Result<Vec<u8>> {
    let (mut flags, mut list) = (0_u16, Vec::new());
    for (position, (name, kind)) in PROPERTIES.into_iter().enumerate() {
        let Some((object, value)) = properties.and_then(|object| Some((object, object.get(name)?)))
        else {
            continue;
        };
        flags |= 0x8000 >> position;
        match kind {
            Kind::Text => {
                let text = object.short(name)?.unwrap_or_default();
                list.push(text.len() as u8);
                list.extend(text.bytes());
            }
            Kind::Table => {
                let entries = object
                    .object(name)?
                    .map(Object::entries)
                    .transpose()?
                    .unwrap_or_default();
                list.extend((entries.len() as u32).to_be_bytes());
                list.extend(entries);
            }
            Kind::Number(width) => {
                let number = whole_number(value).filter(|number| width == 8 || *number < 256);
                let number = number.ok_or_else(|| bad(json!(["not_int", name])))?;
                list.extend(&number.to_be_bytes()[8 - width..]);
            }
        }
    }
    Ok([&flags.to_be_bytes()[..], &list].concat())
}

pub(super) fn decode(encoded: &[u8]) -> Value {
    let (values, headers) = Properties::parse(encoded).unwrap_or_default().parts();
    let present = PROPERTIES
        .into_iter()
        .zip(values)
        .filter_map(|((name, kind), value)| {
            let value = match kind {
                Kind::Text => text(value?).into(),
                Kind::Table => table_json(headers?),
                Kind::Number(_) => value?
                    .iter()
                    .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
                    .into(),
            };
            Some((name.to_owned(), value))
        });
    match present.collect::<Map<_, _>>() {
        // RabbitMQ cannot tell an empty object from an empty list here.
        none if none.is_empty() => json!([]),
        some => some.into(),
    }
}
