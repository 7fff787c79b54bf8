//! Dead queues of many pages: order, memory, crashes, and two readers at once.
//!
//! `RMQ_TEST_LETTERS` sets their length.

use std::collections::BTreeSet;

use rmq_tests::{Fixture, Process, Seen, eventually};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{
    COMMAND, Letter, command, length, letter, park, parked, queue_with, rmq, serve,
};

async fn long_queue(f: &Fixture, length: u32) -> String {
    let error = |n: u32| ["no stock for order", "no address for order"][n as usize % 2];
    let letters = (0..length).map(|n| letter(n, &format!("{} {n}", error(n))));
    queue_with(f, letters).await
}

#[track_caller]
fn assert_same(found: &[u32], expected: impl IntoIterator<Item = u32>) {
    let expected = Vec::from_iter(expected);
    let difference = found.iter().zip(&expected).position(|(a, b)| a != b);
    assert_eq!((found.len(), difference), (expected.len(), None));
}

#[tokio::test]
async fn thirty_listings_lose_nothing_and_keep_the_order() {
    let (f, length) = (Fixture::new().await, length() / 5);
    let queue = long_queue(&f, length).await;
    for _ in 0..30 {
        let listing = rmq(&f, &["dead", "list", &queue, "--json"]).await.json();
        assert_eq!(listing[0]["matched"], length);
    }
    assert_same(&parked(&f, &queue, &[]).await, 0..length);
}

#[tokio::test]
async fn looking_at_the_first_few_keeps_the_order() {
    let (f, length) = (Fixture::new().await, length());
    let queue = long_queue(&f, length).await;
    for limit in [300, 3, length, 3] {
        let first = parked(&f, &queue, &["--limit", &limit.to_string()]).await;
        assert_same(&first, 0..limit);
    }
    assert_same(&parked(&f, &queue, &[]).await, 0..length);
}

#[tokio::test]
async fn replaying_every_other_letter_leaves_exactly_the_rest() {
    let (f, length) = (Fixture::new().await, length());
    let queue = long_queue(&f, length).await;
    let ran = rmq(&f, &["dead", "replay", &queue, "--error", "stock"]).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    assert_eq!(f.inspect(&queue).await.unwrap().0, length.div_ceil(2));
    assert_same(&parked(&f, &queue, &[]).await, (1..length).step_by(2));
}

#[tokio::test]
async fn two_readers_at_once_each_see_every_letter() {
    let (f, length) = (Fixture::new().await, length() / 2);
    let queue = long_queue(&f, length).await;
    let (one, other) = tokio::join!(parked(&f, &queue, &[]), parked(&f, &queue, &[]));
    assert_same(&one, 0..length);
    assert_same(&other, 0..length);
}

#[tokio::test]
async fn kill_9_in_mid_replay_loses_nothing() {
    let (f, length) = (Fixture::new().await, length());
    let queue = long_queue(&f, length).await;
    let rate = (length / 4).to_string();
    let arguments = ["dead", "replay", &queue, "--rate", &rate, "--url", &f.url];
    let mut replay = Process::spawn(COMMAND, &arguments, &[]);
    let under_way = async || f.inspect(&queue).await.unwrap().0 > length / 10;
    eventually("some copies", under_way).await;
    replay.signal("KILL").await;
    assert_eq!(replay.exit().await.code(), None);

    let ready = async |queue: &str| f.inspect(queue).await.unwrap().0;
    let dead = format!("{queue}.dead");
    let all_there = async || ready(&queue).await + ready(&dead).await >= length;
    eventually("the broker to take its letters back", all_there).await;
    assert_eq!(rmq(&f, &["dead", "replay", &queue]).await.code, 0);
    let (copies, seen) = (ready(&queue).await, Seen::<u32>::default());
    let app = f.app().register(seen.listener().queue(&queue));
    let _app = app.start().await.unwrap();
    let distinct = BTreeSet::from_iter(seen.count(copies as usize).await);
    assert_same(&Vec::from_iter(distinct), 0..length);
    assert!(copies <= length + 500, "{copies} copies");
}

#[tokio::test]
async fn a_reader_that_goes_away_ends_an_export_quietly() {
    let f = Fixture::new().await;
    let queue = long_queue(&f, 1000).await;
    let mut export = command(&["dead", "export", &queue, "--url", &f.url]);
    let mut export = export.spawn().unwrap();
    let mut lines = BufReader::new(export.stdout.take().unwrap()).lines();
    assert!(lines.next_line().await.unwrap().is_some());
    drop(lines);
    let output = export.wait_with_output().await.unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    assert_same(&parked(&f, &queue, &[]).await, 0..1000);
}

#[tokio::test]
async fn large_letters_behind_small_ones_are_each_counted_once() {
    let f = Fixture::new().await;
    let queue = long_queue(&f, 64).await;
    let large = |n| Letter {
        body: vec![b'1'; 2 << 20],
        ..letter(n, "too large")
    };
    park(&f, &queue, (64..100).map(large)).await;
    let listing = rmq(&f, &["dead", "list", &queue, "--json"]).await.json();
    assert_eq!(listing[0]["matched"], 100);
    assert_eq!(listing[0]["groups"][0]["count"], 36);
}

#[tokio::test]
async fn the_console_answers_while_it_reads_and_says_how_much_it_has_read() {
    let (f, length) = (Fixture::new().await, length());
    let (queue, seen) = (long_queue(&f, length).await, Seen::<u32>::default());
    let idle = seen.listener().queue(&queue).auto_start(false);
    let (_app, site) = serve(f.app().register(idle)).await;
    let reading = site.finish("read", json!({ "queue": queue })).await;
    let whole = json!({ "total": length, "read": length, "done": length });
    assert_eq!(reading["progress"], whole);
    let letters = site.letters(&queue, &reading).await;
    assert_eq!(letters.as_array().unwrap().len(), 50);

    // A replay that is asked for during another viewer's reading has its turn after that.
    site.begin("read", &json!({ "queue": queue })).await;
    let one = json!({ "queue": queue, "reading": reading["id"], "letter": letters[7]["key"] });
    assert_eq!(site.finish("act", one).await["progress"]["done"], 1);
    let gone: u32 = letters[7]["id"].as_str().unwrap().parse().unwrap();
    assert_same(
        &parked(&f, &queue, &[]).await,
        (0..length).filter(|n| *n != gone),
    );
}
