//! The options of a listener or a job. They stay text until start-up, so that an attribute, a
//! builder, a placeholder and a configuration file are all read by the same code.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::config::duration;
use crate::config::{Config, OptionValue};

/// Options as they were written, by name.
pub(crate) type Written = BTreeMap<String, String>;

/// Options with their placeholders resolved, and the mistakes found in them so far.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) values: BTreeMap<&'static str, OptionValue>,
    pub(crate) mistakes: Vec<String>,
}

impl Options {
    pub(crate) fn resolve(written: &Written, known: &[&'static str], config: &Config) -> Self {
        let mut options = Self::default();
        for (name, text) in written {
            let Some(name) = known.iter().find(|known| *known == name) else {
                let known = known.join(", ");
                options.mistake(format!("there is no option {name:?}; there are {known}"));
                continue;
            };
            if let Some(value) = options.placeholders(text, config) {
                options.values.insert(
                    name,
                    OptionValue {
                        value,
                        origin: format!("`{name}`"),
                    },
                );
            }
        }
        options
    }

    pub(crate) fn placeholders(&mut self, text: &str, config: &Config) -> Option<String> {
        let resolved = config.resolve(text);
        resolved
            .map_err(|error| self.mistakes.extend_from_slice(error.problems()))
            .ok()
    }

    pub(crate) fn mistake(&mut self, text: impl Into<String>) {
        self.mistakes.push(text.into());
    }

    /// An empty value, as from `${key:}`, counts as none.
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        let value = self.values.get(name)?.value.trim();
        (!value.is_empty()).then(|| value.to_owned())
    }

    pub(crate) fn is(&self, name: &str, word: &str) -> bool {
        (self.text(name)).is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    /// `expected` tells what to write instead, if `parse` gives `None`.
    pub(crate) fn parse<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.text(name)?;
        let parsed = parse(&text);
        if parsed.is_none() {
            let origin = &self.values[name].origin;
            self.mistakes
                .push(format!("{origin} is {text:?}: {expected}"));
        }
        parsed
    }

    pub(crate) fn flag(&mut self, name: &str) -> Option<bool> {
        self.parse(name, "write true or false", |text| {
            figment::value::Value::from(text).to_bool_lossy()
        })
    }

    pub(crate) fn count(&mut self, name: &str, most: u16) -> Option<u16> {
        let expected = format!("write a whole number from 1 to {most}");
        self.parse(name, &expected, |text| {
            text.parse().ok().filter(|n| (1..=most).contains(n))
        })
    }

    /// A count, or `Some(None)` for the word.
    pub(crate) fn count_or(&mut self, name: &str, word: &str) -> Option<Option<u16>> {
        let expected = format!("write a whole number from 1 to {}, or {word:?}", u16::MAX);
        self.parse(name, &expected, |text| match text.parse() {
            Ok(count @ 1..) => Some(Some(count)),
            _ => text.eq_ignore_ascii_case(word).then_some(None),
        })
    }

    pub(crate) fn word(&mut self, name: &str, words: &[&'static str]) -> Option<&'static str> {
        let expected = format!("write one of {}", words.join(", "));
        self.parse(name, &expected, |text| {
            words.iter().copied().find(|w| w.eq_ignore_ascii_case(text))
        })
    }

    pub(crate) fn duration(&mut self, name: &str) -> Option<Duration> {
        self.parse(name, duration::EXPECTED, duration::parse)
    }

    /// A duration that is not zero.
    pub(crate) fn period(&mut self, name: &str) -> Option<Duration> {
        self.parse(name, PERIOD, period)
    }
}

/// How a builder writes a duration down.
pub(crate) fn exact(duration: Duration) -> String {
    format!("PT{}.{:09}S", duration.as_secs(), duration.subsec_nanos())
}

pub(crate) const PERIOD: &str = "write a duration of at least 1 ms: milliseconds as a number, a \
     whole number and a unit (\"500ms\", \"10s\", \"1m\", \"2h\", \"1d\"), or ISO 8601 (\"PT5S\")";

pub(crate) const fn period(text: &str) -> Option<Duration> {
    match duration::parse(text) {
        Some(duration) if duration.as_millis() > 0 => Some(duration),
        _ => None,
    }
}

pub(crate) const WAITS: &str = "write \"none\", or up to 100 waits from 1 ms to 49 days, \
     separated by commas, as in \"1s, 10s, 1m\"; the last may repeat, as in \"1m x 30\"";

/// Up to this many waits, in the first `.1` places. The last is served `.2` more times.
type Waits = ([Duration; 100], usize, u32);

/// Reads the `retry` option.
pub(crate) const fn waits(text: &str) -> Option<Waits> {
    let (mut waits, mut count) = ([Duration::ZERO; 100], 0);
    if text.trim_ascii().eq_ignore_ascii_case("none") {
        return Some((waits, 0, 0));
    }
    let (mut rest, times) = split(text, b'x');
    let repeats = match times {
        None => 0,
        Some(times) => match u32::from_str_radix(times.trim_ascii(), 10) {
            Ok(times @ 1..) => times - 1,
            _ => return None,
        },
    };
    while count < waits.len() {
        let (first, after) = split(rest, b',');
        waits[count] = match period(first) {
            Some(wait) if wait.as_millis() <= u32::MAX as u128 => wait,
            _ => return None,
        };
        count += 1;
        match after {
            Some(after) => rest = after,
            None => return Some((waits, count, repeats)),
        }
    }
    None
}

/// What is before the first `separator`, and after it.
const fn split(text: &str, separator: u8) -> (&str, Option<&str>) {
    let mut at = 0;
    while at < text.len() && text.as_bytes()[at] != separator {
        at += 1;
    }
    match text.split_at_checked(at + 1) {
        Some((_, after)) => (text.split_at(at).0, Some(after)),
        None => (text, None),
    }
}

pub(crate) const RATE: &str = "write a number of calls and a time, as in \"50/s\", \"600/m\" or \
     \"100/10s\"; at least one a day";

/// Reads the `rate` option as the time between two calls.
pub(crate) const fn rate(text: &str) -> Option<Duration> {
    let (calls, Some(unit)) = split(text, b'/') else {
        return None;
    };
    let time = match unit.trim_ascii().as_bytes() {
        [b's' | b'S'] => Some(Duration::from_secs(1)),
        [b'm' | b'M'] => Some(Duration::from_mins(1)),
        [b'h' | b'H'] => Some(Duration::from_hours(1)),
        [b'd' | b'D'] => Some(Duration::from_hours(24)),
        // A bare number would be milliseconds, which nobody means here.
        [.., b'0'..=b'9'] => None,
        _ => period(unit),
    };
    match (u32::from_str_radix(calls.trim_ascii(), 10), time) {
        (Ok(calls @ 1..), Some(time)) if time.as_secs() / calls as u64 <= 24 * 3600 => {
            time.checked_div(calls)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(text: &str) -> Option<Vec<u128>> {
        waits(text)
            .map(|(waits, count, _)| waits[..count].iter().map(Duration::as_millis).collect())
    }

    #[test]
    fn a_rate_is_calls_over_a_time() {
        for (text, millis) in [
            ("50/s", 20),
            (" 600 / M ", 100),
            ("100/10s", 100),
            ("1/h", 3_600_000),
        ] {
            assert_eq!(rate(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in [
            "", "50", "0/s", "50/", "/s", "50/10", "1.5/s", "1/2d", "50/é",
        ] {
            assert_eq!(rate(text), None, "{text}");
        }
    }

    #[test]
    fn waits_are_a_list_or_none() {
        assert_eq!(
            millis("1s,10s , PT1M, 250"),
            Some(vec![1000, 10_000, 60_000, 250])
        );
        assert_eq!(
            waits("1s, 1m x 30").map(|(_, count, more)| (count, more)),
            Some((2, 29))
        );
        assert_eq!(millis(" None "), Some(vec![]));
        for text in [
            "",
            "1s,",
            "1s 2s",
            "0",
            "50d",
            "1s, none",
            "1s x 0",
            "1s x 2, 1m",
            &["1s"; 101].join(","),
        ] {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
