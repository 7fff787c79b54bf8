//! Errors keep their types and their sources.

use std::error::Error as _;
use std::num::ParseIntError;

use rmq_core::Error;
use rmq_core::prelude::*;
use rmq_core::testing::TestApp;
use rmq_tests::Seen;

#[tokio::test]
async fn a_question_mark_keeps_the_error_of_a_send() {
    let app = TestApp::start(App::new()).await;
    let one = async { Ok::<_, Error>(app.rabbit().convert_and_send("nowhere", &1).await?) };
    let error = one.await.unwrap_err();
    assert!(matches!(error, Error::Send(SendError::Unroutable { .. })));
    assert!(error.source().unwrap().is::<SendError>());

    let all = app.rabbit().convert_and_send_all("nowhere", [1]).await;
    let error = HandlerError::from(Error::from(all.unwrap_err()));
    assert!(matches!(
        error.downcast_ref(),
        Some(SendError::Unroutable { .. })
    ));
    assert_eq!(error.to_string().matches("nowhere").count(), 1, "{error}");
}

#[tokio::test]
async fn a_port_that_is_taken_gives_the_systems_error() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let app = App::new()
        .set("rmq.url", "embedded")
        .set("rmq.http", taken.local_addr().unwrap());
    let error = app.start().await.unwrap_err();
    let source: &std::io::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::AddrInUse);
}

struct Classify(Seen<(bool, bool)>);

#[async_trait]
impl Interceptor for Classify {
    async fn intercept(&self, _: &Envelope, next: Next<'_>) -> HandlerResult {
        let error = next.run().await.unwrap_err();
        let is_json = error.downcast_ref::<serde_json::Error>().is_some();
        self.0
            .push((is_json, error.downcast_ref::<ParseIntError>().is_some()));
        Ok(())
    }
}

#[tokio::test]
async fn an_interceptor_can_tell_why_a_call_failed() {
    let seen = Seen::default();
    let parse = Listener::new(async |[text]: [String; 1]| text.parse::<u8>().map(drop));
    let app = App::new().register(parse.queue("q").interceptor(Classify(seen.clone())));
    let app = TestApp::start(app).await;
    for body in ["[", r#"["x"]"#] {
        app.rabbit().send("q", Message::text(body)).await.unwrap();
    }
    assert_eq!(seen.count(2).await, [(true, false), (false, true)]);
}
