//! The wall-clock times that a cron expression matches, with no time zone in sight.
//!
//! As in Spring there are six fields, and a day must match both day fields.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike, Weekday};

use super::field::{DAY_OF_MONTH, DAY_OF_WEEK, HOUR, MINUTE, MONTH, SECOND, Set};

const MACROS: [(&str, &str); 7] = [
    ("@yearly", "0 0 0 1 1 *"),
    ("@annually", "0 0 0 1 1 *"),
    ("@monthly", "0 0 0 1 * *"),
    ("@weekly", "0 0 0 * * 0"),
    ("@daily", "0 0 0 * * *"),
    ("@midnight", "0 0 0 * * *"),
    ("@hourly", "0 0 * * * *"),
];
const FIELDS: &str = "second, minute, hour, day of month, month, day of week";

/// What the author means by the time fields, which decides what a clock change does to a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rhythm {
    /// `0 30 2`: each time fires once; a skipped one fires as the clocks go forward.
    TimesOfDay,
    /// `0 0 */2`: each time fires at most once, and the next stands in for a skipped one.
    EveryFewHours,
    /// `0 */5 *`, `0 0 *`: fires whenever the wall clock matches, so also in the repeated hour.
    Continuous,
}

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    seconds: Set,
    minutes: Set,
    hours: Set,
    days_of_month: Vec<Day>,
    months: Set,
    days_of_week: Vec<Day>,
    rhythm: Rhythm,
}

impl Pattern {
    pub(super) fn parse(expression: &str) -> Result<Pattern, String> {
        let expression = expand_macro(expression.trim())?.to_ascii_uppercase();
        let fields: Vec<_> = expression.split_whitespace().collect();
        let [second, minute, hour, day_of_month, month, day_of_week] = fields[..] else {
            let advice = match fields.len() {
                5 => "; put 0 in front for the second",
                7 => "; leave out the year",
                _ => ", as in \"0 30 9 * * MON-FRI\"",
            };
            let found = fields.len();
            return Err(format!("expected 6 fields ({FIELDS}), not {found}{advice}"));
        };
        let (seconds, minutes, hours) = (SECOND.set(second)?, MINUTE.set(minute)?, HOUR.set(hour)?);

        let sweeps = |text: &str, set: Set| set.len() > 1 && text.contains(['*', '/', '-']);
        let is_hourly = hours.len() == 24 || (sweeps(hour, hours) && !hour.contains('/'));
        let rhythm = if sweeps(second, seconds) || sweeps(minute, minutes) || is_hourly {
            Rhythm::Continuous
        } else if sweeps(hour, hours) {
            Rhythm::EveryFewHours
        } else {
            Rhythm::TimesOfDay
        };
        Ok(Pattern {
            seconds,
            minutes,
            hours,
            days_of_month: days(day_of_month, Day::of_month)?,
            months: MONTH.set(month)?,
            days_of_week: days(day_of_week, Day::of_week)?,
            rhythm,
        })
    }

    pub(super) fn rhythm(&self) -> Rhythm {
        self.rhythm
    }

    /// The first match from `earliest` on, up to the day of `latest`.
    /// All three are wall-clock times, counted in seconds as if they were UTC.
    pub(super) fn first_match(&self, earliest: i64, latest: i64) -> Option<i64> {
        let start = DateTime::from_timestamp(earliest, 0)?.naive_utc();
        let last_day = DateTime::from_timestamp(latest, 0)?.date_naive();
        let days = start.date().iter_days().take_while(|day| *day <= last_day);
        days.filter(|day| self.matches(*day)).find_map(|day| {
            let from = start.max(day.and_time(NaiveTime::MIN)).time();
            Some(day.and_time(self.first_time(from)?).and_utc().timestamp())
        })
    }

    fn matches(&self, date: NaiveDate) -> bool {
        self.months.contains(date.month())
            && self.days_of_month.iter().any(|day| day.matches(date))
            && self.days_of_week.iter().any(|day| day.matches(date))
    }

    fn first_time(&self, from: NaiveTime) -> Option<NaiveTime> {
        for hour in self.hours.from(from.hour()) {
            let same_hour = hour == from.hour();
            for minute in self.minutes.from(if same_hour { from.minute() } else { 0 }) {
                let same_minute = same_hour && minute == from.minute();
                let least = if same_minute { from.second() } else { 0 };
                if let Some(second) = self.seconds.from(least).next() {
                    return NaiveTime::from_hms_opt(hour, minute, second);
                }
            }
        }
        None
    }
}

fn expand_macro(expression: &str) -> Result<&str, String> {
    if !expression.starts_with('@') {
        return Ok(expression);
    }
    let mut macros = MACROS.into_iter();
    match macros.find(|(name, _)| name.eq_ignore_ascii_case(expression)) {
        Some((_, fields)) => Ok(fields),
        None => Err(format!(
            "unknown macro; write one of {}",
            MACROS.map(|(name, _)| name).join(", ")
        )),
    }
}

fn days(field: &str, parse: fn(&str) -> Result<Day, String>) -> Result<Vec<Day>, String> {
    let field = if field == "?" { "*" } else { field };
    field.split(',').map(parse).collect()
}

/// One item of a day field.
#[derive(Clone, Debug)]
enum Day {
    OfMonth(Set),
    /// `L` and `L-3`.
    BeforeLast(u32),
    /// `15W`.
    WeekdayNearest(u32),
    /// `LW`.
    LastWeekday,
    OfWeek(Set),
    /// `FRIL`.
    Last {
        weekday: u32,
    },
    /// `MON#2`.
    Nth {
        weekday: u32,
        nth: u32,
    },
}

impl Day {
    fn of_month(item: &str) -> Result<Day, String> {
        if item == "L" {
            Ok(Day::BeforeLast(0))
        } else if item == "LW" {
            Ok(Day::LastWeekday)
        } else if let Some(days) = item.strip_prefix("L-") {
            let days = days.parse().ok().filter(|days| (1..=30).contains(days));
            let problem = || format!("{item:?} is no day of month; write L-1 to L-30");
            days.map(Day::BeforeLast).ok_or_else(problem)
        } else if let Some(day) = item.strip_suffix('W') {
            DAY_OF_MONTH.single(day).map(Day::WeekdayNearest)
        } else {
            DAY_OF_MONTH.set(item).map(Day::OfMonth)
        }
    }

    fn of_week(item: &str) -> Result<Day, String> {
        if item == "L" {
            Err("L needs a day of week before it; the last Friday is FRIL or 5L".to_owned())
        } else if let Some(weekday) = item.strip_suffix('L') {
            let weekday = DAY_OF_WEEK.single(weekday)?;
            Ok(Day::Last { weekday })
        } else if let Some((weekday, nth)) = item.split_once('#') {
            let weekday = DAY_OF_WEEK.single(weekday)?;
            let nth = nth.parse().ok().filter(|nth| (1..=5).contains(nth));
            let nth = nth.ok_or_else(|| format!("{item:?} is no day of week; write #1 to #5"))?;
            Ok(Day::Nth { weekday, nth })
        } else {
            DAY_OF_WEEK.set(item).map(Day::OfWeek)
        }
    }

    fn matches(&self, date: NaiveDate) -> bool {
        let (day, number) = (date.day(), date.weekday().number_from_monday());
        let days_left = u32::from(date.num_days_in_month()) - day;
        match *self {
            Day::OfMonth(set) => set.contains(day),
            Day::BeforeLast(days) => days_left == days,
            // It never leaves the month: a Saturday the 1st gives Monday the 3rd, and, as
            // in Spring, a Sunday that ends the month gives nothing.
            Day::WeekdayNearest(wanted) => match date.weekday() {
                Weekday::Sat | Weekday::Sun => false,
                Weekday::Fri => day == wanted || (day + 1 == wanted && days_left > 0),
                Weekday::Mon => day == wanted || day == wanted + 1 || (wanted, day) == (1, 3),
                _ => day == wanted,
            },
            Day::LastWeekday => match date.weekday() {
                Weekday::Sat | Weekday::Sun => false,
                Weekday::Fri => days_left <= 2,
                _ => days_left == 0,
            },
            Day::OfWeek(set) => set.contains(number),
            Day::Last { weekday } => number == weekday && days_left < 7,
            Day::Nth { weekday, nth } => number == weekday && day.div_ceil(7) == nth,
        }
    }
}
