//! Getting in: greeting, login, tuning, virtual hosts and heartbeats.

use futures_util::future::join_all;
use rmq_broker::Broker;

use crate::client::{Client, Login, Value, frame, method, publish, queue, table, tune_ok};
use crate::target::{on_each_broker, ours};

#[tokio::test]
async fn a_broker_accepts_a_handshake_the_moment_it_has_started() {
    for _ in 0..100 {
        let (broker, login) = ours(Broker::builder()).await;
        let _client = Client::connect(&login).await;
        assert_eq!(broker.connections().len(), 1);
    }
}

#[tokio::test]
async fn the_broker_offers_what_clients_switch_features_on() {
    on_each_broker(async |login| {
        let (mut client, start) = Client::greet(login).await;
        let property = |name| start["properties"].get(name).unwrap();
        assert_eq!(property("product").text(), "RabbitMQ");
        assert!(property("version").text().starts_with("4.2."));
        for name in [
            "publisher_confirms",
            "basic.nack",
            "per_consumer_qos",
            "direct_reply_to",
        ] {
            assert_eq!(
                property("capabilities").get(name),
                Some(&true.into()),
                "{name}"
            );
        }
        client.send(0, &login.start_ok()).await;
        let tune = client.expect(0, "connection.tune").await;
        let offered = ["channel-max", "frame-max", "heartbeat"].map(|name| tune[name].number());
        assert_eq!(offered, [2047, 131_072, 60]);
    })
    .await;
}

#[tokio::test]
async fn amqplain_logs_in() {
    on_each_broker(async |login| {
        let mut response = Vec::new();
        table([
            ("LOGIN", (&login.user).into()),
            ("PASSWORD", (&login.password).into()),
        ])
        .put_as(b'F', &mut response);
        let start_ok = login.start_ok().with("mechanism", "AMQPLAIN");
        let (mut client, _) = Client::greet(login).await;
        client
            .send(
                0,
                &start_ok.with("response", Value::Text(response.split_off(4))),
            )
            .await;
        client.expect(0, "connection.tune").await;
    })
    .await;
}

#[tokio::test]
async fn a_wrong_password_is_explained_only_to_a_client_that_asks() {
    on_each_broker(async |login| {
        let wrong = Login {
            password: "wrong".into(),
            ..login.clone()
        }
        .start_ok();
        let (mut asking, _) = Client::greet(login).await;
        asking.send(0, &wrong).await;
        let text = "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN.";
        asking
            .expect(0, "connection.close")
            .await
            .assert_closed(403, text);

        let (mut other, _) = Client::greet(login).await;
        other.send(0, &wrong.with("properties", table([]))).await;
        assert_eq!(other.read_to_end().await, b"");
    })
    .await;
}

#[tokio::test]
async fn tuning_beyond_the_limits_ends_the_connection_without_a_word() {
    on_each_broker(async |login| {
        let attempt = async |(field, value)| {
            let (mut client, _) = Client::greet(login).await;
            client.send(0, &login.start_ok()).await;
            client.expect(0, "connection.tune").await;
            client.send(0, &tune_ok().with(field, value)).await;
            client
                .send(0, &method("connection.open").with("vhost", &login.vhost))
                .await;
            assert_eq!(client.read_to_end().await, b"", "{field} {value}");
        };
        join_all(
            [
                ("frame-max", 4096),
                ("frame-max", 200_000),
                ("channel-max", 0),
            ]
            .map(attempt),
        )
        .await;
    })
    .await;
}

#[tokio::test]
async fn an_unknown_vhost_is_not_allowed() {
    on_each_broker(async |login| {
        let (mut client, _) = Client::greet(login).await;
        client.send(0, &login.start_ok()).await;
        client.expect(0, "connection.tune").await;
        client.send(0, &tune_ok()).await;
        client
            .send(0, &method("connection.open").with("vhost", "nowhere"))
            .await;
        let text = "NOT_ALLOWED - vhost nowhere not found";
        client
            .expect(0, "connection.close")
            .await
            .assert_closed(530, text);
    })
    .await;
}

#[tokio::test]
async fn the_agreed_limits_hold_afterwards() {
    on_each_broker(async |login| {
        let tuning = tune_ok().with("frame-max", 8192).with("channel-max", 1);
        let mut client = Client::connect_tuned(login, tuning).await;
        client.call(queue("q")).await;
        client.consume("q").await;
        client.write(&publish("q", &"x".repeat(20_000)).frames(1, 8192)).await;
        assert_eq!(client.delivery().await.body.len(), 20_000);
        assert_eq!(client.largest_frame, 8192);

        client.send(2, &method("channel.open")).await;
        let text = "NOT_ALLOWED - number of channels opened (1) has reached the negotiated channel_max (1)";
        client.expect(0, "connection.close").await.assert_closed(530, text);
    })
    .await;
}

#[tokio::test]
async fn a_secret_can_be_updated() {
    on_each_broker(async |login| {
        let update = method("connection.update-secret").with("secret", &login.password);
        let answer = Client::connect(login).await.call_on(0, update).await;
        assert_eq!(answer.name, "connection.update-secret-ok");
    })
    .await;
}

#[tokio::test]
async fn another_protocol_is_answered_with_a_protocol_header() {
    on_each_broker(async |login| {
        let mut client = Client::dial(login).await;
        client.write(b"AMQP\x00\x00\x09\x07").await;
        assert_eq!(client.read_to_end().await, b"AMQP\x00\x00\x09\x01");
    })
    .await;
}

#[tokio::test]
async fn a_silent_client_gets_heartbeats_and_is_then_dropped() {
    on_each_broker(async |login| {
        let mut client = Client::connect_tuned(login, tune_ok().with("heartbeat", 1)).await;
        assert_eq!(client.find(0, |_| true).await, None);
        assert!(client.heartbeats > 0);
    })
    .await;
}

#[tokio::test]
async fn heartbeats_alone_keep_a_connection_alive() {
    on_each_broker(async |login| {
        let mut client = Client::connect_tuned(login, tune_ok().with("heartbeat", 1)).await;
        // The broker beats twice a second, so this outlasts its timeout of two seconds.
        for _ in 0..6 {
            client.write(&frame(8, 0, &[])).await;
            client.await_heartbeat().await;
        }
        client.round_trip().await;
    })
    .await;
}

#[tokio::test]
async fn users_and_vhosts_are_added_and_vhosts_share_nothing() {
    let builder = Broker::builder().user("ada", "p@ss/word").vhost("other");
    assert!(!format!("{builder:?}").contains("p@ss"));
    let (broker, guest) = ours(builder).await;
    let ada = Login {
        user: "ada".into(),
        password: "p@ss/word".into(),
        vhost: "other".into(),
        ..guest.clone()
    };
    let mut client = Client::connect(&ada).await;
    client.call(queue("q")).await;
    assert_eq!(broker.queues(), []);

    let mut client = Client::connect(&guest).await;
    client.send(1, &queue("q").set("passive")).await;
    client
        .expect(1, "channel.close")
        .await
        .assert_closed(404, "NOT_FOUND - no queue 'q' in vhost '/'");
}
