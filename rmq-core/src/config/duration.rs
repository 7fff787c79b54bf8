//! Durations as attributes and configuration files spell them.
//!
//! The parser is `const`, so an attribute's literal is checked at compile time by the
//! same code that reads a configuration value at start-up.

use std::time::Duration;

/// What a duration looks like, for error messages.
pub(crate) const EXPECTED: &str = "write milliseconds as a number, or a whole number and a unit \
     (\"500ms\", \"10s\", \"1m\", \"2h\", \"1d\"), or ISO 8601 (\"PT5S\")";

const MILLI: u128 = 1_000_000;
const SECOND: u128 = 1_000 * MILLI;
const MINUTE: u128 = 60 * SECOND;
const HOUR: u128 = 60 * MINUTE;
const DAY: u128 = 24 * HOUR;
/// A century: adding it to an `Instant` overflows on no platform.
const LONGEST: u128 = 36_500 * DAY;

/// Units in nanoseconds, largest first.
const UNITS: [(&str, u128); 7] = [
    ("d", DAY),
    ("h", HOUR),
    ("m", MINUTE),
    ("s", SECOND),
    ("ms", MILLI),
    ("us", 1_000),
    ("ns", 1),
];

/// Reads `500` (milliseconds), `500ms`, `1m` or `PT5S`, in any letter case.
pub(crate) const fn parse(text: &str) -> Option<Duration> {
    let nanos = match text.as_bytes().trim_ascii() {
        [b'P' | b'p', rest @ ..] => iso(rest),
        text => short(text),
    };
    match nanos {
        Some(nanos) if nanos <= LONGEST => Some(Duration::from_nanos(nanos as u64)),
        _ => None,
    }
}

/// Writes whole milliseconds in the largest unit that divides them: `500ms`, `90s`, `1m`.
///
/// Wait queues are named with this, so its output must never change.
pub(crate) fn format(duration: Duration) -> String {
    let nanos = duration.as_millis() * MILLI;
    let (name, unit) = UNITS
        .into_iter()
        .find(|(_, unit)| nanos > 0 && nanos.is_multiple_of(*unit))
        .unwrap_or(("ms", MILLI));
    format!("{}{name}", nanos / unit)
}

/// For people: whole seconds, or from ten minutes on whole minutes.
pub(crate) fn rough(duration: Duration) -> String {
    format(match duration.as_secs() {
        0 => duration,
        seconds @ ..600 => Duration::from_secs(seconds),
        seconds => Duration::from_mins(seconds / 60),
    })
}

const fn short(text: &[u8]) -> Option<u128> {
    let Some((value, _, unit)) = number(text) else {
        return None;
    };
    let unit = unit.trim_ascii();
    if unit.is_empty() {
        return Some(value * MILLI);
    }
    let mut i = 0;
    while i < UNITS.len() {
        if unit.eq_ignore_ascii_case(UNITS[i].0.as_bytes()) {
            return Some(value * UNITS[i].1);
        }
        i += 1;
    }
    None
}

/// Reads what follows the `P` of `P1DT2H3M4.5S`.
const fn iso(mut text: &[u8]) -> Option<u128> {
    let (mut total, mut in_time, mut previous) = (0, false, u128::MAX);
    loop {
        if let (false, [b'T' | b't', rest @ ..]) = (in_time, text) {
            (in_time, text) = (true, rest);
        }
        let Some((whole, _, mut rest)) = number(text) else {
            return None;
        };
        let mut fraction = 0;
        if let [b'.', digits @ ..] = rest {
            let Some((value, count, after @ [b'S' | b's'])) = number(digits) else {
                return None;
            };
            (fraction, rest) = (value * SECOND / 10u128.pow(count), after);
        }
        let (unit, rest) = match (in_time, rest) {
            (false, [b'D' | b'd', rest @ ..]) => (DAY, rest),
            (true, [b'H' | b'h', rest @ ..]) => (HOUR, rest),
            (true, [b'M' | b'm', rest @ ..]) => (MINUTE, rest),
            (true, [b'S' | b's', rest @ ..]) => (SECOND, rest),
            _ => return None,
        };
        if unit >= previous {
            return None;
        }
        total += whole * unit + fraction;
        if rest.is_empty() {
            return Some(total);
        }
        (text, previous) = (rest, unit);
    }
}

/// Splits off up to 19 leading digits: their value, their count and the rest.
const fn number(mut text: &[u8]) -> Option<(u128, u32, &[u8])> {
    let (mut value, mut count) = (0, 0);
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        if count == 19 {
            return None;
        }
        (value, count, text) = (value * 10 + (*digit - b'0') as u128, count + 1, rest);
    }
    if count == 0 {
        None
    } else {
        Some((value, count, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn every_spelling_is_read() {
        for (text, millis) in [
            ("500", 500),
            (" 500 MS ", 500),
            ("1m", 60_000),
            ("2d", 172_800_000),
            ("PT5S", 5_000),
            ("pt1m0.25s", 60_250),
            ("P1DT1H", 90_000_000),
        ] {
            assert_eq!(parse(text), Some(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_duration_is_refused() {
        for text in [
            "", "s", "-1s", "1.5s", "1m30s", "5x", "P", "PT", "P1M", "PT1S1M", "99999d",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn the_largest_whole_unit_is_written() {
        let written = [500, 1_000, 90_000, 60_000, 7_200_000, 86_400_000]
            .map(|millis| format(Duration::from_millis(millis)));
        assert_eq!(written, ["500ms", "1s", "90s", "1m", "2h", "1d"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_written_is_read_back(count in 0u64..30_000, unit in 0..5usize) {
            let duration = Duration::from_nanos(count * UNITS[unit].1 as u64);
            prop_assert_eq!(parse(&format(duration)), Some(duration));
        }

        #[test]
        fn no_text_reads_as_more_than_a_century(text in "[PT0-9.dhmsDHMS ]{0,30}") {
            prop_assert!(parse(&text).is_none_or(|d| d.as_nanos() <= LONGEST));
        }
    }
}
