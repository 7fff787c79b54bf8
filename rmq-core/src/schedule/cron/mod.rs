//! Cron expressions in Spring's dialect, placed in a time zone.
//!
//! `pattern` says which wall-clock times match. This file says what they mean on the two
//! days a year when the wall clock skips an hour or repeats one.

mod field;
mod pattern;
#[cfg(test)]
mod spring;
#[cfg(test)]
mod tests;

use chrono::{DateTime, Local, Offset, TimeZone, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};

use pattern::{Pattern, Rhythm};

const DAY: i64 = 86_400;
/// The rarest date, a 29 February on a given weekday, comes at least every 40 years.
const HORIZON: i64 = 41 * 366 * DAY;

#[derive(Clone, Debug)]
pub(crate) struct Cron {
    pattern: Pattern,
    /// `None` is the machine's zone.
    zone: Option<Tz>,
}

impl Cron {
    /// `zone` is an IANA name. An expression that can never fire is an error.
    pub(crate) fn new(expression: &str, zone: Option<&str>) -> Result<Cron, String> {
        let pattern = Pattern::parse(expression)
            .map_err(|problem| format!("cron expression {expression:?}: {problem}"))?;
        let zone = zone.map(str::trim).filter(|name| !name.is_empty());
        let zone = zone.map(find_zone).transpose()?;
        let cron = Cron { pattern, zone };
        match cron.next_after(Utc::now()) {
            Some(_) => Ok(cron),
            None => Err(format!(
                "cron expression {expression:?} can never fire; check that its month has such \
                 a day, and mind that day of month and day of week must both match"
            )),
        }
    }

    /// The first firing strictly after `after`.
    pub(crate) fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        // Times are seconds since the epoch. Each round searches under the offset that holds
        // at `known`, and starts again where the offset changes.
        let mut known = after.timestamp();
        let (mut earliest, horizon) = (known + 1, known + HORIZON);
        let rhythm = self.pattern.rhythm();
        loop {
            let offset = self.offset_at(known)?;
            let wall = self.pattern.first_match(earliest + offset, horizon)?;
            let firing = wall - offset;
            if let Some(change) = self.first_change(known, firing) {
                let is_skipped = wall < change + self.offset_at(change)?;
                if is_skipped && rhythm == Rhythm::TimesOfDay {
                    return DateTime::from_timestamp(change, 0);
                }
                (known, earliest) = (change, change);
            } else if rhythm != Rhythm::Continuous && self.is_second_pass(firing)? {
                (known, earliest) = (firing, firing + 1);
            } else {
                return DateTime::from_timestamp(firing, 0);
            }
        }
    }

    /// Seconds that the wall clock is ahead of UTC.
    fn offset_at(&self, time: i64) -> Option<i64> {
        let utc = DateTime::from_timestamp(time, 0)?.naive_utc();
        let offset = match self.zone {
            Some(zone) => zone.offset_from_utc_datetime(&utc).fix(),
            None => Local.offset_from_utc_datetime(&utc),
        };
        Some(offset.local_minus_utc().into())
    }

    /// The first second after `from`, up to `to`, that has another offset.
    fn first_change(&self, from: i64, to: i64) -> Option<i64> {
        let offset = self.offset_at(from);
        let days = (from..to).step_by(DAY as usize);
        let (mut same, mut changed) = days
            .map(|start| (start, to.min(start + DAY)))
            .find(|(_, end)| self.offset_at(*end) != offset)?;
        while changed - same > 1 {
            let middle = same.midpoint(changed);
            if self.offset_at(middle) == offset {
                same = middle;
            } else {
                changed = middle;
            }
        }
        Some(changed)
    }

    /// Whether the wall clock has shown this time before, having been put back since.
    fn is_second_pass(&self, time: i64) -> Option<bool> {
        let yesterday = self.offset_at(time - DAY)?;
        let put_back = yesterday - self.offset_at(time)?;
        Some(put_back > 0 && self.offset_at(time - put_back)? == yesterday)
    }
}

fn find_zone(name: &str) -> Result<Tz, String> {
    let wanted = name.to_lowercase();
    let names = || TZ_VARIANTS.iter().map(|z| (*z, z.name().to_lowercase()));
    if let Some((zone, _)) = names().find(|(_, known)| *known == wanted) {
        return Ok(zone);
    }
    let is_close = |known: &str| {
        known.ends_with(&format!("/{wanted}")) || strsim::osa_distance(known, &wanted) <= 2
    };
    // Any two abbreviations are close, and `Etc/GMT+9` is nine hours behind, not ahead.
    let places = names().filter(|(_, known)| known.contains('/') && !known.starts_with("etc/"));
    let example = places
        .filter(|(_, known)| is_close(known))
        .min_by_key(|(_, known)| strsim::osa_distance(known, &wanted))
        .map_or(Tz::Asia__Seoul, |(zone, _)| zone);
    Err(format!(
        "unknown time zone {name:?}; write an IANA name such as \"{example}\" or \"UTC\""
    ))
}
