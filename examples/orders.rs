//! A scheduled producer, three workers, retries and a dead queue.
//!
//! Most orders ship at once. Order 3 ships on its second attempt, and order 5 is parked.
//! Open the console at the address in the log, find order 5 under "Dead letters", and replay it.

use std::sync::atomic::{AtomicU32, Ordering};

use rmq_core::prelude::*;
use serde::{Deserialize, Serialize};
use tracing::info;

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Order {
    id: u64,
}

#[derive(Default)]
struct Warehouse {
    asked_for_five: AtomicU32,
}

impl Warehouse {
    fn pick(&self, order: &Order, attempt: u32) -> Result<(), &'static str> {
        match order.id {
            3 if attempt == 1 => Err("the scanner timed out"),
            // Stock arrives just after the last attempt, so a replay of the parked order succeeds.
            5 if self.asked_for_five.fetch_add(1, Ordering::Relaxed) < 3 => Err("out of stock"),
            _ => Ok(()),
        }
    }
}

#[scheduled(fixed_rate = 500)]
async fn place_order(tick: Tick, rabbit: RabbitTemplate) -> HandlerResult {
    rabbit
        .convert_and_send(("x.shop", "order.created"), &Order { id: tick.count() })
        .await?;
    Ok(())
}

/// Picks an order from the warehouse.
// The default waits are 1 s, 10 s and 1 min; these are shorter so that you need not watch for long.
#[listener(
    queue = "q.orders",
    exchange = "x.shop",
    key = "order.*",
    concurrency = 3,
    retry = "1s, 2s"
)]
async fn ship(order: Order, warehouse: State<Warehouse>, envelope: Envelope) -> HandlerResult {
    warehouse.pick(&order, envelope.attempt())?;
    info!(
        "shipped order {} on attempt {}",
        order.id,
        envelope.attempt()
    );
    Ok(())
}

pub fn app() -> App {
    App::new()
        .set_default("rmq.url", "embedded") // RMQ_URL=amqp://... runs it on RabbitMQ
        .set_default("rmq.http", 0) // any free port on loopback; RMQ_HTTP=8080 chooses one
        .state(Warehouse::default())
        .register(components!())
        .register(sends!(Order, to = ("x.shop", "order.created")))
}

#[tokio::main]
async fn main() -> Result<(), rmq_core::Error> {
    app().run().await
}
