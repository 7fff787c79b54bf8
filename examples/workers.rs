//! A job that takes 1.5 s arrives every 500 ms: one worker falls behind, and three keep up.
//!
//! Then two replicas, one slow, share a queue. With `prefetch = 250`, each gets half the jobs
//! whatever its pace. By default a slow replica takes a job only when it is free: fair dispatch.

use std::time::{Duration, SystemTime};

use rmq_core::prelude::*;
use serde::{Deserialize, Serialize};
use tracing::info;

#[derive(Serialize, Deserialize)]
struct Task {
    id: u64,
    sent: SystemTime,
}

async fn work(who: &str, task: Task, millis: u64) {
    let waited = task.sent.elapsed().unwrap_or_default().as_secs_f32();
    info!(
        "{who:<26} starts task {:>2}, which waited {waited:4.1} s",
        task.id
    );
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

#[scheduled(fixed_rate = 500, initial_delay = 500)]
async fn produce(tick: Tick, rabbit: RabbitTemplate) -> HandlerResult {
    let task = Task {
        id: tick.count(),
        sent: SystemTime::now(),
    };
    Ok(rabbit.convert_and_send(("x.tasks", ""), &task).await?)
}

#[listener(queue = "q.tasks.alone", exchange = "x.tasks")]
async fn alone(task: Task) {
    work("one worker", task, 1500).await;
}

#[listener(queue = "q.tasks.team", exchange = "x.tasks", concurrency = 3)]
async fn team(task: Task) {
    work("three workers", task, 1500).await;
}

/// It has a listener on a queue that is shared round-robin, and one on a fair queue.
fn replica(name: &'static str, millis: u64) -> App {
    let mut app = App::new().register(Exchange::fanout("x.tasks"));
    for (dispatch, prefetch) in [("round-robin", "250"), ("fair", "auto")] {
        let handle = move |task| async move {
            work(&format!("{dispatch}, {name} replica"), task, millis).await
        };
        let listener = Listener::new(handle)
            .id(dispatch)
            .queue(format!("q.tasks.{dispatch}"));
        app = app.register(listener.exchange("x.tasks").option("prefetch", prefetch));
    }
    app
}

pub fn app() -> App {
    replica("quick", 100).register(components!())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Two replicas need one broker between them, so this example starts its own.
    let broker = rmq_broker::Broker::start().await?;
    let run = |app: App| app.set_default("rmq.url", broker.url()).run();
    tokio::try_join!(run(replica("slow", 3000)), run(app()))?;
    Ok(())
}
