//! Stopping and starting listeners while the application runs.

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Mode, Seen, eventually};

use crate::listening::gated;
use crate::sorted;

#[tokio::test]
async fn a_stopped_listener_gives_back_what_it_prefetched_and_finishes_what_it_began() {
    let fx = Fixture::new().await;
    let (queue, seen, gate) = (fx.name("q"), Seen::default(), Gate::default());
    let app = fx.app().register(
        gated(&seen, &gate, 1)
            .id("l")
            .queue(&queue)
            .auto_start(false),
    );
    let app = app.start().await.unwrap();
    let listeners = app.listeners();
    app.rabbit()
        .convert_and_send_all(&queue, 0..10)
        .await
        .unwrap();
    assert_eq!(
        (listeners.status("l").unwrap(), fx.inspect(&queue).await),
        (ListenerStatus::Stopped, Some((10, 0)))
    );

    listeners.start("l").await.unwrap();
    assert_eq!(listeners.status("l").unwrap(), ListenerStatus::Consuming);
    seen.count(1).await;
    listeners.stop("l").await.unwrap();
    assert_eq!(listeners.status("l").unwrap(), ListenerStatus::Stopping);
    fx.until_ready(&queue, 9).await;

    gate.open();
    listeners.start("l").await.unwrap();
    assert_eq!(sorted(seen.count(10).await), Vec::from_iter(0..10));
    assert!(
        listeners
            .stop("nobody")
            .await
            .unwrap_err()
            .to_string()
            .contains("\"nobody\"")
    );
}

#[tokio::test]
async fn a_listener_can_stop_itself() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let listener =
        Listener::new(|_: u32, listeners: Listeners| async move { listeners.stop("l").await });
    let app = fx
        .app()
        .register(listener.id("l").queue(&queue))
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send_all(&queue, 0..3)
        .await
        .unwrap();
    eventually("it to stop", async || {
        app.listeners().status("l").unwrap() == ListenerStatus::Stopped
    })
    .await;
    fx.until_ready(&queue, 2).await;
}

#[tokio::test]
async fn a_listener_stopped_in_an_outage_stays_stopped() {
    let fx = Fixture::new().await;
    let (stopped, running, seen) = (
        fx.name("stopped"),
        fx.name("running"),
        Seen::<u32>::default(),
    );
    let (app, proxy) = fx.proxied_app().await;
    let app = app
        .register(seen.listener().id("l").queue(&stopped))
        .register(seen.listener().queue(&running));
    let app = app.start().await.unwrap();
    proxy.set(Mode::AcceptThenClose);
    proxy.cut();
    let status = || app.listeners().status("l").unwrap();
    eventually("the outage to show", async || {
        matches!(status(), ListenerStatus::Recovering(_))
    })
    .await;
    app.listeners().stop("l").await.unwrap();

    proxy.set(Mode::Pass);
    app.rabbit().convert_and_send(&stopped, &1).await.unwrap();
    app.rabbit().convert_and_send(&running, &2).await.unwrap();
    assert_eq!(seen.count(1).await, [2]);
    assert_eq!(
        (status(), fx.inspect(&stopped).await),
        (ListenerStatus::Stopped, Some((1, 0)))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn stopping_in_mid_start_leaves_no_consumer_behind() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<u32>::default());
    let listener = seen
        .listener()
        .id("l")
        .queue(&queue)
        .retry("none")
        .auto_start(false);
    let app = fx.app().register(listener).start().await.unwrap();
    let listeners = app.listeners();
    for turns in 0..100 {
        let stop = async {
            for _ in 0..turns * 20 {
                tokio::task::yield_now().await;
            }
            listeners.stop("l").await
        };
        tokio::try_join!(biased; listeners.start("l"), stop).unwrap();
    }
    fx.until_consumers(&queue, 0).await;
}

#[tokio::test]
async fn a_listener_can_pause_itself_from_within_a_call() {
    for ordered in [false, true] {
        let fx = Fixture::new().await;
        let (queue, seen) = (fx.name("q"), Seen::<u32>::default());
        let listener = Listener::new(
            |n: u32, listeners: Listeners, seen: State<Seen<u32>>| async move {
                listeners.stop("l").await?;
                listeners.start("l").await?;
                seen.push(n);
                HandlerResult::Ok(())
            },
        );
        let app = fx
            .app()
            .state(seen.clone())
            .register(listener.id("l").queue(&queue).ordered(ordered));
        let app = app.start().await.unwrap();
        app.rabbit()
            .convert_and_send_all(&queue, 0..4)
            .await
            .unwrap();
        let handled = seen.count(4).await;
        assert_eq!(
            if ordered { handled } else { sorted(handled) },
            [0, 1, 2, 3]
        );
    }
}
