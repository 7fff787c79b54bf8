//! Runs `src/bin/ledger.rs`, and balances what it confirmed against what it handled or parked.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use rmq_tests::Process;

pub const QUEUE: &str = "q.ledger";

/// A file of message ids.
pub struct Ledger(pub PathBuf);

impl Ledger {
    pub fn len(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len() / 8)
    }

    pub fn ids(&self) -> Vec<u64> {
        let bytes = std::fs::read(&self.0).unwrap_or_default();
        bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_le_bytes)
            .collect()
    }

    /// Starts a process that keeps this ledger.
    pub fn spawn(&self, role: &str, url: &str, settings: &[(&str, &str)]) -> Process {
        let common = [
            ("RMQ_URL", url),
            ("RUN_QUEUE", QUEUE),
            ("RUN_FILE", self.0.to_str().unwrap()),
            // A line for each failure would be most of the work.
            ("RUST_LOG", "info,rmq_core::listener::report=error"),
        ];
        Process::spawn(
            env!("CARGO_BIN_EXE_ledger"),
            &[role],
            &[&common, settings].concat(),
        )
    }
}

#[derive(Debug)]
pub struct Balance {
    /// Confirmed, and neither handled nor parked.
    pub lost: BTreeSet<u64>,
    /// Handlings and parkings beyond the first of each message.
    pub duplicates: usize,
}

pub fn balance(confirmed: &[u64], handled: &[u64], parked: &[u64]) -> Balance {
    let mut ends: HashMap<u64, usize> = HashMap::new();
    for id in handled.iter().chain(parked) {
        *ends.entry(*id).or_default() += 1;
    }
    let lost = confirmed
        .iter()
        .filter(|id| !ends.contains_key(id))
        .copied()
        .collect();
    Balance {
        lost,
        duplicates: ends.values().map(|count| count - 1).sum(),
    }
}
