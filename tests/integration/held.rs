//! A healthy message is neither parked nor dropped for having been held, however often.

use std::collections::BTreeSet;
use std::time::Duration;

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen};

use crate::service;

const MESSAGES: u32 = 300;

/// Quorum queues by who made them. Each gets a backlog, and a listener that is slow until told.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Made {
    ByRmq,
    ByTheLastRelease,
    ByTheLastReleaseOrdered,
    ElsewhereWithALowLimit,
}

struct Backlog {
    fx: Fixture,
    queue: String,
    made: Made,
    prefetch: &'static str,
    handled: Seen<u32>,
    hurry: Seen<()>,
}

impl Backlog {
    async fn new(made: Made, prefetch: &'static str) -> Self {
        let fx = Fixture::new().await;
        let (queue, handled, hurry) = (fx.name("q"), Seen::default(), Seen::default());
        let backlog = Self {
            fx,
            queue,
            made,
            prefetch,
            handled,
            hurry,
        };
        let Self { fx, queue, .. } = &backlog;
        match made {
            Made::ByRmq => drop(
                fx.app()
                    .register(Queue::new(queue).quorum())
                    .start()
                    .await
                    .unwrap(),
            ),
            Made::ByTheLastRelease => fx.declare_quorum(queue, &[]).await,
            Made::ByTheLastReleaseOrdered => {
                let single = ("x-single-active-consumer", AMQPValue::Boolean(true));
                fx.declare_quorum(queue, &[single]).await;
            }
            Made::ElsewhereWithALowLimit => {
                fx.declare_quorum(queue, &[("x-delivery-limit", 3.into())])
                    .await;
            }
        }
        fx.fill(queue, 0..MESSAGES).await;
        backlog
    }

    async fn start(&self) -> RunningApp {
        let (handled, hurry) = (self.handled.clone(), self.hurry.clone());
        let listener = Listener::new(move |n: u32| {
            let (handled, hurry) = (handled.clone(), hurry.clone());
            async move {
                let _ = tokio::time::timeout(Duration::from_millis(15), hurry.count(1)).await;
                handled.push(n);
            }
        });
        let listener = listener.id("l").queue(&self.queue).retry("none");
        let listener = match self.made {
            Made::ElsewhereWithALowLimit => listener,
            made => (listener.queue_type("quorum")).ordered(made == Made::ByTheLastReleaseOrdered),
        };
        let app = self
            .fx
            .app()
            .register(listener.option("prefetch", self.prefetch));
        app.start().await.unwrap()
    }

    async fn assert_whole(&self, _running: RunningApp) {
        self.hurry.push(());
        let is_whole = |seen: &[u32]| BTreeSet::from_iter(seen).len() == MESSAGES as usize;
        let mut handled = self.handled.until(is_whole).await;
        let dead = self.fx.inspect(&format!("{}.dead", self.queue)).await;
        assert_eq!(dead, Some((0, 0)), "{:?}", self.made);
        if self.made == Made::ByTheLastReleaseOrdered {
            handled.dedup();
            assert!(handled.is_sorted(), "{handled:?}");
        }
    }
}

async fn on_each_queue(disturb: impl AsyncFn(&Backlog) -> RunningApp) {
    let cases = [
        (Made::ByRmq, "auto"),
        (Made::ByTheLastRelease, "auto"),
        (Made::ByTheLastRelease, "250"),
        (Made::ByTheLastReleaseOrdered, "auto"),
        (Made::ElsewhereWithALowLimit, "auto"),
    ];
    let run = async |(made, prefetch)| {
        let backlog = Backlog::new(made, prefetch).await;
        backlog.assert_whole(disturb(&backlog).await).await;
    };
    futures_util::future::join_all(cases.map(run)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_starts_that_end_at_once_harm_nothing() {
    on_each_queue(async |backlog| {
        for _ in 0..100 {
            drop(backlog.start().await);
            backlog.fx.until_consumers(&backlog.queue, 0).await;
        }
        backlog.start().await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_clean_restarts_harm_nothing() {
    on_each_queue(async |backlog| {
        for _ in 0..100 {
            backlog.start().await.shutdown().await.unwrap();
        }
        backlog.start().await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_pauses_harm_nothing() {
    on_each_queue(async |backlog| {
        let app = backlog.start().await;
        for _ in 0..100 {
            app.listeners().stop("l").await.unwrap();
            app.listeners().start("l").await.unwrap();
        }
        app
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_rolling_replacements_harm_nothing() {
    on_each_queue(async |backlog| {
        let mut app = backlog.start().await;
        for _ in 0..100 {
            let old = std::mem::replace(&mut app, backlog.start().await);
            old.shutdown().await.unwrap();
        }
        app
    })
    .await;
}

#[tokio::test]
async fn a_process_that_exits_just_after_its_start_harms_nothing_even_in_a_dead_queue() {
    let fx = Fixture::new().await;
    let queue = fx.name("q.dead");
    fx.declare_quorum(&queue, &[]).await;
    fx.fill(&queue, (0..100).map(|n| format!("block {n}")))
        .await;
    for _ in 0..100 {
        let mut process = service("fail-to-start", &fx.url, &queue, &[]);
        assert_eq!(process.exit().await.code(), Some(1));
    }
    let seen = Seen::<String>::default();
    let _app = fx
        .app()
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();
    seen.until(|seen| BTreeSet::from_iter(seen).len() == 100)
        .await;
    assert_eq!(fx.inspect(&format!("{queue}.dead")).await, Some((0, 0)));
}

#[tokio::test]
async fn a_quorum_queue_that_rmq_creates_has_no_limit_for_any_consumer() {
    let backlog = Backlog::new(Made::ByRmq, "auto").await;
    for _ in 0..25 {
        let channel = backlog.fx.channel().await;
        let got = channel.basic_get(backlog.queue.as_str().into(), Default::default());
        assert_eq!(got.await.unwrap().unwrap().data, b"0");
        channel.close(200, "OK".into()).await.unwrap();
        backlog.fx.until_ready(&backlog.queue, MESSAGES).await;
    }
}

#[tokio::test]
async fn a_letter_that_cannot_be_sent_anew_is_not_touched_until_its_queue_drops_it() {
    let fx = Fixture::new().await;
    let (queue, dead) = (fx.name("q"), fx.name("q") + ".dead");
    fx.declare_quorum(&dead, &[("x-delivery-limit", AMQPValue::LongInt(8))])
        .await;
    // It leaves a frame too little room for a copy.
    let mut headers = FieldTable::default();
    headers.insert(
        "h".into(),
        AMQPValue::LongString("x".repeat(131_072 - 83).into()),
    );
    fx.publish(
        &dead,
        b"1",
        BasicProperties::default().with_headers(headers),
    )
    .await;
    fx.declare(&queue, &[]).await;
    let settings = [("RMQ_HEARTBEAT", "2s"), ("RMQ_DECLARE", "false")];
    let process = service("listen", &fx.url, &queue, &settings);
    process.line("it is left alone").await;
    fx.until_ready(&dead, 1).await;
}
