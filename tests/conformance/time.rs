//! What expires, in real time on each broker and in skipped time on ours.

use std::time::Duration;

use rmq_broker::Broker;

use crate::client::{
    Client, Method, Value, dead_letters_to, method, publish, queue, quorum_queue, tune_ok,
};
use crate::target::{on_each_broker, ours};

const MINUTE: Duration = Duration::from_secs(60);

fn waiting(declare: Method, millis: i64, then: &str) -> Method {
    dead_letters_to(declare, then).argument("x-message-ttl", millis)
}

/// The queue, reason and count of each death, the latest first.
fn deaths(delivery: &Method) -> Vec<String> {
    let Some(Value::Array(deaths)) = delivery["headers"].get("x-death") else {
        panic!("{delivery:?}")
    };
    let describe = |death: &Value| {
        let field = |name| death.get(name).unwrap();
        format!(
            "{} {} {}",
            field("queue").text(),
            field("reason").text(),
            field("count").number()
        )
    };
    deaths.iter().map(describe).collect()
}

#[tokio::test]
async fn a_short_ttl_waits_behind_a_long_one() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("expired")).await;
        client.consume("expired").await;
        for declare in [queue("classic"), quorum_queue("quorum")] {
            let name = client.call(dead_letters_to(declare, "expired")).await["queue"].text();
            client
                .confirm(publish(&name, "long").with("expiration", "400"))
                .await;
            client
                .confirm(publish(&name, "short").with("expiration", "1"))
                .await;
            let (first, second) = (client.delivery().await, client.delivery().await);
            assert_eq!([&first.body[..], &second.body], [&b"long"[..], b"short"]);
            assert!(!first.values.contains_key("expiration"));
        }
    })
    .await;
}

#[tokio::test]
async fn deaths_are_counted_round_a_loop_with_a_rejection_in_it() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(dead_letters_to(queue("work"), "wait")).await;
        client.call(waiting(queue("wait"), 10, "work")).await;
        client.confirm(publish("work", "again")).await;
        client.consume("work").await;
        for tag in 1..=3 {
            client.delivery().await;
            client
                .send(1, &method("basic.reject").with("tag", tag))
                .await;
        }
        assert_eq!(
            deaths(&client.delivery().await),
            ["wait expired 3", "work rejected 3"]
        );
    })
    .await;
}

#[tokio::test]
async fn an_unused_queue_expires_and_one_with_a_consumer_does_not() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("used").argument("x-expires", 3000)).await;
        client.consume("used").await;
        client
            .call(queue("unused").argument("x-expires", 3500))
            .await;
        // Publishing does not count as using, unlike declaring.
        for attempt in 0.. {
            client
                .send(1, &publish("unused", "").set("mandatory"))
                .await;
            if client.find(1, |_| true).await.unwrap().name == "basic.return" {
                break;
            }
            assert!(attempt < 1000, "the queue does not expire");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        assert_eq!(
            client.call(queue("used").set("passive")).await["consumers"],
            1.into()
        );
    })
    .await;
}

#[tokio::test]
async fn advancing_carries_a_message_through_chained_ttls() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::connect_tuned(&login, tune_ok().with("heartbeat", 60)).await;
    client
        .call(waiting(queue("first"), 3_600_000, "second"))
        .await;
    client
        .call(waiting(quorum_queue("second"), 3_600_000, "third"))
        .await;
    client.call(queue("third")).await;
    assert_eq!(broker.next_deadline(), None);
    client.send(1, &publish("first", "slow")).await;
    client.round_trip().await;

    broker.advance(110 * MINUTE);
    assert_eq!(broker.peek("second").unwrap().len(), 1);
    let left = broker.next_deadline().unwrap();
    assert!(9 * MINUTE < left && left <= 10 * MINUTE, "{left:?}");
    broker.advance(left);
    assert_eq!(
        deaths(&client.get("third").await),
        ["second expired 1", "first expired 1"]
    );
}

#[tokio::test]
async fn real_time_finishes_a_wait_that_advancing_has_shortened() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::confirming(&login).await;
    client.call(waiting(queue("wait"), 3_600_200, "work")).await;
    client.call(queue("work")).await;
    client.consume("work").await;
    client.confirm(publish("wait", "due")).await;
    broker.advance(60 * MINUTE);
    assert_eq!(client.delivery().await.body, b"due");
}

#[tokio::test]
async fn a_loop_of_expiries_alone_drops_the_message() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::confirming(&login).await;
    client.call(waiting(queue("a"), 60_000, "b")).await;
    client.call(waiting(queue("b"), 60_000, "a")).await;
    client.confirm(publish("a", "round")).await;
    broker.advance(2 * MINUTE);
    assert!(broker.queues().iter().all(|queue| queue.ready == 0));
}

#[tokio::test]
async fn only_at_least_once_dead_lettering_waits_for_a_missing_target() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::confirming(&login).await;
    let wait = |name| {
        waiting(quorum_queue(name), 1000, "late")
            .argument("x-dead-letter-strategy", "at-least-once")
    };
    client
        .call(wait("kept").argument("x-overflow", "reject-publish"))
        .await;
    client.call(wait("lost")).await;
    client.confirm(publish("kept", "kept")).await;
    client.confirm(publish("lost", "lost")).await;
    broker.advance(MINUTE);
    assert_eq!(broker.queues()[0].held_dead_letters, 1);

    client.call(queue("late")).await;
    assert_eq!(broker.peek("late"), Some(Vec::new()));
    broker.advance(3 * MINUTE);
    assert_eq!(client.drain("late").await, ["kept"]);
    assert_eq!(broker.next_deadline(), None);
}

#[tokio::test]
async fn a_consumer_that_never_acks_loses_its_channel() {
    let (broker, login) = ours(Broker::builder()).await;
    let mut client = Client::confirming(&login).await;
    client.call(waiting(queue("wait"), 60_000, "work")).await;
    client.call(queue("work")).await;
    client.consume("work").await;
    client.confirm(publish("wait", "slow")).await;

    // Time that was skipped before the client could answer does not count against it.
    broker.advance(120 * MINUTE);
    client.delivery().await;
    broker.advance(29 * MINUTE);
    client.round_trip().await;
    broker.advance(MINUTE);
    let text = "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out";
    client
        .expect(1, "channel.close")
        .await
        .assert_closed(406, text);
    assert!(broker.peek("work").unwrap()[0].redelivered);
}

#[tokio::test]
async fn a_due_message_goes_to_its_consumer_or_else_onward_with_rmqs_arguments() {
    on_each_broker(async |login| {
        let mut client = Client::confirming(login).await;
        client.call(queue("onward")).await;
        let ready = waiting(quorum_queue("ready"), 300, "onward")
            .argument("x-dead-letter-strategy", "at-least-once")
            .argument("x-overflow", "reject-publish")
            .argument("x-single-active-consumer", true);
        let guarded = ready
            .clone()
            .argument("x-delivery-limit", i64::from(i32::MAX));
        client
            .call(
                guarded
                    .clone()
                    .argument("x-consumer-disconnected-timeout", 1000),
            )
            .await;
        client.call(guarded).await;
        client.consume("onward").await;
        client.confirm(publish("ready", "late")).await;
        assert_eq!(deaths(&client.delivery().await), ["ready expired 1"]);

        let consume = method("basic.consume").with("queue", "ready");
        client.call(consume.argument("x-priority", 0)).await;
        client.confirm(publish("ready", "refused")).await;
        let tag = client.delivery().await["tag"].clone();
        client.send(1, &method("basic.nack").with("tag", tag)).await;
        assert_eq!(deaths(&client.delivery().await), ["ready rejected 1"]);
        client.send(1, &ready).await;
        let unguarded = client.expect(1, "channel.close").await;
        unguarded.assert_closed(
            406,
            "PRECONDITION_FAILED - inequivalent arg 'x-delivery-limit'",
        );
    })
    .await;
}

#[tokio::test]
async fn a_dead_queue_with_an_overflow_is_not_one_without() {
    on_each_broker(async |login| {
        let mut client = Client::connect(login).await;
        client.call(quorum_queue("dead")).await;
        let guarded = quorum_queue("dead").argument("x-overflow", "reject-publish");
        client.send(1, &guarded).await;
        let refusal = client.expect(1, "channel.close").await;
        refusal.assert_closed(406, "PRECONDITION_FAILED - inequivalent arg 'x-overflow'");
    })
    .await;
}
