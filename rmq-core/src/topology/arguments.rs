//! The argument table of a queue, an exchange or a binding.

use std::fmt;

use lapin::types::FieldTable;

use crate::message::{Header, HeaderValue, Table};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Arguments {
    table: Table,
    /// The first argument that AMQP cannot carry; start-up reports it.
    flaw: Option<String>,
}

impl Arguments {
    pub(super) fn set(&mut self, name: impl Into<String>, value: impl Into<HeaderValue>) {
        match value.into().entry(name.into()) {
            Ok((name, value)) => drop(self.table.insert(name, value)),
            Err(flaw) => drop(self.flaw.get_or_insert(flaw)),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<Header<'_>> {
        self.table.get(name).map(Header)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.flaw.clone().map_or(Ok(()), Err)
    }

    /// Takes on the arguments of `other`; fails on one that has two values.
    pub(super) fn merge(&mut self, other: Self) -> Result<(), String> {
        for (name, value) in other.table {
            let known = Header(
                self.table
                    .entry(name.clone())
                    .or_insert_with(|| value.clone()),
            );
            // Integers of different widths are the same argument to the broker.
            if known.to_json() != Header(&value).to_json() {
                return Err(format!(
                    "{name} is stated both as {known} and as {}",
                    Header(&value)
                ));
            }
        }
        Ok(())
    }

    pub(super) fn fields(&self) -> FieldTable {
        self.table.clone().into()
    }
}

impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self
            .table
            .iter()
            .map(|(name, value)| format!("{name}={:?}", Header(value)));
        f.write_str(&pairs.collect::<Vec<_>>().join(", "))
    }
}
