//! Messages that RabbitMQ accepts and that stop other clients.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rmq_tests::raw::{self, long, one_header, short};
use rmq_tests::{Fixture, Seen, header};

use crate::failing;
use crate::retry::flaky;

fn with_headers(headers: impl IntoIterator<Item = (String, AMQPValue)>) -> BasicProperties {
    let table: std::collections::BTreeMap<_, _> = headers
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect();
    BasicProperties::default().with_headers(FieldTable::from(table))
}

#[tokio::test]
async fn what_lapin_cannot_parse_is_retried_and_parked_with_its_body_intact() {
    let fx = Fixture::new().await;
    let (queue, exchange, seen) = (fx.name("q"), fx.name("x"), Seen::default());
    let listener = flaky(&seen, 9)
        .queue(&queue)
        .exchange(&exchange)
        .exchange_type("fanout");
    let _app = fx
        .app()
        .register(listener.retry("20ms"))
        .start()
        .await
        .unwrap();
    let property = |flag: u16, text: &[u8]| [&flag.to_be_bytes()[..], &short(text)].concat();
    let nested =
        |depth| (0..depth).fold(b"V".to_vec(), |inner, _| [b"A", &long(&inner)[..]].concat());
    let messages: [(&[u8], Vec<u8>); 10] = [
        (b"k", property(0x0400, b"correlation \xff")),
        (b"k", property(0x0400, b"a\0b")),
        (b"k", property(0x0080, &[0xfe; 255])),
        (b"k", property(0x8000, b"text/\xc3")),
        (b"\xff\xfe", vec![0, 0]),
        (b"k", one_header(b"na\xffme", b"t\x01")),
        (
            b"k",
            one_header(b"table", &[b"F", &long(b"\x01\xffV")[..]].concat()),
        ),
        (b"k", one_header(b"deep", &nested(63))),
        (b"k", one_header(b"deep", &nested(64))),
        (b"k", one_header(b"deep", &nested(200))),
    ];
    for (n, (key, properties)) in messages.iter().enumerate() {
        raw::publish(
            &fx.url,
            &exchange,
            key,
            properties,
            n.to_string().as_bytes(),
        )
        .await;
        let (_, body) = raw::take(&fx.url, &format!("{queue}.dead")).await;
        assert_eq!(body, n.to_string().as_bytes());
    }
    assert_eq!(
        seen.now(),
        Vec::from_iter((0..10).flat_map(|n| [(n, 1), (n, 2)])),
        "none came twice"
    );
}

#[tokio::test]
async fn a_message_whose_headers_fill_the_frame_is_parked_and_says_what_was_dropped() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let _app = fx
        .app()
        .register(failing().queue(&queue))
        .start()
        .await
        .unwrap();
    let text = |size| AMQPValue::LongString("x".repeat(size).into());
    fx.publish(
        &queue,
        b"body",
        with_headers([("big".into(), text(131_020)), ("small".into(), text(1))]),
    )
    .await;
    let dead = fx.take_dead(&queue).await;
    assert_eq!(
        (&dead.data[..], header(&dead, "small")),
        (&b"body"[..], Some("x".into()))
    );
    assert_eq!(header(&dead, "x-rmq-dropped-headers").unwrap(), "big");

    fx.publish(
        &queue,
        b"many",
        with_headers((0..16_375).map(|n| (format!("{n:06}"), AMQPValue::Void))),
    )
    .await;
    assert_eq!(fx.take_dead(&queue).await.data, b"many");
}

#[tokio::test]
async fn headers_that_nearly_fill_the_frame_survive_every_retry() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let app = fx
        .app()
        .register(failing().queue(&queue).retry("20ms, 20ms"))
        .start()
        .await
        .unwrap();
    app.rabbit()
        .convert_and_send(&queue, &1)
        .header("big", "x".repeat(127_000))
        .await
        .unwrap();
    let dead = fx.take_dead(&queue).await;
    assert_eq!(
        (
            header(&dead, "big").unwrap().len(),
            header(&dead, "retry-count").unwrap()
        ),
        (127_000, "2".into())
    );
}

#[tokio::test]
async fn a_nonsensical_retry_count_neither_loops_nor_loses() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::default());
    let _app = fx
        .app()
        .register(flaky(&seen, u32::MAX).queue(&queue).retry("20ms"))
        .start()
        .await
        .unwrap();
    let counts = [
        AMQPValue::LongString("many".into()),
        (-5).into(),
        i64::MIN.into(),
        1.5.into(),
        i64::MAX.into(),
    ];
    for count in counts {
        fx.publish(&queue, b"1", with_headers([("retry-count".into(), count)]))
            .await;
        assert_eq!(fx.take_dead(&queue).await.data, b"1");
    }
    let attempts = seen.now().into_iter().map(|(_, attempt)| attempt);
    assert_eq!(Vec::from_iter(attempts), [1, 2, 1, 2, 1, 2, 1, 2, 1 << 31]);
}
