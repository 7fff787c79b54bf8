//! JSON to and from AMQP field tables, and the fields of a request's body. Flags and numbers may
//! come as strings, as `rabbitmqadmin` sends them.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value, json};

use super::refusal::{Result, bad};
use crate::wire::{self, Field, OwnedTable, Table, put_entry};

/// A table has to fit in a frame beside the other properties, or no client could be sent it.
const MAX_TABLE: usize = 127_000;

/// A JSON object from a client. No error quotes a text field, which could be a password.
#[derive(Clone, Copy)]
pub(super) struct Object<'a>(pub(super) &'a Map<String, Value>);

impl<'a> Object<'a> {
    pub(super) fn get(self, name: &str) -> Option<&'a Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// The error is an Erlang list, laid out as RabbitMQ prints it.
    pub(super) fn require(self, names: &[&str]) -> Result<()> {
        let missing = names.iter().filter(|name| self.get(name).is_none());
        let terms: Vec<_> = missing
            .map(|name| format!("{{key_missing,{name}}}"))
            .collect();
        let separator = if terms.concat().len() > 72 {
            ",\n "
        } else {
            ","
        };
        match terms.is_empty() {
            true => Ok(()),
            false => Err(bad(format!("[{}]", terms.join(separator)))),
        }
    }

    pub(super) fn text(self, name: &str) -> Result<Option<&'a str>> {
        let text = self.get(name).map(|value| {
            value
                .as_str()
                .ok_or_else(|| bad(json!(["not_string", name])))
        });
        text.transpose()
    }

    /// Text that fits where AMQP takes a name.
    pub(super) fn short(self, name: &str) -> Result<Option<&'a str>> {
        self.text(name)?.map(|text| short(name, text)).transpose()
    }

    pub(super) fn flag(self, name: &str, default: bool) -> Result<bool> {
        match self.get(name) {
            None => Ok(default),
            Some(Value::Bool(flag)) => Ok(*flag),
            Some(value) => value
                .as_str()
                .and_then(|text| text.parse().ok())
                .ok_or_else(|| bad(json!(["not_boolean", value]))),
        }
    }

    pub(super) fn count(self, name: &str) -> Result<Option<usize>> {
        let count = self.get(name).map(|value| {
            let count = whole_number(value).and_then(|count| count.try_into().ok());
            count.ok_or_else(|| bad(json!(["not_integer", value])))
        });
        count.transpose()
    }

    /// RabbitMQ writes an empty object as `[]` in places, so that is read as none.
    pub(super) fn object(self, name: &str) -> Result<Option<Self>> {
        match self.get(name) {
            Some(Value::Object(fields)) => Ok(Some(Self(fields))),
            Some(Value::Array(items)) if items.is_empty() => Ok(None),
            Some(_) => Err(bad(format!("{name} must be an object"))),
            None => Ok(None),
        }
    }

    pub(super) fn table(self, name: &str) -> Result<OwnedTable> {
        let entries = self
            .object(name)?
            .map(Object::entries)
            .transpose()?
            .unwrap_or_default();
        let table = Table::parse(&entries).map_err(|_| bad(format!("{name} nest too deeply")))?;
        Ok(OwnedTable::new(table.entries()))
    }

    /// The object as the entries of a table.
    pub(super) fn entries(self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        for (name, value) in self.0 {
            let name = short("a field's name", name)?;
            with_field(value, &mut |field| put_entry(&mut out, name, field))?;
            check_size(&out)?;
        }
        Ok(out)
    }

    /// A list of tags, or one text with commas.
    pub(super) fn tags(self) -> Result<Option<Vec<String>>> {
        let tags: Vec<_> = match self.get("tags") {
            None => return Ok(None),
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            Some(_) => self.text("tags")?.unwrap_or_default().split(',').collect(),
        };
        let tags = tags
            .into_iter()
            .map(str::trim)
            .filter(|tag| !tag.is_empty());
        Ok(Some(tags.map(str::to_owned).collect()))
    }
}

pub(super) fn short<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    match text.len() {
        ..=255 => Ok(text),
        length => Err(bad(format!("{what} has {length} bytes; AMQP allows 255"))),
    }
}

pub(super) fn whole_number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn check_size(encoded: &[u8]) -> Result<()> {
    match encoded.len() {
        ..=MAX_TABLE => Ok(()),
        _ => Err(bad(format!(
            "headers and arguments may take {MAX_TABLE} bytes at most"
        ))),
    }
}

/// The JSON parser's limit on nesting bounds the recursion.
fn with_field(value: &Value, put: &mut dyn FnMut(Field<'_>)) -> Result<()> {
    match value {
        Value::Null => return Err(bad("null_not_allowed")),
        Value::Bool(flag) => put(Field::bool(*flag)),
        Value::String(text) => put(Field::text(text)),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => put(Field::long(&integer.to_be_bytes())),
            (_, Some(float)) if number.is_f64() => put(Field::double(&float.to_be_bytes())),
            _ => {
                return Err(bad(format!(
                    "{number} does not fit in a signed 64-bit integer"
                )));
            }
        },
        Value::Object(fields) => put(Field::table(&Object(fields).entries()?)),
        Value::Array(items) => {
            let mut out = Vec::new();
            for item in items {
                with_field(item, &mut |field| field.put(&mut out))?;
                check_size(&out)?;
            }
            put(Field::array(&out));
        }
    }
    Ok(())
}

pub(super) fn table_json(table: Table<'_>) -> Value {
    table
        .entries()
        .map(|(name, field)| (text(name), field_json(field)))
        .collect()
}

pub(super) fn text(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => format!("Not UTF-8, base64 is: {}", BASE64_STANDARD.encode(bytes)),
    }
}

fn field_json(field: Field<'_>) -> Value {
    match field.value() {
        wire::Value::Integer(integer) => serde_json::Number::from_i128(integer).into(),
        wire::Value::Float(float) => float.into(),
        wire::Value::Bytes(bytes) => text(bytes).into(),
        wire::Value::Bool(flag) => flag.into(),
        wire::Value::Void => "undefined".into(),
        wire::Value::Compound(b'D', &[scale, a, b, c, d]) => {
            (f64::from(i32::from_be_bytes([a, b, c, d])) / 10_f64.powi(scale.into())).into()
        }
        wire::Value::Compound(..) => match field.as_array() {
            Some(items) => items.map(field_json).collect(),
            None => table_json(field.as_table().unwrap_or_default()),
        },
    }
}
