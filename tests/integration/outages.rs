//! The network fails, or things vanish from the broker, and the application carries on.

use std::time::Duration;

use futures_util::future::join_all;
use rmq_core::Error;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Mode, Proxy, Seen, eventually, soon};

use crate::service;

/// A loopback port that refuses connections for as long as the socket is kept.
fn closed_port() -> (tokio::net::TcpSocket, std::net::SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

#[tokio::test]
async fn after_a_stall_and_failed_attempts_every_listener_resumes_once() {
    let fx = Fixture::new().await;
    let (queues, seen) = ([fx.name("a"), fx.name("b")], Seen::<u32>::default());
    let (app, proxy) = fx.proxied_app().await;
    let app = app
        .set("rmq.heartbeat", "1s")
        .set("rmq.connect-timeout", "2s");
    let app = queues
        .iter()
        .fold(app, |app, queue| app.register(seen.listener().queue(queue)));
    let app = app.start().await.unwrap();

    proxy.set(Mode::BlackHole);
    proxy.attempts(2).await;
    proxy.set(Mode::AcceptThenClose);
    proxy.attempts(4).await;
    proxy.set(Mode::Pass);
    for (n, queue) in queues.iter().enumerate() {
        app.rabbit().convert_and_send(queue, &n).await.unwrap();
        seen.count(n + 1).await;
        fx.until_consumers(queue, 1).await;
    }
    assert_eq!(seen.now(), [0, 1]);
}

#[tokio::test]
async fn the_next_address_takes_over() {
    let fx = Fixture::new().await;
    let (queue, seen, (_closed, refused)) = (fx.name("q"), Seen::<u32>::default(), closed_port());
    let (first, second) = (Proxy::to(&fx.url).await, Proxy::to(&fx.url).await);
    let urls = format!(
        "{}, {}, {}",
        Proxy::url_at(refused, &fx.url),
        first.url(),
        second.url()
    );
    let app = fx
        .app()
        .set("rmq.url", urls)
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();
    first.set(Mode::AcceptThenClose);
    first.cut();
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();
    assert_eq!(seen.count(1).await, [1]);
}

#[tokio::test]
async fn a_service_waits_for_a_broker_that_is_not_up_yet_and_a_bare_template_does_not() {
    let fx = Fixture::new().await;
    let (queue, (_closed, address)) = (fx.name("q"), closed_port());
    let url = Proxy::url_at(address, &fx.url);
    assert!(
        matches!(RabbitTemplate::connect(&url).await, Err(Error::Connect(why)) if why.contains("refused"))
    );

    let process = service("listen", &url, &queue, &[]);
    process.line("cannot connect").await;
    let _proxy = Proxy::on(address, &fx.url).await;
    process.line("started").await;
}

#[tokio::test]
async fn a_wrong_login_ends_the_service_plainly_and_without_the_password() {
    let fx = Fixture::new().await;
    for (key, value, cause) in [
        (
            "RMQ_PASSWORD",
            "007p@ss/word",
            "wrong user name or password",
        ),
        ("RMQ_VIRTUAL_HOST", "nowhere", "virtual host"),
    ] {
        let mut process = service(
            "listen",
            &fx.url,
            "q",
            &[(key, value), ("RUST_LOG", "trace")],
        );
        assert_eq!(process.exit().await.code(), Some(1));
        assert!(process.line("Error: cannot connect").await.contains(cause));
        assert!(!process.lines.now().concat().contains("p@ss"));
    }
}

#[tokio::test]
async fn a_send_waits_out_an_outage_and_one_reported_as_not_sent_never_arrives() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<u32>::default());
    let (app, proxy) = fx.proxied_app().await;
    let app = app
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();
    proxy.set(Mode::AcceptThenClose);
    proxy.cut();
    proxy.attempts(4).await;

    let patient = tokio::spawn(app.rabbit().convert_and_send(&queue, &1));
    let hasty = app
        .rabbit()
        .convert_and_send_all(&queue, 2..10_000)
        .timeout(Duration::from_millis(50));
    let error = hasty.await.unwrap_err();
    assert_eq!(error.failures().len(), 9998);
    assert!(
        error
            .failures()
            .iter()
            .all(|(_, error)| matches!(error, SendError::NotSent(_)))
    );

    proxy.set(Mode::Pass);
    patient.await.unwrap().unwrap();
    app.rabbit().convert_and_send(&queue, &0).await.unwrap();
    assert_eq!(seen.count(2).await, [1, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn large_sends_all_finish_however_often_the_connection_is_cut() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let (app, proxy) = fx.proxied_app().await;
    let app = app
        .register(Queue::new(&queue).argument("x-max-length", 1))
        .start()
        .await
        .unwrap();
    for _ in 0..100 {
        let send = || {
            app.rabbit()
                .send(&queue, Message::bytes(vec![0; 100_000]))
                .transient()
        };
        let cut = async {
            tokio::task::yield_now().await;
            proxy.cut();
        };
        let (outcomes, ()) = soon("the sends", async {
            tokio::join!(join_all([send(), send(), send()]), cut)
        })
        .await;
        assert_eq!(outcomes, [Ok(()), Ok(()), Ok(())]);
    }
}

#[tokio::test]
async fn a_deleted_queue_is_declared_bound_and_consumed_again() {
    let fx = Fixture::new().await;
    let (queue, exchange, seen) = (fx.name("q"), fx.name("x"), Seen::<u32>::default());
    let app = fx
        .app()
        .register(seen.listener().id("l").queue(&queue).exchange(&exchange))
        .start()
        .await
        .unwrap();
    let unhealthy = async {
        while app.listeners().status("l").unwrap() == ListenerStatus::Consuming {
            tokio::task::yield_now().await;
        }
        app.listeners().status("l").unwrap().to_string()
    };
    let (status, ()) = tokio::join!(soon("a change of status", unhealthy), fx.delete(&queue));
    assert_eq!(status, "recovering: the broker cancelled the consumer");
    fx.until_consumers(&queue, 1).await;
    app.rabbit()
        .convert_and_send((&exchange, "k"), &1)
        .await
        .unwrap();
    assert_eq!(seen.count(1).await, [1]);
}

#[tokio::test]
async fn a_deleted_exchange_comes_back_for_our_own_send_and_for_anyone_elses() {
    let fx = Fixture::new().await;
    let (queue, exchange, seen) = (fx.name("q"), fx.name("x"), Seen::<u32>::default());
    let app = fx
        .app()
        .set("rmq.heartbeat", "2s")
        .register(seen.listener().queue(&queue).exchange(&exchange));
    let app = app.start().await.unwrap();
    let delete = async || {
        fx.channel()
            .await
            .exchange_delete(exchange.as_str().into(), Default::default())
            .await
    };

    delete().await.unwrap();
    app.rabbit()
        .convert_and_send((&exchange, "k"), &1)
        .await
        .unwrap();
    delete().await.unwrap();
    let other = RabbitTemplate::connect(&fx.url).await.unwrap();
    eventually("the binding", async || {
        other.convert_and_send((&exchange, "k"), &2).await.is_ok()
    })
    .await;
    assert_eq!(seen.count(2).await, [1, 2]);
}

#[tokio::test]
async fn tls_against_a_plaintext_broker_is_an_error_and_no_fallback() {
    let fx = Fixture::new().await;
    let url = fx.url.replace("amqp://", "amqps://");
    let error = soon("the refusal", fx.app().set("rmq.url", url).start())
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("TLS handshake failed"),
        "{error}"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn failed_attempts_leave_no_thread_or_socket_behind() {
    let fx = Fixture::new().await;
    let (queue, proxy) = (fx.name("q"), Proxy::to(&fx.url).await);
    let process = service(
        "listen",
        proxy.url(),
        &queue,
        &[("RMQ_CONNECT_TIMEOUT", "1s")],
    );
    process.line("started").await;
    let count = |what: &str| {
        std::fs::read_dir(format!("/proc/{}/{what}", process.id()))
            .unwrap()
            .count()
    };
    let before = (count("task"), count("fd"));
    for mode in [Mode::AcceptThenClose, Mode::BlackHole, Mode::Pass] {
        proxy.set(mode);
        proxy.cut();
        proxy.attempts(if mode == Mode::Pass { 2 } else { 4 }).await;
    }
    fx.until_consumers(&queue, 1).await;
    eventually("as few as before", async || {
        count("task") <= before.0 && count("fd") <= before.1
    })
    .await;
}

#[tokio::test]
async fn a_private_queue_is_bound_again_after_its_exchange_is_deleted() {
    let fx = Fixture::new().await;
    let (exchange, seen) = (fx.name("x"), Seen::<u32>::default());
    let app = fx
        .app()
        .set("rmq.heartbeat", "2s")
        .register(seen.listener().exchange(&exchange));
    let app = app.start().await.unwrap();
    fx.channel()
        .await
        .exchange_delete(exchange.as_str().into(), Default::default())
        .await
        .unwrap();
    eventually("the binding", async || {
        app.rabbit()
            .convert_and_send((&exchange, "k"), &1)
            .await
            .is_ok()
    })
    .await;
    assert_eq!(seen.count(1).await, [1]);
}

#[tokio::test]
async fn a_listener_that_its_queue_passes_over_subscribes_again() {
    let (fx, seen) = (Fixture::new().await, Seen::<u32>::default());
    let ((app, proxy), queue) = (fx.proxied_app().await, fx.name("q"));
    proxy.set(Mode::LoseAnAck);
    let listener = seen.listener().queue(&queue).prefetch(1);
    let _app = app
        .set("rmq.heartbeat", "2s")
        .register(listener)
        .start()
        .await
        .unwrap();
    fx.fill(&queue, [1, 2]).await;
    assert_eq!(seen.count(3).await, [1, 1, 2]);
}
