use rmq_core::prelude::*;

#[listener(queue = "q", concurency = 3)]
async fn misspelt(_: String) {}

#[listener("q")]
async fn unnamed(_: String) {}

#[listener(concurrency = 3)]
async fn no_queue(_: String) {}

#[listener(queue = "q", prefetch = 0)]
async fn out_of_range(_: String) {}

#[listener(exchange = "x", exchange_type = "broadcast")]
async fn unknown_word(_: String) {}

#[listener(exchange = "x", key = "a", key = "b")]
async fn twice(_: String) {}

#[scheduled(fixed_rate = 500, cron = "* * * * * *")]
async fn two_triggers() {}

#[scheduled(initial_delay = 500)]
async fn no_trigger() {}

#[scheduled(fixed_rate = "5 seconds")]
async fn bad_duration() {}

#[listener(queue = "q", retry = "1s; 2s")]
async fn bad_waits(_: String) {}

fn main() {}
