//! The baselines: lapin, used as directly as it can be.

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicPublishOptions};
use lapin::{BasicProperties, Channel, Connection, Consumer};
use tokio::sync::{Mutex, mpsc};

use crate::measure::{
    Arrivals, Measurement, Order, PREFETCH, QUEUE, Stopwatch, one_at_a_time, paced,
};
use crate::run::Run;

const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// A channel on a connection of its own.
pub async fn open(url: &str, confirms: bool) -> Result<Channel> {
    let channel = Connection::connect(url, Default::default())
        .await?
        .create_channel()
        .await?;
    if confirms {
        channel.confirm_select(Default::default()).await?;
    }
    Ok(channel)
}

/// Deletes a queue, and those that a listener with default settings derives from it.
pub async fn delete(channel: &Channel, queue: &str) -> Result<()> {
    for suffix in [
        ".wait.1s",
        ".wait.10s",
        ".wait.1m",
        ".dead",
        ".quarantine",
        "",
    ] {
        channel
            .queue_delete(format!("{queue}{suffix}").into(), Default::default())
            .await?;
    }
    Ok(())
}

async fn subscribe(channel: &Channel, queue: &str, prefetch: u16) -> Result<Consumer> {
    let options = BasicConsumeOptions {
        no_ack: queue == DIRECT_REPLY_TO,
        ..Default::default()
    };
    channel.basic_qos(prefetch, Default::default()).await?;
    Ok(channel
        .basic_consume(queue.into(), "".into(), options, Default::default())
        .await?)
}

fn persistent() -> BasicProperties {
    BasicProperties::default()
        .with_delivery_mode(2)
        .with_content_type("application/json".into())
}

/// Publishes, and waits for the confirm if the channel has them. A message with an id is mandatory.
async fn send(
    channel: &Channel,
    queue: &str,
    order: &Order,
    properties: BasicProperties,
) -> Result<()> {
    let body = serde_json::to_vec(order)?;
    let confirm = channel.basic_publish(
        "".into(),
        queue.into(),
        BasicPublishOptions {
            mandatory: properties.message_id().is_some(),
            immediate: false,
        },
        &body,
        properties,
    );
    ensure!(!confirm.await?.await?.is_nack(), "a publish was refused");
    Ok(())
}

pub async fn consume(run: &Run, ack_every: u64) -> Result<Measurement> {
    let (channel, arrivals) = (open(&run.url, false).await?, Arrivals::expect(run.count));
    let ack_every = ack_every.min(u64::from(run.prefetch()) / 4);
    let mut consumer = subscribe(&channel, QUEUE, run.prefetch()).await?;
    loop {
        let delivery = consumer.next().await.context("the consumer ended")??;
        let last = arrivals.note(serde_json::from_slice::<Order>(&delivery.data)?.id);
        if last || delivery.delivery_tag % ack_every == 0 {
            channel
                .basic_ack(
                    delivery.delivery_tag,
                    BasicAckOptions {
                        multiple: ack_every > 1,
                    },
                )
                .await?;
        }
        if last {
            channel.close(200, "OK".into()).await?;
            return arrivals.all().await;
        }
    }
}

/// With `like_rmq`, the broker is given what rmq gives it: a mandatory message with an id and a time.
pub async fn publish(run: &Run, at_once: usize, like_rmq: bool) -> Result<Measurement> {
    let channel = &open(&run.url, true).await?;
    let publish = |id| async move {
        let mut properties = persistent();
        if like_rmq {
            properties = properties
                .with_message_id(format!("{id:036}").into())
                .with_timestamp(1_800_000_000);
        }
        send(
            channel,
            QUEUE,
            &Order::new(id, if id < run.small_first { 250 } else { run.size }),
            properties,
        )
        .await
    };
    if at_once == 1 {
        return one_at_a_time(run.count, publish).await;
    }
    let stopwatch = Stopwatch::start();
    stream::iter(0..run.count)
        .map(publish)
        .buffer_unordered(at_once)
        .try_collect::<()>()
        .await?;
    stopwatch.stop(run.count)
}

/// With `confirms`, the broker confirms the request and the reply, as it does for rmq. Neither
/// side waits for that before it goes on, but the server does before it acks.
pub async fn request(run: &Run, confirms: bool) -> Result<Measurement> {
    let (server, count) = (open(&run.url, confirms).await?, run.count);
    let mut requests = subscribe(&server, QUEUE, PREFETCH).await?.take(count);
    let serve = tokio::spawn(async move {
        while let Some(request) = requests.try_next().await? {
            let (asked, order) = (&request.properties, serde_json::from_slice(&request.data)?);
            let (to, id) = asked
                .reply_to()
                .as_ref()
                .zip(asked.correlation_id().clone())
                .context("no address")?;
            send(
                &server,
                to.as_str(),
                &order,
                persistent().with_correlation_id(id),
            )
            .await?;
            request.ack(Default::default()).await?;
        }
        anyhow::Ok(server.close(200, "OK".into()).await?)
    });
    let client = &open(&run.url, confirms).await?;
    let replies = &Mutex::new(subscribe(client, DIRECT_REPLY_TO, PREFETCH).await?);
    let ask = |id: usize| async move {
        let properties = persistent()
            .with_reply_to(DIRECT_REPLY_TO.into())
            .with_correlation_id(id.to_string().into());
        let body = serde_json::to_vec(&Order::new(id, run.size))?;
        client
            .basic_publish(
                "".into(),
                QUEUE.into(),
                Default::default(),
                &body,
                properties,
            )
            .await?;
        let reply = replies
            .lock()
            .await
            .next()
            .await
            .context("the consumer ended")??;
        ensure!(
            serde_json::from_slice::<Order>(&reply.data)?.id == id,
            "the wrong reply"
        );
        Ok(())
    };
    let measurement = one_at_a_time(count, ask).await;
    serve.await??;
    measurement
}

pub async fn send_to_handler(run: &Run) -> Result<Measurement> {
    let (consuming, (sender, ages), size) = (
        open(&run.url, false).await?,
        mpsc::unbounded_channel(),
        run.size,
    );
    let mut deliveries = subscribe(&consuming, QUEUE, PREFETCH)
        .await?
        .take(run.count);
    let handle = tokio::spawn(async move {
        while let Some(delivery) = deliveries.try_next().await? {
            sender.send(serde_json::from_slice::<Order>(&delivery.data)?.age())?;
            delivery.ack(Default::default()).await?;
        }
        anyhow::Ok(consuming.close(200, "OK".into()).await?)
    });
    let channel = std::sync::Arc::new(open(&run.url, true).await?);
    let publish = |id| {
        let channel = channel.clone();
        async move { send(&channel, QUEUE, &Order::new(id, size), persistent()).await }
    };
    let measurement = paced(run.count, ages, publish).await;
    handle.await??;
    measurement
}
