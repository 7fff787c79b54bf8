//! One queue stops answering, and the others must not notice.

use std::time::Duration;

use futures_util::future::join_all;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Gate, Node, Process, Seen, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Calls `sys:suspend` or `sys:resume` on the process of a queue.
async fn tell(node: &Node, verb: &str, queue: &str) {
    let name = format!(r#"rabbit_misc:r(<<"/">>, queue, <<"{queue}">>)"#);
    let call =
        format!("{{ok, Q}} = rabbit_amqqueue:lookup({name}), sys:{verb}(amqqueue:get_pid(Q)).");
    node.ctl(&["eval", &call]).await;
}

async fn readiness(app: &RunningApp) -> String {
    let mut socket = tokio::net::TcpStream::connect(app.http_address().unwrap())
        .await
        .unwrap();
    socket
        .write_all(b"GET /health/ready HTTP/1.0\r\n\r\n")
        .await
        .unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

async fn start(node: &Node, seen: &Seen<u32>) -> RunningApp {
    let app = (App::new()
        .set("rmq.url", node.url())
        .set("rmq.http", "127.0.0.1:0"))
    .register(seen.listener().id("healthy").queue("q.healthy"))
    .register(
        Seen::<u32>::default()
            .listener()
            .id("silent")
            .queue("q.silent"),
    );
    app.start().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_queue_that_does_not_confirm_is_named_and_stalls_no_other_send() {
    let (node, seen) = (Node::new(25390, "").await, Seen::default());
    let app = start(&node, &seen).await;
    tell(&node, "suspend", "q.silent").await;
    let send = |queue: &'static str, n: u32| app.rabbit().convert_and_send(queue, &n);
    // More than the credit of a channel, so that the broker stops reading the connection.
    let stalled = (0..2000).map(|n| {
        send("q.silent", n)
            .timeout(Duration::from_secs(10))
            .into_future()
    });
    let healthy = async {
        for n in 0..250 {
            tokio::time::sleep(Duration::from_millis(10)).await;
            send("q.healthy", n).await.unwrap();
        }
    };
    let (stalled, ()) = tokio::join!(join_all(stalled), healthy);
    assert!(stalled.iter().all(Result::is_err));
    seen.count(250).await;
    let warning = r#"the queue \"q.silent\" does not confirm"#;
    let answer = readiness(&app).await;
    assert!(answer.contains(warning), "{answer}");

    tell(&node, "resume", "q.silent").await;
    send("q.silent", 0).await.unwrap();
    eventually("the end of the warning", async || {
        !readiness(&app).await.contains(warning)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_channel_that_is_slow_to_close_disconnects_no_other_listener() {
    let (node, seen) = (Node::new(25395, "").await, Seen::default());
    let app = start(&node, &seen).await;
    let connections = async || {
        let all = node
            .ctl(&["list_connections", "pid", "client_properties"])
            .await;
        Vec::from_iter(
            all.lines()
                .filter(|line| line.contains("(consume)"))
                .map(String::from),
        )
    };
    let before = connections().await;
    tell(&node, "suspend", "q.silent").await;
    app.listeners().stop("silent").await.unwrap();
    app.rabbit()
        .convert_and_send("q.healthy", &1)
        .await
        .unwrap();
    seen.count(1).await;
    assert_eq!((before.len(), connections().await), (1, before));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_silent_queue_holds_up_no_send_after_a_reconnection_and_is_not_taken_for_empty() {
    let (node, seen) = (Node::new(25385, "").await, Seen::default());
    let app = start(&node, &seen).await;
    tell(&node, "suspend", "q.silent").await;
    node.ctl(&["close_all_connections", "test"]).await;
    let send = app.rabbit().convert_and_send("q.healthy", &1);
    send.timeout(Duration::from_secs(20)).await.unwrap();

    app.rabbit()
        .convert_and_send_all("q.healthy.dead", 0..3)
        .await
        .unwrap();
    let busy = "'%2F_q.healthy.dead'";
    let stall = format!("sys:suspend({busy}), timer:apply_after(2500, sys, resume, [{busy}]).");
    node.ctl(&["eval", &stall]).await;
    let (_, lines) = crate::rmq(&["dead", "list", "q.healthy", "--url", &node.url()]).await;
    assert_eq!(lines[0], "3 letters in q.healthy.dead");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_silent_quarantine_holds_up_no_message_and_makes_way_for_a_new_one() {
    let (node, seen) = (Node::new(25655, "").await, Seen::default());
    let fx = Fixture::at(&node.url()).await;
    fx.declare("q.healthy", &[]).await;
    fx.fill("q.healthy", [1]).await;
    fx.redeliver("q.healthy").await;
    let quarantine = fx.declare_quarantine("q.healthy").await;
    tell(&node, "suspend", &quarantine).await;

    let _app = start(&node, &seen).await;
    assert_eq!(seen.count(1).await, [1]);
    let is_gone = async || fx.inspect(&quarantine).await.is_none();
    eventually("the quarantine to be deleted", is_gone).await;
    fx.declare_quarantine("q.healthy").await;
    fx.fill(&quarantine, ["a marker"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_delayed_send_to_a_silent_queue_holds_up_no_other() {
    let (node, seen) = (Node::new(25660, "").await, Seen::default());
    let app = start(&node, &seen).await;
    tell(&node, "suspend", "q.silent").await;
    let send = |queue: &'static str| {
        let send = app.rabbit().convert_and_send(queue, &1);
        (send.delay(Duration::from_secs(1))).timeout(Duration::from_secs(20))
    };
    let (_, healthy) =
        tokio::join!(biased; send("q.silent").into_future(), send("q.healthy").into_future());
    healthy.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_reply_finds_its_caller_after_sending_has_moved_to_a_fresh_connection() {
    let (node, seen, gate) = (Node::new(25665, "").await, Seen::default(), Gate::default());
    let (app, asked) = (start(&node, &seen).await, Seen::<u32>::default());
    let double = |n: u32, asked: State<Seen<u32>>, gate: State<Gate>| async move {
        asked.push(n);
        gate.pass().await;
        Reply(2 * n)
    };
    let server = App::new()
        .set("rmq.url", node.url())
        .state(asked.clone())
        .state(gate.clone());
    let _server = server
        .register(Listener::new(double).queue("q.double"))
        .start()
        .await
        .unwrap();
    tell(&node, "suspend", "q.silent").await;

    let rabbit = app.rabbit();
    let request = rabbit.convert_send_and_receive("q.double", &21);
    let stall = async {
        asked.count(1).await;
        let stalled = rabbit.convert_and_send_all("q.silent", 0..2000);
        assert!(stalled.timeout(Duration::from_secs(8)).await.is_err());
        assert!(readiness(&app).await.contains("does not confirm"));
        gate.open();
    };
    let (reply, ()) = tokio::join!(request.timeout(Duration::from_secs(40)), stall);
    assert_eq!(reply, Ok(42));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_signal_while_one_listener_is_slow_to_start_lets_the_calls_of_another_finish() {
    let node = Node::new(25670, "").await;
    let (fx, url) = (Fixture::at(&node.url()).await, node.url());
    for queue in ["q", "q.silent", "gate"] {
        fx.declare(queue, &[]).await;
    }
    fx.fill("q", ["await"]).await;
    tell(&node, "suspend", "q.silent").await;
    let environment = [
        ("RMQ_URL", &*url),
        ("QUEUE", "q"),
        ("GATE", "gate"),
        ("RMQ_DECLARE", "false"),
    ];
    let service = Process::spawn(
        env!("CARGO_BIN_EXE_service"),
        &["beside-another"],
        &environment,
    );
    service.line("began await").await;
    service.signal("TERM").await;
    service.line("stopping").await;
    assert!(!service.lines.now().concat().contains("started"));
    fx.fill("gate", ["open"]).await;
    service.line("finished await").await;
}
