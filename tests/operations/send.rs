//! `rmq send` and `rmq tail`.

use rmq_core::prelude::*;
use rmq_tests::{Fixture, Process, Seen, header};

use crate::support::{COMMAND, Ran, command, rmq, run};

async fn send_lines(f: &Fixture, queue: &str, input: &[u8]) -> Ran {
    run(&mut command(&["send", queue, "--url", &f.url]), input).await
}

#[tokio::test]
async fn an_argument_is_sent_as_it_was_written() {
    const BODY: &str = r#"{"z": 123456789012345678901234567890, "a": 1.50}"#;
    let f = Fixture::new().await;
    let queue = f.name("q");
    f.declare(&queue, &[]).await;
    let ran = rmq(&f, &["send", &queue, BODY, "-H", "lang=a=b", "--id", "m-1"]).await;
    assert_eq!(ran.out, "Sent 1 message\n");
    let sent = f.take(&queue).await;
    assert_eq!(sent.data, BODY.as_bytes());
    assert_eq!(header(&sent, "lang").unwrap(), "a=b");
    assert_eq!(sent.properties.message_id(), &Some("m-1".into()));
    assert_eq!(
        sent.properties.content_type(),
        &Some("application/json".into())
    );

    (rmq(&f, &["send", &queue, "hello"]).await).failed(2, "--text sends it");
    assert_eq!(rmq(&f, &["send", &queue, "hello", "--text"]).await.code, 0);
    assert_eq!(f.take(&queue).await.data, b"hello");
    (rmq(&f, &["send", &f.name("nowhere"), "1"]).await).failed(4, "there is no queue");
}

#[tokio::test]
async fn a_bom_crlf_and_blank_lines_change_nothing() {
    let f = Fixture::new().await;
    let queue = f.name("q");
    f.declare(&queue, &[]).await;
    for input in [
        "{\"a\":1}\n\"주문\"\n3\n",
        "\u{feff}{\"a\":1}\r\n\r\n \n\"주문\"\r\n3",
    ] {
        let ran = send_lines(&f, &queue, input.as_bytes()).await;
        assert_eq!((ran.code, &*ran.out), (0, "Sent 3 messages\n"));
        for body in ["{\"a\":1}", "\"주문\"", "3"] {
            assert_eq!(f.take(&queue).await.data, body.as_bytes());
        }
    }
}

#[tokio::test]
async fn many_lines_arrive_in_order() {
    let f = Fixture::new().await;
    let (queue, seen) = (f.name("q"), Seen::<u32>::default());
    let app = f.app().register(seen.listener().queue(&queue));
    let _app = app.start().await.unwrap();
    let input: String = (0..1000).map(|n| format!("{n}\n")).collect();
    assert_eq!(send_lines(&f, &queue, input.as_bytes()).await.code, 0);
    assert_eq!(seen.count(1000).await, Vec::from_iter(0..1000));
}

#[tokio::test]
async fn a_bad_line_is_named_and_nothing_after_it_is_sent() {
    let f = Fixture::new().await;
    let queue = f.name("q");
    f.declare(&queue, &[]).await;
    let ran = send_lines(&f, &queue, b"1\n\n{oops\n4\n").await;
    ran.failed(2, "line 3: not JSON");
    assert_eq!(ran.out, "Sent 1 message\n");
    (send_lines(&f, &queue, b"\xff\xfe1\0").await).failed(2, "line 1: not UTF-8");
    let endless = vec![b'1'; 17 << 20];
    (send_lines(&f, &queue, &endless).await).failed(2, "line 1: longer than");
    (send_lines(&f, &f.name("nowhere"), b"\n1\n2\n").await).failed(4, "from line 2 on");
    assert_eq!(f.inspect(&queue).await.unwrap().0, 1);
}

#[tokio::test]
async fn a_tail_shows_matching_messages_and_steals_none() {
    let f = Fixture::new().await;
    let (exchange, queue) = (f.name("x"), f.name("q"));
    let app = (f.app().register(Exchange::topic(&exchange)))
        .register(Queue::new(&queue))
        .register(Binding::queue(&queue).to(&exchange));
    let _app = app.start().await.unwrap();
    let arguments = ["tail", &exchange, "order.*", "-n", "1", "--url", &f.url];
    let mut tail = Process::spawn(COMMAND, &arguments, &[]);
    tail.line("Watching").await;
    for (key, body) in [("user.new", "unseen"), ("order.new", "a\u{1b}[2J\nb")] {
        let ran = rmq(&f, &["send", "-x", &exchange, key, body, "--text"]).await;
        assert_eq!(ran.code, 0);
    }
    assert!(tail.exit().await.success());
    assert!(tail.line("order.new").await.ends_with(r"a\u{1b}[2J\nb"));
    assert_eq!(tail.lines.now().len(), 2);
    assert_eq!(f.inspect(&queue).await.unwrap().0, 2);
    (rmq(&f, &["tail", &f.name("nowhere")]).await).failed(4, "no exchange");
}
