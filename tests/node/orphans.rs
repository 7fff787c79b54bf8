//! Delayed messages whose destination has gone by the time that they are due.

use std::time::Duration;

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Node, Seen};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn orphans_hold_up_nothing_and_are_found_and_replayed_by_the_command() {
    // More than a forwarder holds at once.
    const ORPHANS: u32 = 300;
    let (node, seen) = (Node::new(25600, "").await, Seen::<u32>::default());
    let (fx, url) = (Fixture::at(&node.url()).await, node.url());
    // This service delays nothing itself, and the sender is gone before they are due.
    let _service = fx
        .app()
        .register(seen.listener().queue("q"))
        .start()
        .await
        .unwrap();
    fx.declare("gone", &[]).await;
    let sender = RabbitTemplate::connect(&url).await.unwrap();
    let delay = Duration::from_millis(8192);
    sender
        .convert_and_send_all("gone", 0..ORPHANS)
        .delay(delay)
        .await
        .unwrap();
    sender.convert_and_send("q", &7).delay(delay).await.unwrap();
    drop(sender);
    fx.delete("gone").await;
    assert_eq!(seen.count(1).await, [7]);
    fx.until_ready("rmq.delay.ready.dead", ORPHANS).await;

    let dead = async |verb| crate::rmq(&["dead", verb, "rmq.delay.ready", "--url", &url]).await;
    let (code, lines) = dead("list").await;
    assert!(
        code == 0 && lines.concat().contains(r#"there is no queue "gone""#),
        "{lines:?}"
    );
    assert_eq!(dead("replay").await.0, 1);
    fx.declare("gone", &[]).await;
    assert_eq!(dead("replay").await.0, 0);
    fx.until_ready("gone", ORPHANS).await;
}
