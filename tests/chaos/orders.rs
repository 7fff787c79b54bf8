//! From COMMIT to COMMIT: every order that was placed is paid once and shipped once, and no other.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rmq_tests::{Node, Process, Proxy};
use sqlx::{Executor, PgPool};

use crate::faults::kill;
use crate::setting;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/database");
const LONGEST_STALL: Duration = Duration::from_secs(240);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillReplica,
    KillBroker,
    KillDatabase,
    CutBroker,
    CutDatabase,
}

/// It is stopped, and its data deleted, when this is dropped.
struct Postgres(u16);

impl Postgres {
    fn script(&self, action: &str) -> String {
        let mut command = std::process::Command::new("bash");
        command.args([SCRIPT, action, "postgres", &self.0.to_string()]);
        let output = tokio::task::block_in_place(|| command.output()).unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.script("stop");
    }
}

/// For `paid` and then `shipped`: the orders that are missing, doubled, and were never placed.
type Balance = [[i64; 3]; 2];

async fn balance(pool: &PgPool) -> Balance {
    let of = async |table: &str| {
        let sql = format!(
            "select count(*) filter (where n is null), count(*) filter (where n > 1), \
             count(*) filter (where placed.id is null) \
             from placed full join (select id, count(*) n from {table} group by id) got using (id)"
        );
        let row = sqlx::query_as::<_, (i64, i64, i64)>(sqlx::AssertSqlSafe(sql));
        row.fetch_one(pool).await.unwrap().into()
    };
    [of("paid").await, of("shipped").await]
}

async fn count(pool: &PgPool, table: &str) -> u64 {
    let count = sqlx::query_scalar(sqlx::AssertSqlSafe(format!("select count(*) from {table}")));
    count.fetch_one(pool).await.map_or(0, i64::unsigned_abs)
}

async fn until_it_has(pool: &PgPool, table: &str, rows: u64) -> bool {
    let start = Instant::now();
    while count(pool, table).await < rows && start.elapsed() < LONGEST_STALL {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    start.elapsed() < LONGEST_STALL
}

async fn run(port: u16, orders: u64, faults: u64, dedupe_by: &str) -> Balance {
    use Fault::*;
    let seed = setting("CHAOS_SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed);
    let kinds = [
        KillReplica,
        KillBroker,
        KillDatabase,
        CutBroker,
        CutDatabase,
    ];
    let mut plan = Vec::from_iter(kinds.into_iter().cycle().take(faults as usize));
    random.shuffle(&mut plan);

    let (node, postgres) = (Node::new(port, "").await, Postgres(port + 3));
    postgres.script("stop");
    let url = postgres.script("start");
    let pool = PgPool::connect(&url).await.unwrap();
    let tables = "create table placed (id bigserial); create table paid (id bigint); create table shipped (id bigint)";
    pool.execute(tables).await.unwrap();
    let (to_broker, to_database) = (
        Proxy::to(&node.url()).await,
        Proxy::to_port(postgres.0).await,
    );
    let url = url.replace(&postgres.0.to_string(), &to_database.port().to_string());
    let replica = |placers: &str| {
        let settings = [
            ("RMQ_URL", to_broker.url()),
            ("DATABASE_URL", &url),
            ("RUN_PLACERS", placers),
            ("RUN_DEDUPE", dedupe_by),
        ];
        Some(Process::spawn(env!("CARGO_BIN_EXE_orders"), &[], &settings))
    };
    let (mut replicas, mut suffered) = ([replica("2"), replica("2")], BTreeMap::<_, u32>::new());

    for (step, fault) in (1..).zip(plan.into_iter().map(Some).chain([None])) {
        // Each fault meets a system in which orders are being shipped.
        let (due, shipped) = (orders * step / (faults + 1), count(&pool, "shipped").await);
        let logs = || {
            Vec::from_iter(
                replicas
                    .iter()
                    .flatten()
                    .flat_map(|replica| replica.lines.now()),
            )
        };
        assert!(
            until_it_has(&pool, "placed", due).await
                && until_it_has(&pool, "shipped", shipped + 20).await,
            "stalled: {}",
            logs().join("\n")
        );
        let Some(fault) = fault else { break };
        *suffered.entry(fault).or_default() += 1;
        match fault {
            KillReplica => {
                let victim = &mut replicas[random.usize(..2)];
                kill(victim.take()).await;
                *victim = replica("2");
            }
            KillBroker => {
                node.kill().await;
                node.start().await;
            }
            KillDatabase => {
                postgres.script("kill");
                postgres.script("start");
            }
            CutBroker => to_broker.cut(),
            CutDatabase => to_database.cut(),
        }
    }
    for each in &mut replicas {
        kill(each.take()).await;
    }
    let _last = replica("0");
    // A double would come late, so all queues must be empty too.
    let start = Instant::now();
    let is_done = async || {
        let depths = node
            .ctl(&["list_queues", "--silent", "name", "messages"])
            .await;
        count(&pool, "rmq_outbox").await == 0
            && (depths.lines()).all(|queue| queue.ends_with("\t0") || queue.contains(".quarantine"))
            && balance(&pool)
                .await
                .iter()
                .all(|[missing, ..]| *missing == 0)
    };
    while !is_done().await && start.elapsed() < LONGEST_STALL {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let (placed, balance) = (count(&pool, "placed").await, balance(&pool).await);
    println!("seed {seed}, {suffered:?}: {placed} orders; missing, doubled, unplaced: {balance:?}");
    balance
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ and PostgreSQL"]
async fn each_committed_order_takes_effect_once() {
    let (orders, faults) = (setting("CHAOS_ORDERS", 2000), setting("CHAOS_FAULTS", 5));
    assert_eq!(
        run(25700, orders, faults, "message_id").await,
        Balance::default()
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ and PostgreSQL"]
async fn a_planted_double_is_reported() {
    let [paid, shipped] = run(25710, 200, 0, "none").await;
    assert!(paid[1] > 0 && shipped[1] > 0, "{paid:?} {shipped:?}");
}
