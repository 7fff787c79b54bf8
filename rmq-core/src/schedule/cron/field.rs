//! One field of a cron expression: numbers, names, lists, ranges and steps.
//!
//! The forms that only the two day fields have are in `pattern`.

pub(super) struct Field {
    name: &'static str,
    min: u32,
    max: u32,
    /// The names of the values from 1 up.
    names: &'static [&'static str],
}

pub(super) const SECOND: Field = Field::new("second", 0, 59, &[]);
pub(super) const MINUTE: Field = Field::new("minute", 0, 59, &[]);
pub(super) const HOUR: Field = Field::new("hour", 0, 23, &[]);
pub(super) const DAY_OF_MONTH: Field = Field::new("day of month", 1, 31, &[]);
pub(super) const MONTH: Field = Field::new("month", 1, 12, &MONTHS);
/// Monday is 1, and Sunday is both 0 and 7.
pub(super) const DAY_OF_WEEK: Field = Field::new("day of week", 0, SUNDAY, &WEEKDAYS);

const SUNDAY: u32 = 7;
const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];
const MONTHS: [&str; 12] = [
    "JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC",
];

/// A set of numbers below 64.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Set(u64);

impl Set {
    pub(super) fn contains(self, value: u32) -> bool {
        self.0 & (1 << value) != 0
    }

    pub(super) fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// The members from `least` up.
    pub(super) fn from(self, least: u32) -> impl Iterator<Item = u32> {
        (least..u64::BITS).filter(move |value| self.contains(*value))
    }
}

impl Field {
    const fn new(name: &'static str, min: u32, max: u32, names: &'static [&'static str]) -> Field {
        Field {
            name,
            min,
            max,
            names,
        }
    }

    /// Reads a list of values, ranges and steps, in upper case.
    pub(super) fn set(&self, list: &str) -> Result<Set, String> {
        let mut set = Set::default();
        for item in list.split(',') {
            let (range, step) = match item.split_once('/') {
                Some((range, step)) => (range, Some(self.step(step)?)),
                None => (item, None),
            };
            let (first, last) = self.range(range, step.is_some())?;
            for value in (first..=last).step_by(step.unwrap_or(1)) {
                set.0 |= 1 << self.canonical(value);
            }
        }
        Ok(set)
    }

    /// Reads one number or name.
    pub(super) fn single(&self, text: &str) -> Result<u32, String> {
        self.value(text).map(|value| self.canonical(value))
    }

    fn is_day_of_week(&self) -> bool {
        self.name == DAY_OF_WEEK.name
    }

    fn canonical(&self, value: u32) -> u32 {
        match value {
            0 if self.is_day_of_week() => SUNDAY,
            _ => value,
        }
    }

    fn range(&self, text: &str, has_step: bool) -> Result<(u32, u32), String> {
        if text == "*" {
            // Every weekday is 1 to 7, so that `*/2` starts on Monday.
            let first = if self.is_day_of_week() { 1 } else { self.min };
            return Ok((first, self.max));
        }
        let Some((first, last)) = text.split_once('-') else {
            let value = self.value(text)?;
            return Ok((value, if has_step { self.max } else { value }));
        };
        match (self.value(first)?, self.value(last)?) {
            (SUNDAY, SUNDAY) if self.is_day_of_week() => Err(format!(
                "{text} is every day in Spring Boot 3, and Sunday in 4; write * or SUN"
            )),
            (SUNDAY, last) if self.is_day_of_week() => Ok((0, last)),
            (first, last) if first <= last => Ok((first, last)),
            (first, last) => Err(format!(
                "the {} range {text} runs backwards; write {first}-{},{}-{last}",
                self.name, self.max, self.min
            )),
        }
    }

    fn value(&self, text: &str) -> Result<u32, String> {
        let named = || (1..).zip(self.names).find(|(_, name)| **name == text);
        let number = text.parse().ok().or_else(|| Some(named()?.0));
        let valid = number.filter(|number| (self.min..=self.max).contains(number));
        valid.ok_or_else(|| {
            let names = match self.names {
                [first, .., last] => format!(", {first} to {last}"),
                _ => String::new(),
            };
            let Field { name, min, max, .. } = self;
            format!("{text:?} is no {name}; write {min} to {max}{names} or *")
        })
    }

    fn step(&self, text: &str) -> Result<usize, String> {
        let step = text.parse().ok().filter(|step| *step > 0);
        step.ok_or_else(|| format!("the {} step {text:?} is not a number from 1 up", self.name))
    }
}
