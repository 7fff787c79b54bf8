//! The broker's library interface, as someone who uses lapin alone meets it.

use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Confirmation, Connection, ConnectionProperties};
use rmq_broker::Broker;

#[tokio::test]
async fn a_message_waits_an_hour_in_a_quorum_queue_and_is_then_consumed() -> lapin::Result<()> {
    let broker = Broker::builder().record_published().start().await.unwrap();
    let named = ConnectionProperties::default().with_connection_name("shop".into());
    let connection = Connection::connect(&broker.url(), named).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    let mut wait = FieldTable::default();
    wait.insert("x-message-ttl".into(), AMQPValue::LongInt(3_600_000));
    for (name, value) in [
        ("x-queue-type", "quorum"),
        ("x-dead-letter-exchange", ""),
        ("x-dead-letter-routing-key", "work"),
        ("x-dead-letter-strategy", "at-least-once"),
        ("x-overflow", "reject-publish"),
    ] {
        wait.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    let durable = QueueDeclareOptions::durable();
    channel.queue_declare("wait".into(), durable, wait).await?;
    channel
        .queue_declare("work".into(), durable, FieldTable::default())
        .await?;

    let mandatory = BasicPublishOptions {
        mandatory: true,
        immediate: false,
    };
    let publish = async |key: &str| {
        let properties = BasicProperties::default();
        channel
            .basic_publish("".into(), key.into(), mandatory, b"7", properties)
            .await?
            .await
    };
    assert!(matches!(publish("wait").await?, Confirmation::Ack(None)));
    assert!(matches!(
        publish("nowhere").await?,
        Confirmation::Ack(Some(_))
    ));
    let keys: Vec<_> = broker
        .published()
        .into_iter()
        .map(|m| m.routing_key)
        .collect();
    assert_eq!(keys, ["wait", "nowhere"]);
    assert_eq!(broker.connections()[0].name.as_deref(), Some("shop"));
    assert_eq!(broker.peek("wait").unwrap()[0].body, "7");

    let (tag, options) = ("worker".into(), Default::default());
    let mut consumer = channel
        .basic_consume("work".into(), tag, options, FieldTable::default())
        .await?;
    assert!(broker.next_deadline().unwrap() > Duration::from_secs(3500));
    broker.advance(Duration::from_secs(3600));
    let delivery = consumer.next().await.unwrap()?;
    assert_eq!(delivery.data, b"7");
    assert_eq!(broker.queues()[1].unacked, 1);

    delivery.ack(BasicAckOptions::default()).await?;
    channel.basic_qos(1, Default::default()).await?;
    assert!(
        broker
            .queues()
            .iter()
            .all(|queue| queue.ready + queue.unacked == 0)
    );
    assert_eq!(broker.next_deadline(), None);
    Ok(())
}
