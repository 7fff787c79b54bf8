//! rmq beside a real Spring Boot service, on `rmq-broker` or on the RabbitMQ in `RMQ_TEST_URL`.
//!
//! A JVM is slow to start, so one serves every scene.

mod boot;

use std::time::Duration;

use boot::Boot;
use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use rmq_core::jackson;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Process, Seen, eventually, header};
use serde::{Deserialize, Serialize};

#[message(type_id = "judge.Order")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    note: String,
    price: f64,
    total: f64,
    #[serde(with = "jackson::local_date")]
    day: NaiveDate,
    #[serde(with = "jackson::local_date_time")]
    local: NaiveDateTime,
    #[serde(with = "jackson::instant")]
    instant: DateTime<Utc>,
    #[serde(with = "jackson::util_date")]
    date: DateTime<Utc>,
}

/// The same as Spring's `Order.numbered`.
fn order(id: u32) -> Order {
    let (local, instant): (NaiveDateTime, _) = (
        "2024-03-05T10:15:00".parse().unwrap(),
        "2024-03-05T10:15:00.123Z".parse().unwrap(),
    );
    Order {
        id,
        note: "주문".into(),
        price: 0.1 + 0.2,
        total: 19.5,
        day: local.date(),
        local,
        instant,
        date: instant,
    }
}

#[message(type_id = "judge.Refund")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Refund {
    id: u32,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Spring Boot"]
async fn beside_spring_boot_3() {
    beside("3").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Spring Boot"]
async fn beside_spring_boot_4() {
    beside("4").await;
}

async fn beside(major: &str) {
    let fx = &Fixture::isolated().await;
    // Before Spring, so that it is Spring that finds these two.
    let shared = Queue::new(fx.name("shared"))
        .max_priority(9)
        .ttl(Duration::from_mins(10));
    let first = fx
        .app()
        .register(shared)
        .register(Queue::new(fx.name("our-quorum")).quorum());
    first.start().await.unwrap().shutdown().await.unwrap();
    let boot = &Boot::start(major, fx).await;
    spring_reads_what_we_send(fx, boot).await;
    we_read_what_spring_sends(fx, boot).await;
    each_answers_the_other(fx, boot).await;
    both_declare_and_consume_a_queue(fx, boot).await;
    we_replay_what_spring_parked(fx, boot).await;
    spring_rejects_a_delayed_message_like_any_other(fx, boot).await;
}

async fn spring_reads_what_we_send(fx: &Fixture, boot: &Boot) {
    let (rabbit, queue) = (
        RabbitTemplate::connect(&fx.url).await.unwrap(),
        fx.name("orders"),
    );
    rabbit.convert_and_send(&queue, &order(1)).await.unwrap();
    rabbit
        .gzip()
        .convert_and_send(&queue, &order(2))
        .await
        .unwrap();
    rabbit
        .packed()
        .convert_and_send_all(&queue, (3..10).map(order))
        .await
        .unwrap();
    rabbit
        .packed()
        .gzip()
        .convert_and_send_all(&queue, (10..20).map(order))
        .await
        .unwrap();
    let json = serde_json::to_string(&order(20)).unwrap();
    let utf16 = Message::bytes(Vec::from_iter(
        json.encode_utf16().flat_map(u16::to_be_bytes),
    ));
    let utf16 = utf16
        .with_content_type("application/json")
        .with_content_encoding("UTF-16BE");
    rabbit.send(&queue, utf16).await.unwrap();
    rabbit
        .convert_and_send(&queue, &order(21))
        .priority(7)
        .await
        .unwrap();
    boot.sees("order 21 at priority 7").await;
    assert_eq!(boot.orders(), Vec::from_iter(1..=21));

    rabbit
        .convert_and_send(fx.name("typed"), &order(22))
        .await
        .unwrap();
    rabbit
        .convert_and_send(fx.name("typed"), &Refund { id: 23 })
        .await
        .unwrap();
    boot.sees("typed order 22").await;
    boot.sees("typed refund 23").await;
}

async fn we_read_what_spring_sends(fx: &Fixture, boot: &Boot) {
    let (orders, refunds, texts) = (
        Seen::<Order>::default(),
        Seen::<Refund>::default(),
        Seen::<String>::default(),
    );
    let (queue, text_queue) = (fx.name("ours"), fx.name("texts"));
    let listener = orders
        .listener()
        .id("orders")
        .queue(&queue)
        .max_priority(9)
        .auto_start(false);
    let app = fx
        .app()
        .register(listener)
        .register(refunds.listener().queue(&queue));
    let app = app
        .register(texts.listener().queue(&text_queue))
        .start()
        .await
        .unwrap();
    for (action, id) in [
        ("send", 1),
        ("gzip", 2),
        ("deflate", 3),
        ("batch", 4),
        ("gzip batch", 7),
        ("refund", 99),
    ] {
        boot.send(action, &queue, id).await;
    }
    for (id, charset) in (10..).zip(["MS949", "EUC-KR", "UTF-16", "UTF-16LE"]) {
        assert_eq!(boot.obey("gzip", &queue, id, charset).await, "done");
    }
    boot.send("urgent", &queue, 0).await;
    fx.until_ready(&queue, 11).await;
    app.listeners().start("orders").await.unwrap();
    assert_eq!(orders.count(14).await, Vec::from_iter((0..14).map(order)));
    assert_eq!(refunds.now(), [Refund { id: 99 }]);

    let written = [
        ("주문", "x-windows-949"),
        ("注文", "MS932"),
        ("é\u{80}", "ISO8859_1"),
        ("€", "Cp1252"),
    ];
    for (count, (text, charset)) in (1..).zip(written) {
        boot.obey("plain text", &text_queue, text, charset).await;
        assert_eq!(texts.count(count).await.last().unwrap(), text);
    }
    boot.send("plain object", &queue, 0).await;
    assert!(
        header(&fx.take_dead(&queue).await, "x-rmq-reason").is_some_and(|why| why == "undecodable")
    );

    app.rabbit()
        .convert_and_send(fx.name("relay"), &order(14))
        .await
        .unwrap();
    assert_eq!(orders.count(15).await[14], order(14), "@SendTo");
    app.shutdown().await.unwrap();
}

async fn each_answers_the_other(fx: &Fixture, boot: &Boot) {
    let (triple, greet, relay) = (
        fx.name("triple"),
        fx.name("our-greet"),
        fx.name("our-relay"),
    );
    let tripling = Listener::new(|asked: Order| async move {
        Reply(if asked == order(asked.id) {
            order(3 * asked.id)
        } else {
            asked
        })
    });
    let greeting = Listener::new(|name: String| async move { Reply(format!("hello, {name}")) });
    let refusing =
        Listener::new(|_: Order| async { Err::<Reply<Order>, _>(HandlerError::fatal("no")) });
    let app = fx.app().set("rmq.template.reply-timeout", "1m");
    let app = app.register(refusing.queue(fx.name("refuse")));
    let app = app
        .register(tripling.clone().queue(&triple))
        .register(greeting.queue(&greet));
    let app = app
        .register(tripling.queue(&relay).send_to(fx.name("orders")))
        .start()
        .await
        .unwrap();
    assert_eq!(boot.obey("ask", &triple, 7, "UTF-8").await, "21");
    assert_eq!(
        boot.obey("plain ask", &greet, "민준", "UTF-8").await,
        "hello, 민준"
    );
    let answer = boot
        .obey("ask briefly", &fx.name("refuse"), 1, "UTF-8")
        .await;
    assert_eq!(answer, "null", "an error is no reply for Spring");
    fx.take_dead(&fx.name("refuse")).await;
    boot.send("send", &relay, 11).await;
    boot.sees("order 33 at priority 0").await;

    let rabbit = app.rabbit();
    assert_eq!(
        rabbit
            .convert_send_and_receive(fx.name("double"), &order(4))
            .await,
        Ok(order(8))
    );
    let reply: Message = rabbit
        .send_and_receive(fx.name("greet"), Message::text("민준"))
        .await
        .unwrap();
    assert_eq!(reply.body(), "hello, 민준".as_bytes());
    app.shutdown().await.unwrap();
}

async fn both_declare_and_consume_a_queue(fx: &Fixture, boot: &Boot) {
    for (first, name) in [
        (1000, "shared"),
        (2000, "springs-quorum"),
        (3000, "our-quorum"),
    ] {
        let (queue, ours, ids) = (fx.name(name), Seen::<Order>::default(), first..first + 40);
        let listener = match name {
            "shared" => ours.listener().max_priority(9).ttl(Duration::from_mins(10)),
            _ => ours.listener().queue_type("quorum"),
        };
        let app = fx
            .app()
            .register(listener.queue(&queue))
            .start()
            .await
            .unwrap();
        fx.until_consumers(&queue, 2).await;
        app.rabbit()
            .convert_and_send_all(&queue, ids.clone().map(order))
            .await
            .unwrap();
        let theirs = || Vec::from_iter(boot.orders().into_iter().filter(|id| ids.contains(id)));
        eventually("every order", async || {
            theirs().len() + ours.now().len() >= 40
        })
        .await;
        let mut all = [theirs(), ours.now().iter().map(|order| order.id).collect()].concat();
        all.sort();
        assert_eq!(all, Vec::from_iter(ids.clone()));
        assert!(
            (1..40).contains(&theirs().len()),
            "each has a share of {name}"
        );
        app.shutdown().await.unwrap();
    }
}

async fn we_replay_what_spring_parked(fx: &Fixture, boot: &Boot) {
    let (queue, errors) = (fx.name("failing"), fx.name("errors"));
    fx.fill(&queue, (41..44).map(order)).await;
    fx.until_ready(&errors, 3).await;
    let rmq = async |verb| {
        let arguments = [
            "dead",
            verb,
            &queue,
            "--dead-queue",
            &errors,
            "--routing-key",
            &queue,
            "--url",
            &fx.url,
        ];
        let mut command = Process::spawn(env!("CARGO_BIN_EXE_command"), &arguments, &[]);
        assert!(command.exit().await.success(), "{:?}", command.lines.now());
        command.lines.now().join("\n")
    };
    let listed = rmq("list").await;
    assert!(
        listed.contains("3 letters") && listed.contains("order # is out of stock"),
        "{listed}"
    );
    boot.send("mend", "", 0).await;
    assert!(rmq("replay").await.contains("Replayed 3 letters"));
    for id in 41..44 {
        boot.sees(&format!("mended {id}")).await;
    }
    fx.until_ready(&errors, 0).await;
}

/// Spring discards what it cannot convert if it has `x-death`, where it would dead-letter it.
async fn spring_rejects_a_delayed_message_like_any_other(fx: &Fixture, boot: &Boot) {
    let (queue, rejected, delay) = (
        fx.name("strict"),
        fx.name("rejected"),
        Duration::from_secs(1),
    );
    let app = fx.app().start().await.unwrap();
    app.rabbit()
        .convert_and_send(&queue, &["no order"])
        .delay(delay)
        .await
        .unwrap();
    assert_eq!(fx.take(&rejected).await.data, br#"["no order"]"#);

    // With no service running the broker forwards it, and keeps the header.
    app.rabbit()
        .convert_and_send(&queue, &["no order"])
        .delay(Duration::from_millis(4096))
        .await
        .unwrap();
    app.shutdown().await.unwrap();
    boot.logs("x-death header detected").await;
}
