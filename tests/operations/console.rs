//! The routes that the console's page polls.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen, eventually};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::support::{Letter, letter, park, parked, queue_with, rmq, serve};

#[tokio::test]
async fn the_overview_has_routes_depths_and_jobs() {
    let f = Fixture::new().await;
    let (exchange, queue, audit) = (f.name("x"), f.name("q"), f.name("audit"));
    let failing = Listener::new(async |_: u32| Err::<(), _>(HandlerError::new("down")));
    let broken = Job::new(async || Err::<(), _>(HandlerError::new("no disk")));
    let app = (f.app())
        .register(
            failing
                .queue(&queue)
                .exchange(&exchange)
                .key("a.*")
                .retry("1m"),
        )
        .register(
            Seen::<u32>::default()
                .listener()
                .exchange(&exchange)
                .id("copy"),
        )
        .register(Queue::new(&audit))
        .register(Binding::queue(&audit).to(&exchange))
        .register(broken.id("report").fixed_rate(Duration::from_secs(3600)));
    let (app, site) = serve(app).await;
    app.rabbit()
        .convert_and_send((&exchange, "a.b"), &1)
        .await
        .unwrap();
    let mut seen = Value::Null;
    let has_settled = async || {
        seen = site.api("overview").await;
        seen["lanes"][0]["waits"][0]["depth"] == 1 && seen["lanes"][2]["depth"] == 1
    };
    eventually("a retry to wait, and a copy for the audit", has_settled).await;
    let (lanes, job) = (&seen["lanes"], &seen["jobs"][0]);
    assert_eq!(seen["exchanges"][0]["name"], exchange);
    assert_eq!(
        lanes[0]["bindings"],
        json!([{ "exchange": exchange, "pattern": "a.*" }])
    );
    assert_eq!(lanes[0]["listener"]["failed"], 1);
    assert_eq!(lanes[0]["dead"]["depth"], 0);
    assert!(lanes[1]["listener"]["private"] == true && lanes[1]["dead"].is_null());
    assert!(lanes[2]["listener"].is_null());
    assert_eq!(job["error"], "no disk");
    assert!(job["last"].as_str().unwrap() < job["next"].as_str().unwrap());
}

/// A number, whose `Deserialize` panics at 13.
struct Touchy;

impl<'de> Deserialize<'de> for Touchy {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        assert!(u32::deserialize(input)? != 13, "unlucky");
        Ok(Self)
    }
}

#[tokio::test]
async fn each_letter_says_whether_it_would_decode_now() {
    let f = Fixture::new().await;
    let text = Letter {
        body: format!("\"{}\"", "é".repeat(20_000)).into(),
        ..letter(2, "down")
    };
    let queue = queue_with(&f, [letter(1, "down"), text, letter(13, "down")]).await;
    let listener = Listener::new(async |_: Touchy| {}).queue(&queue);
    let (_app, site) = serve(f.app().register(listener)).await;
    let reading = site.finish("read", json!({ "queue": queue })).await;
    let letters = site.letters(&queue, &reading).await;
    assert_eq!(letters[0]["undecodable"], Value::Null);
    let why = letters[1]["undecodable"].as_str().unwrap();
    assert!(why.contains("cannot decode the body as"), "{why}");
    assert!(letters[1]["cut"] == true && letters[1]["size"] == 40_002);
    assert_eq!(letters[2]["undecodable"], "panicked: unlucky");
}

#[tokio::test]
async fn a_group_replay_spares_letters_that_came_after_the_reading() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let first = [letter(1, "down"), letter(2, "other"), letter(3, "down")];
    let queue = queue_with(&f, first).await;
    let (_app, site) = serve(f.app().register(seen.listener().queue(&queue))).await;
    let reading = site.finish("read", json!({ "queue": queue })).await;
    rmq(&f, &["dead", "purge", &queue, "--id", "1", "--yes"]).await;
    park(&f, &queue, [letter(4, "down")]).await;
    let order =
        json!({ "queue": queue, "reading": reading["id"], "group": reading["groups"][0]["group"] });
    assert_eq!(site.finish("act", order).await["progress"]["done"], 1);
    assert_eq!(seen.count(1).await, [3]);
    assert_eq!(parked(&f, &queue, &[]).await, [2, 4]);
}

#[tokio::test]
async fn an_order_given_twice_spares_the_letters_twin() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let at = chrono::Utc::now();
    let queue = queue_with(
        &f,
        [(); 2].map(|()| Letter {
            at,
            ..letter(1, "down")
        }),
    )
    .await;
    let (_app, site) = serve(f.app().register(seen.listener().queue(&queue))).await;
    let reading = site.finish("read", json!({ "queue": queue })).await;
    let key = site.letters(&queue, &reading).await[0]["key"].take();
    let order = json!({ "queue": queue, "reading": reading["id"], "letter": key });
    for _ in 0..2 {
        assert_eq!(
            site.finish("act", order.clone()).await["progress"]["done"],
            1
        );
    }
    assert_eq!(parked(&f, &queue, &[]).await, [1]);

    let unfit =
        json!({ "queue": queue, "reading": reading["id"], "letter": key, "payload": "one" });
    assert_eq!(site.post("act", unfit).await, 422);
}

#[tokio::test]
async fn any_number_of_readings_lose_no_letter_to_a_delivery_limit() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let queue = f.name("q");
    let limit = ("x-delivery-limit", lapin::types::AMQPValue::LongInt(4));
    f.declare(&queue, &[]).await;
    f.declare_quorum(&format!("{queue}.dead"), &[limit]).await;
    let (_app, site) = serve(
        f.app()
            .register(seen.listener().queue(&queue).declare(false)),
    )
    .await;
    for round in 0..10 {
        park(
            &f,
            &queue,
            (10 * round..10 * round + 10).map(|n| letter(n, "down")),
        )
        .await;
        let reading = site
            .finish("read", json!({ "queue": queue, "search": "down" }))
            .await;
        assert_eq!(reading["progress"]["done"], 10 * round + 10);
    }
    assert_eq!(parked(&f, &queue, &[]).await, Vec::from_iter(0..100));
}

#[tokio::test]
async fn the_console_touches_only_the_applications_own_queues() {
    let f = Fixture::new().await;
    let foreign = queue_with(&f, [letter(1, "down")]).await;
    let (_app, site) = serve(f.app()).await;
    assert_eq!(site.post("read", json!({ "queue": foreign })).await, 404);
    assert_eq!(
        site.post("act", json!({ "queue": foreign, "reading": "" }))
            .await,
        404
    );
    assert_eq!(
        site.post("listener", json!({ "id": "none", "run": true }))
            .await,
        404
    );
}

#[tokio::test]
async fn a_shutdown_during_a_replay_loses_nothing() {
    let (f, seen) = (Fixture::new().await, Seen::<u32>::default());
    let queue = queue_with(&f, (0..1500).map(|n| letter(n, "down"))).await;
    let idle = seen.listener().queue(&queue).auto_start(false);
    let (app, site) = serve(f.app().register(idle)).await;
    let reading = site.finish("read", json!({ "queue": queue })).await;
    site.begin("act", &json!({ "queue": queue, "reading": reading["id"] }))
        .await;
    let ready = async |queue: &str| f.inspect(queue).await.unwrap().0;
    eventually("a copy", async || ready(&queue).await > 0).await;
    app.shutdown().await.unwrap();
    let dead = format!("{queue}.dead");
    let all_there = async || ready(&queue).await + ready(&dead).await >= 1500;
    eventually("every letter to be in one queue or the other", all_there).await;
}
