//! The web page, used in headless Chromium as a person uses it.

use rmq_broker::Broker;
use rmq_tests::{Browser, eventually};
use serde_json::json;

use super::http::{Api, serve};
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
        .until_text("#declare-queue output", "x-max-length takes a whole number")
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
    browser.until_text("#toast", "Closed").await;
}

async fn logged_in(api: &Api, hash: &str) -> Browser {
    let browser = Browser::start().await;
    browser.open(&format!("http://{}/{hash}", api.addr)).await;
    submit(
        &browser,
        "#login",
        &[("user", "guest"), ("password", "guest")],
    )
    .await;
    browser.until_text("#status", "live").await;
    browser
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn an_action_reaches_only_what_was_shown() {
    let (broker, api) = serve(Broker::builder(), "/").await;
    let declare = async |vhost: &str| api.ok(&format!("PUT queues/{vhost}/q"), json!({})).await;
    api.ok("PUT vhosts/other", json!({})).await;
    declare("%2f").await;
    declare("other").await;
    for payload in ["one", "two", "three"] {
        let message = json!({ "routing_key": "q", "payload": payload, "payload_encoding": "string", "properties": {} });
        api.ok("POST exchanges/%2f/amq.default/publish", message)
            .await;
    }
    let browser = logged_in(&api, "#queues?name=q").await;
    browser.until_text("#depth", "3 ready").await;
    browser.fill("#get [name=count]", "1").await;
    browser
        .fill("#get [name=ackmode]", "ack_requeue_false")
        .await;
    browser.double_click("#get button").await;
    assert_eq!(broker.peek("q").unwrap().len(), 2);
    submit(&browser, "#get", &[]).await;
    browser.until_text("#messages pre", "one\ntwo").await;

    api.ok("DELETE queues/%2f/q", "").await;
    declare("%2f").await;
    browser.until_text("#depth", "0 ready").await;
    assert_eq!(browser.text("#messages").await, "");

    browser.fill("#vhost", "other").await;
    browser.click("#queue-list a").await;
    browser.click("[data-action=delete-queue]").await;
    browser.until_text("#question", "Delete q in other?").await;
    api.ok("DELETE vhosts/other", "").await;
    let is_closed = async || browser.text("#question").await.is_empty();
    eventually("the question to go with its virtual host", is_closed).await;
    assert_eq!(broker.queues().len(), 1);
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn an_import_says_what_it_did_and_asks_before_it_replaces_a_password() {
    let ((_broker, api), folder) = (
        serve(Broker::builder(), "/").await,
        tempfile::tempdir().unwrap(),
    );
    let browser = logged_in(&api, "#definitions").await;
    let users = r#"{"users": [{"name": "guest", "password": "new", "tags": "administrator"}]}"#;
    let shop = r#"{"vhosts": [{"name": "m"}], "queues": [{"name": "q", "vhost": "m"}]}"#;
    for (number, (text, place, said)) in [
        ("", "#import output", "is empty"),
        (
            r#"{"name": "a package"}"#,
            "#import output",
            "nothing was imported",
        ),
        (
            "{\n\"queues\": [],,}",
            "#import output",
            "not JSON: see line 2",
        ),
        (shop, "#import-notes", "Imported 1 queue in m."),
        (
            users,
            "#consequence",
            "replaces the password and tags of guest",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let file = folder.path().join(format!("{number}.json"));
        std::fs::write(&file, text).unwrap();
        browser.upload("#import input", &file).await;
        submit(&browser, "#import", &[]).await;
        browser.until_text(place, said).await;
    }
    api.ok("GET whoami", "").await;
    submit(&browser, "#confirm", &[]).await;
    browser
        .until_text("#toast", "new passwords and tags for guest")
        .await;
    api.as_user("guest", "new").ok("GET whoami", "").await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn values_stay_as_typed_and_mistakes_say_what_to_type() {
    let (_broker, api) = serve(Broker::builder(), "/").await;
    api.ok("PUT exchanges/%2f/news", json!({ "type": "topic" }))
        .await;
    let browser = logged_in(&api, "#exchanges?name=news").await;
    browser.click("[data-action=new-binding]").await;
    assert_eq!(
        browser
            .run("return document.forms.bind.elements.destination.value")
            .await,
        ""
    );
    browser.click("#bind [data-action=close]").await;

    let arguments = json!({ "x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q" });
    api.ok("PUT queues/%2f/brief", json!({ "arguments": arguments }))
        .await;
    api.ok("PUT queues/%2f/q", json!({})).await;
    api.ok(
        "POST bindings/%2f/e/news/q/q",
        json!({ "routing_key": "tech.*" }),
    )
    .await;
    browser.click("[data-action=unbind]").await;
    browser.until_text("#consequence", "tech.*").await;
    browser.click("#confirm [data-action=close]").await;

    browser.click("#exchange-panel a[href^='#queues']").await;
    browser
        .click("#queue-detail [data-action=new-message]")
        .await;
    browser.fill("#publish [name=key]", "brief").await;
    browser
        .fill(
            "#publish [name=headers]",
            "big = 1234567890123456789\nversion = 1.10",
        )
        .await;
    for (properties, place, said) in [
        (
            "mesage_id = 1",
            "#publish output",
            "There is no property \"mesage_id\"",
        ),
        (
            "priority = high",
            "#publish output",
            "a whole number from 0 to 255",
        ),
        ("expiration = soon", "#publish output", "takes milliseconds"),
        ("message_id = 1.10", "#published", "routed 1 message"),
    ] {
        browser.fill("#publish [name=properties]", properties).await;
        submit(&browser, "#publish", &[]).await;
        browser.until_text(place, said).await;
    }
    browser.click("#publish [data-action=close]").await;
    browser.until_text("#depth", "1 ready").await;
    submit(&browser, "#get", &[]).await;
    for shown in [
        "message_id\n1.10",
        "big\n1234567890123456789",
        "version\n1.10",
    ] {
        browser.until_text("#messages .pairs", shown).await;
    }
    browser
        .until_text("#messages .pairs .pairs", "reason\nexpired")
        .await;

    browser.resize(390, 800).await;
    let is_whole = "return [...document.querySelectorAll('nav a')].every(a => a.getBoundingClientRect().right < innerWidth - 10)";
    assert_eq!(browser.run(is_whole).await, true);
}
