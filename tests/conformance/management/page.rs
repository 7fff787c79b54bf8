//! The web page, used in headless Chromium as a person uses it.

use rmq_broker::Broker;
use rmq_tests::Browser;

use super::http::serve;
use crate::client::Client;

/// Would run, or at least make an element, if the page took it for markup.
const QUEUE: &str = "<img src=x onerror=alert(1)>/한";
const PAYLOAD: &str = "<b>안녕</b>";

async fn submit(browser: &Browser, form: &str, fields: &[(&str, &str)]) {
    for (name, text) in fields {
        browser
            .type_in(&format!("{form} [name={name}]"), text)
            .await;
    }
    browser
        .click(&format!("{form} button:not([type=button])"))
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn a_visitor_declares_binds_publishes_gets_and_purges() {
    let (broker, api) = serve(Broker::builder(), "/").await;
    let browser = Browser::start().await;
    let act = async |action: &str| {
        browser
            .click(&format!(".split:not([hidden]) [data-action={action}]"))
            .await
    };
    browser.open(&format!("http://{}", api.addr)).await;
    submit(
        &browser,
        "#login",
        &[("user", "guest"), ("password", "gue")],
    )
    .await;
    browser.until_text("#login output", "wrong").await;
    submit(&browser, "#login", &[("password", "st")]).await;
    browser.until_text("#queue-list", "No queues yet").await;

    act("new-queue").await;
    submit(
        &browser,
        "#declare-queue",
        &[("name", QUEUE), ("arguments", "x-max-length = -")],
    )
    .await;
    browser
        .until_text("#declare-queue output", "x-max-length")
        .await;
    browser
        .run("document.forms['declare-queue'].elements.arguments.value = 'x-max-length = 5'")
        .await;
    submit(&browser, "#declare-queue", &[]).await;
    browser.until_text("#queue-detail", QUEUE).await;

    browser.click("nav [href='#exchanges']").await;
    act("new-exchange").await;
    submit(&browser, "#declare-exchange", &[("name", "news")]).await;
    act("new-binding").await;
    submit(&browser, "#bind", &[("key", "tech.*")]).await;
    browser.until_text("#exchange-panel", "tech.*").await;

    browser.click("nav [href='#routing']").await;
    browser.until_text("#route-result", "no match").await;
    browser.type_in("#route [name=key]", "tech.12").await;
    browser
        .until_text("#route-result", "It reaches 1 queue")
        .await;
    browser.until_text("#route-result .taken", "tech.*").await;
    act("new-message").await;
    submit(
        &browser,
        "#publish",
        &[("payload", PAYLOAD), ("headers", "page = 7")],
    )
    .await;
    browser.until_text("#published", "routed 1 message").await;
    browser.click("#publish [data-action=close]").await;
    assert_eq!(broker.peek(QUEUE).unwrap()[0].body, PAYLOAD);

    browser.click("#route-result .pill a").await;
    browser.until_text("#depth", "1 ready").await;
    submit(&browser, "#get", &[]).await;
    browser.until_text("#messages pre", PAYLOAD).await;
    browser.until_text("#messages dt", "page").await;
    assert_eq!(
        browser
            .run("return document.querySelector('main :is(img, b)') === null")
            .await,
        true
    );
    act("purge").await;
    submit(&browser, "#confirm", &[]).await;
    browser.until_text("#depth", "0 ready").await;

    let mut client = Client::connect(&api.login).await;
    client.consume(QUEUE).await;
    browser.until_text("#depth", "1 consumer").await;
    browser.click("nav [href='#connections']").await;
    browser.until_text("#connections", QUEUE).await;
    browser.click("[data-action=close-connection]").await;
    submit(&browser, "#confirm", &[]).await;
    client
        .expect(0, "connection.close")
        .await
        .assert_closed(320, "CONNECTION_FORCED");
}
