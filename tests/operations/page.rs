//! The console in a real browser.

use rmq_core::http::Access;
use rmq_core::prelude::*;
use rmq_tests::{Browser, Fixture, Seen, eventually};
use serde_json::json;

use crate::access::mount;
use crate::support::{letter, queue_with, serve};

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
    browser.until_text(".letter .pill", "replayed").await;
    browser.click("[data-action=replayGroup]").await;
    browser.until_text("dialog", "Replay 2 letters?").await;
    browser.click("dialog .primary").await;
    assert_eq!(handled.count(3).await, [HOSTILE, "one", "two"]);
    browser.until_text("#dead-queues b", "0").await;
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
    let least = "return Math.min(...[...document.querySelectorAll('main button')].map(b => b.offsetHeight || 99))";
    assert_eq!(browser.run(least).await, 44);
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_page_recovers_from_a_restart_while_signing_in_and_after_a_click() {
    let (f, seen, browser) = (
        Fixture::new().await,
        Seen::<u32>::default(),
        Browser::start().await,
    );
    let app = || {
        f.app()
            .set("rmq.http-token", "hunter2")
            .register(seen.listener().queue(f.name("q")))
    };
    let (first, site) = serve(app()).await;
    let restart = async || serve(app().set("rmq.http", site.0)).await.0;
    browser.open(&site.url("/")).await;
    browser.until_text("#login", "needs its token").await;
    first.shutdown().await.unwrap();
    browser.type_in("#token", "hunter2\n").await;
    browser.until_text("#alerts", "does not answer").await;
    let second = restart().await;
    browser.until_text("#health", "Ready").await;

    second.shutdown().await.unwrap();
    browser.click("[data-action=pause]").await;
    browser.until_text("#health", "No answer").await;
    let _third = restart().await;
    browser.until_text("#health", "Ready").await;
    assert_eq!(browser.text("#alerts").await, "");
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_past_failure_stays_a_lossy_pause_asks_and_an_outage_is_told_once() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let job = Job::new(async |tick: Tick| (tick.count() > 1).then_some(()).ok_or("no disk"));
    let (app, proxy) = f.proxied_app().await;
    let app = (app.register(job.fixed_rate(std::time::Duration::from_millis(50))))
        .register(seen.listener().id("copy").exchange(f.name("x")))
        .register(seen.listener().id("ship").queue(f.name("q")));
    let ((app, site), browser) = (serve(app).await, Browser::start().await);
    browser.open(&site.url("/")).await;
    browser
        .until_text("#jobs", "ok 1 run failed, the last")
        .await;
    browser.until_text("#jobs code", "no disk").await;

    browser.click("[data-action=pause][data-value=copy]").await;
    browser
        .until_text("dialog", "deletes it with the messages")
        .await;
    assert_eq!(
        app.listeners().status("copy").unwrap(),
        ListenerStatus::Consuming
    );
    browser.click("dialog .primary").await;
    browser.until_text(".listener .pill", "paused").await;

    drop(proxy);
    browser.until_text(".listener .pill", "recovering").await;
    let told = browser.text("#alerts, .why").await;
    assert!(
        told.starts_with("Not ready") && !told.contains([';', '\n']),
        "{told}"
    );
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

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_contract_is_shown_as_text_and_offered_as_a_file() {
    let f = Fixture::new().await;
    let print = Seen::<Vec<u8>>::default()
        .listener()
        .queue(f.name("q"))
        .id("print");
    let app = f
        .app()
        .register(print.description(HOSTILE).payload_schema::<Vec<u8>>());
    let app = app.register(sends!(String, to = ("x.notes", "note.#")));
    let expected = app.asyncapi().unwrap();
    let (_app, site) = mount(app, Access::token("hunter2").unwrap()).await;
    assert_eq!(site.get("/ops/console/api/asyncapi.json").await.status, 401);
    let browser = Browser::start().await;
    browser.open(&site.url("/ops/console/")).await;
    browser.type_in("#token", "hunter2\n").await;
    browser.until_text("#contract", HOSTILE).await;
    browser.until_text("#contract", "x.notes [note.#]").await;
    browser.click("#contract summary").await;
    browser.until_text("#contract pre", "uint8").await;

    let spy = "const make = URL.createObjectURL; URL.createObjectURL = (blob) => make(window.saved = blob)";
    browser.run(spy).await;
    browser
        .click("[data-action=download][data-value='asyncapi.json']")
        .await;
    let saved = async || {
        browser
            .run("return window.saved?.text().then(JSON.parse)")
            .await
            == expected
    };
    eventually("the file", saved).await;
}
