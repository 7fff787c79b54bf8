//! Spring's dialect, clock changes, and properties of any expression.

use chrono::{Datelike, NaiveDateTime, TimeDelta, Timelike};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn time(text: &str) -> DateTime<Utc> {
    let text = match text.len() {
        10 => format!("{text}T00:00:00Z"),
        19 => format!("{text}Z"),
        _ => text.to_owned(),
    };
    text.parse().unwrap()
}

fn firings(cron: &Cron, after: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
    std::iter::successors(cron.next_after(after), |last| cron.next_after(*last))
}

/// The first firings after `start`, as day of month, wall-clock time and offset.
fn on_the_wall(expression: &str, zone: Tz, start: &str, count: usize) -> Vec<String> {
    let cron = Cron::new(expression, Some(zone.name())).unwrap();
    let show = |t: DateTime<Utc>| t.with_timezone(&zone).format("%d %R%:::z").to_string();
    firings(&cron, time(start)).take(count).map(show).collect()
}

#[test]
fn the_next_firing_is_the_one_spring_computes() {
    #[rustfmt::skip]
    let table = [
        ("0 0 0 29 2 *", "2008-02-29", "2012-02-29"),
        ("0 0 0 13 * FRI", "2018-07-31T11:47:14", "2019-09-13"),
        ("0 0 0 L-3 * *", "2008-01-28", "2008-02-26"),
        ("0 0 0 LW * *", "2008-04-30", "2008-05-30"),
        ("0 0 0 * * 5L", "2008-01-25", "2008-02-29"),
        ("0 0 0 15W * ?", "2020-02-14", "2020-03-16"),
        ("0 0 0 1W * ?", "2022-01-01", "2022-01-03"),
        ("0 0 0 31W * ?", "2020-03-31", "2020-07-31"),
        ("0 0 0 ? * MON#5", "2025-01-01", "2025-03-31"),
        ("0 0 0 ? * SUN-FRI", "2021-02-26", "2021-02-28"),
        ("3-57 13-28 17,18 1,15 3-12 6#1", "2022-09-15T17:44:11", "2022-10-01T17:13:03"),
        ("*/28 56 22 */6 * *", "2022-02-27T08:00:42", "2022-03-01T22:56:00"),
        ("0 0 0 * * */2", "2024-03-01", "2024-03-03"),
        ("0 0 0 * * */2", "2024-03-03", "2024-03-04"),
        ("0 0 0 * * 0", "2024-03-01", "2024-03-03"),
        ("0 0 0 * * sat-sun", "2024-03-02", "2024-03-03"),
        ("0 0 0 10,L feb *", "2024-02-10", "2024-02-29"),
        ("0 0 0 ? * MON#1,FRIL", "2024-03-04", "2024-03-29"),
        ("0 0 0 29 2 MON", "2072-03-01", "2112-02-29"),
        (" 50/5  *\t* * * * ", "2024-03-01T00:00:55", "2024-03-01T00:01:50"),
        ("@WEEKLY", "2024-03-01", "2024-03-03"),
        ("@yearly", "2024-03-01", "2025-01-01"),
        ("* * * * * *", "2024-03-01T00:00:00.999Z", "2024-03-01T00:00:01"),
    ];
    for (expression, start, next) in table {
        let cron = Cron::new(expression, Some("UTC")).unwrap();
        assert_eq!(
            cron.next_after(time(start)),
            Some(time(next)),
            "{expression}"
        );
    }
}

#[test]
fn zoned_firings_are_the_ones_spring_computes() {
    let (amsterdam, cairo) = (Tz::Europe__Amsterdam, Tz::Africa__Cairo);
    #[rustfmt::skip]
    let table = [
        ("0 0 9 * * *", amsterdam, "2021-10-30T09:00:00+02:00", "31 09:00+01"),
        ("0 5 0 * * *", amsterdam, "2019-10-27T01:05:00+02:00", "28 00:05+01"),
        ("0 0 */2 * * ?", cairo, "2025-04-24T22:00:00+02:00", "25 02:00+03"),
    ];
    for (expression, zone, start, next) in table {
        assert_eq!(on_the_wall(expression, zone, start, 1), [next]);
    }
}

#[test]
fn a_daily_time_that_is_skipped_fires_as_the_clocks_go_forward() {
    for start in ["2013-03-31T01:09:00+01:00", "2013-03-31T01:59:59+01:00"] {
        assert_eq!(
            on_the_wall("0 10 2 * * *", Tz::Europe__Amsterdam, start, 2),
            ["31 03:00+02", "01 02:10+02"]
        );
    }
}

#[test]
fn a_daily_time_that_is_repeated_fires_the_first_time_only() {
    let after = |start| on_the_wall("0 10 2 * * *", Tz::Europe__Berlin, start, 2);
    assert_eq!(after("2024-10-26T12:00:00"), ["27 02:10+02", "28 02:10+01"]);
    assert_eq!(after("2024-10-27T02:05:00+01:00")[0], "28 02:10+01");
}

#[test]
fn frequent_jobs_keep_their_pace_through_both_changes() {
    for (expression, period) in [
        ("*/20 * * * * *", 20),
        ("0 */5 * * * *", 300),
        ("0 30 * * * *", 3_600),
    ] {
        let cron = Cron::new(expression, Some("Europe/Berlin")).unwrap();
        for start in [time("2024-03-30T23:00:00"), time("2024-10-26T23:00:00")] {
            let times: Vec<_> = firings(&cron, start).take(4 * 3_600 / period).collect();
            for pair in times.windows(2) {
                assert_eq!(
                    (pair[1] - pair[0]).num_seconds(),
                    period as i64,
                    "{expression}"
                );
            }
        }
    }
}

#[test]
fn a_frequent_job_within_set_hours_runs_through_the_repeated_one() {
    assert_eq!(
        on_the_wall(
            "0 */30 2 * * *",
            Tz::Europe__Berlin,
            "2024-10-26T12:00:00",
            4
        ),
        ["27 02:00+02", "27 02:30+02", "27 02:00+01", "27 02:30+01"]
    );
}

#[test]
fn a_job_at_18_fires_once_at_18_on_every_day_of_the_year() {
    let walls = on_the_wall(
        "0 0 18 * * *",
        Tz::America__New_York,
        "2024-01-01T12:00:00",
        366,
    );
    assert!(walls.iter().all(|wall| wall.contains(" 18:00")));
    assert_eq!(walls[365], "31 18:00-05");
}

#[test]
fn without_a_zone_the_machines_is_used() {
    let next = Cron::new("0 0 12 * * *", None)
        .unwrap()
        .next_after(Utc::now());
    assert_eq!(next.unwrap().with_timezone(&Local).hour(), 12);
}

#[test]
fn a_mistake_is_refused_with_what_to_write() {
    for (expression, advice) in [
        ("0 0 0 31 6 *", "can never fire"),
        ("0 0 0 1 * MON#2", "must both match"),
        ("*/5 * * * *", "put 0 in front"),
        ("0 0 0 * * * 2030", "leave out the year"),
        ("", "expected 6 fields"),
        ("60 * * * * *", "\"60\" is no second; write 0 to 59"),
        ("? * * * * *", "is no second"),
        ("0 0 22-2 * * *", "write 22-23,0-2"),
        ("0 */0 * * * *", "minute step"),
        ("0 0 0 0 * *", "write 1 to 31"),
        ("0 0 0 * JANUARY *", "JAN to DEC"),
        ("0 0 0 * * L", "FRIL"),
        ("0 0 0 * * MON#6", "#1 to #5"),
        ("0 0 0 L-31 * *", "L-1 to L-30"),
        ("@reboot", "@hourly"),
    ] {
        let error = Cron::new(expression, Some("UTC")).unwrap_err();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn an_unknown_zone_is_refused_with_the_nearest() {
    for name in ["Europe/Berln", "berlin"] {
        let error = Cron::new("@daily", Some(name)).unwrap_err();
        assert!(error.contains("\"Europe/Berlin\""), "{error}");
    }
    assert!(Cron::new("@daily", Some(" asia/seoul ")).is_ok());
}

const ZONES: [Tz; 5] = [
    Tz::Europe__Berlin,
    Tz::America__Santiago,
    Tz::Africa__Cairo,
    Tz::Australia__Lord_Howe,
    Tz::Asia__Seoul,
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn a_daily_job_fires_once_a_day_all_year(hour in 0..4, minute in 0..60, zone in 0..ZONES.len()) {
        let zone = ZONES[zone];
        let cron = Cron::new(&format!("0 {minute} {} * * *", (hour + 23) % 24), Some(zone.name()));
        let cron = cron.unwrap();
        let days = firings(&cron, time("2024-01-01")).map(|t| t.with_timezone(&zone).date_naive());
        let days: Vec<_> = days.take(366).collect();
        prop_assert!(days.windows(2).all(|pair| pair[1] - pair[0] == TimeDelta::days(1)));
    }

    #[test]
    fn the_next_firing_is_the_first_matching_minute(
        step in 1..40_u32,
        hours in (0..12_u32, 12..24_u32),
        weekday in 1..=7_u32,
        start in 0..4_000_000_000_i64,
    ) {
        let expression = format!("0 3/{step} {}-{} ? * {weekday}", hours.0, hours.1);
        let matches = |t: &NaiveDateTime| {
            t.minute().checked_sub(3).is_some_and(|minute| minute % step == 0)
                && (hours.0..=hours.1).contains(&t.hour())
                && t.weekday().number_from_monday() == weekday
        };
        let at = |seconds| DateTime::from_timestamp(seconds, 0).unwrap();
        let expected = (start / 60 + 1..).map(|m| at(m * 60)).find(|t| matches(&t.naive_utc()));
        prop_assert_eq!(Cron::new(&expression, Some("UTC")).unwrap().next_after(at(start)), expected);
    }

    #[test]
    fn any_text_is_refused_printably_or_fires_later(
        text in "(\\* |[0-9] ){3,5}([0-9*?/,#LW\u{1b}é-]{1,3} ){1,3}",
    ) {
        let start = time("2024-01-01");
        match Cron::new(&text, Some("Europe/Berlin")) {
            Ok(cron) => prop_assert!(cron.next_after(start) > Some(start)),
            Err(error) => prop_assert!(!error.contains(char::is_control)),
        }
    }
}
