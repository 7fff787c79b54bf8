//! Each kind of fault is injected, on each kind of listener, and nothing that cannot happen.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::{Explored, Finding, TestApp, explore};
use rmq_tests::Seen;

type Log = Seen<u32>;

/// Sends `numbers` to `q`, and judges by what was logged.
async fn judge<S: PartialEq + std::fmt::Debug>(
    app: impl Fn() -> App,
    numbers: &[u32],
    schedules: usize,
    snapshot: impl Fn(Vec<u32>) -> S,
) -> Result<Explored, Finding> {
    let exploration = explore(
        async || Log::default(),
        async |log| app().state(log.clone()),
        async |app, _| {
            app.rabbit()
                .convert_and_send_all("q", numbers)
                .await
                .unwrap()
        },
        async |_, log| snapshot(log.now()),
    );
    exploration.schedules(schedules).try_run().await
}

fn logger() -> Listener {
    Listener::new(async |n: u32, log: State<Log>| log.push(n))
        .id("log")
        .queue("q")
}

fn firsts(mut log: Vec<u32>) -> Vec<u32> {
    let mut seen = BTreeSet::new();
    log.retain(|n| seen.insert(*n));
    log
}

#[tokio::test(flavor = "multi_thread")]
async fn every_order_is_tried_but_none_that_breaks_a_key() {
    let orders = async |listener: Listener, numbers: &[u32]| {
        let all = Mutex::new(BTreeSet::new());
        let note = |log| _ = all.lock().unwrap().insert(firsts(log));
        judge(|| App::new().register(listener.clone()), numbers, 60, note)
            .await
            .unwrap();
        all.into_inner().unwrap()
    };
    let (free, ordered, keyed) = tokio::join!(
        orders(logger(), &[1, 2, 3]),
        orders(logger().ordered(true), &[1, 2, 3]),
        orders(
            logger().ordered_by("routing_key").concurrency(4),
            &[1, 2, 3]
        ),
    );
    assert_eq!(free.len(), 6, "{free:?}");
    assert_eq!(
        [ordered, keyed],
        [[vec![1, 2, 3]], [vec![1, 2, 3]]].map(BTreeSet::from)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_keys_last_messages_repeat_in_order() {
    let skipping_the_last = |mut log: Vec<u32>| {
        log.dedup();
        log
    };
    let app = || App::new().register(logger().ordered(true));
    let story = judge(app, &[1, 2], 0, skipping_the_last)
        .await
        .unwrap_err()
        .to_string();
    assert!(story.contains("It ends in [1, 2, 1, 2]"), "{story}");
}

#[tokio::test]
async fn repeats_that_only_memory_knows_are_caught_by_a_restart() {
    let app = || {
        let known = Mutex::new(BTreeSet::new());
        let once = Listener::new(move |n: u32, log: State<Log>| {
            known.lock().unwrap().insert(n).then(|| log.push(n));
            async {}
        });
        App::new().register(once.queue("q"))
    };
    let story = judge(app, &[1], 0, |log| log)
        .await
        .unwrap_err()
        .to_string();
    assert!(story.contains("The service restarted"), "{story}");
}

#[tokio::test(flavor = "multi_thread")]
async fn trusting_the_redelivered_flag_is_caught_by_a_lost_confirm() {
    let trusting = Listener::new(async |n: u32, envelope: Envelope, log: State<Log>| {
        if !(envelope.redelivered() && log.now().contains(&n)) {
            log.push(n);
        }
    });
    let app = || App::new().register(trusting.clone().queue("q"));
    let story = judge(app, &[1], 0, |log| log)
        .await
        .unwrap_err()
        .to_string();
    assert!(story.contains("The confirm of 1 to q was lost"), "{story}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_cut_off_at_an_await() {
    let marking_first = Listener::batch(9, async |all: Vec<u32>, log: State<Log>| {
        if !log.now().contains(&0) {
            log.push(0);
            tokio::task::yield_now().await;
            log.push(all[0]);
        }
    });
    let app = || App::new().register(marking_first.clone().queue("q"));
    let story = judge(app, &[1], 0, |log| log)
        .await
        .unwrap_err()
        .to_string();
    assert!(story.contains("at its `await` number 1"), "{story}");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_takes_several_faults_is_found_and_shrunk_to_those() {
    let has_five = |log: Vec<u32>| log.iter().filter(|n| **n == 1).count() >= 5;
    let app = || App::new().register(logger());
    let story = judge(app, &[1, 2], 1000, has_five)
        .await
        .unwrap_err()
        .to_string();
    let times = |text: &str| story.matches(text).count();
    assert_eq!(
        (times("handled 1"), times("handled 2"), times("restarted")),
        (5, 1, 0),
        "{story}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_retries_delays_manual_acks_and_a_second_broker_raise_no_alarm() {
    #[listener(queue = "q.double")]
    async fn double(n: u32) -> Reply<u32> {
        Reply(2 * n)
    }
    #[listener(queue = "q", retry = "1h x 9")]
    async fn ask(
        n: u32,
        envelope: Envelope,
        brokers: Brokers,
        rabbit: RabbitTemplate,
    ) -> HandlerResult {
        if envelope.attempt() == 1 {
            return Err("not yet".into());
        }
        let n: u32 = rabbit.convert_send_and_receive("q.double", &n).await?;
        Ok(brokers.rabbit("eu")?.convert_and_send("q", &n).await?)
    }
    #[listener(queue = "q", ack = "manual")]
    async fn keep(n: u32, ack: Ack, log: State<Log>) {
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(2)).await;
            log.push(n);
            ack.ack();
        });
    }
    let scenario = async |app: &TestApp, _: &Log| {
        let rabbit = app.rabbit();
        let n: u32 = rabbit
            .convert_send_and_receive("q.double", &1)
            .await
            .unwrap();
        app.settle().await;
        rabbit
            .convert_and_send("q", &n)
            .delay(Duration::from_millis(1 << 20))
            .await
            .unwrap();
    };
    let exploration = explore(
        async || Log::default(),
        async |log| {
            App::new()
                .state(log.clone())
                .register(double)
                .register(ask)
                .broker("eu", App::new().register(keep))
        },
        scenario,
        async |_, log| assert_eq!(firsts(log.now()), [4]),
    );
    assert!(exploration.schedules(0).run().await.schedules > 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interceptor_that_claims_a_message_first_is_caught_by_a_crash() {
    struct Claim(Log);

    #[async_trait]
    impl Interceptor for Claim {
        async fn intercept(&self, _: &Envelope, next: Next<'_>) -> HandlerResult {
            if self.0.now().last().is_some_and(|last| *last != 9) {
                return Ok(());
            }
            self.0.push(0);
            next.run().await.inspect_err(|_| self.0.push(9))
        }
    }
    let exploration = explore(
        async || Log::default(),
        async |log| {
            App::new()
                .state(log.clone())
                .interceptor(Claim(log.clone()))
                .register(logger())
        },
        async |app, _| app.rabbit().convert_and_send("q", &1).await.unwrap(),
        async |_, log| log.now().contains(&1),
    );
    let story = exploration.try_run().await.unwrap_err().to_string();
    assert!(
        story.contains("between its interceptors") && story.contains("restarted"),
        "{story}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_behind_other_messages_and_a_listener_that_stops_hold_nothing_up() {
    #[listener(queue = "q", ordered, send_to = "q.out")]
    async fn account(n: u32, log: State<Log>) -> Reply<Vec<u32>> {
        log.push(n);
        Reply(firsts(log.now()))
    }
    #[listener(queue = "q.out")]
    async fn quit(_: Message, listeners: Listeners) -> HandlerResult {
        Ok(listeners.stop("quit").await?)
    }
    let exploration = explore(
        async || Log::default(),
        async |log| {
            App::new()
                .state(log.clone())
                .register(account)
                .register(quit)
        },
        async |app, _| {
            app.rabbit()
                .convert_and_send_all("q", [1, 2])
                .await
                .unwrap();
            assert_eq!(
                app.rabbit().convert_send_and_receive("q", &3).await,
                Ok(vec![1, 2, 3])
            );
        },
        async |_, log| firsts(log.now()),
    );
    assert_eq!(exploration.schedules(0).run().await.complete, 1);
}

#[tokio::test]
#[should_panic = "leave times and random ids out"]
async fn a_snapshot_that_differs_by_itself_is_refused() {
    let runs = Arc::new(Mutex::new(0..));
    let _ = judge(
        || App::new().register(logger()),
        &[1],
        0,
        |_| runs.lock().unwrap().next(),
    )
    .await;
}

#[tokio::test]
#[should_panic = "nothing to explore"]
async fn a_scenario_that_does_nothing_is_refused() {
    let _ = judge(|| App::new().register(logger()), &[], 0, |log| log).await;
}
