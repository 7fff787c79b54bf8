//! pika as the outside world, playing a Spring service in both directions.

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use rmq_core::jackson;
use rmq_core::prelude::*;
use rmq_tests::{Fixture, Process, Seen, header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[message(type_id = "com.example.Order")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    note: String,
}

/// Runs `spring.py` to its end, and gives the last thing that it observed.
async fn spring(fx: &Fixture, arguments: &[&str]) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/integration/spring.py");
    let mut process = Process::spawn("python3", &[&[script, &fx.url], arguments].concat(), &[]);
    assert!(process.exit().await.success(), "{:#?}", process.lines.now());
    process
        .lines
        .now()
        .iter()
        .rfind(|line| line.starts_with('{'))
        .map_or(Value::Null, |line| line.parse().unwrap())
}

#[tokio::test]
#[ignore = "needs Python with pika"]
async fn pika_publishes_to_a_service_and_reads_the_parked_message() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let _app = fx
        .app()
        .register(crate::failing().id("ship").queue(&queue).retry("20ms"))
        .start()
        .await
        .unwrap();
    spring(&fx, &["send", &queue, r#"{"id": 1}"#]).await;

    let dead = spring(&fx, &["take", &format!("{queue}.dead")]).await;
    assert_eq!(
        (&dead["body"], &dead["content_encoding"]),
        (&json!(r#"{"id": 1}"#), &json!("UTF-8"))
    );
    let expected = json!({
        "__TypeId__": "com.example.Order", "retry-count": 1, "x-exception-message": "out of stock",
        "x-original-exchange": "", "x-original-routingKey": queue, "x-rmq-reason": "exhausted", "x-rmq-listener": "ship",
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&dead["headers"][name], value, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs Python with pika"]
async fn charsets_compression_and_batches_from_spring_are_read() {
    let fx = Fixture::new().await;
    let (queue, seen) = (fx.name("q"), Seen::<Order>::default());
    let app = fx
        .app()
        .register(seen.listener().queue(&queue))
        .start()
        .await
        .unwrap();
    spring(&fx, &["encodings", &queue]).await;

    assert_eq!(
        seen.count(10).await,
        Vec::from_iter((1..=10).map(|id| Order {
            id,
            note: "주문".into()
        }))
    );
    let dead = fx.take_dead(&queue).await;
    assert_eq!(
        (&dead.data[..], header(&dead, "springBatchFormat")),
        (&b"broken"[..], None)
    );
    app.shutdown().await.unwrap();
    assert_eq!(
        fx.inspect(&queue).await,
        Some((0, 0)),
        "each batch was acked"
    );
}

#[tokio::test]
#[ignore = "needs Python with pika"]
async fn jacksons_dates_are_read_in_each_form_and_written_as_iso() {
    #[derive(Serialize, Deserialize)]
    struct Dates {
        #[serde(with = "jackson::local_date")]
        day: NaiveDate,
        #[serde(with = "jackson::local_date_time")]
        local: NaiveDateTime,
        #[serde(with = "jackson::instant")]
        instant: DateTime<Utc>,
    }
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let echo = Listener::new(|dates: Dates| async { Reply(dates) });
    let _app = fx.app().register(echo.queue(&queue)).start().await.unwrap();
    let iso = r#"{"day":"2024-03-05","local":"2024-03-05T10:15:00","instant":"2024-03-05T10:15:00.123Z"}"#;
    for sent in [
        r#"{"day":[2024,3,5],"local":[2024,3,5,10,15],"instant":1709633700.123000000}"#,
        iso,
    ] {
        assert_eq!(spring(&fx, &["call", &queue, sent]).await["body"], iso);
    }
}

#[tokio::test]
#[ignore = "needs Python with pika"]
async fn a_spring_caller_gets_its_reply_and_is_never_handed_an_error() {
    let fx = Fixture::new().await;
    let (orders, greetings) = (fx.name("orders"), fx.name("greetings"));
    let check = Listener::new(|order: Order| async move {
        if order.id == 0 {
            Err(HandlerError::fatal("no such order"))
        } else {
            Ok(Reply(order))
        }
    });
    let greet = Listener::new(|name: String| async move { Reply(format!("hello, {name}")) });
    let other = Listener::new(|_: Message| async {}).type_id("com.example.Other");
    let app = fx
        .app()
        .register(check.queue(&orders))
        .register(other.queue(&orders));
    let _app = app.register(greet.queue(&greetings)).start().await.unwrap();

    let reply = spring(
        &fx,
        &[
            "call",
            &orders,
            r#"{"id":0,"note":""}"#,
            r#"{"id":2,"note":""}"#,
        ],
    )
    .await;
    assert_eq!(
        (&reply["correlation_id"], &reply["body"]),
        (&json!("2"), &json!(r#"{"id":2,"note":""}"#))
    );
    assert_eq!(
        reply["headers"],
        json!({ "__TypeId__": "com.example.Order" })
    );
    let reply = spring(&fx, &["call", &greetings, "민준"]).await;
    assert_eq!(
        (&reply["content_type"], &reply["body"]),
        (&json!("text/plain"), &json!("hello, 민준"))
    );
}

#[tokio::test]
#[ignore = "needs Python with pika"]
async fn a_spring_listener_can_read_and_answer_our_request() {
    let fx = Fixture::new().await;
    let queue = fx.name("q");
    let app = fx
        .app()
        .set("rmq.template.reply-timeout", "1m")
        .register(Queue::new(&queue))
        .start()
        .await
        .unwrap();
    let ask = app.rabbit().convert_send_and_receive(
        &queue,
        &Order {
            id: 1,
            note: "주문".into(),
        },
    );
    let role = ["answer", &queue, r#"{"id":1,"note":"done"}"#];
    let (reply, request) = tokio::join!(ask, spring(&fx, &role));

    assert_eq!(
        reply,
        Ok(Order {
            id: 1,
            note: "done".into()
        })
    );
    assert_eq!(
        (&request["content_type"], &request["content_encoding"]),
        (&json!("application/json"), &Value::Null)
    );
    assert_eq!(request["headers"]["__TypeId__"], "com.example.Order");
    assert_eq!(
        (&request["body"], &request["delivery_mode"]),
        (&json!(r#"{"id":1,"note":"주문"}"#), &json!(2))
    );
}
