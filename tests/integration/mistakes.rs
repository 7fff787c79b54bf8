//! What start-up refuses before it connects, and how options find their values.

use rmq_core::Error;
use rmq_core::prelude::*;
use rmq_core::testing::TestApp;

use crate::{Order, failing};

struct Db;

#[listener(queue = "q.orders", exchange = "x.shop", key = "order.created")]
async fn created(_: Order, _: State<Db>) {}

#[listener(queue = "q.orders", exchange = "x.shop", key = "order.cancelled")]
async fn cancelled(_: Order) {}

#[listener(queue = "${shop.queue}")]
async fn unresolved(_: Order) {}

#[scheduled(cron = "0 0 0 31 6 *")]
async fn never() {}

async fn plain(_: Order) {}

/// Starts against a broker that is not there, which it must not come to need.
async fn mistakes(app: App) -> Vec<String> {
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let app = app.set(
        "rmq.url",
        format!("amqp://{}", unused.local_addr().unwrap()),
    );
    match rmq_tests::soon("start-up to fail", app.start()).await {
        Err(Error::Setup(mistakes)) => mistakes,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn every_mistake_is_listed_with_its_function_file_and_line() {
    let mistakes = mistakes(App::new().register(components!())).await;
    let source = include_str!("mistakes.rs");
    let expected = [
        ("created", "mistakes::Db`; add `.state(..)`"),
        ("cancelled", "steal messages from `created`"),
        ("unresolved", "shop.queue"),
        ("never", "never"),
    ];
    assert_eq!(mistakes.len(), expected.len(), "{mistakes:#?}");
    for (mistake, (function, remedy)) in mistakes.iter().zip(expected) {
        let line = source
            .lines()
            .position(|line| line.starts_with(&format!("async fn {function}(")))
            .unwrap()
            + 1;
        let text = mistake.strip_prefix(&format!("`{function}` at {}:{line}: ", file!()));
        assert!(text.is_some_and(|text| text.contains(remedy)), "{mistake}");
    }
}

#[tokio::test]
async fn options_that_cannot_work_are_named() {
    let with = |listener: Listener| App::new().register(listener);
    let on_q = || failing().queue("q");
    for (app, cause) in [
        (with(failing()), "needs a `queue`"),
        (with(failing().queue("")), "needs a name"),
        (with(failing().queue("q".repeat(250))), "AMQP allows 255"),
        (with(on_q().key("k")), "need an `exchange`"),
        (
            with(on_q().exchange("x").exchange_type("direct")),
            "needs a key",
        ),
        (
            with(on_q().exchange("x").exchange_type("topic").header("a", 1)),
            "ignores headers",
        ),
        (
            with(on_q().option("concurency", 2)),
            "no option \"concurency\"",
        ),
        (
            with(on_q().option("prefetch", "${n:lots}")),
            "\"lots\": write a whole number",
        ),
        (
            with(on_q()).set("rmq.listener.retry", "soon"),
            "rmq.listener.retry",
        ),
        (
            with(on_q().ordered(true).concurrency(2)),
            "one message at a time",
        ),
        (with(on_q().ack("manual")), "one parameter of type `Ack`"),
        (with(on_q().send_to("q.out")), "returns a `Reply`"),
        (
            with(on_q().max_priority(2)).register(Queue::new("q").max_priority(3)),
            "both as 3 and as 2",
        ),
        (
            with(on_q().id("a")).register(failing().queue("r").id("a")),
            "has the id \"a\" too",
        ),
        (
            with(Listener::new(|_: Order, _: Tick| async {}).queue("q")),
            "only a scheduled job",
        ),
        (App::new().register(Job::new(|| async {})), "exactly one of"),
        (
            App::new().register(
                Job::new(|| async {})
                    .cron("0 0 9 * * *")
                    .zone("Mars/Olympus"),
            ),
            "Mars/Olympus",
        ),
        (App::new().register(plain), "no #[listener]"),
        (
            App::new().register(components!(crate::sending)),
            "nothing in `integration::sending`",
        ),
    ] {
        let mistakes = mistakes(app).await;
        assert!(
            matches!(&mistakes[..], [only] if only.contains(cause)),
            "{cause}: {mistakes:#?}"
        );
    }
}

#[tokio::test]
async fn one_listeners_keys_beat_its_attribute_which_beats_the_defaults() {
    let app = (App::new()
        .set("rmq.listener.retry", "1s")
        .set("rmq.listeners.c.retry", "3s"))
    .register(failing().id("a").queue("a"))
    .register(failing().id("b").queue("b").retry("2s"))
    .register(failing().id("c").queue("c").retry("2s"));
    let app = TestApp::start(app).await;
    let waits = app
        .broker()
        .queues()
        .into_iter()
        .map(|queue| queue.name)
        .filter(|name| name.contains("wait"));
    assert_eq!(
        crate::sorted(waits.collect()),
        ["a.wait.1s", "b.wait.2s", "c.wait.3s"]
    );
}

#[tokio::test]
async fn options_of_pace_and_order_that_cannot_work_are_named() {
    let listener = |queue: &str| Listener::new(|_: u32| async {}).queue(queue).id(queue);
    let app = App::new()
        .register(listener("a").rate("50"))
        .register(listener("b").ordered_by("customer"))
        .register(listener("c").on_exhausted("hold"))
        .register(
            listener("d")
                .ordered(true)
                .on_exhausted("hold")
                .retry("none"),
        )
        .register(listener("e").breaker("never").option("prefetch", 0))
        .register(
            listener("f")
                .exchange("x")
                .exchange_type("x-consistent-hash"),
        )
        .register(Exchange::custom("y", "hash"));
    let error = app.start().await.unwrap_err().to_string();
    for cause in [
        "as in \"50/s\"",
        "a JSON pointer such as",
        "needs `ordered` or `ordered_by`",
        "so `retry` needs one",
        "or \"off\"",
        "or \"auto\"",
        "the binding's key is its weight",
        "which begins with `x-`",
    ] {
        assert!(error.contains(cause), "{cause} is not in {error}");
    }
}
