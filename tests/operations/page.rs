//! The console in a real browser.

use rmq_core::http::Access;
use rmq_core::prelude::*;
use rmq_tests::{Browser, Fixture, Seen, eventually};
use serde_json::json;

use crate::access::mount;
use crate::support::{letter, park, parked, queue_with, serve};

const HOSTILE: &str = "<img src=x onerror=window.hacked=1><script>window.hacked=1</script>";

/// Refuses each note the first time, quoting it if it is markup.
fn forgetful(tried: &Seen<String>, handled: &Seen<String>) -> Listener {
    let (tried, handled) = (tried.clone(), handled.clone());
    Listener::new(move |note: String| {
        let result = match (tried.now().contains(&note), note.starts_with('<')) {
            (true, _) => Ok(()),
            (false, true) => Err(HandlerError::fatal(format!("cannot print {note}"))),
            (false, false) => Err(HandlerError::fatal("out of paper")),
        };
        result.iter().for_each(|()| handled.push(note.clone()));
        tried.push(note);
        async { result }
    })
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn parked_messages_are_found_shown_as_text_replayed_and_handled() {
    let (f, tried, handled) = (Fixture::new().await, Seen::default(), Seen::default());
    let queue = f.name("q");
    let listener = forgetful(&tried, &handled).queue(&queue).id("print");
    let (app, site) = serve(f.app().register(listener)).await;
    let browser = Browser::start().await;
    browser.open(&site.url("/")).await;
    browser.until_text("#groups", "Nothing is parked").await;

    for note in ["one", HOSTILE, "two"] {
        let send = app.rabbit().convert_and_send(&queue, note);
        send.header(HOSTILE, note).message_id(note).await.unwrap();
    }
    browser
        .until_text("#dead-status", "Read 3 of 3 letters")
        .await;
    assert_eq!(browser.text(".group .count").await, "2\n1");
    browser.click(".group:nth-child(2) .summary").await;
    for part in [".payload", ".error", ".letter .name", "dt", "dd"] {
        browser.until_text(part, HOSTILE).await;
    }
    browser.until_text(".letter .pill", "decodes now").await;
    let harm = "return [window.hacked, document.querySelector('main img, main script')]";
    assert_eq!(browser.run(harm).await, json!([null, null]));

    browser.click("[data-action=replayLetter]").await;
    assert_eq!(handled.count(1).await, [HOSTILE]);
    browser
        .until_text("#dead-status", "Read 2 of 2 letters")
        .await;
    browser.click("[data-action=replayGroup]").await;
    browser.until_text("dialog", "Replay 2 letters?").await;
    browser.click("dialog .primary").await;
    assert_eq!(handled.count(3).await, [HOSTILE, "one", "two"]);
    browser.until_text("#groups", "Nothing is parked").await;
    browser.until_text(".tile:first-child", "3 in all").await;

    app.shutdown().await.unwrap();
    browser
        .until_text("#alerts", "The service does not answer")
        .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_mounted_console_asks_for_its_token_then_searches_pauses_and_resumes() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let queue = queue_with(&f, [letter(1, "no stock"), letter(2, "no address")]).await;
    let app = f.app().register(seen.listener().queue(&queue).id("ship"));
    let (app, site) = mount(app, Access::token("hunter2").unwrap()).await;
    let browser = Browser::start().await;
    browser.open(&site.url("/ops/console/")).await;
    browser.type_in("#token", "wröng\n").await;
    browser.until_text("#login", "That is not the token").await;
    browser.type_in("#token", "hunter2\n").await;
    browser
        .until_text("#dead-status", "Read 2 of 2 letters")
        .await;

    browser.type_in("#search", "ADDRESS\n").await;
    let only_that = async || browser.text(".error").await == "no address";
    eventually("the search to narrow the groups", only_that).await;

    browser.click("[data-action=pause]").await;
    browser.until_text(".listener .pill", "paused").await;
    browser.click("[data-action=resume]").await;
    browser.until_text(".listener .pill", "consuming").await;
    assert_eq!(
        app.listeners().status("ship").unwrap(),
        ListenerStatus::Consuming
    );

    browser.resize(380, 800).await;
    let overflows = "return document.documentElement.scrollWidth > innerWidth";
    assert_eq!(browser.run(overflows).await, false);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_page_left_open_does_not_use_up_a_letters_deliveries() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let queue = queue_with(&f, [letter(1, "down")]).await;
    for _ in 0..4 {
        assert_eq!(parked(&f, &queue, &[]).await, [1]);
    }
    let (_app, site) = serve(f.app().register(seen.listener().queue(&queue))).await;
    let browser = Browser::start().await;
    browser.open(&site.url("/")).await;
    browser
        .until_text("#dead-status", "Read 1 of 1 letter ")
        .await;
    park(&f, &queue, [letter(2, "down")]).await;
    browser
        .until_text("#dead-status", "The queue has 2 now")
        .await;
    browser.click("[data-action=read]").await;
    browser
        .until_text("#dead-status", "Read 2 of 2 letters")
        .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_held_key_is_shown_and_its_message_can_be_parked() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let queue = f.name("q");
    let book = Listener::new(|n: u32, seen: State<Seen<u32>>| async move {
        (n > 0).then(|| seen.push(n)).ok_or("the account is locked")
    });
    let book = book
        .queue(&queue)
        .ordered_by("header:account")
        .retry("20ms, 1s");
    let (app, site) = serve(
        f.app()
            .state(seen.clone())
            .register(book.on_exhausted("hold")),
    )
    .await;
    let send = app.rabbit().convert_and_send_all(&queue, 0..3);
    send.header("account", HOSTILE).await.unwrap();
    let browser = Browser::start().await;
    browser.open(&site.url("/")).await;
    for text in [HOSTILE, "held", "the account is locked"] {
        browser.until_text("#keys tbody", text).await;
    }
    browser.click("[data-action=park]").await;
    browser.click("dialog .primary").await;
    assert_eq!(seen.count(2).await, [1, 2]);
    assert_eq!(f.take_dead(&queue).await.data, b"0");
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_message_that_the_outbox_holds_is_shown_as_text_with_its_error() {
    let (f, pool) = (
        Fixture::new().await,
        sqlx::SqlitePool::connect("sqlite::memory:").await,
    );
    let (app, site) = serve(f.app().database(pool.unwrap())).await;
    let mut tx = app
        .database::<sqlx::Sqlite>()
        .unwrap()
        .begin()
        .await
        .unwrap();
    tx.convert_and_send(HOSTILE, &1).await.unwrap();
    tx.commit().await.unwrap();
    let browser = Browser::start().await;
    browser.open(&site.url("/")).await;
    browser.until_text("#outbox-count", "1 held").await;
    browser
        .until_text("#outbox", &format!("there is no queue {HOSTILE:?}"))
        .await;
}
