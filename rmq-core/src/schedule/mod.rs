//! Scheduled jobs.

mod alarm;
mod cron;
