//! `rmq dead replay --from`: letters go back with edited bodies, and with all else intact.

use lapin::BasicProperties;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen};
use serde_json::{Value, json};

use crate::support::{Letter, Ran, command, letter, parked, queue_with, rmq, run};

async fn replay(f: &Fixture, queue: &str, file: impl AsRef<[u8]>, more: &[&str]) -> Ran {
    let mut command = command(&["dead", "replay", queue, "--from", "-", "--url", &f.url]);
    run(command.args(more), file.as_ref()).await
}

#[tokio::test]
async fn letters_that_are_alike_are_mended_one_by_one_and_only_once() {
    let (f, seen) = (Fixture::new().await, Seen::<(u32, Envelope)>::default());
    let (queue, exchange) = (f.name("q"), f.name("x"));
    let note = Listener::new(
        async |n: u32, envelope: Envelope, seen: State<Seen<(u32, Envelope)>>| {
            seen.push((n, envelope))
        },
    );
    let app = f
        .app()
        .state(seen.clone())
        .register(note.queue(&queue).exchange(&exchange));
    let app = app.start().await.unwrap();
    for rabbit in [app.rabbit(), app.rabbit(), app.rabbit().gzip()] {
        let send = rabbit.convert_and_send((&exchange, "a.b"), "seven");
        send.message_id("same")
            .header("tenant", "acme")
            .await
            .unwrap();
    }
    f.until_ready(&format!("{queue}.dead"), 3).await;
    let mut lines = rmq(&f, &["dead", "export", &queue]).await.json();
    lines[0]["body"] = json!("7");
    lines[2]["body"] = json!(9);
    lines[2].as_object_mut().unwrap().remove("body_base64");
    let file = format!("\u{feff}{}\r\n\r\n{:#}\r\n", lines[0], lines[2]);

    let dry = replay(&f, &queue, &file, &["--dry-run"]).await;
    assert!(
        dry.out.starts_with("Would replay 2 of 3 letters"),
        "{dry:?}"
    );
    assert_eq!(
        replay(&f, &queue, &file, &["--json"]).await.json()[0]["replayed"],
        2
    );
    let utf16 = Vec::from_iter(file.encode_utf16().flat_map(u16::to_le_bytes));
    let again = replay(&f, &queue, utf16, &["--json"]).await;
    assert!(
        again.json()[0]["replayed"] == 0 && again.err.contains("2 letters of the file"),
        "{again:?}"
    );

    for ((number, envelope), expected) in seen.count(2).await.iter().zip([7, 9]) {
        let route = (envelope.exchange(), envelope.routing_key());
        assert_eq!(
            (*number, envelope.message_id(), route),
            (expected, Some("same"), (&*exchange, "a.b"))
        );
        assert_eq!(envelope.header("tenant").unwrap().to_string(), "acme");
    }
    let left = rmq(&f, &["dead", "export", &queue]).await.json();
    assert_eq!(
        Vec::from_iter(left.iter().map(|line| &line["key"])),
        [&lines[1]["key"]]
    );
}

#[tokio::test]
async fn a_letter_with_no_id_is_mended_byte_for_byte_and_a_bad_file_changes_nothing() {
    let f = Fixture::new().await;
    let queue = queue_with(&f, []).await;
    f.publish(
        &format!("{queue}.dead"),
        &[0xff],
        BasicProperties::default(),
    )
    .await;
    let key: Value = rmq(&f, &["dead", "export", &queue]).await.json()[0]["key"].take();
    let good = json!({ "key": key, "body_base64": "/gA=" });
    for (second, cause) in [
        (
            json!({ "body": "1" }).to_string(),
            "line 2: it has no `key`",
        ),
        (
            json!({ "key": key }).to_string(),
            "line 2: it has no `body`",
        ),
        (
            json!({ "key": key, "body": "1", "body_base64": "AA==" }).to_string(),
            "keep one",
        ),
        ("{\"key\": ".into(), "line 2"),
    ] {
        replay(&f, &queue, format!("{good}\n{second}"), &[])
            .await
            .failed(2, cause);
    }
    assert_eq!(replay(&f, &queue, good.to_string(), &[]).await.code, 0);
    assert_eq!(f.take(&queue).await.data, [0xfe, 0]);
}

#[tokio::test]
async fn a_search_and_a_look_see_through_escapes() {
    let f = Fixture::new().await;
    let escaped = Letter {
        body: r#"{"name":"Jos\u00e9 \ud83d\ude00"}"#.into(),
        ..letter(1, "bad")
    };
    let queue = queue_with(&f, [escaped, letter(2, "bad")]).await;
    for search in ["josé 😀", "\"name\": \"José", "Jos\\u00e9"] {
        assert_eq!(
            parked(&f, &queue, &["--search", search]).await,
            [1],
            "{search}"
        );
    }
    assert!(
        rmq(&f, &["dead", "show", &queue])
            .await
            .out
            .contains("José 😀")
    );
}
