//! A service's contract: its AsyncAPI document, what it states that it sends, and its definitions.

mod document;
mod parser;
mod sends;

use rmq_core::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something to ship.
#[message(type_id = "com.example.Order")]
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Order {
    id: u64,
    #[serde(skip_serializing)]
    #[allow(dead_code)]
    card: String,
    parts: Vec<Order>,
    size: Option<(u8, u8)>,
}

#[derive(Serialize, JsonSchema)]
enum Receipt {
    Shipped { order: Order },
}

#[derive(Deserialize)]
struct Unschemed;

#[derive(prost::Message)]
struct Parcel {}

struct Warehouse;

/// Ships an order,
/// or tries to.
///
/// It takes a day.
#[listener(queue = "q.orders", exchange = "x.shop", key = ["order.*", "refund.#"], retry = "5s, 1m x 2")]
async fn ship(order: Order, _: State<Warehouse>) -> HandlerResult<Reply<Receipt>> {
    Ok(Reply(Receipt::Shipped { order }))
}

#[listener(queue = "q.orders", type_id = ["cancel", "void"], send_to = "x.shop/cancelled")]
async fn cancel(_: Unschemed) -> Reply<u32> {
    Reply(1)
}

#[component]
impl Warehouse {
    /// Counts.
    #[listener(
        queue = "q.{주문}?",
        batch = 5,
        ordered_by = "/id",
        on_exhausted = "hold"
    )]
    async fn count(&self, _: Vec<Order>) {}
}

#[listener(exchange = "x.files", headers(any, format = "pdf"))]
async fn evict(_: Message) {}

#[listener(
    queue = "q.parcels",
    exchange = "x.spread",
    exchange_type = "x-consistent-hash",
    key = "1"
)]
async fn weigh(_: Protobuf<Parcel>) {}

/// It has one of everything, and none of its state.
fn shop() -> App {
    let app = App::new().set("rmq.url", "amqps://clerk:hunter2@127.0.0.1:1/shop");
    (app.set("rmq.name", "shop")
        .set("spring.application.version", "1.4"))
    .set("rmq.brokers.eu.virtual-host", "eu")
    .set("audit", "x.audit")
    .register(ship)
    .register(cancel)
    .register(Warehouse::count)
    .register(evict)
    .register(Exchange::fanout("x.unbound"))
    .register(Binding::exchange("x.archive").to("x.shop").key("*.*.a?b"))
    .register(sends!(Order, to = ("${audit}", "order.*.*")).description("Each change."))
    .register(sends!(serde_json::Value, to = "q.prices", reply = [u32; 2]))
    .broker("eu", App::new().register(weigh).register(ship))
}
