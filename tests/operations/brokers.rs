//! One health answer, one `/metrics` and one console for an application on two brokers.

use rmq_core::prelude::*;
use rmq_tests::{Browser, Fixture, Mode, Proxy, Seen, eventually};

use crate::support::{Site, letter, queue_with, serve};

/// The same listener on both, with two letters parked for it on the second.
async fn start(home: &Fixture, europe: &Fixture, seen: &Seen<u32>) -> (RunningApp, Site, Proxy) {
    let queue = queue_with(europe, [letter(1, "no stock"), letter(2, "no stock")]).await;
    let (ship, proxy) = (
        || seen.listener().queue(&queue).id("twin"),
        Proxy::to(&europe.url).await,
    );
    let app = home
        .app()
        .set("rmq.brokers.eu.url", proxy.url())
        .register(ship());
    let (app, site) = serve(app.broker("eu", App::new().register(ship()))).await;
    (app, site, proxy)
}

#[tokio::test]
async fn health_and_metrics_cover_both() {
    let (home, europe) = (Fixture::isolated().await, Fixture::isolated().await);
    let (_app, site, proxy) = start(&home, &europe, &Seen::default()).await;
    assert_eq!(site.get("/health/ready").await.status, 200);
    let metrics = site.get("/metrics").await.text;
    for id in ["twin", "twin@eu"] {
        assert!(
            metrics.contains(&format!("in_flight{{listener=\"{id}\"")),
            "{metrics}"
        );
    }
    proxy.set(Mode::AcceptThenClose);
    proxy.cut();
    let names_it = async || {
        let answer = site.get("/health/ready").await;
        answer.status == 503 && answer.text.contains("on the broker eu, cannot publish")
    };
    eventually("the outage", names_it).await;
    assert_eq!(site.api("overview").await["disconnected"], false);
    assert_eq!(site.api("brokers/eu/overview").await["disconnected"], true);
    let foreign = [
        ("origin", "http://elsewhere.example"),
        ("host", "elsewhere.example"),
    ];
    assert_eq!(
        site.ask("/console/api/brokers/eu/overview", &foreign, "")
            .await
            .status,
        403
    );
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_console_has_a_tab_for_each() {
    let (home, europe, seen) = (
        Fixture::isolated().await,
        Fixture::isolated().await,
        Seen::default(),
    );
    let (_app, site, _proxy) = start(&home, &europe, &seen).await;
    let browser = Browser::start().await;
    browser.open(&site.url("/")).await;
    browser.until_text("#groups", "Nothing is parked").await;
    browser
        .until_text("#brokers a:last-child", "2 parked")
        .await;
    browser.click("#brokers a:last-child").await;
    browser
        .until_text("#dead-status", "Read 2 of 2 letters")
        .await;
    browser.click("[data-action=replayGroup]").await;
    browser.click("dialog .primary").await;
    assert_eq!(seen.count(2).await, [1, 2]);
}
