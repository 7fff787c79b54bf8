//! The contenders that use rmq, with its default settings.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use rmq_core::prelude::*;
use tokio::sync::mpsc;

use crate::cases::{Handler, Run};
use crate::measure::{Arrivals, Measurement, Order, QUEUE, Stopwatch, one_at_a_time, paced};

fn app(run: &Run) -> App {
    App::new().set("rmq.url", &run.url)
}

#[listener(id = "l", queue = QUEUE)]
async fn note(order: Order, arrivals: State<Arrivals>) {
    arrivals.note(order.id);
}

#[listener(id = "l", queue = QUEUE)]
async fn sleep(order: Order, arrivals: State<Arrivals>, time: State<Duration>) {
    tokio::time::sleep(*time).await;
    arrivals.note(order.id);
}

#[listener(id = "l", queue = QUEUE)]
async fn stick_one_key(
    order: Order,
    good: State<Arrivals>,
    stuck: State<Retried>,
) -> HandlerResult {
    tokio::time::sleep(Duration::from_millis(10)).await;
    match order.id % 1000 {
        999 if !good.is_complete() => return Err("not yet".into()),
        999 => stuck.0.note(order.id / 1000),
        _ => good.note(order.id - order.id / 1000),
    };
    Ok(())
}

struct Retried(Arrivals);

#[listener(id = "l", queue = QUEUE)]
async fn fail_a_tenth(
    order: Order,
    envelope: Envelope,
    good: State<Arrivals>,
    retried: State<Retried>,
) -> HandlerResult {
    match (order.id % 10, envelope.attempt()) {
        (9, 1) => return Err("not yet".into()),
        (9, _) => retried.0.note(order.id / 10),
        _ => good.note(order.id - order.id / 10),
    };
    Ok(())
}

pub async fn listen(run: &Run, concurrency: u16, handler: Handler) -> Result<Measurement> {
    let failures = match handler {
        Handler::FailATenth => run.count / 10,
        Handler::StickOneKey => run.count / 1000,
        Handler::Note | Handler::Sleep(_) => 0,
    };
    let (good, retried) = (
        Arc::new(
            Arrivals::expect(run.count - failures).counting_second_two(run.round_trip.is_some()),
        ),
        Arc::new(Retried(Arrivals::expect(failures))),
    );
    let app = app(run)
        .set("rmq.listener.concurrency", concurrency)
        .state(good.clone())
        .state(retried.clone());
    let option = |app: App, (name, value): &(String, String)| {
        app.set(format!("rmq.listeners.l.{name}"), value)
    };
    let app = run.options.iter().fold(app, option);
    let app = match handler {
        Handler::Note => app.register(note),
        Handler::Sleep(millis) => app.state(Duration::from_millis(millis)).register(sleep),
        Handler::StickOneKey => app.register(stick_one_key),
        Handler::FailATenth => app.register(fail_a_tenth),
    };
    let app = app.start().await?;
    let measurement = good.all().await?;
    if failures > 0 {
        retried.0.all().await?;
    }
    app.shutdown().await?;
    Ok(measurement)
}

pub async fn send(run: &Run, at_once: usize) -> Result<Measurement> {
    let rabbit = RabbitTemplate::connect(&run.url).await?;
    let send = |id| rabbit.convert_and_send(QUEUE, &Order::new(id, run.size));
    if at_once == 1 {
        return one_at_a_time(run.count, |id| async move { Ok(send(id).await?) }).await;
    }
    let stopwatch = Stopwatch::start();
    stream::iter(0..run.count)
        .map(send)
        .buffer_unordered(at_once)
        .try_collect::<()>()
        .await?;
    stopwatch.stop(run.count)
}

pub async fn send_all(run: &Run) -> Result<Measurement> {
    let (rabbit, size) = (RabbitTemplate::connect(&run.url).await?, run.size);
    let stopwatch = Stopwatch::start();
    rabbit
        .convert_and_send_all(QUEUE, (0..run.count).map(move |id| Order::new(id, size)))
        .await?;
    stopwatch.stop(run.count)
}

#[listener(queue = QUEUE)]
async fn echo(order: Order) -> Reply<Order> {
    Reply(order)
}

pub async fn request(run: &Run) -> Result<Measurement> {
    let server = app(run).register(echo).start().await?;
    let rabbit = &RabbitTemplate::connect(&run.url).await?;
    let ask = |id| async move {
        let reply: Order = rabbit
            .convert_send_and_receive(QUEUE, &Order::new(id, run.size))
            .await?;
        ensure!(reply.id == id, "the wrong reply");
        Ok(())
    };
    let measurement = one_at_a_time(run.count, ask).await;
    server.shutdown().await?;
    measurement
}

#[listener(queue = QUEUE)]
async fn report_age(order: Order, ages: State<mpsc::UnboundedSender<Duration>>) -> HandlerResult {
    Ok(ages.send(order.age())?)
}

pub async fn send_to_handler(run: &Run) -> Result<Measurement> {
    let ((sender, ages), size) = (mpsc::unbounded_channel::<Duration>(), run.size);
    let app = app(run).state(sender).register(report_age).start().await?;
    let send = |id| {
        let rabbit = app.rabbit();
        async move {
            Ok(rabbit
                .convert_and_send(QUEUE, &Order::new(id, size))
                .await?)
        }
    };
    let measurement = paced(run.count, ages, send).await;
    app.shutdown().await?;
    measurement
}

pub async fn idle(run: &Run, listeners: usize) -> Result<Measurement> {
    let queues: Vec<String> = (0..listeners).map(|n| format!("{QUEUE}.idle{n}")).collect();
    let listener = |queue: &String| Listener::new(|_: Order| async {}).queue(queue);
    let app = queues
        .iter()
        .map(listener)
        .fold(app(run), App::register)
        .start()
        .await?;
    let measurement = Measurement::of_process();
    app.shutdown().await?;
    let channel = crate::by_hand::open(&run.url, false).await?;
    for queue in queues {
        crate::by_hand::delete(&channel, &queue).await?;
    }
    measurement
}
