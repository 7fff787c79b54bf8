//! Request and reply: a caller waits for a listener's answer, or learns at once that it failed.

use rmq_core::prelude::*;
use serde::{Deserialize, Serialize};
use tracing::info;

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct PriceQuery {
    item: String,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Price {
    cents: u32,
}

#[listener(queue = "q.prices", concurrency = 8)]
async fn price(query: PriceQuery) -> HandlerResult<Reply<Price>> {
    match query.item.as_str() {
        "tea" => Ok(Reply(Price { cents: 350 })),
        "coffee" => Ok(Reply(Price { cents: 420 })),
        other => Err(HandlerError::fatal(format!("{other} is not on the menu"))),
    }
}

#[scheduled(fixed_rate = "1s")]
async fn ask(tick: Tick, rabbit: RabbitTemplate) -> HandlerResult {
    let item = ["soup", "tea", "coffee"][tick.count() as usize % 3];
    match rabbit
        .convert_send_and_receive("q.prices", &PriceQuery { item: item.into() })
        .await
    {
        Ok(Price { cents }) => info!("{item} costs {cents} cents"),
        Err(RequestError::Remote(why)) => info!("no price: {why}"),
        Err(other) => return Err(other.into()),
    }
    Ok(())
}

pub fn app() -> App {
    App::new()
        .set_default("rmq.url", "embedded")
        .register(components!())
        .register(sends!(PriceQuery, to = "q.prices", reply = Price))
}

#[tokio::main]
async fn main() -> Result<(), rmq_core::Error> {
    app().run().await
}
