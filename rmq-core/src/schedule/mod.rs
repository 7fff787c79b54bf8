//! Scheduled jobs: what was written, when it is due, and the task that runs it.

mod alarm;
mod builder;
mod cron;
mod drift;
mod plan;
mod runner;
mod singleton;

pub use builder::Job;
pub(crate) use plan::JobPlan;
pub(crate) use runner::Runner;
