//! Reads the options that decide when a listener's function is called, and finds their clashes.

use std::time::Duration;

use super::dispatch::{Order, Rules};
use super::key::{self, Key};
use crate::config::options::{Options, RATE, WAITS, rate, waits};
use crate::retry::Policy;

const DEFAULT_RETRY: [Duration; 3] = [
    Duration::from_secs(1),
    Duration::from_secs(10),
    Duration::from_secs(60),
];
const DEFAULT_BATCH_WAIT: Duration = Duration::from_millis(200);
const DEFAULT_BREAKER: u16 = 12;
/// RabbitMQ takes back a message that has been held for this long.
const CONSUMER_TIMEOUT: Duration = Duration::from_mins(30);

pub(super) fn read(
    o: &mut Options,
    private: bool,
    takes_batches: bool,
    stuck_after: Duration,
) -> (Rules, Option<Key>) {
    let ordered = o.flag("ordered").unwrap_or(false).then_some(Key::Queue);
    let key = o.parse("ordered_by", key::EXPECTED, Key::parse).or(ordered);
    let concurrency = o.count("concurrency", u16::MAX).unwrap_or(1);
    let batch = o.count("batch", u16::MAX);
    let in_hand = concurrency.saturating_mul(batch.unwrap_or(1));
    let rules = Rules {
        concurrency: concurrency.into(),
        batch: batch.unwrap_or(1).into(),
        batch_wait: o.period("batch_wait").unwrap_or(DEFAULT_BATCH_WAIT),
        prefetch: (o.count_or("prefetch", "auto").flatten()).map(|count| count.max(in_hand)),
        manual: o.word("ack", &["auto", "manual"]) == Some("manual"),
        private,
        order: match key {
            None => Order::None,
            Some(Key::Queue) => Order::Queue,
            Some(_) => Order::Keys,
        },
        retry: policy(o, private || key.is_some()),
        rate: o.parse("rate", RATE, rate),
        stuck_after,
    };
    let Rules { retry, order, .. } = &rules;
    let name = if *order == Order::Keys {
        "ordered_by"
    } else {
        "ordered"
    };
    let is_ordered = key.is_some();
    let clashes = [
        (
            batch.is_some() && !takes_batches,
            "`batch` needs a function that takes a `Vec` of payloads".into(),
        ),
        (
            takes_batches && (*order == Order::Queue || rules.manual),
            "`batch` goes with neither `ordered` nor manual `ack`".into(),
        ),
        (
            *order == Order::Queue && concurrency > 1,
            "`ordered` handles one message at a time; drop `concurrency`, or use `ordered_by`"
                .into(),
        ),
        (is_ordered && private, format!("`{name}` needs a `queue`")),
        (
            is_ordered && !retry.hold && retry.total_wait() >= CONSUMER_TIMEOUT,
            format!(
                "`{name}` retries in place, and RabbitMQ takes a message back after 30 minutes; \
                 shorten `retry`, or set `on_exhausted = \"hold\"`"
            ),
        ),
        (
            retry.hold && !is_ordered,
            "`on_exhausted = \"hold\"` needs `ordered` or `ordered_by`".into(),
        ),
        (
            retry.hold && retry.waits.is_empty(),
            "`on_exhausted = \"hold\"` repeats the last wait, so `retry` needs one".into(),
        ),
        (
            private && rules.rate.is_some(),
            "replicas share a `rate` through their queue, so it needs a `queue`".into(),
        ),
    ];
    let found = clashes.into_iter().filter(|(holds, _)| *holds);
    o.mistakes.extend(found.map(|(_, text)| text));
    (rules, key)
}

fn policy(o: &mut Options, in_place: bool) -> Policy {
    let stated = o.parse("retry", WAITS, waits);
    let waits = stated.map_or(DEFAULT_RETRY.to_vec(), |(waits, count, _)| {
        waits[..count].to_vec()
    });
    let breaker = (!waits.is_empty()).then_some(DEFAULT_BREAKER);
    Policy {
        hold: o.word("on_exhausted", &["park", "hold"]) == Some("hold"),
        breaker: o.count_or("breaker", "off").unwrap_or(breaker),
        repeats: stated.map_or(0, |(_, _, repeats)| repeats),
        waits,
        in_place,
    }
}
