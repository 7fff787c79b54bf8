//! Long runs against RabbitMQ nodes of their own, on ports from 25400 up.
//!
//! They are short by default. `docs/guarantees.md` has the commands for full ones.

mod dependencies;
mod faults;
mod ledger;
mod orders;
mod runs;
mod soak;

/// A number from the environment, which scales a run.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}
