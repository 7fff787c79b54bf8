//! RabbitMQ itself crashes, or runs out of memory.

use std::collections::BTreeSet;
use std::time::Duration;

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Node, Seen};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn confirmed_waiting_and_parked_messages_survive_a_crash_and_sending_resumes() {
    let node = Node::new(25320, "").await;
    let (seen, confirmed, enough) = (
        Seen::<u32>::default(),
        Seen::<u32>::default(),
        Gate::default(),
    );
    let failing = Listener::new(|fatal: bool| async move {
        Err::<(), _>(if fatal {
            HandlerError::fatal("no")
        } else {
            HandlerError::new("not yet")
        })
    });
    let app = (App::new()
        .set("rmq.url", node.url())
        .set("rmq.template.send-timeout", "3m"))
    .register(failing.queue("q.failing").retry("1h"))
    .register(seen.listener().id("later").queue("q").auto_start(false));
    let app = app.start().await.unwrap();
    app.rabbit()
        .convert_and_send_all("q.failing", [true, false])
        .transient()
        .await
        .unwrap();
    let kept = async || {
        let fx = Fixture::at(&node.url()).await;
        fx.until_ready("q.failing.dead", 1).await;
        fx.until_ready("q.failing.wait.1h", 1).await;
    };
    kept().await;

    let send = async {
        for n in 0..1_000_000 {
            app.rabbit().convert_and_send("q", &n).await.unwrap();
            confirmed.push(n);
            if futures_util::FutureExt::now_or_never(enough.pass()).is_some() {
                break;
            }
        }
    };
    let crash = async {
        confirmed.count(200).await;
        node.kill().await;
        let before = confirmed.now().len();
        node.start().await;
        confirmed.count(before + 200).await;
        enough.open();
    };
    tokio::join!(send, crash);
    kept().await;
    app.listeners().start("later").await.unwrap();
    let confirmed = BTreeSet::from_iter(confirmed.now());
    seen.until(|seen| {
        seen.len() >= confirmed.len() && BTreeSet::from_iter(seen.to_vec()) == confirmed
    })
    .await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn under_a_memory_alarm_a_send_is_uncertain_and_consumers_drain() {
    let node = Node::new(25330, "").await;
    let seen = Seen::<u32>::default();
    let listener = seen
        .listener()
        .id("l")
        .queue("q")
        .prefetch(5)
        .auto_start(false);
    let app = App::new()
        .set("rmq.url", node.url())
        .register(listener)
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send_all("q", 0..100)
        .await
        .unwrap();

    node.memory_alarm(true).await;
    let send = |n: u32| {
        app.rabbit()
            .convert_and_send("q", &n)
            .timeout(Duration::from_secs(2))
    };
    let blocked = || "the broker has blocked publishing".to_owned();
    assert_eq!(send(100).await, Err(SendError::OutcomeUnknown(blocked())));
    assert_eq!(send(101).await, Err(SendError::NotSent(blocked())));
    app.listeners().start("l").await.unwrap();
    seen.count(100).await;

    node.memory_alarm(false).await;
    app.rabbit().convert_and_send("q", &102).await.unwrap();
    assert_eq!(seen.count(102).await[100..], [100, 102]);
    let names = node.ctl(&["list_connections", "client_properties"]).await;
    assert!(
        names.contains(" (publish)") && names.contains(" (consume)"),
        "{names}"
    );
}
