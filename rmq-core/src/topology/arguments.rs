//! The argument table of a queue, an exchange or a binding.

use std::collections::BTreeMap;
use std::fmt;

use crate::amqp::Table;
use crate::message::{Header, HeaderValue};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Arguments {
    table: BTreeMap<String, HeaderValue>,
    /// The first argument that AMQP cannot carry; start-up reports it.
    flaw: Option<String>,
}

impl Arguments {
    pub(super) fn set(&mut self, name: impl Into<String>, value: impl Into<HeaderValue>) {
        let (name, value) = (name.into(), value.into());
        match value.check(&name) {
            Ok(()) => drop(self.table.insert(name, value)),
            Err(flaw) => drop(self.flaw.get_or_insert(flaw)),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<Header<'_>> {
        self.table.get(name).map(|value| Header(value.field()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.flaw.clone().map_or(Ok(()), Err)
    }

    /// Takes on those arguments of `other` that it lacks.
    pub(super) fn fill(&mut self, other: &Self) {
        for (name, value) in &other.table {
            self.table.entry(name.clone()).or_insert(value.clone());
        }
    }

    /// Takes on the arguments of `other`; fails on one that has two values.
    pub(super) fn merge(&mut self, other: Self) -> Result<(), String> {
        for (name, value) in other.table {
            let known = self.table.entry(name.clone()).or_insert(value.clone());
            let [known, value] = [&*known, &value].map(|value| Header(value.field()));
            // Integers of different widths are the same argument to the broker.
            if known.to_json() != value.to_json() {
                return Err(format!("{name} is stated both as {known} and as {value}"));
            }
        }
        Ok(())
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        let all = self.table.iter();
        all.map(|(name, value)| (name, Header(value.field()).to_json()))
            .collect()
    }

    pub(super) fn table(&self) -> Table {
        let mut table = Table::default();
        (self.table.iter()).for_each(|(name, value)| table.set(name, value.field()));
        table
    }
}

impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self
            .table
            .iter()
            .map(|(name, value)| format!("{name}={value:?}"));
        f.write_str(&pairs.collect::<Vec<_>>().join(", "))
    }
}
