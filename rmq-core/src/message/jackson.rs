//! Dates as Spring's Jackson converters write them, for `#[serde(with = "...")]`.
//!
//! Spring Boot 2 and 3 send arrays and numbers, and Boot 4 sends ISO 8601. Each module reads
//! all the forms of one Java type, and writes ISO 8601, which every version reads.
//!
//! | Java type | Module | chrono type | Read besides ISO 8601 |
//! |---|---|---|---|
//! | `LocalDate` | [`local_date`] | `NaiveDate` | `[2024,3,5]` |
//! | `LocalDateTime` | [`local_date_time`] | `NaiveDateTime` | `[2024,3,5,10,15]`, also with seconds and nanoseconds |
//! | `Instant` | [`instant`] | `DateTime<Utc>` | seconds: `1709633700.123000000` |
//! | `OffsetDateTime`, `ZonedDateTime` | [`offset_date_time`] | `DateTime<FixedOffset>` | the same, as UTC |
//! | `java.util.Date` | [`util_date`] | `DateTime<Utc>` | milliseconds: `1709633700123` |
//!
//! For an `Option`, use the module's `option`, with `default` if the field may be missing.
//! Decimal seconds are rounded to the microsecond, as they pass through an `f64`.
//!
//! ```
//! use chrono::{DateTime, NaiveDate, Utc};
//! use rmq_core::jackson;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Employee {
//!     #[serde(with = "jackson::local_date")]
//!     hired: NaiveDate,
//!     #[serde(default, with = "jackson::instant::option")]
//!     seen: Option<DateTime<Utc>>,
//! }
//!
//! let from_spring = r#"{"hired":[2024,3,5],"seen":1709633700.123000000}"#;
//! let employee: Employee = serde_json::from_str(from_spring)?;
//! assert_eq!(
//!     serde_json::to_string(&employee)?,
//!     r#"{"hired":"2024-03-05","seen":"2024-03-05T10:15:00.123Z"}"#
//! );
//! # Ok::<(), serde_json::Error>(())
//! ```

use chrono::{
    DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, Utc,
};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

macro_rules! with_module {
    ($(#[$doc:meta])* $name:ident: $type:ty, $read:expr, $write:expr, $expected:literal) => {
        $(#[$doc])*
        pub mod $name {
            use super::*;

            fn read<E: Error>(value: Value) -> Result<$type, E> {
                $read(&value).ok_or_else(|| E::custom(concat!("expected ", $expected)))
            }

            /// Writes ISO 8601.
            pub fn serialize<S: Serializer>(value: &$type, to: S) -> Result<S::Ok, S::Error> {
                $write(value).serialize(to)
            }

            #[doc = concat!("Reads `", $expected, "`.")]
            pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<$type, D::Error> {
                read(Value::deserialize(from)?)
            }

            /// The same for an `Option`, whose `None` is `null`.
            pub mod option {
                use super::*;

                /// Writes ISO 8601, or `null`.
                pub fn serialize<S: Serializer>(
                    value: &Option<$type>,
                    to: S,
                ) -> Result<S::Ok, S::Error> {
                    value.as_ref().map($write).serialize(to)
                }

                /// Reads any form of the type, or `null`.
                pub fn deserialize<'de, D: Deserializer<'de>>(
                    from: D,
                ) -> Result<Option<$type>, D::Error> {
                    Option::deserialize(from)?.map(read).transpose()
                }
            }
        }
    };
}

with_module! {
    /// Java's `LocalDate` as a [`NaiveDate`].
    local_date: NaiveDate, read_local_date, NaiveDate::to_string,
    "a date such as \"2024-03-05\" or [2024,3,5]"
}

with_module! {
    /// Java's `LocalDateTime` as a [`NaiveDateTime`].
    local_date_time: NaiveDateTime, read_local_date_time, write_local_date_time,
    "a date and time with no offset, such as \"2024-03-05T10:15:00\" or [2024,3,5,10,15]"
}

with_module! {
    /// Java's `Instant` as a [`DateTime<Utc>`]. A whole number is seconds, as it is to Jackson.
    instant: DateTime<Utc>, read_instant, write_instant,
    "a time such as \"2024-03-05T10:15:00Z\", or seconds (not milliseconds) since 1970"
}

with_module! {
    /// Java's `OffsetDateTime` or `ZonedDateTime` as a [`DateTime<FixedOffset>`].
    offset_date_time: DateTime<FixedOffset>, read_offset_date_time, write_offset_date_time,
    "a time such as \"2024-03-05T10:15:00+09:00\", or seconds (not milliseconds) since 1970"
}

with_module! {
    /// `java.util.Date` as a [`DateTime<Utc>`]. It is written to the millisecond, like Java's.
    ///
    /// ```
    /// #[derive(serde::Deserialize)]
    /// struct Order {
    ///     #[serde(with = "rmq_core::jackson::util_date")]
    ///     placed: chrono::DateTime<chrono::Utc>,
    /// }
    ///
    /// let order: Order = serde_json::from_str(r#"{"placed":1709633700123}"#)?;
    /// assert_eq!(order.placed.to_string(), "2024-03-05 10:15:00.123 UTC");
    /// # Ok::<(), serde_json::Error>(())
    /// ```
    util_date: DateTime<Utc>, read_util_date, write_util_date,
    "a time such as \"2024-03-05T10:15:00.123Z\", or whole milliseconds since 1970"
}

fn read_local_date(value: &Value) -> Option<NaiveDate> {
    match value {
        Value::String(text) => text.parse().ok(),
        Value::Array(parts) => date(parts),
        _ => None,
    }
}

fn read_local_date_time(value: &Value) -> Option<NaiveDateTime> {
    match value {
        // Java leaves out seconds that are zero.
        Value::String(text) => (text.parse().ok())
            .or_else(|| NaiveDateTime::parse_from_str(text, "%Y-%m-%dT%H:%M").ok()),
        Value::Array(parts) if (5..=7).contains(&parts.len()) => {
            let part = |index: usize| parts.get(index).map_or(Some(0), whole);
            let time = NaiveTime::from_hms_nano_opt(part(3)?, part(4)?, part(5)?, part(6)?)?;
            Some(date(&parts[..3])?.and_time(time))
        }
        _ => None,
    }
}

fn read_offset_date_time(value: &Value) -> Option<DateTime<FixedOffset>> {
    if let Value::String(text) = value {
        // A `ZonedDateTime` may end in its zone, as in `+09:00[Asia/Seoul]`.
        let text = text.split_once('[').map_or(&**text, |(time, _)| time);
        let without_seconds = || DateTime::parse_from_str(text, "%Y-%m-%dT%H:%M%#z").ok();
        return text.parse().ok().or_else(without_seconds);
    }
    let seconds = value.as_f64()?;
    let micros = (seconds.fract() * 1e6).round() as i64;
    let micros = (seconds as i64)
        .checked_mul(1_000_000)?
        .checked_add(micros)?;
    // Milliseconds taken for seconds would land tens of thousands of years from now.
    let time = DateTime::from_timestamp_micros(micros).filter(|time| time.year() <= 9_999)?;
    Some(time.fixed_offset())
}

fn read_instant(value: &Value) -> Option<DateTime<Utc>> {
    read_offset_date_time(value).map(|time| time.to_utc())
}

fn read_util_date(value: &Value) -> Option<DateTime<Utc>> {
    match value {
        Value::String(_) => read_instant(value),
        _ => DateTime::from_timestamp_millis(value.as_i64()?),
    }
}

fn date(parts: &[Value]) -> Option<NaiveDate> {
    let [year, month, day] = parts else {
        return None;
    };
    NaiveDate::from_ymd_opt(whole(year)?, whole(month)?, whole(day)?)
}

fn whole<T: TryFrom<i64>>(value: &Value) -> Option<T> {
    value.as_i64()?.try_into().ok()
}

fn write_local_date_time(time: &NaiveDateTime) -> String {
    format!("{}T{}", time.date(), time.time())
}

fn write_instant(time: &DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

fn write_offset_date_time(time: &DateTime<FixedOffset>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

fn write_util_date(time: &DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Reads JSON text with a module, and gives what the module then writes.
    macro_rules! rewrite {
        ($($module:ident)::+, $json:expr) => {
            $($module)::+::deserialize(&mut serde_json::Deserializer::from_str($json))
                .and_then(|time| $($module)::+::serialize(&time, serde_json::value::Serializer))
                .map_err(|error| error.to_string())
        };
    }

    #[test]
    fn a_local_date_is_read_from_an_array_or_iso() {
        for json in ["[2024,3,5]", r#""2024-03-05""#] {
            assert_eq!(rewrite!(local_date, json).unwrap(), "2024-03-05");
        }
    }

    #[test]
    fn a_local_date_time_is_read_with_or_without_seconds_and_nanoseconds() {
        for (json, iso) in [
            ("[2024,3,5,10,15]", "2024-03-05T10:15:00"),
            ("[2024,3,5,10,15,30]", "2024-03-05T10:15:30"),
            ("[2024,3,5,10,15,30,7]", "2024-03-05T10:15:30.000000007"),
            (r#""2024-03-05T10:15""#, "2024-03-05T10:15:00"),
            (r#""2024-03-05T10:15:30.12""#, "2024-03-05T10:15:30.120"),
        ] {
            assert_eq!(rewrite!(local_date_time, json).unwrap(), iso);
        }
    }

    #[test]
    fn an_instant_is_read_from_seconds_or_iso() {
        for (json, iso) in [
            ("1709633700.123000000", "2024-03-05T10:15:00.123Z"),
            ("1709633700", "2024-03-05T10:15:00Z"),
            ("0E-9", "1970-01-01T00:00:00Z"),
            ("-1.250000000", "1969-12-31T23:59:58.750Z"),
            (r#""2024-03-05T19:15:00+09:00""#, "2024-03-05T10:15:00Z"),
            (r#""2024-03-05T10:15Z""#, "2024-03-05T10:15:00Z"),
        ] {
            assert_eq!(rewrite!(instant, json).unwrap(), iso);
        }
    }

    #[test]
    fn an_offset_is_kept() {
        for json in [
            r#""2024-03-05T19:15+09:00""#,
            r#""2024-03-05T19:15:00+09:00[Asia/Seoul]""#,
        ] {
            let written = rewrite!(offset_date_time, json).unwrap();
            assert_eq!(written, "2024-03-05T19:15:00+09:00");
        }
    }

    #[test]
    fn a_util_date_is_read_from_milliseconds_or_iso() {
        for json in [
            "1709633700123",
            r#""2024-03-05T10:15:00.123+00:00""#,
            r#""2024-03-05T10:15:00.123+0000""#,
        ] {
            let written = rewrite!(util_date, json).unwrap();
            assert_eq!(written, "2024-03-05T10:15:00.123Z");
        }
    }

    #[test]
    fn null_is_none_only_for_an_option() {
        assert_eq!(rewrite!(local_date::option, "null"), Ok(Value::Null));
        let written = rewrite!(local_date::option, "[2024,3,5]").unwrap();
        assert_eq!(written, "2024-03-05");
        assert!(rewrite!(local_date, "null").is_err());
    }

    #[test]
    fn the_form_of_another_type_is_refused_with_what_was_expected() {
        for (refused, expected) in [
            (rewrite!(local_date, "[2024,2,30]"), "[2024,3,5]"),
            (rewrite!(local_date, "[2024,3,5,10,15]"), "[2024,3,5]"),
            (rewrite!(local_date_time, "[2024,3,5]"), "[2024,3,5,10,15]"),
            (rewrite!(instant, "1709633700123"), "not milliseconds"),
            (rewrite!(instant, r#""2024-03-05T10:15:00""#), "00Z"),
            (rewrite!(instant, "1e300"), "since 1970"),
            (rewrite!(util_date, "1709633700.123"), "whole milliseconds"),
        ] {
            assert!(refused.unwrap_err().contains(expected), "{expected}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn decimal_seconds_keep_their_microseconds(seconds in 0..4_000_000_000_i64, micros in 0..1_000_000_u32) {
            let json = format!("{seconds}.{micros:06}000");
            let read = instant::deserialize(&mut serde_json::Deserializer::from_str(&json));
            prop_assert_eq!(read.ok(), DateTime::from_timestamp(seconds, micros * 1_000));
        }

        #[test]
        fn what_is_written_is_read_back(nanos: i64) {
            let time = DateTime::from_timestamp_nanos(nanos);
            prop_assert_eq!(read_instant(&write_instant(&time).into()), Some(time));
            let local = time.naive_utc();
            prop_assert_eq!(read_local_date_time(&write_local_date_time(&local).into()), Some(local));
        }
    }
}
