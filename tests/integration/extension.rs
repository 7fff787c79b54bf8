//! What users add: extractors and interceptors.

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_core::{Context, Extension};
use rmq_tests::{Fixture, Seen, header};

#[derive(Clone)]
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

/// Takes `tenant:` off the front of a body, and hands it on.
struct Unwrap;

#[async_trait]
impl Interceptor for Unwrap {
    async fn intercept(&self, envelope: &Envelope, next: Next<'_>) -> HandlerResult {
        let message = envelope.message();
        let (tenant, body) = str::from_utf8(message.body())?
            .split_once(':')
            .ok_or("no tenant")?;
        let next = next.with_message(message.clone().with_body(body));
        next.with_extension(Tenant(tenant.into())).run().await
    }
}

#[listener(queue = "q.wrapped", interceptor = Unwrap, retry = "1s")]
async fn wrapped(n: u32, tenant: Extension<Tenant>, seen: State<Seen<String>>) -> HandlerResult {
    seen.push(format!("{} {n}", tenant.0.0));
    if n == 0 { Err("zero".into()) } else { Ok(()) }
}

#[listener(queue = "q.batch", batch = 2, interceptor = [Unwrap])]
async fn batched(all: Vec<u32>, envelopes: Vec<Envelope>, seen: State<Seen<String>>) {
    for (n, envelope) in all.iter().zip(envelopes) {
        seen.push(format!("{} {n}", envelope.extension::<Tenant>().unwrap().0));
    }
}

#[listener(queue = "q.bare", retry = "none")]
async fn bare(_: Message, _: Extension<Tenant>) {}

#[tokio::test(flavor = "multi_thread")]
async fn an_interceptor_of_one_listener_changes_its_message_and_hands_on_a_value() {
    let seen = Seen::<String>::default();
    let app = App::new()
        .state(seen.clone())
        .register(wrapped)
        .register(batched);
    let app = TestApp::start(app.register(bare)).await;
    for (queue, body) in [
        ("q.wrapped", "acme:1"),
        ("q.wrapped", "acme:0"),
        ("q.batch", "a:2"),
        ("q.batch", "b:3"),
        ("q.bare", "acme:4"),
    ] {
        app.rabbit().send(queue, Message::text(body)).await.unwrap();
        app.advance(std::time::Duration::from_secs(1)).await;
    }
    assert_eq!(seen.now(), ["acme 1", "acme 0", "acme 0", "a 2", "b 3"]);
    assert_eq!(app.queued::<String>("q.wrapped.dead").await, ["acme:0"]);
    let error = app.dead_letters("q.bare").await[0].error().to_owned();
    assert!(error.starts_with("no interceptor has handed on"), "{error}");
}
