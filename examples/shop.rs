//! From COMMIT to COMMIT: an order and its event are committed together, and the event is booked
//! exactly once, though it is delivered twice.

use axum::http::StatusCode;
use axum::{Json, Router, extract, routing::post};
use rmq_core::prelude::*;
use serde::{Deserialize, Serialize};
use sqlx::{Executor, Sqlite, SqlitePool};
use tracing::info;

#[derive(Deserialize)]
struct NewOrder {
    cents: i64,
}

#[derive(Serialize, Deserialize)]
struct OrderCreated {
    id: i64,
    cents: i64,
}

async fn place(database: &Database<Sqlite>, NewOrder { cents }: NewOrder) -> HandlerResult<i64> {
    let mut tx = database.begin().await?;
    let insert = sqlx::query_scalar("insert into orders (cents) values (?) returning id");
    let id = insert.bind(cents).fetch_one(&mut *tx).await?;
    // Once is enough. The second stands for a repeat, as after a crash.
    for _ in 0..2 {
        let send = tx.convert_and_send(("x.shop", "order.created"), &OrderCreated { id, cents });
        send.message_id(format!("order-{id}")).await?;
    }
    tx.commit().await?;
    Ok(id)
}

#[listener(queue = "q.ledger", exchange = "x.shop", key = "order.created")]
async fn book(order: OrderCreated, mut tx: Tx<Sqlite>) -> HandlerResult {
    let add = sqlx::query_scalar("update ledger set cents = cents + ? returning cents");
    let total: i64 = add.bind(order.cents).fetch_one(&mut *tx).await?;
    info!(
        "booked order {}; the ledger stands at {total} cents",
        order.id
    );
    Ok(())
}

async fn post_order(
    extract::State(database): extract::State<Database<Sqlite>>,
    Json(order): Json<NewOrder>,
) -> (StatusCode, String) {
    match place(&database, order).await {
        Ok(id) => (StatusCode::CREATED, format!("order {id}\n")),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
    }
}

pub fn app() -> App {
    App::new()
        .set_default("rmq.url", "embedded")
        .register(components!())
        .register(sends!(OrderCreated, to = ("x.shop", "order.created")))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_target(false).init();
    let pool = SqlitePool::connect("sqlite::memory:").await?;
    pool.execute(
        "create table orders (id integer primary key, cents integer not null);
         create table ledger as select 0 as cents",
    )
    .await?;

    let app = app().database(pool).start().await?;
    let database = app.database::<Sqlite>()?;

    let port = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    info!(r#"try: curl localhost:3000/orders --json '{{"cents": 1999}}'"#);
    axum::serve(
        port,
        Router::new()
            .route("/orders", post(post_order))
            .with_state(database),
    )
    .with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) })
    .await?;
    Ok(app.shutdown().await?)
}
