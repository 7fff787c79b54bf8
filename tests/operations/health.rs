//! Liveness, readiness, and the server's own limits.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use rmq_core::http::Access;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Mode, Seen, eventually, soon};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;

use crate::support::{Site, serve};

async fn until_ready_says(site: Site, status: u16, text: &str) {
    let says = async || {
        let answer = site.get("/health/ready").await;
        answer.status == status && answer.text.contains(text)
    };
    eventually(&format!("{status} with {text:?}"), says).await;
    assert_eq!(site.get("/health/live").await.status, 200);
}

#[tokio::test]
async fn a_paused_listener_is_named_and_leaves_the_service_ready() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let spare = seen.listener().queue(f.name("b")).id("spare");
    let app = f.app().register(spare.auto_start(false));
    let (app, site) = serve(app.register(seen.listener().queue(f.name("a")).id("ship"))).await;
    assert_eq!(site.get("/health/ready").await.status, 200);
    app.listeners().stop("ship").await.unwrap();
    until_ready_says(site, 200, "the listener ship is stopped").await;
    app.listeners().start("ship").await.unwrap();
    until_ready_says(site, 200, r#""ready":true}"#).await;
}

#[tokio::test]
async fn an_outage_is_not_ready_but_alive() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let (app, proxy) = f.proxied_app().await;
    let (_app, site) = serve(app.register(seen.listener().queue(f.name("q")).id("ship"))).await;
    proxy.set(Mode::AcceptThenClose);
    proxy.cut();
    until_ready_says(site, 503, "cannot publish").await;
    until_ready_says(site, 503, "the listener ship is recovering").await;
    assert!(site.api("overview").await["lanes"][0]["depth"].is_null());
    proxy.set(Mode::Pass);
    until_ready_says(site, 200, "").await;
}

#[tokio::test]
async fn health_is_served_while_the_start_waits_for_the_broker() {
    let f = Fixture::new().await;
    let (app, proxy) = f.proxied_app().await;
    proxy.set(Mode::AcceptThenClose);
    let free = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr();
    let site = Site(free.unwrap());
    let starting = tokio::spawn(app.set("rmq.http", site.0).start());
    eventually("the port", async || {
        TcpStream::connect(site.0).await.is_ok()
    })
    .await;
    until_ready_says(site, 503, "cannot publish").await;
    proxy.set(Mode::Pass);
    let _app = soon("the start", starting).await.unwrap().unwrap();
    until_ready_says(site, 200, "").await;
}

#[tokio::test]
async fn a_router_of_ones_own_answers_before_the_first_connection() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let queue = f.name("q");
    let start = async |password: &str| {
        let (app, proxy) = f.proxied_app().await;
        proxy.set(Mode::AcceptThenClose);
        let app = app
            .set("rmq.password", password)
            .register(seen.listener().queue(&queue));
        let (app, router) = soon("the routes", app.start_with_router(Access::nobody()))
            .await
            .unwrap();
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Site(port.local_addr().unwrap());
        tokio::spawn(axum::serve(port, router).into_future());
        until_ready_says(site, 503, "cannot publish").await;
        (app, site, proxy)
    };
    let (good, wrong, unreached) = tokio::join!(start("guest"), start("wrong"), start("guest"));
    soon("the shutdown", unreached.0.shutdown()).await.unwrap();

    good.2.set(Mode::Pass);
    until_ready_says(good.1, 200, "").await;
    good.0.rabbit().convert_and_send(&queue, &1).await.unwrap();
    seen.count(1).await;

    wrong.2.set(Mode::Pass);
    let is_dead = async || wrong.1.get("/health/live").await.status == 503;
    eventually("liveness to fail", is_dead).await;
    let error = wrong.0.shutdown().await.unwrap_err().to_string();
    assert!(error.contains("wrong user name or password"), "{error}");
}

#[tokio::test]
async fn draining_is_not_ready_and_the_port_is_free_afterwards() {
    let (f, gate, began) = (Fixture::new().await, Gate::default(), Seen::default());
    let (queue, held, noted) = (f.name("q"), gate.clone(), began.clone());
    let slow = Listener::new(move |n: u32| {
        noted.push(n);
        let held = held.clone();
        async move { held.pass().await }
    });
    let (app, site) = serve(f.app().register(slow.queue(&queue))).await;
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();
    began.count(1).await;
    let shutdown = tokio::spawn(app.shutdown());
    until_ready_says(site, 503, "draining").await;
    gate.open();
    shutdown.await.unwrap().unwrap();
    TcpListener::bind(site.0).await.unwrap();
}

#[tokio::test]
async fn a_port_that_is_taken_fails_the_start_and_names_the_key() {
    let f = Fixture::new().await;
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let app = f.app().set("rmq.http", taken.local_addr().unwrap());
    let error = app.start().await.unwrap_err().to_string();
    assert!(error.contains("cannot listen on 127.0.0.1:") && error.contains("rmq.http"));
}

#[tokio::test]
async fn a_client_that_never_finishes_its_request_is_hung_up_on() {
    let f = Fixture::new().await;
    let (_app, site) = serve(f.app()).await;
    let mut slow = TcpStream::connect(site.0).await.unwrap();
    slow.write_all(b"GET /health/live HTTP/1.1\r\n")
        .await
        .unwrap();
    assert_eq!(site.get("/health/live").await.status, 200);
    let mut answer = String::new();
    soon("the hang-up", slow.read_to_string(&mut answer))
        .await
        .unwrap();
    assert!(!answer.contains("200"), "{answer}");
}

#[tokio::test]
async fn a_listener_whose_calls_are_all_stuck_is_named_and_not_ready() {
    let (f, gate) = (Fixture::new().await, Gate::default());
    let queue = f.name("q");
    let hang = Listener::new(|_: u32, gate: State<Gate>| async move { gate.pass().await });
    let job = Job::new(|gate: State<Gate>| async move { gate.pass().await });
    let app = (f.app().set("rmq.stuck-after", 100).state(gate.clone()))
        .register(hang.queue(&queue).id("hang").concurrency(2))
        .register(job.id("hung").fixed_delay(Duration::from_mins(1)));
    let (app, site) = serve(app).await;
    app.rabbit()
        .convert_and_send(&queue, &1)
        .message_id("first")
        .await
        .unwrap();
    let is_named = async || {
        let overview = site.api("overview").await;
        overview["lanes"][0]["listener"]["stuck"][0]["message_id"] == "first"
            && overview["jobs"][0]["stuck"] == true
    };
    eventually("the console to name the stuck calls", is_named).await;
    assert_eq!(site.get("/health/ready").await.status, 200);
    app.rabbit().convert_and_send(&queue, &2).await.unwrap();
    until_ready_says(site, 503, "the listener hang is stuck").await;
    let metrics = site.get("/metrics").await.text;
    assert!(metrics.contains(&format!(
        "rmq_calls_stuck{{listener=\"hang\",queue=\"{queue}\"}} 2"
    )));
    assert!(metrics.contains("rmq_job_stuck{job_id=\"hung\"} 1"));
    gate.open();
    until_ready_says(site, 200, "").await;
}

#[tokio::test]
async fn an_open_breaker_shows_everywhere_and_leaves_the_service_ready() {
    let f = Fixture::new().await;
    let queue = f.name("q");
    let failing = Listener::new(|_: u32| async { Err::<(), _>("the database is down") });
    let (app, site) = serve(f.app().register(failing.queue(&queue).id("save"))).await;
    app.rabbit()
        .convert_and_send_all(&queue, 0..20)
        .await
        .unwrap();
    until_ready_says(site, 200, "its breaker is open: the database is down").await;
    assert_eq!(
        site.api("overview").await["lanes"][0]["listener"]["status"],
        "probing"
    );
    let metrics = site.get("/metrics").await.text;
    assert!(metrics.contains(&format!(
        "rmq_breaker_open{{listener=\"save\",queue=\"{queue}\"}} 1"
    )));
}

#[tokio::test(flavor = "multi_thread")]
async fn handlers_that_block_every_thread_cost_neither_the_connection_nor_health() {
    let (f, calls) = (Fixture::new().await, Seen::default());
    let (queue, noted) = (f.name("q"), calls.clone());
    let released = Arc::new(Barrier::new(2));
    let release = released.clone();
    let blocks = Listener::new(move |n: u32| {
        let (noted, released) = (noted.clone(), released.clone());
        async move {
            noted.push(n);
            if n == 1 {
                released.wait();
            }
        }
    });
    let app = f.app().set("rmq.heartbeat", "3s");
    let service = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    let started = service.spawn(serve(app.register(blocks.queue(&queue))));
    let (app, site) = started.await.unwrap();
    f.fill(&queue, [1, 2]).await;
    calls.count(1).await;
    // RabbitMQ ends a connection that has been silent for three heartbeats.
    tokio::time::sleep(Duration::from_secs(12)).await;
    assert_eq!(site.get("/health/ready").await.status, 200);
    assert_eq!(f.inspect(&queue).await.unwrap().1, 1, "it still consumes");
    release.wait();
    calls.count(2).await;
    service.spawn(app.shutdown()).await.unwrap().unwrap();
    service.shutdown_background();
    assert_eq!(
        (calls.now(), f.inspect(&queue).await),
        (vec![1, 2], Some((0, 0)))
    );
}
