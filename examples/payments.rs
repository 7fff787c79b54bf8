//! A payment provider allows 20 calls a second, sometimes asks for a pause, and is down from the
//! third second to the sixth. No payment is parked: the breaker sits the outage out.

use std::time::{Duration, Instant};

use rmq_core::prelude::*;
use tracing::info;

struct Provider {
    started: Instant,
}

enum Refusal {
    Busy { wait: Duration },
    Down,
}

impl Provider {
    async fn charge(&self, payment: u64, attempt: u32) -> Result<(), Refusal> {
        match self.started.elapsed().as_secs() {
            3..6 => Err(Refusal::Down),
            _ if payment.is_multiple_of(25) && attempt == 1 => Err(Refusal::Busy {
                wait: Duration::from_millis(1500),
            }),
            _ => Ok(()),
        }
    }
}

#[listener(queue = "q.payments", concurrency = 16, rate = "20/s")]
async fn charge(payment: u64, envelope: Envelope, provider: State<Provider>) -> HandlerResult {
    match provider.charge(payment, envelope.attempt()).await {
        Err(Refusal::Busy { wait }) => return Err(HandlerError::retry_after(wait, "429")),
        Err(Refusal::Down) => return Err("the provider does not answer".into()),
        Ok(()) => info!(
            "charged payment {payment} at attempt {}",
            envelope.attempt()
        ),
    }
    Ok(())
}

#[scheduled(fixed_delay = "1m")]
async fn place(tick: Tick, rabbit: RabbitTemplate) -> HandlerResult {
    let payments = (1..=100).map(|n| (tick.count() - 1) * 100 + n);
    Ok(rabbit.convert_and_send_all("q.payments", payments).await?)
}

pub fn app() -> App {
    let started = Instant::now();
    let app = App::new().set_default("rmq.url", "embedded");
    app.state(Provider { started }).register(components!())
}

#[tokio::main]
async fn main() -> Result<(), rmq_core::Error> {
    app().run().await
}
