//! Compares seeded expressions with Spring's `CronExpression`.

use fastrand::Rng;

use super::*;
use crate::support::judge::{Judge, seeds};

const ZONES: [&str; 6] = [
    "UTC",
    "Asia/Seoul",
    "Asia/Kathmandu",
    "Europe/Berlin",
    "America/New_York",
    "Australia/Lord_Howe",
];

fn field(rng: &mut Rng, least: u32, most: u32, names: &[&str], special: &[&str]) -> String {
    let value = |rng: &mut Rng| {
        let number = if rng.u8(..60) == 0 {
            most + 1
        } else {
            rng.u32(least..=most)
        };
        match (names.get(number.wrapping_sub(1) as usize), rng.u8(..6)) {
            (Some(name), 0) => (number, name.to_lowercase()),
            (Some(name), 1 | 2) => (number, name.to_string()),
            (_, 3) => (number, format!("{number:02}")),
            _ => (number, number.to_string()),
        }
    };
    let item = |rng: &mut Rng| {
        let (mut ends, step) = ([value(rng), value(rng)], rng.u32(0..=most.min(20)));
        if rng.u8(..15) > 0 {
            ends.sort();
        }
        let [(_, first), (_, last)] = ends;
        match rng.u8(..9) {
            0 => format!("{first}-{last}"),
            1 => format!("{first}-{last}/{}", step.max(1)),
            2 => format!("{first}/{}", step.max(1)),
            3 => format!("*/{step}"),
            4 | 5 if !special.is_empty() => (rng.choice(special).unwrap().replace('n', &first))
                .replace('k', &rng.u8(1..=5).to_string()),
            _ => first,
        }
    };
    match rng.u8(..8) {
        0..3 => "*".into(),
        3 => Vec::from_iter((0..rng.u8(2..4)).map(|_| item(rng))).join(","),
        _ => item(rng),
    }
}

fn expression(rng: &mut Rng) -> String {
    if rng.u8(..100) == 0 {
        let macros = [
            "@yearly",
            "@annually",
            "@MONTHLY",
            "@weekly",
            "@daily",
            "@midnight",
            "@hourly",
            "@reboot",
        ];
        return rng.choice(macros).unwrap().into();
    }
    let months = [
        "JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC",
    ];
    let weekdays = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];
    let mut fields = vec![
        field(rng, 0, 59, &[], &[]),
        field(rng, 0, 59, &[], &[]),
        field(rng, 0, 23, &[], &[]),
        field(rng, 1, 31, &[], &["L", "L-n", "nW", "LW"]),
        field(rng, 1, 12, &months, &[]),
        field(rng, 0, 7, &weekdays, &["nL", "n#k"]),
    ];
    match rng.u8(..100) {
        0..30 => fields[5] = "?".into(),
        30..60 => fields[3] = "?".into(),
        60 => drop(fields.pop()),
        61 => fields.push("*".into()),
        _ => {}
    }
    // So that the firings reach past the first day.
    if rng.bool() {
        fields[..3].clone_from_slice(&[0, 30, rng.u8(..24)].map(|number| number.to_string()));
    }
    fields.join(if rng.u8(..20) == 0 { "  " } else { " " })
}

#[test]
#[ignore = "needs Spring Boot"]
fn expressions_fire_when_they_do_in_spring() {
    for boot in [3, 4] {
        let mut judge = Judge::start(boot, "cron", ".".as_ref());
        let (mut differences, mut counts) =
            (Vec::new(), std::collections::BTreeMap::<_, u32>::new());
        for seed in seeds(10_000) {
            let rng = &mut Rng::with_seed(seed);
            let (expression, zone) = (expression(rng), rng.choice(ZONES).unwrap());
            let start = rng.i64(1_700_000_000..1_900_000_000);
            let theirs = judge.ask(&[
                expression.clone(),
                zone.into(),
                start.to_string(),
                "5".into(),
            ]);
            let theirs = theirs.map(|all| {
                Vec::from_iter(all.split_whitespace().map(|at| at.parse::<i64>().unwrap()))
            });
            let cron = Cron::new(&expression, Some(zone));
            let ours = cron.as_ref().map(|cron| {
                let first = cron.next_after(DateTime::from_timestamp(start, 0).unwrap());
                let firings = std::iter::successors(first, |last| cron.next_after(*last));
                Vec::from_iter(firings.take(5).map(|at| at.timestamp()))
            });
            let outcome = match (&ours, &theirs) {
                (Ok(ours), Ok(theirs)) if ours == theirs => "the same",
                (Err(why), Ok(_)) if why.contains("Spring Boot 3") => "Sunday to Sunday",
                (Err(_), Err(_)) => "refused by both",
                (Err(why), Ok(theirs)) if theirs.is_empty() && why.contains("never fire") => {
                    "never fires"
                }
                _ if (28..=32).any(|days| expression.contains(&format!("L-{days}"))) => {
                    "before the first of the month"
                }
                (Ok(ours), Ok(theirs))
                    if {
                        let (a, b) = ours
                            .iter()
                            .zip(theirs)
                            .find(|(a, b)| a != b)
                            .expect(&expression);
                        cron.as_ref()
                            .unwrap()
                            .first_change(a.min(b) - DAY, a.min(b) + DAY)
                            .is_some()
                    } =>
                {
                    "at a clock change"
                }
                _ => {
                    differences.push(format!("seed {seed}: {expression:?} in {zone} from {start}: {ours:?}, not {theirs:?}"));
                    "different"
                }
            };
            *counts.entry(outcome).or_default() += 1;
        }
        println!("Spring Boot {boot}: {counts:?}");
        assert!(
            differences.is_empty(),
            "{:#?}",
            &differences[..differences.len().min(20)]
        );
        assert!(counts["the same"] > seeds(10_000).count() as u32 / 2);
    }
}
