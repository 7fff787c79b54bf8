//! Bodies that are not JSON: MessagePack through a converter, and Protobuf.

use rmq_core::BoxError;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Seen, header};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) struct MessagePack;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Scan {
    page: u32,
    #[serde(with = "serde_bytes")]
    image: Vec<u8>,
}

fn scan(page: u32) -> Scan {
    Scan {
        page,
        image: vec![0, 200, 255],
    }
}

#[tokio::test]
async fn a_converter_is_chosen_by_content_type_and_a_reply_keeps_its_requests_format() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let next = Listener::new(async |one: Scan| {
        Reply(Scan {
            page: one.page + 1,
            ..one
        })
    });
    let app = fx.app().converter(MessagePack).register(next.queue(&queue));
    let app = app.start().await.unwrap();
    let json = RabbitTemplate::connect(&fx.url).await.unwrap();

    let packed = b"\x82\xa4page\x02\xa5image\xc4\x03\x00\xc8\xff".as_slice();
    for (rabbit, body) in [
        (app.rabbit(), packed),
        (json.with_converter(MessagePack), packed),
        (json, br#"{"page":2,"image":[0,200,255]}"#),
    ] {
        let raw: Message = rabbit
            .convert_send_and_receive(&queue, &scan(1))
            .await
            .unwrap();
        assert_eq!(raw.body(), body);
        assert_eq!(
            rabbit.convert_send_and_receive(&queue, &scan(5)).await,
            Ok(scan(6))
        );
    }
}

#[tokio::test]
async fn a_key_is_found_in_a_body_that_has_bytes_and_a_broken_body_is_parked() {
    let (fx, seen) = (Fixture::new().await, Seen::<Scan>::default());
    let queue = fx.name("q");
    let listener = seen.listener().queue(&queue).ordered_by("/page");
    let app = fx.app().converter(MessagePack).register(listener);
    let app = app.start().await.unwrap();
    let broken = Message::bytes(*b"\x82\xa4pa").with_content_type("application/msgpack");
    app.rabbit().send(&queue, broken).await.unwrap();
    app.rabbit()
        .convert_and_send(&queue, &scan(1))
        .await
        .unwrap();
    assert_eq!(seen.count(1).await, [scan(1)]);
    assert_eq!(fx.take_dead(&queue).await.data, b"\x82\xa4pa");
}

#[derive(Clone, PartialEq, prost::Message)]
struct Parcel {
    #[prost(uint32, tag = "1")]
    grams: u32,
    #[prost(bytes = "vec", tag = "2")]
    label: Vec<u8>,
}

fn parcel(grams: u32) -> Protobuf<Parcel> {
    Protobuf(Parcel {
        grams,
        label: vec![255],
    })
}

#[listener(queue = "${t}.weigh")]
async fn weigh(one: Protobuf<Parcel>) -> Reply<Protobuf<Parcel>> {
    Reply(parcel(one.grams + 1))
}

#[tokio::test]
async fn a_protobuf_type_is_a_payload_a_reply_and_a_send() {
    let fx = Fixture::new().await;
    let (queue, out) = (fx.name("weigh"), fx.name("out"));
    let app = fx.app().register(weigh).register(Queue::new(&out));
    let app = app.start().await.unwrap();
    let rabbit = app.rabbit();
    assert_eq!(
        rabbit.convert_send_and_receive(&queue, &parcel(1)).await,
        Ok(parcel(2))
    );

    rabbit
        .convert_and_send_all(&out, &[parcel(3), parcel(4)])
        .await
        .unwrap();
    let first = fx.take(&out).await;
    assert_eq!(first.data, b"\x08\x03\x12\x01\xff");
    let label = first.properties.content_type().as_ref().unwrap();
    assert_eq!(label.as_str(), "application/x-protobuf");
    assert_eq!(
        rabbit.receive_and_convert(&out).await.unwrap(),
        Some(parcel(4))
    );

    // These two bytes are a field that Protobuf would skip.
    rabbit.convert_and_send(&queue, &80).await.unwrap();
    let error = header(&fx.take_dead(&queue).await, "x-exception-message").unwrap();
    assert!(error.contains("not Protobuf's"), "{error}");
}

#[tokio::test]
async fn a_json_pointer_into_protobuf_is_refused_at_start() {
    let listener = Listener::new(async |_: Protobuf<Parcel>| {})
        .queue("q")
        .ordered_by("/grams");
    let started = rmq_core::testing::TestApp::try_start(App::new().register(listener)).await;
    assert!(
        started
            .unwrap_err()
            .to_string()
            .contains("cannot read Protobuf")
    );
}
