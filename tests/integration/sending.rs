//! What a send puts on the broker, and the outcome that its caller gets.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures_util::future::join_all;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen, header};

use crate::{Order, sorted};

#[tokio::test]
async fn a_message_is_persistent_json_with_an_id_and_a_timestamp() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    rabbit
        .convert_and_send(&queue, &Order { id: 1 })
        .await
        .unwrap();
    rabbit
        .convert_and_send(&queue, &Order { id: 2 })
        .await
        .unwrap();

    let (first, second) = (fx.take(&queue).await, fx.take(&queue).await);
    assert_eq!(first.data, br#"{"id":1}"#);
    assert_eq!(
        *first.properties.content_type(),
        Some("application/json".into())
    );
    assert_eq!(*first.properties.delivery_mode(), Some(2));
    assert!(first.properties.timestamp().unwrap() > 1_700_000_000);
    assert_eq!(first.properties.message_id().as_ref().unwrap().len(), 36);
    assert_ne!(
        first.properties.message_id(),
        second.properties.message_id()
    );
}

#[tokio::test]
async fn options_become_properties() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    let send = rabbit
        .send(&queue, Message::text("안녕"))
        .header("lang", "ko")
        .priority(3);
    send.ttl(Duration::from_secs(90))
        .message_id("m-1")
        .transient()
        .await
        .unwrap();

    let got = fx.take(&queue).await;
    assert_eq!(
        (&got.data[..], header(&got, "lang")),
        ("안녕".as_bytes(), Some("ko".into()))
    );
    let p = got.properties;
    assert_eq!((*p.priority(), *p.delivery_mode()), (Some(3), Some(1)));
    assert_eq!(
        (p.expiration(), p.message_id()),
        (&Some("90000".into()), &Some("m-1".into()))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_many_concurrent_senders_gets_its_own_outcome() {
    let fx = Fixture::new().await;
    let (queue, exchange, missing) = (fx.name("q"), fx.name("x"), fx.name("missing"));
    let seen = Seen::<u32>::default();
    let listener = seen
        .listener()
        .queue(&queue)
        .exchange(&exchange)
        .key("bound");
    let app = fx.app().register(listener).start().await.unwrap();
    let routable = |n: &u32| !n.is_multiple_of(7) && n % 500 != 1;

    let tasks = (0..32).map(|task| {
        let (rabbit, exchange, missing) = (app.rabbit(), exchange.clone(), missing.clone());
        tokio::spawn(async move {
            for n in (task..10_000u32).step_by(32) {
                let exchange = if n % 500 == 1 { &missing } else { &exchange };
                let key = if n.is_multiple_of(7) {
                    "unbound"
                } else {
                    "bound"
                };
                match rabbit.convert_and_send((exchange, key), &n).await {
                    Ok(()) if routable(&n) => {}
                    Err(SendError::Unroutable(why)) if !routable(&n) => {
                        assert!(why.contains(exchange))
                    }
                    outcome => panic!("message {n}: {outcome:?}"),
                }
            }
        })
    });
    join_all(tasks).await.into_iter().for_each(Result::unwrap);

    let expected: Vec<u32> = (0..10_000).filter(routable).collect();
    assert_eq!(sorted(seen.count(expected.len()).await), expected);
}

#[tokio::test]
async fn messages_that_differ_only_in_headers_get_their_own_outcomes() {
    let fx = Fixture::new().await;
    let (queue, exchange) = (fx.name("q"), fx.name("x"));
    let app = fx
        .app()
        .register(Queue::new(&queue))
        .register(Exchange::headers(&exchange));
    let app = app.register(Binding::queue(&queue).to(&exchange).header("even", true));
    let app = app.start().await.unwrap();

    let send = |n: u32| {
        let send = app
            .rabbit()
            .convert_and_send((&exchange, ""), "same")
            .message_id("same");
        send.header("even", n.is_multiple_of(2))
    };
    let routed: Vec<bool> = join_all((0..200).map(send))
        .await
        .iter()
        .map(Result::is_ok)
        .collect();
    assert_eq!(routed, [true, false].repeat(100));
}

#[tokio::test]
async fn an_unroutable_message_can_be_allowed_but_a_missing_exchange_cannot() {
    let fx = Fixture::new().await;
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    assert_eq!(
        rabbit
            .convert_and_send(fx.name("q"), &1)
            .allow_unroutable()
            .await,
        Ok(())
    );
    let outcome = rabbit
        .convert_and_send((fx.name("x"), "k"), &1)
        .allow_unroutable()
        .await;
    assert!(
        matches!(outcome, Err(SendError::Unroutable(_))),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn send_all_keeps_order_and_says_exactly_which_failed() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<BTreeMap<String, u32>>::default());
    let app = fx
        .app()
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();

    // JSON cannot have a list for a key.
    #[derive(serde::Serialize, PartialEq, Eq, PartialOrd, Ord)]
    #[serde(untagged)]
    enum Key {
        Text(&'static str),
        List([u8; 1]),
    }
    let key = |n| {
        if n == 17 || n == 4000 {
            Key::List([0])
        } else {
            Key::Text("n")
        }
    };
    let values = (0..5000u32).map(|n| BTreeMap::from([(key(n), n)]));
    let error = app
        .rabbit()
        .convert_and_send_all(&queue, values)
        .await
        .unwrap_err();

    assert!(matches!(
        error.failures(),
        [(17, SendError::Invalid(_)), (4000, SendError::Invalid(_))]
    ));
    let arrived: Vec<u32> = seen.count(4998).await.iter().map(|map| map["n"]).collect();
    assert_eq!(
        arrived,
        (0..5000)
            .filter(|n| ![17, 4000].contains(n))
            .collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_full_queue_refuses() {
    let fx = Fixture::new().await;
    let name = fx.name("q");
    let queue = Queue::new(&name)
        .argument("x-max-length", 2)
        .argument("x-overflow", "reject-publish");
    let app = fx.app().register(queue).start().await.unwrap();
    let error = app
        .rabbit()
        .convert_and_send_all(&name, [1, 2, 3])
        .await
        .unwrap_err();
    assert!(
        matches!(error.failures(), [(2, SendError::Refused(_))]),
        "{error:?}"
    );
}

#[tokio::test]
async fn a_message_that_closes_the_channel_does_not_fail_its_neighbours() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<u32>::default());
    let app = fx
        .app()
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();

    let send = |n: u32| match app.rabbit().convert_and_send(&queue, &n) {
        send if n == 20 => send.header("CC", "must be a list"),
        send => send,
    };
    let mut outcomes = join_all((0..40).map(send)).await;
    assert!(matches!(outcomes.remove(20), Err(SendError::Refused(_))));
    assert_eq!(outcomes, vec![Ok(()); 39]);
    seen.until(|seen| seen.iter().collect::<HashSet<_>>().len() == 39)
        .await;
}

#[tokio::test]
async fn what_amqp_cannot_carry_is_invalid_and_harms_nothing() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    let (long, send) = ("x".repeat(256), || rabbit.convert_and_send(&queue, &1));
    for (send, cause) in [
        (rabbit.convert_and_send(&long, &1), "256 bytes"),
        (rabbit.convert_and_send((&long, "k"), &1), "exchange name"),
        (rabbit.convert_and_send("a\0b", &1), "NUL"),
        (send().message_id(&long), "message_id"),
        (send().header(&long, 1), "name of a header"),
        (send().header("ratio", f64::NAN), "finite"),
        (send().header("big", "x".repeat(131_072)), "frame"),
        (
            rabbit.send(&queue, Message::bytes(vec![0; (16 << 20) + 1])),
            "max-message-size",
        ),
    ] {
        let outcome = send.await;
        assert!(
            matches!(&outcome, Err(SendError::Invalid(why)) if why.contains(cause)),
            "{outcome:?}"
        );
    }
    rabbit
        .send(&queue, Message::bytes(vec![7; 16 << 20]))
        .await
        .unwrap();
    assert_eq!(fx.inspect(&queue).await, Some((1, 0)));
}

#[tokio::test]
async fn more_exchanges_than_lanes_can_be_used_in_turn() {
    let fx = Fixture::new().await;
    let exchanges: Vec<String> = (0..70).map(|n| fx.name(&format!("x{n}"))).collect();
    let app = exchanges
        .iter()
        .fold(fx.app(), |app, name| app.register(Exchange::fanout(name)));
    let app = app.start().await.unwrap();
    for exchange in exchanges.iter().chain(&exchanges) {
        app.rabbit()
            .convert_and_send((exchange, ""), &1)
            .allow_unroutable()
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn receive_gives_the_next_message_and_parks_one_that_does_not_decode() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(&queue, &[]).await;
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    rabbit
        .send(&queue, Message::text("not an order"))
        .await
        .unwrap();
    rabbit
        .convert_and_send(&queue, &Order { id: 4 })
        .await
        .unwrap();

    let error = rabbit
        .receive_and_convert::<Order>(&queue)
        .await
        .unwrap_err();
    assert!(
        matches!(error, ReceiveError::Undecodable { kept_in, .. } if kept_in.ends_with(".dead"))
    );
    assert_eq!(
        rabbit.receive_and_convert(&queue).await,
        Ok(Some(Order { id: 4 }))
    );
    assert_eq!(rabbit.receive_and_convert::<Order>(&queue).await, Ok(None));
    assert_eq!(fx.take_dead(&queue).await.data, b"not an order");
    let missing = rabbit
        .receive_and_convert::<Order>(fx.name("missing"))
        .await;
    assert!(
        matches!(missing, Err(ReceiveError::Refused(_))),
        "{missing:?}"
    );
}

#[tokio::test]
async fn receive_holds_what_it_cannot_park_before_a_quorum_queue_drops_it() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    fx.declare(
        &queue,
        &[(
            "x-queue-type",
            lapin::types::AMQPValue::LongString("quorum".into()),
        )],
    )
    .await;
    fx.publish(&queue, b"not an order", Default::default())
        .await;
    let app = fx.app().set("rmq.declare", false).start().await.unwrap();
    for _ in 0..30 {
        assert!(!matches!(
            app.rabbit().receive_and_convert::<Order>(&queue).await,
            Ok(Some(_))
        ));
    }
    fx.declare(&format!("{queue}.dead"), &[]).await;
    assert_eq!(fx.take_dead(&queue).await.data, b"not an order");
}

#[tokio::test(flavor = "multi_thread")]
async fn when_an_exchange_is_deleted_in_mid_stream_no_message_that_arrived_is_called_unroutable() {
    let fx = Fixture::new().await;
    let (queue, exchange) = (fx.name("q"), fx.name("x"));
    let app = fx
        .app()
        .register(Queue::new(&queue))
        .register(Exchange::topic(&exchange));
    app.register(Binding::queue(&queue).to(&exchange))
        .start()
        .await
        .unwrap()
        .shutdown()
        .await
        .unwrap();
    let rabbit = RabbitTemplate::connect(&fx.url).await.unwrap();
    rabbit.convert_and_send((&exchange, "k"), &0).await.unwrap();
    let sends = tokio::spawn(rabbit.convert_and_send_all((&exchange, "k"), 1..20_000));
    rmq_tests::eventually("the stream", async || {
        fx.inspect(&queue).await.unwrap().0 > 1
    })
    .await;
    fx.channel()
        .await
        .exchange_delete(exchange.into(), Default::default())
        .await
        .unwrap();

    let failures = sends
        .await
        .unwrap()
        .err()
        .map_or(Vec::new(), |error| error.failures().to_vec());
    let denied = failures
        .iter()
        .filter(|(_, error)| !matches!(error, SendError::OutcomeUnknown(_)))
        .count();
    let arrived = fx.inspect(&queue).await.unwrap().0 as usize;
    assert!(
        (20_000 - failures.len()..=20_000 - denied).contains(&arrived),
        "{arrived} arrived, {denied} denied"
    );
}
