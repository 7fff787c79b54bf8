use rmq_core::prelude::*;

struct Order;

#[listener(queue = "q")]
async fn not_deserialize(_order: Order) {}

#[listener(queue = "q")]
async fn not_an_extractor(_: String, _tick: Envelope, _order: Order) {}

#[listener(queue = "q")]
async fn bare_value(_: String) -> u32 {
    1
}

#[scheduled(fixed_rate = 500)]
async fn job_with_reply() -> Reply<u32> {
    Reply(1)
}

#[listener(queue = "q")]
async fn in_axums_order(_count: State<u32>, _name: String) {}

async fn delayed_request(rabbit: RabbitTemplate, delay: std::time::Duration) {
    let _ = rabbit.convert_send_and_receive::<u32>("q", &1).delay(delay);
}

fn main() {}
