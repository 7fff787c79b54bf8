//! Sends that are packed into Spring's batches, or compressed.

use std::io::Write;

use futures_util::future::{join_all, try_join_all};
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen, header};

use crate::{failing, sorted};

#[tokio::test(flavor = "multi_thread")]
async fn packed_messages_keep_their_order_and_ids_and_one_that_fails_is_parked_alone() {
    let (fx, seen) = (Fixture::new().await, Seen::default());
    let (queue, noted) = (fx.name("q"), seen.clone());
    let listener = Listener::new(move |n: u32, envelope: Envelope| {
        noted.push((n, envelope.message_id().unwrap().to_owned()));
        async move { if n == 1500 { Err("unlucky") } else { Ok(()) } }
    });
    let listener = listener
        .id("l")
        .queue(&queue)
        .retry("20ms")
        .auto_start(false);
    let app = fx.app().register(listener).start().await.unwrap();
    let rabbit = app.rabbit().packed().gzip();
    let send = |n: u32| {
        rabbit
            .convert_and_send(&queue, &n)
            .message_id(format!("id {n}"))
            .into_future()
    };
    try_join_all((0..2000).map(send)).await.unwrap();
    let (batches, _) = fx.inspect(&queue).await.unwrap();
    assert!(batches < 1000, "{batches} messages on the broker");

    app.listeners().start("l").await.unwrap();
    let dead = fx.take_dead(&queue).await;
    assert_eq!(dead.properties.message_id(), &Some("id 1500".into()));
    assert_eq!(
        (header(&dead, "springBatchFormat"), dead.data),
        (None, b"1500".into())
    );
    let mut calls = seen.count(2001).await;
    let retry = calls.iter().rposition(|call| call.0 == 1500).unwrap();
    assert_eq!(calls.remove(retry).1, "id 1500");
    assert_eq!(
        calls,
        Vec::from_iter((0..2000).map(|n| (n, format!("id {n}"))))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_packed_send_has_its_own_outcome_and_its_own_headers() {
    let (fx, seen) = (Fixture::new().await, Seen::default());
    let (queue, missing, noted) = (fx.name("q"), fx.name("missing"), seen.clone());
    let listener = Listener::new(move |n: u32, envelope: Envelope| {
        noted.push((
            n,
            envelope
                .message()
                .header("hundred")
                .and_then(|h| h.as_i64()),
        ));
        async {}
    });
    let app = fx.app().register(listener.queue(&queue));
    let app = app.start().await.unwrap();
    let (rabbit, is_routed) = (app.rabbit().packed(), |n: &u32| n % 50 < 40);
    let send = |n: u32| {
        let to = if is_routed(&n) { &queue } else { &missing };
        rabbit
            .convert_and_send(to, &n)
            .header("hundred", n / 100)
            .into_future()
    };
    for (n, outcome) in (0..).zip(join_all((0..1000).map(send)).await) {
        match outcome {
            Ok(()) => assert!(is_routed(&n)),
            Err(error) => assert!(!is_routed(&n) && matches!(error, SendError::Unroutable { .. })),
        }
    }
    let routed = (0..1000)
        .filter(is_routed)
        .map(|n| (n, Some(i64::from(n / 100))));
    assert_eq!(sorted(seen.count(800).await), Vec::from_iter(routed));
}

#[tokio::test]
async fn a_lone_message_is_not_packed_and_gzip_is_marked_as_spring_marks_it() {
    let fx = Fixture::new().await;
    let (queue, rabbit) = (
        fx.name("q"),
        RabbitTemplate::connect(&fx.url).await.unwrap(),
    );
    fx.declare(&queue, &[]).await;
    rabbit.packed().convert_and_send(&queue, &7).await.unwrap();
    let lone = fx.take(&queue).await;
    assert_eq!(
        (header(&lone, "springBatchFormat"), lone.data),
        (None, b"7".into())
    );

    rabbit.gzip().convert_and_send(&queue, &7).await.unwrap();
    let zipped = fx.take(&queue).await;
    let encoding = zipped.properties.content_encoding().as_ref().unwrap();
    assert!(encoding.as_str().starts_with("gzip"), "{encoding}");
    let body = std::io::read_to_string(flate2::read::GzDecoder::new(&zipped.data[..]));
    assert_eq!(body.unwrap(), "7");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_part_that_is_larger_than_the_broker_takes_is_parked_compressed() {
    const SIZE: u32 = 17 << 20;
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let app = fx.app().register(failing().queue(&queue).retry("20ms"));
    let _app = app.start().await.unwrap();
    let part = vec![b'x'; SIZE as usize];
    let mut batch = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    batch
        .write_all(&[&SIZE.to_be_bytes()[..], &part].concat())
        .unwrap();
    let mut headers = FieldTable::default();
    headers.insert(
        "springBatchFormat".into(),
        AMQPValue::LongString("lengthHeader4".into()),
    );
    let properties = BasicProperties::default().with_content_encoding("gzip".into());
    fx.publish(
        &queue,
        &batch.finish().unwrap(),
        properties.with_headers(headers),
    )
    .await;
    let dead = fx.take_dead(&queue).await;
    let body = std::io::read_to_string(flate2::read::GzDecoder::new(&dead.data[..]));
    assert!(body.unwrap().as_bytes() == part);
}

#[tokio::test(flavor = "multi_thread")]
async fn all_that_is_sent_at_once_has_an_id_and_an_outcome_of_its_own() {
    const LIMIT: usize = 1000;
    for packed in [false, true] {
        let app = App::new().set("rmq.template.max-message-size", LIMIT);
        let app = TestApp::start(app.register(Queue::new("q"))).await;
        let rabbit = if packed {
            app.rabbit().packed()
        } else {
            app.rabbit()
        };
        let value = |n: usize| n.to_string().repeat(if n == 700 { LIMIT } else { 1 });
        let send = rabbit.convert_and_send_all("q", (1..2000).map(value));
        let error = send.message_id("import").await.unwrap_err();
        assert!(
            matches!(error.failures(), [(699, SendError::Invalid(_))]),
            "{error}"
        );
        let all = app.queued::<Message>("q").await;
        let got = all
            .iter()
            .map(|m| (m.message_id().unwrap().to_owned(), m.body().to_vec()));
        let sent = (1..2000).filter(|n| *n != 700);
        assert!(got.eq(sent.map(|n| (format!("import#{n}"), format!("\"{n}\"").into_bytes()))));
        let stored = app.broker().peek("q").unwrap();
        assert!(stored.iter().all(|message| message.body.len() <= LIMIT));
        assert_eq!(stored.len() < 100, packed);
        let lost = rabbit
            .convert_and_send_all("missing", 0..600)
            .await
            .unwrap_err();
        assert!(lost.failures().iter().map(|failure| failure.0).eq(0..600));
    }
}

#[tokio::test]
async fn receiving_on_demand_takes_no_batch_for_one_message() {
    let app = TestApp::start(App::new().register(Queue::new("q"))).await;
    let rabbit = app.rabbit().packed();
    rabbit.convert_and_send_all("q", ["a", "b"]).await.unwrap();
    let refusal = rabbit.receive_and_convert::<String>("q").await.unwrap_err();
    assert!(refusal.to_string().contains("only a listener unpacks"));
    assert_eq!(app.dead_letters("q").await.len(), 2);
}
