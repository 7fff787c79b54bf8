//! The contenders that use rmq, with its default settings.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use rmq_core::prelude::*;
use rmq_core::{BoxError, OneWay, Sending};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::measure::{Arrivals, Measurement, Order, QUEUE, Stopwatch, one_at_a_time, paced};
use crate::run::{Feature, Handler, Run};
use crate::tls;

fn app(run: &Run) -> App {
    let app = App::new().set("rmq.url", &run.url);
    match run.feature {
        Feature::Tls => app
            .set("rmq.url", tls::URL)
            .set("rmq.tls.ca", tls::file("ca")),
        Feature::Interceptor => app.interceptor(PassOn).send_interceptor(PassOn),
        Feature::Propagated => app.propagate(["tenant"]),
        Feature::MessagePack => app.converter(MessagePack),
        Feature::MetricsAndTraces => app.set("rmq.http", 0),
        _ => app,
    }
}

struct MessagePack;

impl Converter for MessagePack {
    fn content_type(&self) -> &str {
        "application/msgpack"
    }

    fn encode<T: Serialize>(&self, value: &T) -> Result<Vec<u8>, BoxError> {
        Ok(rmp_serde::to_vec_named(value)?)
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, BoxError> {
        Ok(rmp_serde::from_slice(body)?)
    }
}

struct PassOn;

#[async_trait]
impl Interceptor for PassOn {
    async fn intercept(&self, _: &Envelope, next: Next<'_>) -> HandlerResult {
        next.run().await
    }
}

#[async_trait]
impl SendInterceptor for PassOn {
    async fn intercept(&self, outgoing: Outgoing, next: SendNext<'_>) -> Result<(), SendError> {
        next.run(outgoing).await
    }
}

async fn template(run: &Run) -> Result<(RunningApp, RabbitTemplate)> {
    let app = app(run).start().await?;
    let rabbit = match run.feature {
        Feature::Packed => app.rabbit().packed(),
        Feature::Propagated => app.rabbit().with_header("tenant", "acme"),
        Feature::Gzip => app.rabbit().gzip(),
        _ => app.rabbit(),
    };
    Ok((app, rabbit))
}

fn with_options<'a, T: OneWay>(run: &Run, send: Sending<'a, T>) -> Sending<'a, T> {
    const NAMES: [&str; 10] = [
        "a", "bb", "ccc", "tenant", "region", "locale", "user", "source", "version", "flow",
    ];
    match run.feature {
        Feature::TenHeaders => {
            (NAMES.into_iter()).fold(send, |send, name| send.header(name, "some value"))
        }
        Feature::Delay => send.delay(Duration::from_millis(1024)),
        _ => send,
    }
}

#[listener(id = "l", queue = QUEUE, batch = 100)]
async fn note_all(orders: Vec<Order>, arrivals: State<Arrivals>) {
    for order in orders {
        arrivals.note(order.id);
    }
}

#[listener(id = "l", queue = QUEUE, ack = "manual")]
async fn note_and_ack(order: Order, ack: Ack, arrivals: State<Arrivals>) {
    arrivals.note(order.id);
    ack.ack();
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
        _ => 0,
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
        Handler::Batch => app.register(note_all),
        Handler::ManualAck => app.register(note_and_ack),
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

pub async fn first_message(run: &Run) -> Result<Measurement> {
    let arrivals = Arc::new(Arrivals::expect(1));
    let (app, handled) = tokio::join!(
        app(run).state(arrivals.clone()).register(note).start(),
        async {
            arrivals
                .all()
                .await
                .map(|_| SystemTime::UNIX_EPOCH.elapsed())
        }
    );
    let spawned = Duration::from_micros(std::env::var("BENCH_SPAWNED")?.parse()?);
    let measurement = Measurement {
        first_millis: (handled?? - spawned).as_secs_f64() * 1e3,
        ..Measurement::of_process()?
    };
    app?.shutdown().await?;
    Ok(measurement)
}

pub async fn send(run: &Run, at_once: usize) -> Result<Measurement> {
    let (app, rabbit) = template(run).await?;
    let send = |id| {
        with_options(
            run,
            rabbit.convert_and_send(QUEUE, &Order::new(id, run.size)),
        )
    };
    if at_once == 1 {
        return one_at_a_time(run.count, |id| async move { Ok(send(id).await?) }).await;
    }
    let stopwatch = Stopwatch::start();
    stream::iter(0..run.count)
        .map(send)
        .buffer_unordered(at_once)
        .try_collect::<()>()
        .await?;
    let measurement = stopwatch.stop(run.count);
    app.shutdown().await?;
    measurement
}

pub async fn send_all(run: &Run) -> Result<Measurement> {
    let ((_app, rabbit), size) = (template(run).await?, run.size);
    let stopwatch = Stopwatch::start();
    let orders = (0..run.count).map(move |id| Order::new(id, size));
    with_options(run, rabbit.convert_and_send_all(QUEUE, orders)).await?;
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
