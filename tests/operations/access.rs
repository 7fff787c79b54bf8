//! Who may use the console: tokens, host names, other web sites, and mounted routers.

use axum::Router;
use rmq_core::http::Access;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen};
use tokio::net::TcpListener;

use crate::support::{Site, serve};

const OVERVIEW: &str = "/console/api/overview";
const RIGHT: [(&str, &str); 1] = [("authorization", "Bearer hunter2")];

/// Serves the application's routes under `/ops` in a router of the user's.
pub(crate) async fn mount(app: App, access: Access) -> (RunningApp, Site) {
    let (app, operations) = app.start_with_router(access).await.unwrap();
    let own = Router::new().route("/", axum::routing::get("the shop"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = Site(listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, own.nest("/ops", operations)).into_future());
    (app, site)
}

async fn assert_health_and_metrics_are_open(site: Site, prefix: &str) {
    for path in ["/health/live", "/health/ready", "/metrics"] {
        assert_eq!(site.get(&format!("{prefix}{path}")).await.status, 200);
    }
}

#[tokio::test]
async fn beyond_loopback_the_console_is_off_without_a_token() {
    let f = Fixture::new().await;
    let (_app, site) = serve(f.app().set("rmq.http", "0.0.0.0:0")).await;
    assert_health_and_metrics_are_open(site, "").await;
    let answer = site.ask(OVERVIEW, &[("host", "localhost")], "").await;
    assert!(answer.status == 403 && answer.text.contains("rmq.http-token"));
}

#[tokio::test]
async fn a_token_guards_every_route_of_the_console() {
    let f = Fixture::new().await;
    let (_app, site) = serve(f.app().set("rmq.http-token", "hunter2")).await;
    assert_health_and_metrics_are_open(site, "").await;
    let gets = ["overview", "task", "letters"].map(|route| (route, ""));
    let posts = ["listener", "read", "check", "act", "park", "stop"].map(|route| (route, "{}"));
    for (route, body) in gets.into_iter().chain(posts) {
        for given in ["", "Bearer ", "Bearer hunter", "Bearer hunter22", "hunter2"] {
            let path = format!("/console/api/{route}");
            let answer = site.ask(&path, &[("authorization", given)], body).await;
            assert_eq!(answer.status, 401, "{route} with {given:?}");
        }
    }
    assert_eq!(site.ask(OVERVIEW, &RIGHT, "").await.status, 200);
}

#[test]
fn a_token_must_be_usable_and_is_never_shown() {
    for token in ["", "hunter2 ", "hünter2"] {
        let error = Access::token(token).unwrap_err().to_string();
        assert!(error.contains("ASCII") && !error.contains("nter2"));
    }
    assert!(!format!("{:?}", Access::token("hunter2")).contains("hunter2"));
}

#[tokio::test]
async fn another_web_site_can_neither_read_nor_drive_nor_frame_it() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let ship = seen.listener().queue(f.name("q")).id("ship");
    let (app, site) = serve(f.app().register(ship)).await;
    let (path, pause) = ("/console/api/listener", r#"{"id": "ship", "run": false}"#);
    let json = ("content-type", "application/json");
    for foreign in [
        ("host", "rebound.example"),
        ("host", "localhost.rebound.example"),
        ("origin", "http://other.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
    ] {
        assert_eq!(site.ask(OVERVIEW, &[foreign], "").await.status, 403);
        assert_eq!(site.ask(path, &[foreign, json], pause).await.status, 403);
    }
    let form = [("content-type", "text/plain")];
    assert_eq!(site.ask(path, &form, pause).await.status, 415);
    assert_eq!(
        site.ask(path, &[json], &" ".repeat(300_000)).await.status,
        413
    );
    assert_eq!(
        app.listeners().status("ship").unwrap(),
        ListenerStatus::Consuming
    );

    let own = site.url("");
    assert_eq!(
        site.ask(path, &[("origin", &own), json], pause)
            .await
            .status,
        200
    );
    let page = site.get("/console").await;
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'"));
}

#[tokio::test]
async fn a_mounted_router_follows_the_access_that_was_chosen() {
    let f = Fixture::new().await;
    let path = format!("/ops{OVERVIEW}");
    let named = [("host", "Ops.example:8443")];
    for (access, statuses) in [
        (Access::token("hunter2").unwrap(), [401, 200, 401]),
        (Access::open_at(["ops.example"]), [403, 403, 200]),
        (Access::nobody(), [403, 403, 403]),
    ] {
        let (_app, site) = mount(f.app(), access).await;
        assert_health_and_metrics_are_open(site, "/ops").await;
        for (headers, status) in [&[][..], &RIGHT, &named].into_iter().zip(statuses) {
            assert_eq!(site.ask(&path, headers, "").await.status, status);
        }
        let own = site.get("/").await;
        assert!(own.text == "the shop" && !own.headers.contains_key("x-frame-options"));
    }
}
