//! What users add: extractors, interceptors and converters.

use rmq_core::prelude::*;
use rmq_core::{BoxError, Context, Extractor};
use rmq_tests::{Fixture, Seen, header};
use serde_json::Value;

use crate::Order;

struct Tenant(String);

impl Extractor for Tenant {
    fn extract(context: &Context<'_>) -> HandlerResult<Self> {
        let header = context
            .envelope()
            .and_then(|envelope| envelope.header("tenant"));
        header
            .map(|tenant| Self(tenant.to_string()))
            .ok_or(HandlerError::fatal("no tenant"))
    }
}

struct Stamp;

#[async_trait]
impl SendInterceptor for Stamp {
    async fn intercept(&self, mut send: Outgoing, next: SendNext<'_>) -> Result<(), SendError> {
        if send.message.body() == b"0" {
            return Err(SendError::Invalid("zero is not allowed".into()));
        }
        // Later messages must wait their turn, however long this takes.
        for _ in 0..fastrand::u8(..8) {
            tokio::task::yield_now().await;
        }
        send.message = send.message.with_header("tenant", "acme");
        next.run(send).await
    }
}

#[tokio::test]
async fn a_send_interceptor_adds_what_a_custom_extractor_reads() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<String>::default());
    let listener = Listener::new(
        |n: u32, tenant: Tenant, seen: State<Seen<String>>| async move {
            seen.push(format!("{} {n}", tenant.0));
        },
    );
    let app = fx
        .app()
        .state(seen.clone())
        .send_interceptor(Stamp)
        .register(listener.queue(&queue));
    let app = app.start().await.unwrap();
    let error = app
        .rabbit()
        .convert_and_send_all(&queue, 0..50)
        .await
        .unwrap_err();
    assert!(matches!(error.failures(), [(0, SendError::Invalid(_))]));
    assert_eq!(
        seen.count(49).await,
        Vec::from_iter((1..50).map(|n| format!("acme {n}")))
    );

    fx.publish(&queue, b"1", Default::default()).await;
    assert_eq!(
        header(&fx.take_dead(&queue).await, "x-exception-message").unwrap(),
        "no tenant"
    );
}

struct Trace(&'static str, Seen<String>);

#[async_trait]
impl Interceptor for Trace {
    async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult {
        self.1.push(format!("{} in", self.0));
        assert!(envelope.attempt() == 1, "the interceptor gave way");
        let result = next.run().await;
        self.1.push(format!("{} {result:?}", self.0));
        result
    }
}

#[tokio::test]
async fn interceptors_nest_see_failures_and_may_fail_themselves() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::default());
    let listener = Listener::new(|_: u32| async { assert_eq!(fastrand::u8(..1), 1, "boom") });
    let app = fx
        .app()
        .interceptor(Trace("outer", seen.clone()))
        .interceptor(Trace("inner", seen.clone()));
    let app = app
        .register(listener.queue(&queue).retry("20ms"))
        .start()
        .await
        .unwrap();
    app.rabbit().convert_and_send(&queue, &1).await.unwrap();

    let error = header(&fx.take_dead(&queue).await, "x-exception-message").unwrap();
    assert_eq!(error, "panicked: the interceptor gave way");
    let steps: Vec<_> = seen
        .now()
        .iter()
        .map(|step| step.split(':').next().unwrap().to_owned())
        .collect();
    assert_eq!(
        steps,
        [
            "outer in",
            "inner in",
            "inner Err(panicked",
            "outer Err(panicked",
            "outer in"
        ]
    );
}

/// An order as `id=7`.
struct Form;

impl Converter for Form {
    fn content_type(&self) -> &str {
        "application/x-form"
    }

    fn encode(&self, value: Value) -> Result<Vec<u8>, BoxError> {
        Ok(format!("id={}", value["id"]).into_bytes())
    }

    fn decode(&self, body: &[u8]) -> Result<Value, BoxError> {
        let id: u64 = str::from_utf8(body)?
            .strip_prefix("id=")
            .ok_or("no id")?
            .parse()?;
        Ok(serde_json::json!({ "id": id }))
    }
}

#[tokio::test]
async fn a_converter_is_chosen_by_content_type_and_a_reply_keeps_its_requests_format() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let next = Listener::new(|order: Order| async move { Reply(Order { id: order.id + 1 }) });
    let app = fx
        .app()
        .converter(Form)
        .register(next.queue(&queue))
        .start()
        .await
        .unwrap();
    let json = RabbitTemplate::connect(&fx.url).await.unwrap();

    for (rabbit, body) in [
        (app.rabbit(), "id=2"),
        (json.with_converter(Form), "id=2"),
        (json, r#"{"id":2}"#),
    ] {
        let raw: Message = rabbit
            .convert_send_and_receive(&queue, &Order { id: 1 })
            .await
            .unwrap();
        assert_eq!(raw.body(), body.as_bytes());
        assert_eq!(
            rabbit
                .convert_send_and_receive(&queue, &Order { id: 5 })
                .await,
            Ok(Order { id: 6 })
        );
    }
}
