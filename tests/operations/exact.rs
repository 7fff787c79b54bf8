//! Properties come through a retry, parking, a replay and a reply byte for byte.

use fastrand::Rng;
use rmq_core::prelude::*;
use rmq_tests::Fixture;
use rmq_tests::raw::{self, long, short};

use crate::support::rmq;

const CASES: u8 = 60;

fn bytes(random: &mut Rng, count: usize) -> Vec<u8> {
    Vec::from_iter((0..count).map(|_| random.u8(..)))
}

fn text(random: &mut Rng) -> Vec<u8> {
    let count = random.usize(4..=255);
    bytes(random, count)
}

/// A field's value, with its type tag.
fn value(random: &mut Rng, depth: u8) -> Vec<u8> {
    let (tag, content) = match random.choice(*b"VbBsuIilTDSxAF").unwrap() {
        tag @ (b'b' | b'B') => (tag, bytes(random, 1)),
        tag @ (b's' | b'u') => (tag, bytes(random, 2)),
        tag @ (b'I' | b'i') => (tag, bytes(random, 4)),
        tag @ (b'l' | b'T') => (tag, bytes(random, 8)),
        b'D' => (b'D', bytes(random, 5)),
        tag @ (b'S' | b'x') => (tag, long(&text(random))),
        b'A' if depth > 0 => {
            let items = [(); 2].map(|()| value(random, depth - 1));
            (b'A', long(&items.concat()))
        }
        b'F' if depth > 0 => (b'F', long(&entry(random, depth - 1))),
        _ => (b'V', Vec::new()),
    };
    [vec![tag], content].concat()
}

fn entry(random: &mut Rng, depth: u8) -> Vec<u8> {
    [short(&text(random)), value(random, depth)].concat()
}

fn holds(properties: &[u8], part: &[u8]) -> bool {
    properties.windows(part.len()).any(|window| window == part)
}

#[tokio::test(flavor = "multi_thread")]
async fn any_properties_survive_a_retry_parking_and_a_replay() {
    let (f, mut random) = (Fixture::new().await, Rng::with_seed(1));
    let queue = f.name("q");
    let failing = Listener::new(|_: Message| async { Err::<(), _>("no") });
    let app = f.app().set("rmq.listener.breaker", "off");
    let app = app.register(failing.queue(&queue).retry("20ms"));
    let app = app.start().await.unwrap();
    let mut sent = Vec::new();
    for case in 0..CASES {
        let headers = Vec::from_iter((0..random.u8(..6)).map(|_| entry(&mut random, 3)));
        // Content type and encoding; correlation id, reply-to and id; type and application.
        let texts = [(); 7].map(|()| short(&text(&mut random)));
        let before = texts[..2].concat();
        let mode_and_priority = [2, random.u8(..)];
        let timestamp = u64::from(random.u32(..)).to_be_bytes().to_vec();
        let after = [
            &mode_and_priority[..],
            &texts[2..5].concat(),
            &timestamp,
            &texts[5..].concat(),
        ]
        .concat();
        let properties = [&[0xfe, 0xe8], &before[..], &long(&headers.concat()), &after].concat();
        raw::publish(&f.url, "", queue.as_bytes(), &properties, &[case]).await;
        sent.push([headers, vec![before, after]].concat());
    }
    f.until_ready(&format!("{queue}.dead"), CASES.into()).await;
    app.shutdown().await.unwrap();
    assert_eq!(rmq(&f, &["dead", "replay", &queue]).await.code, 0);
    for _ in 0..CASES {
        let (properties, case) = raw::take(&f.url, &queue).await;
        for part in &sent[usize::from(case[0])] {
            assert!(
                holds(&properties, part),
                "{case:?} lost {}",
                part.escape_ascii()
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_has_any_correlation_id_of_its_request() {
    let (f, mut random) = (Fixture::new().await, Rng::with_seed(2));
    let (queue, replies) = (f.name("q"), f.name("replies"));
    f.declare(&replies, &[]).await;
    let echo = Listener::new(|n: u32| async move { Reply(n) }).queue(&queue);
    let _app = f.app().register(echo).start().await.unwrap();
    for _ in 0..CASES {
        let id = short(&text(&mut random));
        let properties = [&[0x06, 0], &id[..], &short(replies.as_bytes())].concat();
        raw::publish(&f.url, "", queue.as_bytes(), &properties, b"1").await;
        let (reply, _) = raw::take(&f.url, &replies).await;
        assert!(holds(&reply, &id), "{}", reply.escape_ascii());
    }
}
