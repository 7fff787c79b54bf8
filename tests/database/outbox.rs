//! Sends that commit with a transaction.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Gate, Mode, Seen, eventually};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::support::{Books, book, bookkeeper, commit, connect};
use super::{Db, SERVER};

pub async fn a_send_reaches_the_broker_if_and_only_if_its_transaction_commits() {
    let books = Books::new().await;
    let app = TestApp::start(books.app().register(Queue::new("q"))).await;
    let database = app.database::<Db>();
    for n in 0..3 {
        let mut tx = database.begin().await.unwrap();
        book(&mut tx, n).await.unwrap();
        tx.convert_and_send("q", &n).await.unwrap();
        match n {
            0 => tx.rollback().await.unwrap(),
            1 => drop(tx),
            _ => tx.commit().await.unwrap(),
        }
    }
    for n in 3..5 {
        let mut own = books.pool.begin().await.unwrap();
        database.convert_and_send(&mut own, "q", &n).await.unwrap();
        match n {
            3 => own.rollback().await.unwrap(),
            _ => own.commit().await.unwrap(),
        }
    }
    assert_eq!((app.queued::<i64>("q").await, books.ledger().await), (vec![2, 4], vec![2]));
    assert_eq!(books.numbers("select count(*) from rmq_outbox").await, [0]);
}

struct Tenant;

#[async_trait]
impl SendInterceptor for Tenant {
    async fn intercept(&self, mut send: Outgoing, next: SendNext<'_>) -> Result<(), SendError> {
        assert!(send.message.header("tenant").is_none(), "it is intercepted once");
        send.message = send.message.with_header("tenant", "acme");
        next.run(send).await
    }
}

struct Labelled;

impl Converter for Labelled {
    fn content_type(&self) -> &str {
        "application/x-labelled"
    }

    fn encode<T: Serialize>(&self, value: &T) -> Result<Vec<u8>, rmq_core::BoxError> {
        Ok([b"\0\xff", &serde_json::to_vec(value)?[..]].concat())
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, rmq_core::BoxError> {
        Ok(serde_json::from_slice(&body[2..])?)
    }
}

pub async fn a_send_keeps_its_options_format_and_interceptors() {
    let books = Books::new().await;
    let app = books.app().send_interceptor(Tenant).converter(Labelled);
    let app = TestApp::start(app.register(Queue::new("é"))).await;
    let mut tx = app.database::<Db>().begin().await.unwrap();
    tx.convert_and_send("é", &2).delay(Duration::from_mins(10)).await.unwrap();
    tx.convert_and_send("é", &1).message_id("id").priority(3).header("n", 7).await.unwrap();
    tx.send("missing", Message::text("news")).allow_unroutable().await.unwrap();
    tx.commit().await.unwrap();
    app.advance(Duration::from_mins(9)).await;
    let [first] = &app.queued::<Message>("é").await[..] else {
        panic!("the delayed one is early");
    };
    assert_eq!((first.message_id(), first.priority(), first.body()), (Some("id"), Some(3), &b"\0\xff1"[..]));
    assert_eq!(format!("{:?}", Vec::from_iter(first.headers())), r#"[("n", 7), ("tenant", "acme")]"#);
    app.advance(Duration::from_mins(1)).await;
    assert_eq!(app.queued::<i64>("é").await, [1, 2]);
    assert_eq!(books.numbers("select count(*) from rmq_outbox").await, [0]);
}

pub async fn a_propagated_header_passes_from_a_web_handler_through_each_row() {
    let books = Books::new().await;
    let app = books.app().propagate(["tenant"]).register(Queue::new("out"));
    let app = TestApp::start(app.register(bookkeeper("out").queue("in"))).await;
    commit(&app.database().with_header("tenant", "acme"), "in", [1]).await;
    app.settle().await;
    commit(&app.database(), "in", [2]).await;
    let tenant = |message: &Message| message.header("tenant").map(|tenant| tenant.to_string());
    let tenants = Vec::from_iter(app.queued("out").await.iter().map(tenant));
    assert_eq!(tenants, [Some("acme".into()), None]);
}

pub async fn what_could_never_be_sent_is_refused_at_once() {
    let books = Books::new().await;
    let app = TestApp::start(books.app().set("rmq.template.max-message-size", 10)).await;
    let mut tx = app.database::<Db>().begin().await.unwrap();
    let second = Duration::from_secs(1);
    for sent in [
        tx.convert_and_send("q", "longer than the limit").await,
        tx.convert_and_send("q".repeat(256), &1).await,
        tx.convert_and_send("q", &f64::NAN).await,
        tx.convert_and_send("q", &1).delay(second).ttl(second).await,
    ] {
        assert!(matches!(sent, Err(SendError::Invalid(_))), "{sent:?}");
    }
    tx.commit().await.unwrap();
    assert_eq!(books.numbers("select count(*) from rmq_outbox").await, [0]);
}

pub async fn it_works_from_the_start_with_no_broker_and_keeps_order() {
    let (books, fx, seen) = (Books::new().await, Fixture::new().await, Seen::<i64>::default());
    let ((app, proxy), queue) = (fx.proxied_app().await, fx.name("q"));
    proxy.set(Mode::AcceptThenClose);
    let job = Job::new(|mut tx: Tx<Db>| async move { book(&mut tx, 7).await });
    let app = (app.database(books.pool.clone()).register(seen.listener().queue(&queue)))
        .register(job.fixed_delay(Duration::from_hours(1)));
    let app = app.start().await.unwrap();
    for first in (0..500).step_by(10) {
        commit(&app.database().unwrap(), &queue, first..first + 10).await;
    }
    eventually("the job", async || books.ledger().await == [7]).await;
    proxy.set(Mode::Pass);
    assert_eq!(seen.count(500).await, Vec::from_iter(0..500));
}

pub async fn a_transaction_that_commits_late_is_not_passed_over() {
    let books = Books::new().await;
    let app = TestApp::start(books.app().register(Queue::new("q"))).await;
    let mut late = app.database::<Db>().begin().await.unwrap();
    late.convert_and_send("q", &1).await.unwrap();
    // SQLite has one transaction that writes at a time.
    let others = Vec::from_iter((2..50).filter(|_| SERVER.is_some()));
    if SERVER.is_some() {
        commit(&app.database(), "q", others.clone()).await;
    }
    assert_eq!(app.queued::<i64>("q").await, others);
    late.commit().await.unwrap();
    assert_eq!(app.queued::<i64>("q").await, [others, vec![1]].concat());
}

async fn get(app: &RunningApp, path: &str) -> String {
    let address = app.http_address().unwrap();
    let (mut socket, mut answer) = (tokio::net::TcpStream::connect(address).await.unwrap(), String::new());
    let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

pub async fn an_unroutable_message_is_held_in_order_and_holds_up_no_other_destination() {
    let (books, fx, seen) = (Books::new().await, Fixture::new().await, Seen::<i64>::default());
    let (queue, later) = (fx.name("q"), fx.name("later"));
    let app = fx.app().set("rmq.http", 0).database(books.pool.clone());
    let app = app.register(seen.listener().queue(&queue)).start().await.unwrap();
    let database = app.database().unwrap();
    commit(&database, &later, 0..300).await;
    commit(&database, &queue, [7]).await;
    assert_eq!(seen.count(1).await, [7]);
    let is_shown = async || {
        let overview = get(&app, "/console/api/overview").await;
        overview.contains(r#""held":300"#) && overview.contains("there is no queue")
    };
    eventually("the console to show them", is_shown).await;
    let ready = get(&app, "/health/ready").await;
    assert!(ready.contains("200 OK") && ready.contains("holds 300"), "{ready}");
    // All applications in this process share the gauges.
    assert!(get(&app, "/metrics").await.contains("\nrmq_outbox_age_seconds "));

    app.shutdown().await.unwrap();
    let app = fx.app().database(books.pool.clone()).register(seen.listener().queue(&later));
    let app = app.start().await.unwrap();
    commit(&app.database().unwrap(), &later, 300..310).await;
    assert_eq!(seen.count(311).await[1..], Vec::from_iter(0..310));
}

pub async fn a_full_queue_does_not_flood_the_others_of_its_exchange() {
    let books = Books::new().await;
    let full = Queue::new("full").argument("x-max-length", 1).argument("x-overflow", "reject-publish");
    let app = books.app().register(Exchange::fanout("x")).register(full).register(Queue::new("roomy"));
    let app = app.register(Binding::queue("full").to("x")).register(Binding::queue("roomy").to("x"));
    let app = TestApp::start(app).await;
    let mut tx = app.database::<Db>().begin().await.unwrap();
    for n in 0..50 {
        tx.convert_and_send(("x", ""), &n).await.unwrap();
    }
    tx.commit().await.unwrap();
    app.advance(Duration::from_secs(5)).await;
    let copies = app.queued::<i64>("roomy").await;
    let (firsts, repeats) = copies.split_at(50);
    assert_eq!(firsts, Vec::from_iter(0..50));
    assert!(!repeats.is_empty() && repeats.iter().all(|n| *n == 1), "{repeats:?}");

    for n in 0..3 {
        assert_eq!(app.rabbit().receive_and_convert("full").await, Ok(Some(n)));
        app.advance(Duration::from_secs(30)).await;
    }
}

pub async fn one_replica_relays_at_a_time_and_another_takes_over() {
    let (books, fx, seen) = (Books::new().await, Fixture::new().await, Seen::<i64>::default());
    let queue = fx.name("q");
    let _consumer = fx.app().register(seen.listener().queue(&queue)).start().await.unwrap();
    let replica = async || {
        let app = fx.app().database(connect(&books.url, 4).await);
        app.start().await.unwrap()
    };
    let replicas = <[_; 2]>::from(tokio::join!(replica(), replica()));
    for n in 0..100 {
        commit(&replicas[n as usize % 2].database().unwrap(), &queue, [n]).await;
    }
    let is_empty = async || books.numbers("select count(*) from rmq_outbox").await == [0];
    eventually("an empty outbox", is_empty).await;
    assert_eq!(seen.count(100).await, Vec::from_iter(0..100));

    // One of them dies with the lease.
    drop(replicas);
    let heir = replica().await;
    commit(&heir.database().unwrap(), &queue, [100]).await;
    assert_eq!(seen.count(101).await[100], 100);
}

pub async fn large_messages_among_small_ones_all_arrive() {
    let books = Books::new().await;
    let app = TestApp::start(books.app().register(Queue::new("q"))).await;
    let mut tx = app.database::<Db>().begin().await.unwrap();
    let sizes = Vec::from_iter((0..600).map(|n| if (100..108).contains(&n) { 3 << 20 } else { n }));
    for size in &sizes {
        tx.send("q", Message::bytes(vec![7; *size])).await.unwrap();
    }
    tx.commit().await.unwrap();
    assert!(app.queued::<Message>("q").await.iter().map(|m| m.body().len()).eq(sizes));
}

pub async fn functions_that_hold_every_connection_do_not_stop_the_relay() {
    let (books, fx, gate) = (Books::new().await, Fixture::new().await, Gate::default());
    let ((app, proxy), queue) = (fx.proxied_app().await, fx.name("q"));
    proxy.set(Mode::AcceptThenClose);
    let opens = Listener::new(|_: i64, gate: State<Gate>| async move { gate.open() });
    let app = app.database(connect(&books.url, 1).await).state(gate.clone());
    let app = app.register(opens.queue(&queue)).start().await.unwrap();
    let database = app.database().unwrap();
    commit(&database, &queue, [1]).await;
    let mut waits = database.begin().await.unwrap();
    book(&mut waits, 1).await.unwrap();
    proxy.set(Mode::Pass);
    rmq_tests::soon("the relay", gate.pass()).await;
    waits.commit().await.unwrap();
}
