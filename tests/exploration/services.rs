//! Three services, each as it is first written and as it is mended.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rmq_core::prelude::*;
use rmq_core::testing::{Explored, Finding, explore};
use sqlx::{Executor, Sqlite, SqlitePool};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Naive,
    Mended,
}

async fn books() -> SqlitePool {
    let pool = SqlitePool::connect("sqlite::memory:").await.unwrap();
    pool.execute("create table ledger (n integer)")
        .await
        .unwrap();
    pool
}

async fn ledger(pool: &SqlitePool) -> Vec<i64> {
    sqlx::query_scalar("select n from ledger order by n")
        .fetch_all(pool)
        .await
        .unwrap()
}

const BOOK: &str = "insert into ledger values (?)";

pub async fn counter(form: Form, schedules: usize, seed: &str) -> Result<Explored, Finding> {
    async fn naive(cents: i64, pool: State<SqlitePool>) -> sqlx::Result<()> {
        sqlx::query(BOOK)
            .bind(cents)
            .execute(&*pool)
            .await
            .map(drop)
    }
    async fn mended(cents: i64, mut tx: Tx<Sqlite>) -> sqlx::Result<()> {
        sqlx::query(BOOK)
            .bind(cents)
            .execute(&mut *tx)
            .await
            .map(drop)
    }
    let charge = if form == Form::Naive {
        Listener::new(naive)
    } else {
        Listener::new(mended)
    };
    let charge = charge.id("charge").queue("q.orders");
    let exploration = explore(
        books,
        async |pool| {
            App::new()
                .state(pool.clone())
                .database(pool.clone())
                .register(charge.clone())
        },
        async |app, _| {
            app.rabbit()
                .convert_and_send_all("q.orders", [7, 100])
                .await
                .unwrap()
        },
        async |_, pool| ledger(pool).await,
    );
    exploration.schedules(schedules).seed(seed).try_run().await
}

pub async fn relay(form: Form, schedules: usize) -> Result<Explored, Finding> {
    /// It takes care over repeats, and so loses the event.
    async fn naive(id: i64, pool: State<SqlitePool>, rabbit: RabbitTemplate) -> HandlerResult {
        let once = "insert into ledger select ?1 where ?1 not in (select n from ledger)";
        if sqlx::query(once)
            .bind(id)
            .execute(&*pool)
            .await?
            .rows_affected()
            == 1
        {
            rabbit.convert_and_send("q.events", &id).await?;
        }
        Ok(())
    }
    async fn mended(id: i64, mut tx: Tx<Sqlite>) -> HandlerResult {
        sqlx::query(BOOK).bind(id).execute(&mut *tx).await?;
        Ok(tx.convert_and_send("q.events", &id).await?)
    }
    let place = if form == Form::Naive {
        Listener::new(naive)
    } else {
        Listener::new(mended)
    };
    let exploration = explore(
        books,
        async |pool| {
            let app = App::new().state(pool.clone()).database(pool.clone());
            app.register(place.clone().queue("q.orders"))
                .register(Queue::new("q.events"))
        },
        async |app, _| {
            app.rabbit()
                .convert_and_send_all("q.orders", [1, 2])
                .await
                .unwrap()
        },
        async |app, pool| {
            let mut events = app.queued::<i64>("q.events").await;
            events.sort();
            (ledger(pool).await, events)
        },
    );
    exploration.schedules(schedules).try_run().await
}

pub async fn status(form: Form, schedules: usize) -> Result<Explored, Finding> {
    type Statuses = Mutex<BTreeMap<u32, String>>;
    let set = Listener::new(
        async |(order, status): (u32, String), all: State<Statuses>| {
            tokio::task::yield_now().await;
            all.lock().unwrap().insert(order, status);
        },
    );
    let set = if form == Form::Naive {
        set
    } else {
        set.ordered_by("/0")
    };
    let changes = [(1, "paid"), (2, "paid"), (1, "shipped"), (2, "refunded")];
    let exploration = explore(
        async || Arc::<Statuses>::default(),
        async |all| {
            App::new()
                .state(all.clone())
                .register(set.clone().queue("q.status"))
        },
        async |app, _| {
            app.rabbit()
                .convert_and_send_all("q.status", changes)
                .await
                .unwrap()
        },
        async |_, all| all.lock().unwrap().clone(),
    );
    exploration.schedules(schedules).try_run().await
}
