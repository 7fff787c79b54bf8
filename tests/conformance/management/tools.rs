//! The real `rabbitmqadmin` and pika, which have to print the same on both brokers.

use std::path::Path;

use rmq_tests::{eventually, soon};
use tokio::process::Command;

use super::http::Api;
use super::pair::Pair;
use crate::client::Login;

async fn python(arguments: &[&str], api: &Api) -> String {
    let Login {
        addr,
        user,
        password,
        vhost,
    } = &api.login;
    let mut command = Command::new("python3");
    command
        .args(arguments)
        .env("PYTHONUTF8", "1")
        .env(
            "AMQP_URL",
            format!("amqp://{user}:{password}@{addr}/{vhost}"),
        )
        .kill_on_drop(true);
    let output = soon("python3", command.output())
        .await
        .expect("python3 is on PATH");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Gives all that the tools printed.
async fn news(script: &Path, api: &Api) -> Vec<String> {
    let (host, port) = api.addr.rsplit_once(':').unwrap();
    let Login {
        user,
        password,
        vhost,
        ..
    } = &api.login;
    let options = [
        script.to_str().unwrap(),
        "-H",
        host,
        "-P",
        port,
        "-u",
        user,
        "-p",
        password,
        "-V",
        vhost,
    ];
    let admin = async |line: &str| {
        let arguments: Vec<_> = options.into_iter().chain(line.split(' ')).collect();
        python(&arguments, api).await
    };
    // RabbitMQ's depths lag by some seconds.
    let depths = async |tech: u64| {
        let settled = async || {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            let queues = api.ok("GET queues/$", "").await;
            queues[0]["messages"] == 0 && queues[1]["messages"] == tech
        };
        eventually("the depths", settled).await;
        admin("list queues").await
    };
    let mut printed = Vec::new();
    for line in [
        "declare exchange name=news type=topic",
        "declare queue name=tech",
        "declare queue name=book",
        "declare binding source=news destination=tech routing_key=tech.*",
        "declare binding source=news destination=book routing_key=book.*",
        "list queues name durable",
        "list bindings",
        "publish exchange=news routing_key=tech.12 payload=안녕하세요",
    ] {
        printed.push(admin(line).await);
    }
    printed.push(depths(1).await);
    printed.push(admin("get queue=tech ackmode=ack_requeue_true").await);
    printed.push(admin("get queue=tech ackmode=ack_requeue_false").await);
    printed.push(depths(0).await);
    printed.push(python(&["-c", include_str!("news.py")], api).await);
    printed
}

#[tokio::test]
#[ignore = "needs RabbitMQ, and python3 with pika"]
async fn rabbitmqadmin_and_pika_print_the_same_as_on_rabbitmq() {
    let pair = Pair::start().await;
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("rabbitmqadmin");
    let download = pair
        .rabbitmq()
        .send("GET /cli/rabbitmqadmin", &[], "")
        .await;
    std::fs::write(&script, download.text).unwrap();

    let (ours, theirs) = tokio::join!(news(&script, &pair.ours), news(&script, pair.rabbitmq()));
    assert_eq!(ours, theirs);
    assert!(
        ours[9].contains("안녕하세요") && ours[10].contains("True"),
        "{ours:#?}"
    );
    assert_eq!(ours[12], "tech.17 새 소식\nleft 0\n");
}
