//! One replica of the service in the chaos run on PostgreSQL: `placed`, then `paid`, then `shipped`.

use std::time::Duration;

use rmq_core::prelude::*;
use sqlx::{PgPool, Postgres};

/// Every tenth order is rolled back, and every hundredth is sent twice.
async fn place(database: Database<Postgres>) -> HandlerResult {
    let mut tx = database.begin().await?;
    let insert = sqlx::query_scalar("insert into placed default values returning id");
    let id: i64 = insert.fetch_one(&mut *tx).await?;
    for _ in 0..if id % 100 == 7 { 2 } else { 1 } {
        tx.convert_and_send("orders.placed", &id)
            .message_id(id.to_string())
            .await?;
    }
    if id % 10 != 0 {
        tx.commit().await?;
    }
    Ok(())
}

#[listener(
    queue = "orders.placed",
    concurrency = 8,
    dedupe_by = "${run.dedupe:message_id}"
)]
async fn pay(id: i64, envelope: Envelope, mut tx: Tx<Postgres>) -> HandlerResult {
    sqlx::query("insert into paid values ($1)")
        .bind(id)
        .execute(&mut *tx)
        .await?;
    tx.convert_and_send("orders.paid", &id).await?;
    if id % 50 == 1 && envelope.attempt() == 1 {
        return Err("after its work, which must not count".into());
    }
    Ok(())
}

#[listener(queue = "orders.paid", batch = 20, batch_wait = "20ms")]
async fn ship(ids: Vec<i64>, mut tx: Tx<Postgres>) -> HandlerResult {
    sqlx::query("insert into shipped select unnest($1)")
        .bind(ids)
        .execute(&mut *tx)
        .await?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = PgPool::connect_lazy(&std::env::var("DATABASE_URL")?)?;
    let mut app = App::new().database(pool).register(pay).register(ship);
    for _ in 0..std::env::var("RUN_PLACERS")?.parse()? {
        app = app.register(Job::new(place).fixed_rate(Duration::from_millis(10)));
    }
    Ok(app
        .set("rmq.listener.retry", "300ms, 1s, 3s, 10s, 10s")
        .run()
        .await?)
}
