//! Delivery is at least once, so a message can come twice. An interceptor drops the repeats.
//!
//! This one remembers ids in memory. A real service records the id in the database transaction
//! that does the work, which also holds across restarts, replicas and concurrent calls.

use std::collections::VecDeque;

use rmq_core::prelude::*;
use tokio::sync::Mutex;
use tracing::info;

const REMEMBERED: usize = 1000;

#[derive(Default)]
struct Idempotent {
    done: Mutex<VecDeque<(String, String)>>,
}

#[async_trait]
impl Interceptor for Idempotent {
    async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult {
        let Some(id) = envelope.message_id() else {
            return next.run().await;
        };
        // The same message may rightly reach several queues.
        let key = (envelope.queue().to_owned(), id.to_owned());
        if self.done.lock().await.contains(&key) {
            info!("skipped {id:?}, which was handled before");
            return Ok(());
        }
        // Only success is recorded: a retry has the same id, and must get through.
        next.run().await?;
        let mut done = self.done.lock().await;
        done.push_front(key);
        done.truncate(REMEMBERED);
        Ok(())
    }
}

#[scheduled(fixed_rate = "1s")]
async fn pay_twice(tick: Tick, rabbit: RabbitTemplate) -> HandlerResult {
    let (id, cents) = (format!("payment-{}", tick.count()), 100 * tick.count());
    for _ in 0..2 {
        rabbit
            .convert_and_send("q.payments", &cents)
            .message_id(&id)
            .await?;
    }
    Ok(())
}

#[listener(queue = "q.payments")]
async fn charge(cents: u64) {
    info!("charged {cents} cents");
}

#[tokio::main]
async fn main() -> Result<(), rmq_core::Error> {
    let app = App::new()
        .set_default("rmq.url", "embedded")
        .interceptor(Idempotent::default());
    app.register(components!()).run().await
}
