//! The faults that a test can inject, and how the broker ends.

use std::time::Duration;

use rmq_broker::{Broker, Error};

use crate::client::{Client, method, publish, queue, quorum_queue, tune_ok};
use crate::target::{ours, until};

#[tokio::test]
async fn a_restart_keeps_what_is_durable_and_persistent() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::confirming(&login).await;
    let exchange = |name| {
        method("exchange.declare")
            .with("exchange", name)
            .with("type", "fanout")
    };
    client.call(exchange("durable").set("durable")).await;
    client.call(exchange("transient")).await;
    for declare in [
        queue("classic"),
        quorum_queue("quorum"),
        queue("transient").with("durable", false),
    ] {
        client.call(declare).await;
        client
            .call(method("queue.bind").with("exchange", "durable"))
            .await;
    }
    client.call(queue("exclusive").set("exclusive")).await;
    client.call(queue("auto-delete").set("auto-delete")).await;
    client.consume("auto-delete").await;
    for (body, mode) in [("held", 2), ("transient", 1), ("persistent", 2)] {
        client
            .confirm(
                publish("", body)
                    .with("exchange", "durable")
                    .with("delivery-mode", mode),
            )
            .await;
    }
    client.get("classic").await;

    broker.restart();
    client
        .expect(0, "connection.close")
        .await
        .assert_closed(320, "CONNECTION_FORCED");
    let names: Vec<_> = broker
        .queues()
        .into_iter()
        .map(|queue| queue.name)
        .collect();
    assert_eq!(names, ["auto-delete", "classic", "quorum"]);
    assert!(broker.peek("classic").unwrap()[0].redelivered);

    let mut client = Client::confirming(&login).await;
    client
        .confirm(publish("", "new").with("exchange", "durable"))
        .await;
    assert_eq!(client.drain("classic").await, ["held", "persistent", "new"]);
    assert_eq!(
        client.drain("quorum").await,
        ["held", "transient", "persistent", "new"]
    );
    client.send(1, &exchange("transient").set("passive")).await;
    client
        .expect(1, "channel.close")
        .await
        .assert_closed(404, "NOT_FOUND");
}

#[tokio::test]
async fn cutting_connections_says_nothing_and_returns_each_message_once() {
    let (broker, login) = ours(Broker::builder()).await;
    let (mut first, mut second) = (
        Client::confirming(&login).await,
        Client::connect(&login).await,
    );
    first.call(quorum_queue("q")).await;
    first.confirm(publish("q", "held")).await;
    first.get("q").await;
    second.consume("q").await;

    broker.cut_connections();
    assert_eq!(broker.connections(), []);
    assert_eq!(
        (first.read_to_end().await, second.read_to_end().await),
        (vec![], vec![])
    );
    let again = Client::connect(&login).await.get("q").await;
    assert_eq!(again["headers"].get("x-delivery-count"), Some(&1.into()));
}

#[tokio::test]
async fn a_black_hole_passes_nothing_until_it_is_lifted() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut patient = Client::connect(&login).await;
    let mut beating = Client::connect_tuned(&login, tune_ok().with("heartbeat", 1)).await;
    broker.black_hole(true);
    patient.send(1, &queue("q")).await;
    let mut newcomer = Client::dial(&login).await;
    newcomer.write(b"AMQP\x00\x00\x09\x01").await;

    // By the time the broker has missed the heartbeats, all else would long have been answered.
    until(|| broker.connections().len() == 1).await;
    assert_eq!(broker.queues(), []);
    for client in [&mut patient, &mut newcomer, &mut beating] {
        assert!(
            tokio::time::timeout(Duration::from_millis(10), client.read())
                .await
                .is_err()
        );
    }

    broker.black_hole(false);
    patient.expect(1, "queue.declare-ok").await;
    newcomer.expect(0, "connection.start").await;
    assert_eq!(beating.find(0, |_| true).await, None);
}

#[tokio::test]
async fn an_alarm_blocks_a_connection_when_it_publishes_and_spares_consumers() {
    let (broker, login) = ours(Broker::builder()).await;
    let (mut publisher, mut consumer) = (
        Client::confirming(&login).await,
        Client::connect(&login).await,
    );
    publisher.call(queue("q")).await;
    publisher.confirm(publish("q", "before")).await;

    broker.block_publishers(true);
    publisher.round_trip().await;
    publisher.send(1, &publish("q", "during")).await;
    assert_eq!(
        publisher.expect(0, "connection.blocked").await["reason"],
        "low on memory".into()
    );
    assert_eq!(consumer.drain("q").await, ["before"]);

    broker.block_publishers(false);
    publisher.expect(0, "connection.unblocked").await;
    publisher.expect(1, "basic.ack").await;
    assert_eq!(consumer.drain("q").await, ["during"]);
}

#[tokio::test]
async fn nacked_messages_are_not_enqueued() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::confirming(&login).await;
    client.call(queue("q")).await;
    broker.nack_next_confirms(2);
    for tag in 1..=2 {
        client.send(1, &publish("q", "refused")).await;
        assert_eq!(client.expect(1, "basic.nack").await["tag"], tag.into());
    }
    client.confirm(publish("q", "taken")).await;
    assert_eq!(client.drain("q").await, ["taken"]);
}

#[tokio::test]
async fn a_lost_confirm_is_covered_by_no_later_one() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::confirming(&login).await;
    client
        .call(
            queue("q")
                .argument("x-max-length", 3)
                .argument("x-overflow", "reject-publish"),
        )
        .await;
    broker.lose_next_confirms(1);
    client
        .write(&publish("q", "m").frames(1, 8192).repeat(4))
        .await;
    for (name, tag) in [("basic.ack", 2), ("basic.ack", 3), ("basic.nack", 4)] {
        let confirm = client.expect(1, name).await;
        assert_eq!(
            (confirm["tag"].number(), confirm.is_set("multiple")),
            (tag, false)
        );
    }
    assert_eq!(broker.queues()[0].ready, 3);
}

#[tokio::test]
async fn a_dropped_broker_hangs_up_frees_its_port_and_leaves_no_task() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::connect(&login).await;
    let same_port = Broker::builder().bind(broker.addr());
    assert!(matches!(
        same_port.clone().start().await,
        Err(Error::PortTaken(_))
    ));

    drop(broker);
    drop(same_port.start().await.unwrap());
    assert_eq!(client.read_to_end().await, b"");
    until(|| {
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks()
            == 0
    })
    .await;
}
