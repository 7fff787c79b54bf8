//! Functions that take a `Tx`.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen, eventually};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Executor};

use super::support::{Books, book, bookkeeper, connect};
use super::{Db, SERVER};

async fn send(rabbit: RabbitTemplate, queue: &str, numbers: impl IntoIterator<Item = i64>) {
    for n in numbers {
        rabbit.convert_and_send(queue, &n).message_id(n.to_string()).await.unwrap();
    }
}

pub async fn a_repeat_is_acked_without_a_call_even_on_two_replicas_at_once() {
    let (books, fx, calls) = (Books::new().await, Fixture::new().await, Seen::<i64>::default());
    let (queue, other, out) = (fx.name("q"), fx.name("other"), fx.name("out"));
    let replica = async || {
        let slow = |n: i64, mut tx: Tx<Db>, calls: State<Seen<i64>>| async move {
            calls.push(n);
            tokio::time::sleep(Duration::from_millis(20)).await;
            book(&mut tx, n).await
        };
        let app = fx.app().database(connect(&books.url, 4).await).state(calls.clone());
        let app = app.register(Listener::new(slow).queue(&queue).prefetch(1));
        let app = app.register(bookkeeper(&out).queue(&other)).register(Queue::new(&out));
        app.start().await.unwrap()
    };
    let replicas = <[_; 2]>::from(tokio::join!(replica(), replica()));
    send(replicas[0].rabbit(), &queue, (0..20).flat_map(|n| [n, n])).await;
    // The same message is new to another queue.
    send(replicas[0].rabbit(), &other, [0, 0]).await;
    fx.until_ready(&queue, 0).await;
    fx.until_ready(&out, 1).await;
    calls.count(20).await;
    for replica in replicas {
        replica.shutdown().await.unwrap();
    }
    assert_eq!(books.ledger().await, Vec::from_iter([0].into_iter().chain(0..20)));
    assert_eq!((calls.now().len(), fx.inspect(&out).await), (20, Some((1, 0))));
}

pub async fn a_failure_of_any_kind_rolls_back_and_a_replay_runs() {
    async fn fickle(n: i64, mut tx: Tx<Db>, mended: State<Seen<()>>) -> HandlerResult {
        book(&mut tx, n).await?;
        tx.convert_and_send("out", &n).await?;
        match n {
            _ if !mended.now().is_empty() => Ok(()),
            0 => Err("no".into()),
            1 => panic!("no"),
            2 => std::future::pending().await,
            _ => {
                tokio::spawn(async move {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    drop(tx);
                });
                Ok(())
            }
        }
    }
    let (books, mended) = (Books::new().await, Seen::<()>::default());
    let listener = Listener::new(fickle).queue("q").retry("none").timeout(Duration::from_secs(2));
    let app = books.app().state(mended.clone()).register(Queue::new("out"));
    let app = TestApp::start(app.register(listener)).await;
    send(app.rabbit(), "q", 0..4).await;
    assert_eq!(app.dead_letters("q").await.len(), 4);
    assert_eq!((books.ledger().await, app.queued::<i64>("out").await), (vec![], vec![]));
    mended.push(());
    app.replay("q").await;
    assert_eq!((books.ledger().await, app.queued::<i64>("out").await), (vec![0, 1, 2, 3], vec![0, 1, 2, 3]));
}

pub async fn an_error_that_the_function_ignores_is_not_taken_for_success() {
    async fn careless(n: i64, mut tx: Tx<Db>) -> HandlerResult {
        book(&mut tx, n).await?;
        // An error undoes all on PostgreSQL. Elsewhere it takes one such as a deadlock, which does this.
        let undoing = match <Db as sqlx::Database>::NAME {
            "PostgreSQL" => "select * from missing",
            _ => "rollback",
        };
        let _ = tx.execute(undoing).await;
        if SERVER.is_some() {
            let _ = book(&mut tx, n).await;
            let _ = tx.convert_and_send("out", &n).await;
        }
        Ok(())
    }
    let books = Books::new().await;
    let app = TestApp::start(books.app().register(Listener::new(careless).queue("q").retry("none"))).await;
    send(app.rabbit(), "q", [1]).await;
    assert!(app.dead_letters("q").await[0].error().starts_with("cannot commit"));
    assert!(books.ledger().await.is_empty());
    assert_eq!(books.numbers("select count(*) from rmq_outbox").await, [0]);
}

pub async fn a_connection_goes_back_to_the_pool_as_it_came_however_its_tx_ends() {
    let books = Books::new().await;
    let only = connect(&books.url, 1).await;
    let app = TestApp::start(App::new().database(only.clone())).await;
    let database = app.database::<Db>();
    for n in 0..5 {
        if n == 0 {
            // Far enough to have sent its `begin`, at one of these.
            for polls in 1..20 {
                let mut begin = std::pin::pin!(database.begin());
                for _ in 0..polls {
                    if futures_util::poll!(&mut begin).is_ready() {
                        break;
                    }
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        } else {
            let mut tx = database.begin().await.unwrap();
            book(&mut tx, 100 + n).await.unwrap();
            match n {
                1 => tx.commit().await.unwrap(),
                2 => tx.rollback().await.unwrap(),
                3 => drop(tx),
                _ => drop(futures_util::poll!(tx.execute("select * from missing"))),
            }
        }
        only.execute(AssertSqlSafe(format!("insert into ledger values ({n})"))).await.unwrap();
        assert!(books.ledger().await.contains(&n), "a write after ending {n} did not commit");
    }
    assert_eq!(books.ledger().await, [0, 1, 2, 3, 4, 101]);
}

pub async fn a_message_with_no_id_is_parked_unless_dedupe_by_says_otherwise() {
    let books = Books::new().await;
    let by_body = |event: Value, mut tx: Tx<Db>| async move { book(&mut tx, event["n"].as_i64().unwrap()).await };
    let app = (books.app().register(Queue::new("out")))
        .register(bookkeeper("out").queue("strict"))
        .register(bookkeeper("out").queue("lax").dedupe_by("none"))
        .register(Listener::new(by_body).queue("body").dedupe_by("/id"));
    let app = TestApp::start(app).await;
    let spring = Fixture::at(&app.broker().url()).await;
    for queue in ["strict", "lax", "lax"] {
        spring.publish(queue, b"1", Default::default()).await;
    }
    let long = "x".repeat(300);
    let distinct = ["a", "A", "a ", "\0", &long, &format!("{long}y")].map(Value::from);
    let ids = distinct.iter().chain(&distinct).cloned().chain([json!(""), json!(1e30)]);
    let events = ids.zip(10..).map(|(id, n)| json!({ "id": id, "n": n }));
    app.rabbit().convert_and_send_all("body", events).await.unwrap();
    let letters = [app.dead_letters("strict").await, app.dead_letters("body").await].concat();
    assert!(letters.len() == 3 && letters.iter().all(|l| l.error().contains("dedupe_by")), "{letters:?}");
    assert_eq!(books.ledger().await, [1, 1, 10, 11, 12, 13, 14, 15]);
}

pub async fn a_batch_is_called_with_only_its_new_messages() {
    async fn book_all(all: Vec<i64>, envelopes: Vec<Envelope>, mut tx: Tx<Db>) -> HandlerResult {
        for (n, envelope) in all.into_iter().zip(envelopes) {
            assert_eq!(envelope.message_id(), Some(&*n.to_string()));
            book(&mut tx, n).await?;
            if n == 13 {
                return Err("unlucky".into());
            }
        }
        Ok(())
    }
    let books = Books::new().await;
    let listener = Listener::batch(10, book_all).queue("q").retry("none");
    let app = TestApp::start(books.app().register(listener)).await;
    let spring = Fixture::at(&app.broker().url()).await;
    for numbers in [&[2, 1, 3][..], &[3, 2], &[5, 1, 4, 5], &[12, 13, 4, 14]] {
        send(app.rabbit(), "q", numbers.to_vec()).await;
        spring.publish("q", b"99", Default::default()).await;
        app.settle().await;
    }
    assert_eq!(books.ledger().await, [1, 2, 3, 4, 5, 12, 14]);
    assert_eq!(app.dead_letters("q").await.len(), 5);
}

pub async fn keys_keep_their_order_through_failures() {
    async fn pass_on((key, n): (i64, i64), envelope: Envelope, mut tx: Tx<Db>) -> HandlerResult {
        tx.convert_and_send("out", &(key, n)).await?;
        if n % 7 == 0 && envelope.attempt() == 1 { Err("not yet".into()) } else { Ok(()) }
    }
    let books = Books::new().await;
    let listener = Listener::new(pass_on).queue("q").ordered_by("/0").concurrency(4);
    let app = TestApp::start(books.app().register(Queue::new("out")).register(listener)).await;
    let mut events = Vec::from_iter((0..60).map(|n| (n % 5, n)));
    app.rabbit().convert_and_send_all("q", &events).await.unwrap();
    app.advance(Duration::from_secs(10)).await;
    let mut out = app.queued::<(i64, i64)>("out").await;
    out.sort_by_key(|(key, _)| *key);
    events.sort();
    assert_eq!(out, events);
}

pub async fn a_reply_and_a_jobs_sends_go_with_the_commit() {
    async fn double(n: i64, mut tx: Tx<Db>) -> HandlerResult<Reply<i64>> {
        book(&mut tx, n).await?;
        if n == 2 {
            tx.commit().await?;
        }
        Ok(Reply(2 * n))
    }
    async fn odd_ticks(tick: Tick, mut tx: Tx<Db>) -> HandlerResult {
        tx.convert_and_send("out", &tick.count()).await?;
        if tick.count() % 2 == 1 { Ok(()) } else { Err("even".into()) }
    }
    let books = Books::new().await;
    let app = (books.app().register(Queue::new("out")))
        .register(Listener::new(double).queue("q").send_to("out"))
        .register(Job::new(odd_ticks).id("job").fixed_rate(Duration::from_secs(1)));
    let app = TestApp::start(app).await;
    for n in [1, 2] {
        assert_eq!(app.rabbit().convert_send_and_receive("q", &n).await, Ok(2 * n));
    }
    send(app.rabbit(), "q", [50, 50]).await;
    let gone = Message::text("3").with_reply_to("gone/away");
    app.rabbit().send("q", gone).await.unwrap();
    app.settle().await;
    assert!(app.run_job("job").await.is_ok() && app.run_job("job").await.is_err());
    assert_eq!((books.ledger().await, app.queued::<i64>("out").await), (vec![1, 2, 3, 50], vec![100, 1]));
    assert_eq!(books.numbers("select count(*) from rmq_outbox").await, [0]);
}

pub async fn ids_are_forgotten_after_the_retention() {
    let books = Books::new().await;
    let service = |queue| books.app().register(Queue::new("out")).register(bookkeeper("out").queue(queue));
    let lasting = TestApp::start(service("lasting")).await;
    send(lasting.rabbit(), "lasting", [1]).await;
    lasting.settle().await;
    lasting.shutdown().await;
    let app = TestApp::start(service("q").set("rmq.inbox.retention", "300ms")).await;
    send(app.rabbit(), "q", [2]).await;
    app.settle().await;
    let only_the_lasting = async || books.numbers("select count(*) from rmq_inbox where queue <> ''").await == [1];
    eventually("the cleaner", only_the_lasting).await;
    send(app.rabbit(), "q", [2]).await;
    app.settle().await;
    assert_eq!(books.ledger().await, [1, 2, 2]);
}
