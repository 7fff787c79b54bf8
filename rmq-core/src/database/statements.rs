//! The statements that are the same for every database, in its dialect.

use sqlx::SqlStr;

use super::backend::Dialect;

pub(super) struct Statements {
    pub(super) keep: SqlStr,
    /// The oldest rows that are not held.
    pub(super) fresh: SqlStr,
    /// The oldest held ones after an id.
    pub(super) held: SqlStr,
    pub(super) held_destinations: SqlStr,
    /// The id of the first of each kind, or 0.
    pub(super) firsts: SqlStr,
    /// How many there are, how many of those are held, and the age of the oldest.
    pub(super) count: SqlStr,
    pub(super) errors: SqlStr,
    pub(super) claim_one: SqlStr,
    pub(super) clean: SqlStr,
    /// The inbox's rows with no queue are rmq's own, and each holds a number.
    pub(super) read_own: SqlStr,
    pub(super) swap_own: SqlStr,
}

impl Statements {
    pub(super) fn new(dialect: &Dialect) -> Self {
        const ROWS: &str = "select id, exchange, routing_key, routing, properties, body, \
                            case when delay > 0 then created + delay - NOW else delay end from rmq_outbox";
        let sql = |sql: &str| dialect.sql(sql);
        // With `held = 0`, PostgreSQL would expect few rows of a new table, and sort them all.
        Self {
            keep: sql(
                "insert into rmq_outbox (exchange, routing_key, routing, properties, body, \
                       delay, created) values (?, ?, ?, ?, ?, ?, NOW)",
            ),
            fresh: sql(&format!("{ROWS} where held < 1 order by held, id limit ?")),
            held: sql(&format!(
                "{ROWS} where held = 1 and id > ? order by id limit ?"
            )),
            held_destinations: sql(
                "select distinct exchange, routing_key from rmq_outbox where held = 1 limit ?",
            ),
            firsts: sql(
                "select coalesce((select id from rmq_outbox where held < 1 order by held, id limit 1), 0), \
                         coalesce((select id from rmq_outbox where held > 0 order by held, id limit 1), 0)",
            ),
            count: sql(
                "select count(*), count(error), coalesce(NOW - min(created), 0) from rmq_outbox",
            ),
            errors: sql(
                "select id, exchange, routing_key, error from rmq_outbox where held = 1 order by id limit ?",
            ),
            claim_one: claim(dialect, 1),
            clean: sql(dialect.clean),
            read_own: sql("select expires from rmq_inbox where queue = '' and id = ?"),
            swap_own: sql(
                "update rmq_inbox set expires = ? where queue = '' and id = ? and expires = ?",
            ),
        }
    }
}

/// Takes a queue, an id and a retention for each.
pub(super) fn claim(dialect: &Dialect, count: usize) -> SqlStr {
    let ((insert, skipping), values) = (
        dialect.insert_new,
        vec!["(?, ?, NOW + ?)"; count].join(", "),
    );
    dialect.sql(&format!(
        "{insert} into rmq_inbox (queue, id, expires) values {values} {skipping}"
    ))
}

pub(super) fn for_ids(dialect: &Dialect, sql: &str, ids: &[i64]) -> SqlStr {
    let ids = Vec::from_iter(ids.iter().map(i64::to_string));
    dialect.sql(&sql.replace("IDS", &ids.join(",")))
}
