//! The outbox and the inbox: one suite, on each database.
//!
//! `RMQ_TEST_POSTGRES` and `RMQ_TEST_MYSQL` name servers, on which each test makes a database of its
//! own. `.ci/database` starts them.

#![allow(
    clippy::duplicate_mod,
    reason = "the suite is compiled for each database"
)]

macro_rules! suite {
    ($(#[$needs:meta])?) => {
        suite! { $(#[$needs])? @
            outbox::a_send_reaches_the_broker_if_and_only_if_its_transaction_commits,
            outbox::a_send_keeps_its_options_format_and_interceptors,
            outbox::a_propagated_header_passes_from_a_web_handler_through_each_row,
            outbox::what_could_never_be_sent_is_refused_at_once,
            outbox::it_works_from_the_start_with_no_broker_and_keeps_order,
            outbox::a_transaction_that_commits_late_is_not_passed_over,
            outbox::an_unroutable_message_is_held_in_order_and_holds_up_no_other_destination,
            outbox::a_full_queue_does_not_flood_the_others_of_its_exchange,
            outbox::one_replica_relays_at_a_time_and_another_takes_over,
            outbox::large_messages_among_small_ones_all_arrive,
            outbox::functions_that_hold_every_connection_do_not_stop_the_relay,
            inbox::a_repeat_is_acked_without_a_call_even_on_two_replicas_at_once,
            inbox::a_failure_of_any_kind_rolls_back_and_a_replay_runs,
            inbox::an_error_that_the_function_ignores_is_not_taken_for_success,
            inbox::a_connection_goes_back_to_the_pool_as_it_came_however_its_tx_ends,
            inbox::a_message_with_no_id_is_parked_unless_dedupe_by_says_otherwise,
            inbox::a_batch_is_called_with_only_its_new_messages,
            inbox::keys_keep_their_order_through_failures,
            inbox::a_reply_and_a_jobs_sends_go_with_the_commit,
            inbox::ids_are_forgotten_after_the_retention,
            setup::a_database_that_is_down_opens_the_breaker_and_parks_nothing,
            setup::mistakes_are_named_at_start,
            setup::the_tables_can_be_made_by_a_migration_and_a_newer_format_is_refused,
        }
    };
    ($(#[$needs:meta])? @) => {
        mod inbox;
        mod outbox;
        mod setup;
        mod support;
    };
    ($(#[$needs:meta])? @ $module:ident::$name:ident, $($rest:tt)*) => {
        #[tokio::test(flavor = "multi_thread")]
        $(#[$needs])?
        async fn $name() {
            $module::$name().await;
        }

        suite! { $(#[$needs])? @ $($rest)* }
    };
}

#[path = "."]
mod sqlite {
    type Db = sqlx::Sqlite;
    const SERVER: Option<&str> = None;
    const SCHEMA: &str = include_str!("../../rmq-core/src/database/sql/sqlite.sql");
    suite!();
}

#[path = "."]
mod postgres {
    type Db = sqlx::Postgres;
    const SERVER: Option<&str> = Some("RMQ_TEST_POSTGRES");
    const SCHEMA: &str = include_str!("../../rmq-core/src/database/sql/postgres.sql");
    suite!(#[ignore = "needs PostgreSQL"]);
}

#[path = "."]
mod mysql {
    type Db = sqlx::MySql;
    const SERVER: Option<&str> = Some("RMQ_TEST_MYSQL");
    const SCHEMA: &str = include_str!("../../rmq-core/src/database/sql/mysql.sql");
    suite!(#[ignore = "needs MySQL"]);
}
