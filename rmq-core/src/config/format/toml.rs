//! Flattens TOML.
//!
//! It reads the parser's own tree, in which a number is still the text that was written.

use toml::de::{DeTable, DeValue};

use super::{Budget, Pair, check_key, empty_list};
use crate::config::entry::Value;
use crate::config::key::{self, Segment};

pub(super) fn parse(text: &str) -> Result<Vec<Pair>, String> {
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|b| *b == b'\n').count();
        format!("line {line}: {}", error.message())
    })?;
    let mut document = Document::default();
    document.table(&[], table.get_ref())?;
    Ok(document.pairs)
}

#[derive(Default)]
struct Document {
    pairs: Vec<Pair>,
    budget: Budget,
}

impl Document {
    fn table(&mut self, path: &[Segment], table: &DeTable) -> Result<(), String> {
        table.iter().try_for_each(|(name, value)| {
            let path = [path, &key::parse_nested(name.get_ref())].concat();
            self.value(path, value.get_ref())
        })
    }

    fn value(&mut self, path: Vec<Segment>, value: &DeValue) -> Result<(), String> {
        check_key(&path)?;
        let value = match value {
            DeValue::String(text) => Value::Quoted(text.to_string()),
            DeValue::Integer(number) => Value::Plain(number.to_string()),
            DeValue::Float(number) => Value::Plain(number.to_string()),
            DeValue::Boolean(flag) => Value::Plain(flag.to_string()),
            DeValue::Datetime(time) => Value::Quoted(time.to_string()),
            DeValue::Table(table) if table.is_empty() => Value::Empty,
            DeValue::Table(table) => return self.table(&path, table),
            DeValue::Array(items) if items.is_empty() => empty_list(),
            DeValue::Array(items) => {
                return items.iter().enumerate().try_for_each(|(index, item)| {
                    let path = [&path[..], &[Segment::index(index)]].concat();
                    self.value(path, item.get_ref())
                });
            }
        };
        self.pairs.push(self.budget.pair(path, value)?);
        Ok(())
    }
}
