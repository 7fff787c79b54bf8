//! An empty database for one test, with a table `ledger` of numbers.

use rmq_core::prelude::*;
use sqlx::pool::PoolOptions;
use sqlx::{AssertSqlSafe, Executor, Pool};
use tempfile::TempDir;
use url::Url;

use super::{Db, SERVER};

pub struct Books {
    pub url: Url,
    pub pool: Pool<Db>,
    _files: TempDir,
}

impl Books {
    pub async fn new() -> Self {
        let files = tempfile::tempdir().unwrap();
        let mut url = format!("sqlite://{}/books?mode=rwc", files.path().display()).parse::<Url>().unwrap();
        if let Some(variable) = SERVER {
            url = std::env::var(variable).expect(variable).parse().unwrap();
            let (server, name) = (connect(&url, 1).await, format!("t{:x}", fastrand::u64(..)));
            server.execute(AssertSqlSafe(format!("create database {name}"))).await.unwrap();
            url.set_path(&name);
        }
        let pool = connect(&url, 8).await;
        pool.execute("create table ledger (n bigint not null)").await.unwrap();
        Self { url, pool, _files: files }
    }

    /// An application for the test kit.
    pub fn app(&self) -> App {
        App::new().database(self.pool.clone())
    }

    pub async fn ledger(&self) -> Vec<i64> {
        self.numbers("select n from ledger order by n").await
    }

    pub async fn numbers(&self, sql: &'static str) -> Vec<i64> {
        sqlx::query_scalar(sql).fetch_all(&self.pool).await.unwrap()
    }
}

pub async fn connect(url: &Url, connections: u32) -> Pool<Db> {
    let options = PoolOptions::new().max_connections(connections);
    options.connect(url.as_str()).await.unwrap()
}

pub async fn book(tx: &mut Tx<Db>, n: i64) -> sqlx::Result<()> {
    let insert = AssertSqlSafe(format!("insert into ledger values ({n})"));
    tx.execute(insert).await.map(drop)
}

/// Books each number, and sends it on to `to`.
pub fn bookkeeper(to: &str) -> Listener {
    let to = to.to_owned();
    Listener::new(move |n: i64, mut tx: Tx<Db>| {
        let to = to.clone();
        async move {
            book(&mut tx, n).await?;
            HandlerResult::Ok(tx.convert_and_send(to, &n).await?)
        }
    })
}

/// Commits these sends in one transaction.
pub async fn commit(database: &Database<Db>, to: &str, numbers: impl IntoIterator<Item = i64>) {
    let mut tx = database.begin().await.unwrap();
    for n in numbers {
        tx.convert_and_send(to, &n).await.unwrap();
    }
    tx.commit().await.unwrap();
}
