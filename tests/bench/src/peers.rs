//! The other Rust clients.

use std::sync::OnceLock;

use amqprs::channel::{BasicAckArguments, BasicConsumeArguments, BasicQosArguments};
use amqprs::connection::Connection;
use anyhow::{Context as _, Result};
use ruststream_lapin::prelude::*;

use crate::measure::{Arrivals, Measurement, Order, PREFETCH, QUEUE};
use crate::run::Run;

pub async fn amqprs(run: &Run, ack_every: u64) -> Result<Measurement> {
    let connection = Connection::open(&run.url.trim_end_matches("/%2f").try_into()?).await?;
    let (channel, arrivals) = (
        connection.open_channel(None).await?,
        Arrivals::expect(run.count),
    );
    channel
        .basic_qos(BasicQosArguments::new(0, run.prefetch(), false))
        .await?;
    let (_, mut deliveries) = channel
        .basic_consume_rx(BasicConsumeArguments::new(QUEUE, ""))
        .await?;
    loop {
        let message = deliveries.recv().await.context("the consumer ended")?;
        let (deliver, body) = message
            .deliver
            .zip(message.content)
            .context("half a message")?;
        let last = arrivals.note(serde_json::from_slice::<Order>(&body)?.id);
        if last || deliver.delivery_tag() % ack_every == 0 {
            channel
                .basic_ack(BasicAckArguments::new(deliver.delivery_tag(), true))
                .await?;
        }
        if last {
            channel.close().await?;
            return arrivals.all().await;
        }
    }
}

static ARRIVALS: OnceLock<Arrivals> = OnceLock::new();

#[subscriber(RabbitQueue::new("bench"))]
async fn one_worker(order: &Order) -> HandlerOutcome {
    ARRIVALS.wait().note(order.id);
    HandlerOutcome::ack()
}

#[subscriber(RabbitQueue::new("bench"), workers(16))]
async fn sixteen_workers(order: &Order) -> HandlerOutcome {
    ARRIVALS.wait().note(order.id);
    HandlerOutcome::ack()
}

pub async fn ruststream(run: &Run, workers: u16) -> Result<Measurement> {
    let arrivals = ARRIVALS.get_or_init(|| Arrivals::expect(run.count));
    let broker = LapinBroker::new(&run.url).prefetch(PREFETCH.try_into()?);
    let app = RustStream::new(AppInfo::new("bench", "0")).with_broker(broker, |routes| {
        if workers == 1 {
            routes.include(one_worker);
        } else {
            routes.include(sixteen_workers);
        }
    });
    let app = app.start().await?;
    let measurement = arrivals.all().await;
    app.shutdown().await?;
    measurement
}
