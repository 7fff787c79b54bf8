//! Headers that pass from a delivery to all that it causes, and to the log.

use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::{Fixture, Seen};
use serde_json::Value;

use crate::service;

fn context(message: &Message) -> String {
    let value = |name| {
        message
            .header(name)
            .map_or("-".into(), |value| value.to_string())
    };
    ["tenant", "user", "secret"].map(value).join(" ")
}

async fn contexts(app: &TestApp) -> Vec<String> {
    app.queued("out").await.iter().map(context).collect()
}

fn app() -> App {
    App::new()
        .propagate(["tenant", "user"])
        .register(Queue::new("out"))
}

#[listener(queue = "in")]
async fn busy(n: u32, rabbit: RabbitTemplate) -> HandlerResult<Reply<u32>> {
    rabbit.convert_and_send("out", &n).await?;
    rabbit.convert_and_send_all("out", [n]).await?;
    rabbit
        .convert_and_send("out", &n)
        .header("user", "own")
        .await?;
    tokio::spawn(async move { rabbit.convert_and_send("out", &n).await }).await??;
    Ok(Reply(n))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_named_headers_reach_every_send_and_the_reply_and_no_later_message() {
    let app = TestApp::start(app().register(busy)).await;
    let web = app
        .rabbit()
        .with_header("tenant", "acme")
        .with_header("user", 7);
    let request = web.convert_send_and_receive("in", &1).header("secret", "x");
    assert_eq!(context(&request.await.unwrap()), "acme 7 -");
    let request = app.rabbit().convert_send_and_receive("in", &2);
    assert_eq!(context(&request.await.unwrap()), "- - -");
    let (first, second) = ("acme 7 -", "- - -");
    assert_eq!(
        contexts(&app).await,
        [
            first,
            first,
            "acme own -",
            first,
            second,
            second,
            "- own -",
            second
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_template_from_state_carries_the_headers_of_the_call_that_uses_it() {
    let kept = std::sync::Arc::new(std::sync::OnceLock::new());
    let keeper = Listener::new(move |n: u32, rabbit: RabbitTemplate| {
        let first = kept.get_or_init(|| rabbit).clone();
        async move { first.convert_and_send("out", &n).await }
    });
    let app = TestApp::start(app().register(keeper.queue("in"))).await;
    for rabbit in [
        app.rabbit().with_header("tenant", "a"),
        app.rabbit(),
        app.rabbit().with_header("tenant", "b"),
    ] {
        rabbit.convert_and_send("in", &1).await.unwrap();
    }
    assert_eq!(contexts(&app).await, ["a - -", "- - -", "b - -"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_passes_on_what_its_messages_agree_on() {
    #[listener(queue = "in", batch = 2, batch_wait = "1m")]
    async fn total(all: Vec<u32>, rabbit: RabbitTemplate) -> HandlerResult {
        Ok(rabbit.convert_and_send("out", &all.len()).await?)
    }
    let app = TestApp::start(app().register(total)).await;
    let acme = app.rabbit().with_header("tenant", "acme");
    for user in [1, 2] {
        acme.convert_and_send("in", &1)
            .header("user", user)
            .await
            .unwrap();
    }
    assert_eq!(contexts(&app).await, ["acme - -"]);
}

#[tokio::test]
async fn a_send_can_have_a_correlation_id() {
    let (fx, seen) = (Fixture::new().await, Seen::<Message>::default());
    let (asked, answered) = (fx.name("asked"), fx.name("answered"));
    let echo = Listener::new(async |n: u32| Reply(n))
        .queue(&asked)
        .send_to(&answered);
    let app = fx
        .app()
        .register(echo)
        .register(seen.listener().queue(&answered));
    let app = app.start().await.unwrap();
    app.rabbit()
        .convert_and_send(&asked, &1)
        .correlation_id("saga-7")
        .await
        .unwrap();
    assert_eq!(seen.count(1).await[0].correlation_id(), Some("saga-7"));
}

#[tokio::test]
async fn a_header_that_is_about_one_message_cannot_be_propagated() {
    let error = TestApp::try_start(App::new().propagate(["retry-count"]))
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("is about one message"),
        "{error}"
    );
}

#[tokio::test]
async fn a_failure_is_logged_with_the_headers_as_text_or_as_json() {
    let tenant = "acme\n\u{1b}[2J\"forged";
    for format in ["text", "JSON"] {
        let fx = Fixture::new().await;
        let (queue, rabbit) = (
            fx.name("q"),
            RabbitTemplate::connect(&fx.url).await.unwrap(),
        );
        let settings = [("RMQ_PROPAGATE", "tenant"), ("RMQ_LOG_FORMAT", format)];
        let process = service("", &fx.url, &queue, &settings);
        process.line("started").await;
        rabbit
            .convert_and_send(&queue, "fail")
            .header("tenant", tenant)
            .await
            .unwrap();
        let line = process.line("obey failed").await;
        if format == "text" {
            assert!(
                line.contains(r#"headers="tenant=acme\n\u{1b}[2J\"forged""#),
                "{line}"
            );
        } else {
            let line: Value = serde_json::from_str(&line).unwrap();
            assert_eq!(line["headers"], format!("tenant={tenant}"));
            assert_eq!(
                (&line["level"], &line["queue"]),
                (&"WARN".into(), &queue.into())
            );
        }
    }
}

#[tokio::test]
async fn a_message_that_an_interceptor_makes_anew_keeps_the_context_and_the_id() {
    struct Decrypt;

    #[async_trait]
    impl Interceptor for Decrypt {
        async fn intercept(&self, _: &Envelope, next: Next<'_>) -> HandlerResult {
            next.with_message(Message::text("plain").with_header("user", "new"))
                .run()
                .await
        }
    }
    let id = Listener::new(async |plain: Message| Reply(plain.message_id().unwrap().to_owned()));
    let app = TestApp::start(app().register(id.queue("in").interceptor(Decrypt))).await;
    let acme = app.rabbit().with_header("tenant", "acme");
    let reply: Message = acme
        .convert_send_and_receive("in", &1)
        .message_id("m")
        .await
        .unwrap();
    assert_eq!((&*context(&reply), reply.body()), ("acme new -", &b"m"[..]));
}
