use rmq_core::prelude::*;

#[listener(queue = "q")]
fn not_async(_: String) {}

#[listener(queue = "q")]
async fn no_payload() {}

#[listener(queue = "q")]
async fn borrowed(_: &str) {}

#[listener(queue = "q", batch = 10)]
async fn not_a_batch(_: String) {}

struct Shop;

impl Shop {
    #[listener(queue = "q")]
    async fn no_component(&self, _: String) {}
}

#[component]
impl Shop {
    #[listener(queue = "q")]
    async fn exclusive(&mut self, _: String) {}
}

fn main() {}
