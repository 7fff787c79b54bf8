//! Times a whole test with the kit, for the benchmark: start, four attempts over 71 s, stop.

use std::time::{Duration, Instant};

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;

#[listener(
    queue = "q.orders",
    exchange = "x.shop",
    key = "order.*",
    concurrency = 3
)]
async fn ship(_id: u64) -> HandlerResult {
    Err("out of stock".into())
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut micros = Vec::new();
    for _ in 0..100 {
        let start = Instant::now();
        let app = TestApp::start(App::new().register(ship)).await;
        app.rabbit().convert_and_send("q.orders", &7).await.unwrap();
        app.advance(Duration::from_secs(71)).await;
        assert_eq!(app.dead_letters("q.orders").await[0].attempts(), 4);
        app.shutdown().await;
        micros.push(start.elapsed().as_micros() as u64);
    }
    micros.sort();
    println!(
        "{}",
        serde_json::json!({ "p50_micros": micros[50], "p99_micros": micros[98] })
    );
}
