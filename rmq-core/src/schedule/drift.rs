//! Tells clocks that differ a little from one that is, or was, plainly wrong.
//!
//! The last tick can lie in the future: the clock has been put back, or the replica that ran it
//! was ahead. If that is only drift, the next tick waits, so that none runs twice. Otherwise the
//! schedule goes on by this clock.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::cron::Cron;

/// Drift is up to half the time between ticks, within these bounds.
const DRIFT: (Duration, Duration) = (Duration::from_secs(5), Duration::from_hours(3));

pub(super) fn is_far_ahead(last: DateTime<Utc>, now: DateTime<Utc>, period: Duration) -> bool {
    last > now + (period / 2).clamp(DRIFT.0, DRIFT.1)
}

pub(super) fn next_firing(
    cron: &Cron,
    last: DateTime<Utc>,
    now: DateTime<Utc>,
) -> Option<DateTime<Utc>> {
    let period = (cron.next_after(last)).and_then(|next| (next - last).to_std().ok());
    match is_far_ahead(last, now, period.unwrap_or_default()) {
        true => cron.next_after(now),
        false => cron.next_after(now.max(last)),
    }
}

pub(super) async fn until_put_back() {
    let mut latest = Utc::now();
    while Utc::now() > latest - DRIFT.0 {
        latest = latest.max(Utc::now());
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(expression: &str, last: &str, now: &str) -> String {
        let time = |text| format!("2027-03-{text}Z").parse().unwrap();
        let cron = Cron::new(expression, Some("UTC")).unwrap();
        let next = next_firing(&cron, time(last), time(now)).unwrap();
        next.format("%dT%T").to_string()
    }

    #[test]
    fn drift_repeats_no_tick_and_a_wrong_clock_stops_none() {
        let (daily, secondly) = ("0 0 9 * * *", "* * * * * *");
        assert_eq!(next(daily, "10T09:00:00", "10T08:50:00"), "11T09:00:00");
        assert_eq!(next(daily, "20T09:00:00", "10T08:50:00"), "10T09:00:00");
        assert_eq!(next(secondly, "10T09:00:03", "10T09:00:00"), "10T09:00:04");
        assert_eq!(next(secondly, "11T09:00:00", "10T09:00:00"), "10T09:00:01");
    }
}
