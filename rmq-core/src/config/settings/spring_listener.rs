//! Turns `spring.rabbitmq.listener.*` into our listener options.
//!
//! Keys that would have messages dropped or requeued for ever (`acknowledge-mode`,
//! `default-requeue-rejected`, a retry switched off) are left unread, and so named as ignored.

use std::collections::HashMap;
use std::time::Duration;

use super::reader::{Reader, Setting, latest};
use super::values;
use crate::config::duration;

/// Values by our option names.
pub(super) fn read(reader: &mut Reader) -> HashMap<&'static str, Setting<String>> {
    let container = reader.text("spring.rabbitmq.listener.type");
    let is_direct = container.is_some_and(|kind| kind.value.eq_ignore_ascii_case("direct"));
    let prefix = match is_direct {
        true => "spring.rabbitmq.listener.direct",
        false => "spring.rabbitmq.listener.simple",
    };
    let mut text = |key: &str| reader.text(&format!("{prefix}.{key}"));
    let concurrency = if is_direct {
        text("consumers-per-queue")
    } else {
        // An idle worker costs nothing here, so there are always as many as Spring would grow to.
        let (least, most) = (text("concurrency"), text("max-concurrency"));
        most.or(least)
    };
    let options = [
        ("concurrency", concurrency),
        ("prefetch", text("prefetch")),
        ("auto-start", text("auto-startup")),
        ("retry", retry(reader, &format!("{prefix}.retry"))),
    ];
    let set = |(option, setting): (_, Option<_>)| Some((option, setting?));
    options.into_iter().filter_map(set).collect()
}

/// Spring's back-off as a list of waits.
fn retry(reader: &mut Reader, prefix: &str) -> Option<Setting<String>> {
    let key = |name| format!("{prefix}.{name}");
    let enabled = reader.get(&key("enabled"), values::flag)?;
    if !enabled.value {
        reader.ignore(prefix);
        return None;
    }
    let first = reader.get(&key("initial-interval"), values::duration);
    let longest = reader.get(&key("max-interval"), values::duration);
    let multiplier = reader.get(&key("multiplier"), |text| {
        let number = text.parse().ok().filter(|n| (1.0..=f64::MAX).contains(n));
        number.ok_or_else(|| "write a number of at least 1".to_owned())
    });
    let retries = reader.get(&key("max-retries"), values::count);
    let attempts = reader.get(&key("max-attempts"), |text| {
        Ok(values::count(text)?.saturating_sub(1))
    });
    let count = latest(retries, attempts);

    let first = first.map_or(Duration::from_secs(1), |s| s.value);
    let longest = longest.map_or(Duration::from_secs(10), |s| s.value);
    let (multiplier, count) = (
        multiplier.map_or(1.0, |s| s.value),
        count.map_or(2, |s| s.value),
    );
    let wait = |served: u32| {
        let millis = first.as_millis() as f64 * multiplier.powf(served.into());
        let wait = Duration::from_millis(millis.round() as u64).min(longest);
        duration::format(wait.max(Duration::from_millis(1)))
    };
    // A list that is too long, as with a multiplier just above 1, is refused where it is read.
    let last = wait(count.saturating_sub(1));
    let mut waits: Vec<_> = (0..count.min(101))
        .map(wait)
        .take_while(|wait| *wait != last)
        .collect();
    waits.push(match count - waits.len() as u32 {
        0 => "none".into(),
        1 => last,
        times => format!("{last} x {times}"),
    });
    let layer = reader.root.at(prefix).layer();
    Some(Setting {
        layer,
        ..enabled.with(waits.join(", "))
    })
}
