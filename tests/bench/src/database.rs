//! The outbox and the inbox, beside a direct send and a transaction that is written by hand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rmq_core::prelude::*;
use sqlx::{AssertSqlSafe, Executor};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::measure::{Arrivals, Measurement, Order, QUEUE, Stopwatch};
use crate::run::{Engine, Run, Transactional};

const CONCURRENCY: u16 = 8;
const PACE: Duration = Duration::from_millis(2);

pub async fn time(run: &Run, engine: Engine, what: Transactional) -> Result<Measurement> {
    match engine {
        Engine::Postgres => postgres::time(run, what).await,
        Engine::MySql => mysql::time(run, what).await,
        Engine::Sqlite => sqlite::time(run, what).await,
    }
}

/// Starts 500 sends a second. Each gives the moment from which its latency counts.
async fn paced<F: Future<Output = Result<Instant>> + Send + 'static>(
    run: &Run,
    app: App,
    send: impl Fn(&RunningApp, Order) -> F,
) -> Result<Measurement> {
    let (sender, mut arrivals) = mpsc::unbounded_channel();
    let listener = Listener::new(move |order: Order| {
        let sent = sender.send((order.id, Instant::now()));
        async move { sent }
    });
    let app = app.register(listener.queue(QUEUE)).start().await?;
    let (stopwatch, mut sends, mut pace) = (
        Stopwatch::start(),
        JoinSet::new(),
        tokio::time::interval(PACE),
    );
    for id in 0..run.count {
        pace.tick().await;
        let send = send(&app, Order::new(id, run.size));
        sends.spawn(async move { anyhow::Ok((id, send.await?)) });
    }
    let mut began = sends
        .join_all()
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    began.sort();
    let mut latencies = Vec::new();
    while latencies.len() < run.count
        && let Some((id, at)) = arrivals.recv().await
    {
        latencies.push(at - began[id].1);
    }
    let measurement = stopwatch.stop(run.count)?.with_latencies(latencies);
    app.shutdown().await?;
    Ok(measurement)
}

macro_rules! on {
    ($name:ident: $db:ty, $begin:literal, $claim:literal, $book:literal) => {
        mod $name {
            use super::*;

            type Pool = sqlx::Pool<$db>;

            pub async fn time(run: &Run, what: Transactional) -> Result<Measurement> {
                let pool = Pool::connect(&run.database_url).await?;
                for table in ["rmq_outbox", "rmq_inbox", "ledger"] {
                    pool.execute(AssertSqlSafe(format!("drop table if exists {table}"))).await?;
                }
                pool.execute("create table ledger (cents bigint)").await?;
                if <$db as sqlx::Database>::NAME == "SQLite" {
                    pool.execute("pragma journal_mode = wal").await?;
                }
                let plain = App::new().set("rmq.url", &run.url);
                let app = App::new().set("rmq.url", &run.url).database(pool.clone());
                match what {
                    Transactional::Relay => relay(run, app, &pool).await,
                    Transactional::DirectSend => paced(run, plain, |app, order| {
                        let (rabbit, now) = (app.rabbit(), Instant::now());
                        async move { Ok(rabbit.convert_and_send(QUEUE, &order).await.map(|()| now)?) }
                    }).await,
                    Transactional::Commit => paced(run, app, |app, order| {
                        let database = app.database::<$db>();
                        async move {
                            let mut tx = database?.begin().await?;
                            tx.convert_and_send(QUEUE, &order).await?;
                            tx.commit().await?;
                            Ok(Instant::now())
                        }
                    }).await,
                    Transactional::ByHand => listen(run, app.state(pool.clone()), Listener::new(by_hand), &pool).await,
                    Transactional::Inbox => listen(run, app, Listener::new(with_tx), &pool).await,
                }
            }

            /// The backlog is one transaction, of one message and copies of its row.
            async fn relay(run: &Run, app: App, pool: &Pool) -> Result<Measurement> {
                const COLUMNS: &str = "exchange, routing_key, routing, properties, body, created, delay";
                let app = app.start().await?;
                let (mut tx, mut rows) = (app.database::<$db>()?.begin().await?, 1);
                tx.convert_and_send(QUEUE, &Order::new(0, run.size)).await?;
                while rows < run.count {
                    let more = rows.min(run.count - rows);
                    let copy = format!("insert into rmq_outbox ({COLUMNS}) select {COLUMNS} from rmq_outbox limit {more}");
                    tx.execute(AssertSqlSafe(copy)).await?;
                    rows += more;
                }
                tx.commit().await?;
                let stopwatch = Stopwatch::start();
                while pool.fetch_optional("select id from rmq_outbox order by id desc limit 1").await?.is_some() {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                stopwatch.stop(run.count)
            }

            async fn listen(run: &Run, app: App, listener: Listener, pool: &Pool) -> Result<Measurement> {
                let arrivals = Arc::new(Arrivals::expect(run.count));
                let listener = listener.queue(QUEUE).concurrency(CONCURRENCY);
                let app = app.state(arrivals.clone()).register(listener).start().await?;
                let measurement = arrivals.all().await?;
                app.shutdown().await?;
                let booked: i64 = sqlx::query_scalar("select count(*) from ledger").fetch_one(pool).await?;
                ensure!(booked as usize == run.count, "{booked} were booked");
                Ok(measurement)
            }

            async fn with_tx(order: Order, mut tx: Tx<$db>, arrivals: State<Arrivals>) -> HandlerResult {
                sqlx::query($book).bind(i64::from(order.cents)).execute(&mut *tx).await?;
                arrivals.note(order.id);
                Ok(())
            }

            async fn by_hand(order: Order, envelope: Envelope, pool: State<Pool>, arrivals: State<Arrivals>) -> HandlerResult {
                let mut tx = pool.begin_with($begin).await?;
                let expires = std::time::UNIX_EPOCH.elapsed()? + Duration::from_hours(7 * 24);
                let claim = sqlx::query($claim).bind(envelope.queue()).bind(envelope.message_id());
                if claim.bind(expires.as_millis() as i64).execute(&mut *tx).await?.rows_affected() == 1 {
                    sqlx::query($book).bind(i64::from(order.cents)).execute(&mut *tx).await?;
                    arrivals.note(order.id);
                }
                Ok(tx.commit().await?)
            }
        }
    };
}

on!(postgres: sqlx::Postgres, "begin",
    "insert into rmq_inbox values ($1, $2, $3) on conflict do nothing", "insert into ledger values ($1)");
on!(mysql: sqlx::MySql, "begin",
    "insert ignore into rmq_inbox values (?, ?, ?)", "insert into ledger values (?)");
on!(sqlite: sqlx::Sqlite, "begin immediate",
    "insert into rmq_inbox values (?, ?, ?) on conflict do nothing", "insert into ledger values (?)");
