//! Request and reply.

use std::time::Duration;

use futures_util::future::join_all;
use lapin::BasicProperties;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Seen, header};

use crate::{Order, failing};

const PATIENT: Duration = Duration::from_secs(60);

fn double() -> Listener {
    Listener::new(|n: u32| async move { Reply(n * 2) })
}

#[tokio::test(flavor = "multi_thread")]
async fn thousands_of_requests_at_once_each_get_their_own_reply() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let app = fx
        .app()
        .register(double().queue(&queue).concurrency(8))
        .start()
        .await
        .unwrap();
    let ask = |n: u32| {
        app.rabbit()
            .convert_send_and_receive::<u32>(&queue, &n)
            .timeout(PATIENT)
    };
    assert_eq!(
        join_all((0..3000).map(ask)).await,
        Vec::from_iter((0..3000).map(|n| Ok(n * 2)))
    );
}

#[tokio::test]
async fn the_ways_that_a_request_fails_are_told_apart() {
    let fx = Fixture::new().await;
    let (answers, fails, idle) = (fx.name("answers"), fx.name("fails"), fx.name("idle"));
    let app = fx
        .app()
        .register(double().queue(&answers))
        .register(failing().queue(&fails));
    let app = app.register(Queue::new(&idle)).start().await.unwrap();
    let ask = |queue: &str| {
        app.rabbit()
            .convert_send_and_receive::<Order>(queue, &1)
            .timeout(PATIENT)
    };

    assert!(matches!(
        ask(&answers).await,
        Err(RequestError::Undecodable(_))
    ));
    assert!(matches!(
        ask(&fx.name("missing")).await,
        Err(RequestError::Unroutable(_))
    ));
    let limit = Duration::from_millis(500);
    assert_eq!(
        ask(&idle).timeout(limit).await,
        Err(RequestError::Timeout(limit))
    );
    assert_eq!(
        ask(&fails).await,
        Err(RequestError::Remote("out of stock".into()))
    );
    assert_eq!(
        header(&fx.take_dead(&fails).await, "retry-count").unwrap(),
        "0"
    );
    let wrong = app
        .rabbit()
        .convert_send_and_receive::<u32>(&answers, "text")
        .timeout(PATIENT)
        .await;
    assert!(
        matches!(&wrong, Err(RequestError::Remote(why)) if why.contains("cannot decode")),
        "{wrong:?}"
    );
}

#[tokio::test]
async fn a_caller_that_has_gone_causes_no_retry() {
    let fx = Fixture::new().await;
    let (queue, seen, gate) = (fx.name("q"), Seen::<u32>::default(), Gate::default());
    let listener = Listener::new(
        |n: u32, seen: State<Seen<u32>>, gate: State<Gate>| async move {
            seen.push(n);
            gate.pass().await;
            Reply(n)
        },
    );
    let app = fx
        .app()
        .state(seen.clone())
        .state(gate.clone())
        .register(listener.queue(&queue).retry("none"));
    let app = app.start().await.unwrap();
    let caller = RabbitTemplate::connect(&fx.url).await.unwrap();
    tokio::select! {
        reply = caller.convert_send_and_receive::<u32>(&queue, &1).timeout(PATIENT) => panic!("{reply:?}"),
        _ = seen.count(1) => drop(caller),
    }
    for gone in [
        fx.name("no queue"),
        format!("{}/key", fx.name("no exchange")),
    ] {
        fx.publish(
            &queue,
            b"2",
            BasicProperties::default().with_reply_to(gone.into()),
        )
        .await;
    }
    gate.open();
    seen.count(3).await;
    app.shutdown().await.unwrap();
    assert_eq!(
        (
            fx.inspect(&queue).await,
            fx.inspect(&format!("{queue}.dead")).await
        ),
        (Some((0, 0)), Some((0, 0)))
    );
}

#[tokio::test]
async fn reply_to_beats_send_to_and_replies_keep_their_order() {
    let fx = Fixture::new().await;
    let [queue, out, mine, exchange] = ["q", "out", "mine", "x"].map(|name| fx.name(name));
    let seen = Seen::<u32>::default();
    let app = fx
        .app()
        .register(double().queue(&queue).send_to(format!("{exchange}/a/b")));
    let app = app
        .register(seen.listener().queue(&out).exchange(&exchange).key("a/b"))
        .register(Queue::new(&mine));
    let app = app.start().await.unwrap();

    let request = BasicProperties::default()
        .with_reply_to(mine.as_str().into())
        .with_message_id("m".into());
    for (request, correlation) in [
        (request.clone(), "m"),
        (request.with_correlation_id("c".into()), "c"),
    ] {
        fx.publish(&queue, b"4", request).await;
        let reply = fx.take(&mine).await;
        assert_eq!(
            (&reply.data[..], reply.properties.correlation_id()),
            (&b"8"[..], &Some(correlation.into()))
        );
    }
    app.rabbit()
        .convert_and_send_all(&queue, 0..500)
        .await
        .unwrap();
    assert_eq!(
        seen.count(500).await,
        Vec::from_iter((0..500).map(|n| n * 2))
    );
}

#[tokio::test]
async fn a_reply_with_nowhere_to_go_is_not_lost() {
    let fx = Fixture::new().await;
    let (unaddressed, unroutable) = (fx.name("a"), fx.name("b"));
    let app = fx.app().register(double().queue(&unaddressed));
    let app = app.register(
        double()
            .queue(&unroutable)
            .send_to(fx.name("missing"))
            .retry("20ms"),
    );
    let app = app.start().await.unwrap();
    for (queue, reason) in [(unaddressed, "fatal"), (unroutable, "exhausted")] {
        app.rabbit().convert_and_send(&queue, &1).await.unwrap();
        assert_eq!(
            header(&fx.take_dead(&queue).await, "x-rmq-reason").unwrap(),
            reason
        );
    }
}

#[tokio::test]
async fn requests_work_again_after_a_cut() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let (app, proxy) = fx.proxied_app().await;
    let app = app.register(double().queue(&queue)).start().await.unwrap();
    for n in 0..3 {
        let reply = app
            .rabbit()
            .convert_send_and_receive(&queue, &n)
            .timeout(PATIENT)
            .await;
        assert_eq!(reply, Ok(n * 2));
        tokio::join!(biased; proxy.attempts(2), async { proxy.cut() });
    }
}

#[tokio::test]
async fn a_reply_goes_to_a_queue_of_any_name_or_to_springs_addresses() {
    let fx = Fixture::new().await;
    let [queue, exchange, bound, slashed] = ["q", "x", "bound", "a/b"].map(|name| fx.name(name));
    let app = (fx.app().register(Exchange::direct(&exchange)))
        .register(Queue::new(&bound))
        .register(Queue::new(&slashed))
        .register(Binding::queue(&bound).to(&exchange).key("k/1"))
        .register(Listener::new(|n: usize| async move { Reply(n) }).queue(&queue));
    let _app = app.start().await.unwrap();
    let addresses = [
        (slashed.clone(), &slashed),
        (format!("/{slashed}"), &slashed),
        (format!("{exchange}/k/1"), &bound),
        (format!("direct://{exchange}/k/1"), &bound),
        (format!("direct:///{bound}"), &bound),
    ];
    for (n, (address, meant)) in addresses.into_iter().enumerate() {
        let request = lapin::BasicProperties::default().with_reply_to(address.into());
        fx.publish(&queue, n.to_string().as_bytes(), request).await;
        assert_eq!(fx.take(meant).await.data, n.to_string().as_bytes());
    }
}
