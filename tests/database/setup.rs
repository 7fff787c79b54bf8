//! Starting, the tables, and a database that goes away.

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Mode, Proxy, eventually};
use sqlx::Executor;

use super::support::{Books, bookkeeper, connect};
use super::{Db, SCHEMA};

pub async fn a_database_that_is_down_opens_the_breaker_and_parks_nothing() {
    let (books, fx) = (Books::new().await, Fixture::new().await);
    let (queue, out, mut url) = (fx.name("q"), fx.name("out"), books.url.clone());
    let mut proxy = None;
    if let Some(port) = url.port() {
        let through = proxy.insert(Proxy::to_port(port).await).port();
        url.set_port(Some(through)).unwrap();
    }
    let rename = async |sql: &'static str| { books.pool.execute(sql).await.unwrap(); };
    let app = fx.app().database(connect(&url, 4).await).register(Queue::new(&out));
    let app = app.register(bookkeeper(&out).id("l").queue(&queue)).start().await.unwrap();
    match &proxy {
        Some(proxy) => {
            proxy.set(Mode::AcceptThenClose);
            proxy.cut();
        }
        // A file cannot be out of reach, but can be of no use.
        None => rename("alter table rmq_inbox rename to away").await,
    }
    fx.fill(&queue, 0..30).await;
    let is_probing = async || matches!(app.listeners().status("l"), Ok(ListenerStatus::Probing(_)));
    eventually("the breaker to open", is_probing).await;
    match &proxy {
        Some(proxy) => proxy.set(Mode::Pass),
        None => rename("alter table away rename to rmq_inbox").await,
    }
    fx.until_ready(&out, 30).await;
    assert_eq!(books.ledger().await, Vec::from_iter(0..30));
}

pub async fn mistakes_are_named_at_start() {
    let books = Books::new().await;
    let twice = Listener::new(|_: i64, _: Tx<Db>, _: Tx<Db>| async {});
    let manual = Listener::new(|_: i64, _: Tx<Db>, _: Ack| async {}).ack("manual");
    let plain = || Listener::new(|_: i64, _: Database<Db>| async {});
    for (app, listener, named) in [
        (App::new(), bookkeeper("out"), "add `.database(pool)`"),
        (App::new(), plain(), "add `.database(pool)`"),
        (books.app(), twice, "only one `Tx`"),
        (books.app(), manual, "manual `ack`"),
        (books.app(), plain().dedupe_by("/id"), "takes a `Tx`"),
        (books.app(), bookkeeper("out").dedupe_by("id"), "JSON pointer"),
        (books.app().database(books.pool.clone()), plain(), "twice"),
    ] {
        let error = TestApp::try_start(app.register(listener.queue("q"))).await.unwrap_err();
        assert!(error.to_string().contains(named), "{error}");
    }
}

pub async fn the_tables_can_be_made_by_a_migration_and_a_newer_format_is_refused() {
    let books = Books::new().await;
    let start = || TestApp::try_start(books.app().set("rmq.declare", false));
    let error = start().await.unwrap_err().to_string();
    assert!(error.ends_with(SCHEMA), "{error}");
    books.pool.execute(SCHEMA).await.unwrap();
    start().await.unwrap().shutdown().await;
    books.pool.execute("update rmq_inbox set expires = 2 where id = 'format'").await.unwrap();
    assert!(start().await.unwrap_err().to_string().contains("format 2"));
}
