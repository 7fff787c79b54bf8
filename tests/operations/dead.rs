//! `rmq dead`: listing, showing, exporting, replaying and purging.

use chrono::{TimeDelta, Utc};
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Process, Seen, eventually, header};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::{COMMAND, Letter, command, letter, park, parked, queue_with, rmq, run};

/// 1 to 3 are out of stock, 4 is two days old, and 5 is fatal.
async fn mixed(f: &Fixture) -> String {
    let stock = (1..=3).map(|n| letter(n, &format!("Item {n} is out of stock")));
    let old = Letter {
        at: Utc::now() - TimeDelta::days(2),
        ..letter(4, "timed out")
    };
    let fatal = Letter {
        reason: "fatal",
        body: br#"{"card": "Stolen"}"#.into(),
        ..letter(5, "declined")
    };
    queue_with(f, stock.chain([old, fatal])).await
}

#[tokio::test]
async fn a_listing_groups_by_error_with_counts_and_ages() {
    let f = Fixture::new().await;
    let queue = mixed(&f).await;
    let table = rmq(&f, &["dead", "list", &queue]).await.out;
    let lines: Vec<&str> = table.lines().collect();
    assert_eq!(lines[0], format!("5 letters in {queue}.dead"));
    assert!(lines[3].starts_with("3 ") && lines[3].ends_with("Item # is out of stock"));
    assert!(
        lines
            .iter()
            .any(|l| l.contains(" 2d ") && l.ends_with("timed out"))
    );

    let by_dead_name = ["dead", "list", &format!("{queue}.dead"), "--json"];
    let listing = rmq(&f, &by_dead_name).await.json().remove(0);
    assert_eq!(listing["groups"].as_array().unwrap().len(), 3);
    let group = listing["groups"][0]["group"].as_str().unwrap();
    assert_eq!(parked(&f, &queue, &["--group", group]).await, [1, 2, 3]);
}

#[tokio::test]
async fn filters_choose_by_error_reason_id_age_and_body() {
    let f = Fixture::new().await;
    let queue = mixed(&f).await;
    for (filters, expected) in [
        (&["--error", "ITEM"][..], &[1, 2, 3][..]),
        (&["--error", "item", "--limit", "2"], &[1, 2]),
        (&["--reason", "fatal"], &[5]),
        (&["--id", "4", "--id", "2"], &[2, 4]),
        (&["--older-than", "1d"], &[4]),
        (&["--newer-than", "1h", "--reason", "exhausted"], &[1, 2, 3]),
        (&["--search", "stolen"], &[5]),
        (&[], &[1, 2, 3, 4, 5]),
    ] {
        assert_eq!(parked(&f, &queue, filters).await, expected, "{filters:?}");
    }
}

#[tokio::test]
async fn a_replayed_message_starts_afresh_in_its_own_queue_only() {
    let f = Fixture::new().await;
    let (exchange, queue, other) = (f.name("x"), f.name("q"), f.name("other"));
    let seen = Seen::default();
    let noted = seen.clone();
    let fails_twice = Listener::new(move |_: u32, envelope: Envelope| {
        noted.push(envelope);
        let fails = noted.now().len() <= 2;
        async move {
            if fails {
                Err(HandlerError::new("down"))
            } else {
                Ok(())
            }
        }
    });
    let app = (f.app())
        .register(fails_twice.queue(&queue).exchange(&exchange).retry("20ms"))
        .register(Queue::new(&other))
        .register(Binding::queue(&other).to(&exchange));
    let app = app.start().await.unwrap();
    let send = app.rabbit().convert_and_send((&exchange, "a.b"), &7);
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let send = send.message_id("m-7").header("traceparent", trace);
    send.await.unwrap();
    f.until_ready(&format!("{queue}.dead"), 1).await;

    let summary = rmq(&f, &["dead", "replay", &queue, "--json"]).await.json();
    assert_eq!(summary[0]["replayed"], 1);
    let again = seen.count(3).await.remove(2);
    assert_eq!((again.attempt(), again.message_id()), (1, Some("m-7")));
    assert_eq!((again.exchange(), again.routing_key()), (&*exchange, "a.b"));
    assert_eq!(again.header("traceparent").unwrap(), trace);
    assert!(again.header("x-exception-message").is_none());
    assert_eq!(f.inspect(&other).await.unwrap().0, 1);
    assert!(parked(&f, &queue, &[]).await.is_empty());
}

#[tokio::test]
async fn a_replay_stops_at_what_was_there_though_all_of_it_is_parked_again() {
    let f = Fixture::new().await;
    let queue = queue_with(&f, (0..200).map(|n| letter(n, "first"))).await;
    let hopeless = Listener::new(|_: u32| async { Err::<(), _>(HandlerError::fatal("again")) });
    let app = f.app().register(hopeless.queue(&queue));
    let _app = app.start().await.unwrap();
    let replay = ["dead", "replay", &queue, "--json", "--rate", "400"];
    assert_eq!(rmq(&f, &replay).await.json()[0]["replayed"], 200);
    f.until_ready(&format!("{queue}.dead"), 200).await;
    assert_eq!(parked(&f, &queue, &["--error", "again"]).await.len(), 200);
}

#[tokio::test]
async fn a_dry_run_changes_nothing_and_a_filtered_replay_leaves_the_rest_in_order() {
    let f = Fixture::new().await;
    let queue = mixed(&f).await;
    let dry = rmq(&f, &["dead", "replay", &queue, "--id", "2", "--dry-run"]).await;
    assert!(
        dry.out.starts_with("Would replay 1 of 5 letters"),
        "{dry:?}"
    );
    assert_eq!(f.inspect(&queue).await.unwrap().0, 0);
    assert_eq!(
        rmq(&f, &["dead", "replay", &queue, "--id", "2"]).await.code,
        0
    );
    assert_eq!(f.take(&queue).await.data, b"2");
    assert_eq!(parked(&f, &queue, &[]).await, [1, 3, 4, 5]);
}

#[tokio::test]
async fn a_letter_stays_unless_its_copy_is_confirmed() {
    let f = Fixture::new().await;
    let queue = queue_with(&f, (0..9).map(|n| letter(n, "down"))).await;
    f.delete(&queue).await;
    let replay = ["dead", "replay", &queue];
    rmq(&f, &replay).await.failed(4, "there is no work queue");
    let holds_four = [
        ("x-max-length", AMQPValue::LongInt(4)),
        ("x-overflow", AMQPValue::LongString("reject-publish".into())),
    ];
    f.declare(&queue, &holds_four).await;
    let ran = rmq(&f, &replay).await;
    ran.failed(1, "refused");
    assert!(ran.out.starts_with("Replayed 4 of 9"), "{ran:?}");
    assert_eq!(parked(&f, &queue, &[]).await, [4, 5, 6, 7, 8]);
}

#[tokio::test]
async fn a_letter_whose_headers_nearly_fill_a_frame_is_read_and_replayed() {
    let f = Fixture::new().await;
    let full = Letter {
        extra: Some("x".repeat(131_072 - 320)),
        ..letter(1, "down")
    };
    let queue = queue_with(&f, [full]).await;
    assert_eq!(parked(&f, &queue, &[]).await, [1]);
    assert_eq!(rmq(&f, &["dead", "replay", &queue]).await.code, 0);
    let extra = header(&f.take(&queue).await, "extra").unwrap();
    assert_eq!(extra.len(), 131_072 - 320);
}

#[tokio::test]
async fn ctrl_c_ends_a_slow_replay_and_says_how_far_it_came() {
    let f = Fixture::new().await;
    let queue = queue_with(&f, (0..500).map(|n| letter(n, "down"))).await;
    let slowly = ["dead", "replay", &queue, "--rate", "2", "--url", &f.url];
    let mut replay = Process::spawn(COMMAND, &slowly, &[]);
    eventually("a copy", async || f.inspect(&queue).await.unwrap().0 > 0).await;
    replay.signal("INT").await;
    assert_eq!(replay.exit().await.code(), Some(130));
    let (moved, _) = f.inspect(&queue).await.unwrap();
    replay.line(&format!("Replayed {moved} of 500")).await;
    assert_eq!(parked(&f, &queue, &[]).await, Vec::from_iter(moved..500));
}

#[tokio::test]
async fn a_purge_needs_consent_and_deletes_only_what_matches() {
    let f = Fixture::new().await;
    let queue = mixed(&f).await;
    let mut piped = command(&["dead", "purge", &queue, "--url", &f.url]);
    run(&mut piped, b"y\n").await.failed(2, "add --yes");
    let unset_variable = ["dead", "purge", &queue, "--yes", "--error", ""];
    rmq(&f, &unset_variable).await.failed(2, "--error");
    let dry = rmq(&f, &["dead", "purge", &queue, "--yes", "--dry-run"]).await;
    assert!(dry.out.starts_with("Would delete 5 letters"), "{dry:?}");
    let ran = rmq(&f, &["dead", "purge", &queue, "--yes", "--error", "stock"]).await;
    assert!(ran.out.starts_with("Deleted 3 of 5 letters"), "{ran:?}");
    assert_eq!(parked(&f, &queue, &[]).await, [4, 5]);
}

#[tokio::test]
async fn control_characters_never_reach_the_terminal_and_json_keeps_them() {
    const NASTY: &str = "\u{1b}[2J\u{9b}31m\u{7f}\u{202e}\r\u{7}주문";
    let f = Fixture::new().await;
    let nasty = Letter {
        id: NASTY.into(),
        reason: NASTY,
        body: NASTY.into(),
        extra: Some(NASTY.into()),
        ..letter(1, NASTY)
    };
    let queue = queue_with(&f, [nasty]).await;
    for view in [&["list"][..], &["list", "--json"], &["show"], &["export"]] {
        let out = rmq(&f, &[&["dead"], view, &[&queue]].concat()).await.out;
        let is_harmful = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
        assert!(out.contains("주문") && !out.contains(is_harmful), "{out:?}");
    }
    let exported = rmq(&f, &["dead", "export", &queue]).await.json().remove(0);
    assert_eq!(
        [&exported["body"], &exported["headers"]["extra"]],
        [NASTY; 2]
    );
}

#[tokio::test]
async fn a_foreign_binary_message_is_listed_and_exported_byte_for_byte() {
    let f = Fixture::new().await;
    let queue = queue_with(&f, []).await;
    let dead = format!("{queue}.dead");
    f.publish(&dead, &[0xff, 0, 0x80], BasicProperties::default())
        .await;
    park(&f, &queue, [letter(1, "down")]).await;
    let exported = rmq(&f, &["dead", "export", &queue]).await.json();
    assert_eq!(exported[0]["body_base64"], "/wCA");
    assert_eq!(exported[0]["failed_at"], json!(null));
    assert_eq!(exported[1]["attempts"], 4);
    let shown = rmq(&f, &["dead", "show", &queue]).await.out;
    assert!(shown.contains("(3 bytes, not text)"), "{shown}");
    assert_eq!(parked(&f, &queue, &["--newer-than", "1h"]).await, [1]);
}

#[tokio::test]
async fn exit_codes_tell_mistakes_apart_and_no_error_shows_a_password() {
    let f = Fixture::new().await;
    let queue = mixed(&f).await;
    let (list, nowhere) = (["dead", "list", &queue], f.name("nowhere"));
    (rmq(&f, &["dead", "list", &nowhere]).await).failed(4, "there is no dead queue");
    (rmq(&f, &["dead", "replay", &queue, "--id", "9"]).await).failed(5, "no match among the 5");
    (rmq(&f, &["dead", "list", &queue, "--older-than", "5"]).await).failed(2, "a unit");
    (rmq(&f, &["dead", "list", &"q".repeat(300)]).await).failed(2, "AMQP allows 255");

    let wrong = format!("amqp://guest:hunter2@{}", f.url.rsplit('@').next().unwrap());
    for (arguments, code, cause) in [
        (&["--url", &wrong][..], 3, "guest"),
        (&[&wrong], 2, "unexpected argument"),
        (&["--url", "http://guest:hunter2@127.0.0.1"], 2, "--url"),
        (&["--url", "embedded"], 2, "inside the service"),
    ] {
        let ran = run(command(&list).args(arguments), b"").await;
        ran.failed(code, cause);
        assert!(!ran.err.contains("hunter2"), "{ran:?}");
    }
}

#[tokio::test]
async fn the_broker_comes_from_the_services_configuration() {
    let f = Fixture::new().await;
    let (queue, folder) = (mixed(&f).await, tempfile::tempdir().unwrap());
    let settings = format!("rmq:\n  url: {}\n  http: 0\n", f.url);
    std::fs::write(folder.path().join("application.yml"), settings).unwrap();
    let mut list = command(&["dead", "list", &queue, "--json"]);
    assert_eq!(
        run(list.current_dir(&folder), b"").await.json()[0]["total"],
        5
    );
}

#[tokio::test]
async fn completions_need_no_broker() {
    let script = run(&mut command(&["completions", "bash"]), b"").await.out;
    assert!(script.contains("--older-than") && script.contains("complete -F _rmq"));
}

#[tokio::test]
async fn another_programs_dead_queue_loses_nothing_to_its_delivery_limit() {
    let f = Fixture::new().await;
    let (queue, errors) = (f.name("q"), f.name("errors"));
    f.declare(&queue, &[]).await;
    f.declare_quorum(
        &errors,
        &[("x-delivery-limit", lapin::types::AMQPValue::LongInt(3))],
    )
    .await;
    f.fill(&errors, 0..100).await;
    for limit in ["100", "1"].repeat(4) {
        let look = [
            "dead",
            "export",
            &queue,
            "--dead-queue",
            &errors,
            "--limit",
            limit,
        ];
        assert_eq!(rmq(&f, &look).await.json().len().to_string(), limit);
    }
    rmq(
        &f,
        &["--json", "dead", "replay", &queue, "--dead-queue", &errors],
    )
    .await
    .json();
    assert_eq!(f.inspect(&queue).await, Some((100, 0)));
}

#[tokio::test]
async fn nor_does_it_to_replays_that_fail() {
    let f = Fixture::new().await;
    let (queue, errors) = (f.name("q"), f.name("errors"));
    let takes_none = [
        ("x-max-length", AMQPValue::LongInt(0)),
        ("x-overflow", AMQPValue::LongString("reject-publish".into())),
    ];
    f.declare(&queue, &takes_none).await;
    f.declare_quorum(&errors, &[("x-delivery-limit", AMQPValue::LongInt(3))])
        .await;
    f.fill(&errors, 0..10).await;
    for _ in 0..6 {
        let replay = ["dead", "replay", &queue, "--dead-queue", &errors];
        rmq(&f, &replay).await.failed(1, "refused");
    }
    let left = rmq(&f, &["dead", "export", &queue, "--dead-queue", &errors])
        .await
        .json();
    assert_eq!(left.len(), 10);
    assert!(
        left.iter().all(|letter| letter["routing_key"] != *errors),
        "{left:?}"
    );
}

/// As Spring parks it, with no id and no time.
async fn park_as_spring(f: &Fixture, dead: &str, key: &str) {
    let mut headers = FieldTable::default();
    for (name, text) in [("x-original-exchange", "x"), ("x-original-routingKey", key)] {
        headers.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    f.publish(dead, b"7", BasicProperties::default().with_headers(headers))
        .await;
}

#[tokio::test]
#[ignore = "needs util-linux's script, for a terminal"]
async fn a_purge_deletes_only_the_letters_that_it_asked_about() {
    let f = Fixture::new().await;
    let queue = queue_with(&f, []).await;
    let dead = format!("{queue}.dead");
    park_as_spring(&f, &dead, "order.cancelled").await;
    f.until_ready(&dead, 1).await;
    let purge = format!("'{COMMAND}' dead purge {queue} --url {}", f.url);
    let (mut asking, mut input) =
        Process::with_input("script", &["-qec", &purge, "/dev/null"], &[]);
    asking.line("Delete 1 letter").await;

    f.take(&dead).await;
    park_as_spring(&f, &dead, "order.created").await;
    f.until_ready(&dead, 1).await;
    input.write_all(b"y\n").await.unwrap();
    asking.line("Deleted 0 of 1").await;
    assert!(asking.exit().await.success());
    f.until_ready(&dead, 1).await;
}
