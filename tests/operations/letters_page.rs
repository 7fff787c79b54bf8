//! Dead letters in the console, in a real browser: an action reaches what was on screen.

use rmq_core::prelude::*;
use rmq_tests::{Browser, Fixture, Seen, eventually};

use crate::support::{Letter, Site, letter, park, parked, queue_with, rmq, serve};

async fn visit(site: Site, status: &str) -> Browser {
    let browser = Browser::start().await;
    browser.open(&site.url("/")).await;
    browser.until_text("#dead-status", status).await;
    browser
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_view_belongs_to_its_viewer_and_a_double_click_replays_one_letter() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let queue = queue_with(&f, [11, 22, 33].map(|n| letter(n, "down"))).await;
    let (_app, site) = serve(f.app().register(seen.listener().queue(&queue))).await;
    let (first, second) = (
        visit(site, "Read 3 of 3").await,
        visit(site, "Read 3 of 3").await,
    );
    first.type_in("#search", "33\n").await;
    first.until_text("#dead-status", "1 with “33”").await;
    first.click(".summary").await;
    first.until_text(".payload", "33").await;
    second.click(".summary").await;
    second.until_text(".payload", "11").await;
    second.click("[data-action=read]").await;
    park(&f, &queue, [letter(44, "down")]).await;
    for browser in [&first, &second] {
        browser.until_text("#dead-status", "Read 4 of 4").await;
    }
    first.double_click("[data-action=replayLetter]").await;
    assert_eq!(seen.count(1).await, [33]);

    second.double_click("[data-action=replayLetter]").await;
    second.until_text("#dead-status", "Read 2 of 2").await;
    second.until_text("#dead-status", "Replayed 1 letter").await;
    assert_eq!(second.text(".payload, .letter .pill").await, "replayed\n11");
    assert_eq!(seen.now(), [33, 11]);

    second.click(".row:first-child").await;
    rmq(&f, &["dead", "purge", &queue, "--id", "22", "--yes"]).await;
    second
        .until_text(".letter .pill", "no longer in the queue")
        .await;
    assert_eq!(second.text(".payload").await, "22");
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn replay_all_spares_letters_that_were_never_shown() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let queue = queue_with(
        &f,
        [letter(1, "down"), letter(2, "other"), letter(3, "down")],
    )
    .await;
    let (_app, site) = serve(f.app().register(seen.listener().queue(&queue))).await;
    let browser = visit(site, "Read 3 of 3").await;
    browser.click("[data-action=replayAll]").await;
    rmq(&f, &["dead", "purge", &queue, "--error", "down", "--yes"]).await;
    park(&f, &queue, (4..7).map(|n| letter(n, "down"))).await;
    browser.click("dialog .primary").await;
    browser
        .until_text("#dead-status", "2 letters had already left")
        .await;
    assert_eq!(seen.count(1).await, [2]);
    assert_eq!(parked(&f, &queue, &[]).await, [4, 5, 6]);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_list_keeps_up_and_nothing_moves_by_itself() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let (queue, other) = (queue_with(&f, [letter(1, "rare")]).await, f.name("other"));
    for _ in 0..6 {
        parked(&f, &queue, &[]).await;
    }
    let app = f.app().register(seen.listener().queue(&queue));
    let refusing = Listener::new(async |_: u32| Err::<(), _>(HandlerError::fatal("no")));
    let (_app, site) = serve(app.register(refusing.queue(&other))).await;
    let browser = visit(site, "Read 1 of 1").await;
    browser
        .run("document.querySelector('[data-action=replayGroup]').focus()")
        .await;
    park(&f, &queue, (2..5).map(|n| letter(n, "common"))).await;
    browser.until_text("#dead-status", "Read 4 of 4").await;
    assert_eq!(browser.text(".error").await, "rare\ncommon");
    assert_eq!(browser.text(".group:focus-within .error").await, "rare");

    f.fill(&other, [1]).await;
    rmq(&f, &["dead", "purge", &queue, "--error", "rare", "--yes"]).await;
    browser.until_text("#dead-status", "Read 3 of 3").await;
    assert_eq!(browser.text(".group:focus-within").await, "");
    rmq(&f, &["dead", "purge", &queue, "--yes"]).await;
    browser.until_text("#groups", "Nothing is parked").await;
    browser.until_text("#dead-queues", &other).await;
    assert_eq!(browser.text(".tab[aria-pressed=true] .name").await, queue);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_letter_is_found_however_it_is_escaped_and_is_mended_or_discarded() {
    #[derive(Clone, Debug, PartialEq, serde::Deserialize)]
    struct Guest {
        name: String,
        age: u64,
    }
    let (f, seen) = (Fixture::new().await, Seen::<Guest>::default());
    let bodies = [
        r#"{"name":"\ubc15\uc11c\uc5f0","age":"30"}"#,
        r#"{"name":"Jos\u00e9","age":-1}"#,
    ];
    let letters = (1..).zip(bodies).map(|(n, body)| Letter {
        body: body.into(),
        ..letter(n, "bad")
    });
    let queue = queue_with(&f, letters).await;
    let (_app, site) = serve(f.app().register(seen.listener().queue(&queue))).await;
    let browser = visit(site, "Read 2 of 2").await;
    browser
        .type_in("#search", "\"name\": \"박서연\",   \"age\"\n")
        .await;
    browser.until_text("#dead-status", "1 with").await;
    browser.click(".summary").await;
    browser.until_text(".payload", "박서연").await;
    browser.click("[data-action=edit]").await;
    browser.fill("#editor", r#"{"name": "박서연"}"#).await;
    browser
        .until_text("#edit-problem", "missing field `age`")
        .await;
    browser
        .fill(
            "#editor",
            r#"{"name": "박서연", "age": 1234567890123456789}"#,
        )
        .await;
    browser.click("[data-action=replayEdit]").await;
    assert_eq!(
        seen.count(1).await,
        [Guest {
            name: "박서연".into(),
            age: 1234567890123456789
        }]
    );

    browser.fill("#search", "JOSÉ").await;
    browser.type_in("#search", "\n").await;
    browser.until_text("#dead-status", "1 with “JOSÉ”").await;
    browser.click(".summary").await;
    browser.click("[data-action=discardLetter]").await;
    browser.until_text("dialog", "Discard 2?").await;
    browser.click("dialog .primary").await;
    browser.until_text(".letter .pill", "discarded").await;
    eventually("no letters", async || {
        parked(&f, &queue, &[]).await.is_empty()
    })
    .await;
    assert_eq!(seen.now().len(), 1);
}
