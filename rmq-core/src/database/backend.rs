//! All that differs from one database to another.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};

/// A database that an outbox and an inbox can be in: sqlx's `Postgres`, `MySql` or `Sqlite`, each
/// with the feature of its name.
pub trait Backend: sqlx::Database + Driver {}

impl<DB: sqlx::Database + Driver> Backend for DB {}

/// sqlx's traits as far as rmq needs them, without the bounds that generic code would repeat.
pub trait Driver: sqlx::Database {
    const DIALECT: Dialect;

    /// Gives how many rows it changed. With no arguments it is not prepared, and may be several.
    fn execute<'a>(
        connection: &'a mut Self::Connection,
        sql: SqlStr,
        arguments: &[Argument<'_>],
    ) -> BoxFuture<'a, sqlx::Result<u64>>;

    fn fetch<'a>(
        connection: &'a mut Self::Connection,
        sql: SqlStr,
        arguments: &[Argument<'_>],
    ) -> BoxStream<'a, sqlx::Result<Self::Row>>;

    fn integer(row: &Self::Row, column: usize) -> sqlx::Result<i64>;

    /// Text too is read as bytes.
    fn bytes(row: &Self::Row, column: usize) -> sqlx::Result<&[u8]>;
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

pub struct Dialect {
    pub(super) schema: &'static str,
    pub(super) begin: &'static str,
    /// A plain commit succeeds even if an error that the function ignored has undone everything.
    /// This fails then. sqlx rolls back after it.
    pub(super) commit: Option<&'static str>,
    /// If `begin` changes the session. This, and `commit`, then change it back.
    pub(super) rollback: Option<&'static str>,
    /// The time, in milliseconds since 1970.
    now: &'static str,
    numbers_arguments: bool,
    /// What goes before and after the values of an insert that skips those that are there.
    pub(super) insert_new: (&'static str, &'static str),
    /// For the rows of the outbox whose ids replace `IDS`. The second takes the error.
    pub(super) delete: &'static str,
    pub(super) hold: &'static str,
    pub(super) clean: &'static str,
    pub(super) has_one_writer: bool,
}

impl Dialect {
    /// Fills in `NOW` and numbers each `?`. Only rmq's own text and integers may be in `sql`.
    pub(super) fn sql(&self, sql: &str) -> SqlStr {
        let sql = sql.replace("NOW", self.now);
        let mut parts = sql.split('?');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for (part, number) in parts.zip(1..) {
            match self.numbers_arguments {
                true => text += &format!("${number}{part}"),
                false => text += &format!("?{part}"),
            }
        }
        AssertSqlSafe(Arc::<str>::from(text)).into_sql_str()
    }
}

macro_rules! driver {
    ($feature:literal, $database:ty, $dialect:expr) => {
        #[cfg(feature = $feature)]
        const _: () = {
            use futures_util::{FutureExt, TryFutureExt};
            use sqlx::query::Query;
            use sqlx::{Executor, Row};

            type Arguments = <$database as sqlx::Database>::Arguments;

            fn query(
                sql: SqlStr,
                arguments: &[Argument<'_>],
            ) -> Query<'static, $database, Arguments> {
                (arguments.iter()).fold(sqlx::query(sql), |query, argument| match *argument {
                    Argument::Integer(integer) => query.bind(integer),
                    Argument::Text(text) => query.bind(text),
                    Argument::Bytes(bytes) => query.bind(bytes),
                })
            }

            impl Driver for $database {
                const DIALECT: Dialect = $dialect;

                fn execute<'a>(
                    connection: &'a mut Self::Connection,
                    sql: SqlStr,
                    arguments: &[Argument<'_>],
                ) -> BoxFuture<'a, sqlx::Result<u64>> {
                    let done = match arguments {
                        [] => connection.execute(sql),
                        _ => connection.execute(query(sql, arguments)),
                    };
                    done.map_ok(|done| done.rows_affected()).boxed()
                }

                fn fetch<'a>(
                    connection: &'a mut Self::Connection,
                    sql: SqlStr,
                    arguments: &[Argument<'_>],
                ) -> BoxStream<'a, sqlx::Result<Self::Row>> {
                    connection.fetch(query(sql, arguments))
                }

                fn integer(row: &Self::Row, column: usize) -> sqlx::Result<i64> {
                    row.try_get(column)
                }

                fn bytes(row: &Self::Row, column: usize) -> sqlx::Result<&[u8]> {
                    row.try_get_unchecked(column)
                }
            }
        };
    };
}

driver!(
    "postgres",
    sqlx::Postgres,
    Dialect {
        schema: include_str!("sql/postgres.sql"),
        // The transaction of a host that has vanished would keep its locks for two hours.
        begin: "begin; set local tcp_keepalives_idle = 10; set local tcp_keepalives_interval = 5; \
            set local tcp_keepalives_count = 3",
        commit: Some("savepoint rmq; commit and chain"),
        rollback: None,
        now: "(extract(epoch from statement_timestamp()) * 1000)::bigint",
        numbers_arguments: true,
        insert_new: ("insert", "on conflict do nothing"),
        // If a crash undoes this, messages are only sent again.
        delete: "set local synchronous_commit = off; delete from rmq_outbox where id in (IDS)",
        hold: "update rmq_outbox set held = 1, error = ? where id in (IDS)",
        clean: "delete from rmq_inbox where ctid = any(array(select ctid from rmq_inbox \
            where expires < NOW and queue <> '' order by expires limit ?))",
        has_one_writer: false,
    }
);

driver!(
    "mysql",
    sqlx::MySql,
    Dialect {
        schema: include_str!("sql/mysql.sql"),
        // A deadlock ends the transaction, and each later write would then commit by itself.
        begin: "begin; savepoint rmq; set autocommit = 0",
        commit: Some("release savepoint rmq; commit; set autocommit = 1"),
        rollback: Some("rollback; set autocommit = 1"),
        now: "(timestampdiff(microsecond, '1970-01-01', utc_timestamp(3)) div 1000)",
        numbers_arguments: false,
        insert_new: ("insert ignore", ""),
        // With `in`, it may scan the table, and would then wait for other transactions' rows.
        delete: "delete o from json_table('[IDS]', '$[*]' columns (id bigint path '$')) ids \
                 straight_join rmq_outbox o force index (primary) on o.id = ids.id",
        hold: "update json_table('[IDS]', '$[*]' columns (id bigint path '$')) ids \
               straight_join rmq_outbox o force index (primary) on o.id = ids.id \
               set held = 1, error = ?",
        clean: "delete from rmq_inbox where expires < NOW and queue <> '' order by expires limit ?",
        has_one_writer: false,
    }
);

driver!(
    "sqlite",
    sqlx::Sqlite,
    Dialect {
        schema: include_str!("sql/sqlite.sql"),
        // One that began by reading could not wait for its turn to write.
        begin: "begin immediate",
        commit: None,
        rollback: None,
        now: "cast((julianday('now') - 2440587.5) * 86400000 as integer)",
        numbers_arguments: false,
        insert_new: ("insert", "on conflict do nothing"),
        delete: "delete from rmq_outbox where id in (IDS)",
        hold: "update rmq_outbox set held = 1, error = ? where id in (IDS)",
        clean: "delete from rmq_inbox where (queue, id) in (select queue, id from rmq_inbox \
            where expires < NOW and queue <> '' order by expires limit ?)",
        has_one_writer: true,
    }
);
