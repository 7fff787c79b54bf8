//! The framework's other keys, listener options, and Spring's keys for them.

use std::time::Duration;

use super::*;

#[test]
fn an_unknown_key_is_refused_with_the_nearest() {
    assert_mentions(
        &yaml("rmq.listener.prefech: 1\nrmq.listeners.ship.concurency: 2").error(),
        &[
            "rmq.listener.prefech in application.yml: unknown key",
            "the nearest is rmq.listener.prefetch",
            "the nearest is rmq.listeners.ship.concurrency",
        ],
    );
}

#[test]
fn every_key_is_read_in_any_spelling() {
    let text = "[rmq]\nheartbeat = 20\nconnectTimeout = '2s'\nshutdown_timeout = 0\nDECLARE = false\n\
        http = 8080\n[rmq.template]\nsend-timeout = 1500\nmax-message-size = '1 MB'";
    let variables = [
        ("RMQ_TEMPLATE_REPLYTIMEOUT", "PT7S"),
        ("RMQ_HTTP_TOKEN", "007"),
    ];
    let config = toml(text).env(&variables).load();
    let s = config.settings();
    let times = [
        s.heartbeat,
        s.connect_timeout,
        s.shutdown_timeout,
        s.send_timeout,
        s.reply_timeout,
    ];
    assert_eq!(
        times,
        [20_000, 2_000, 0, 1_500, 7_000].map(Duration::from_millis)
    );
    assert_eq!((s.declare, s.max_message_size), (false, 1 << 20));
    assert_eq!(s.http.unwrap().to_string(), "127.0.0.1:8080");
    assert_eq!(s.http_token.as_ref().unwrap().expose(), "007");
}

#[test]
fn the_http_address_has_several_forms() {
    let http = |text| setup().code(&[("rmq.http", text)]).load().settings().http;
    assert_eq!(http("localhost:81"), "127.0.0.1:81".parse().ok());
    assert_eq!(http("0.0.0.0:81"), "0.0.0.0:81".parse().ok());
    assert_eq!(http("OFF"), None);
    let open = setup().env(&[("RMQ_HTTP", "81"), ("RMQ_HTTP_TOKEN", "")]);
    assert_mentions(&open.error(), &["RMQ_HTTP_TOKEN", "is empty"]);
}

#[test]
fn every_mistake_is_reported_together() {
    let text = "rmq: {heartbeat: 500ms, declare: maybe, http: web, listener: 3, name: '${WHO}'}";
    let setup = yaml(text).env(&[
        ("RMQ_CONNECT_TIMEOUT", "0"),
        ("RMQ_TEMPLATE_MAX_MESSAGE_SIZE", "big"),
    ]);
    assert_mentions(
        &setup.error(),
        &[
            "7 problems",
            "rmq.heartbeat in application.yml: write whole seconds",
            "rmq.declare in application.yml: write true or false",
            "rmq.http in application.yml: write a port",
            "rmq.listener in application.yml: is a section",
            "rmq.name in application.yml: ${WHO} is not set",
            "RMQ_CONNECT_TIMEOUT in the environment: must be longer than zero",
            "RMQ_TEMPLATE_MAX_MESSAGE_SIZE in the environment: write a number of bytes",
        ],
    );
}

#[test]
fn variables_meant_for_others_are_left_alone() {
    let variables = [
        ("RMQ_TEST_URL", "x"),
        ("RMQ_URL_2", "x"),
        ("RMQ_URL_OLD", "x"),
        ("RMQ_LISTENERS_X_Y", "x"),
    ];
    assert_eq!(
        yaml("rmq.url: amqp://mq").env(&variables).url(),
        "amqp://guest@mq:5672/%2f"
    );
}

#[test]
fn a_variable_that_is_nearly_ours_gets_a_warning() {
    let warnings = |name| setup().env(&[(name, "1")]).load().warnings().concat();
    for (name, meant) in [
        ("RMQ_URI", "RMQ_URL"),
        ("RMQ_PASWORD", "RMQ_PASSWORD"),
        ("RMQ_PROFILES", "RMQ_PROFILE"),
        ("RMQ_USER", "RMQ_USERNAME"),
        ("RMQ_VHOST", "RMQ_VIRTUAL_HOST"),
        ("RMQ_PREFETCH", "RMQ_LISTENER_PREFETCH"),
        ("RMQ_LISTENERS_PREFETCH", "RMQ_LISTENER_PREFETCH"),
        ("RMQ_TLS_CA_FILE", "RMQ_TLS_CA"),
        (
            "RMQ_LISTENERS_SHIP_CONCURENCY",
            "RMQ_LISTENERS_SHIP_CONCURRENCY",
        ),
        (
            "RMQ_LISTENERS_SHIP_AUTO_STRAT",
            "RMQ_LISTENERS_SHIP_AUTO_START",
        ),
    ] {
        assert_eq!(
            warnings(name),
            format!("{name} has no meaning here; the nearest is {meant}")
        );
    }
    for name in [
        "RMQ_TEST_URL",
        "RMQ_CI_CACHE",
        "RMQ_SERVICE_HOST",
        "RMQ_PORT_5672_TCP",
        "RMQ_PORT",
    ] {
        assert_eq!(warnings(name), "", "{name}");
    }
    let config = setup().env(&[("RMQ_LISTENERS_SHIPP_PREFETCH", "1")]).load();
    assert_mentions(
        &config.listeners().unknown_ids(&["ship"], true).concat(),
        &["RMQ_LISTENERS_SHIPP_PREFETCH", "the nearest is ship"],
    );
}

#[test]
fn a_listener_is_found_by_any_spelling_of_its_id() {
    let text =
        "rmq.listeners:\n  shipOrder: {prefetch: 1, key: [a.*, '${KEY:b}']}\n  q.audit: {ttl: 5s}";
    let config = yaml(text)
        .env(&[
            ("RMQ_LISTENERS_SHIP_ORDER_PREFETCH", "7"),
            ("RMQ_LISTENERS_BATCH_BATCH_WAIT", "1s"),
        ])
        .load();
    let option = |id, option| {
        config
            .listeners()
            .for_one(id, option)
            .map(|o| (o.value, o.origin))
    };
    let expected = |value: &str, origin: &str| Some((value.to_owned(), origin.to_owned()));
    assert_eq!(
        option("ship_order", "prefetch"),
        expected("7", "RMQ_LISTENERS_SHIP_ORDER_PREFETCH in the environment")
    );
    assert_eq!(
        option("ship_order", "key"),
        expected("a.*, b", "rmq.listeners.shipOrder.key in application.yml")
    );
    assert_eq!(option("q.audit", "ttl").unwrap().0, "5s");
    assert_eq!(option("batch", "batch_wait").unwrap().0, "1s");
    assert_eq!(option("batch", "batch"), None);
    assert_eq!(option("ship", "prefetch"), None);
    assert_eq!(
        config
            .listeners()
            .unknown_ids(&["ship_orders", "q.audit"], false),
        [
            "rmq.listeners.shipOrder in application.yml: no listener has this id; the nearest is ship_orders"
        ]
    );
}

#[test]
fn the_later_layer_wins_and_within_one_ours() {
    let both = "rmq.listener.prefetch=1\nspring.rabbitmq.listener.simple.prefetch=2";
    let prefetch = |setup: Setup| setup.load().listeners().for_all("prefetch").unwrap().value;
    assert_eq!(prefetch(properties(both)), "1");
    let later = [("SPRING_RABBITMQ_LISTENER_SIMPLE_PREFETCH", "3")];
    assert_eq!(prefetch(properties(both).env(&later)), "3");
}

#[test]
fn springs_keys_map_onto_ours() {
    let text = "spring:\n  application.name: shop\n  rabbitmq:\n    requested-heartbeat: 30\n    \
        connection-timeout: 3000\n    dynamic: false\n    template.reply-timeout: 9s\n    \
        listener.simple: {concurrency: 2, max-concurrency: 8, auto-startup: false}";
    let config = yaml(text).load();
    let s = config.settings();
    assert_eq!((s.name.as_deref(), s.declare), (Some("shop"), false));
    assert_eq!(
        [s.heartbeat, s.connect_timeout, s.reply_timeout],
        [30, 3, 9].map(Duration::from_secs)
    );
    assert_eq!(
        config.listeners().for_all("concurrency").unwrap().value,
        "8"
    );
    assert_eq!(
        config.listeners().for_all("auto_start").unwrap().value,
        "false"
    );
    assert!(config.warnings().is_empty());

    let direct = yaml("spring.rabbitmq.listener: {type: direct, direct.consumers-per-queue: 4}");
    assert_eq!(
        direct
            .load()
            .listeners()
            .for_all("concurrency")
            .unwrap()
            .value,
        "4"
    );
}

#[test]
fn springs_back_off_becomes_a_list_of_waits() {
    let retry = |keys| {
        yaml(&format!(
            "spring.rabbitmq.listener.simple.retry: {{enabled: true, {keys}}}"
        ))
    };
    for (keys, waits) in [
        ("", "1s x 2"),
        ("max-retries: 3", "1s x 3"),
        ("max-attempts: 1", "none"),
        (
            "max-attempts: 5, initial-interval: 3s, multiplier: 2",
            "3s, 6s, 10s x 2",
        ),
        (
            "max-attempts: 2147483647, multiplier: 5",
            "1s, 5s, 10s x 2147483644",
        ),
        (
            "max-retries: 3, multiplier: 1.5, max-interval: 1m",
            "1s, 1500ms, 2250ms",
        ),
    ] {
        assert_eq!(
            retry(keys)
                .load()
                .listeners()
                .for_all("retry")
                .unwrap()
                .value,
            waits
        );
    }
}

#[test]
fn what_would_weaken_our_defaults_is_named_as_ignored() {
    let keys = [
        "spring.rabbitmq.cache.channel.size=${UNSET}",
        "spring.rabbitmq.listener.simple.acknowledge-mode=none",
        "spring.rabbitmq.listener.simple.retry.enabled=false",
        "spring.rabbitmq.requested-heartbeat=0",
        "spring.rabbitmq.template.mandatory=false",
        "spring.rabbitmq.template.reply-timeout=-1",
    ];
    let config = properties(&keys.join("\n")).load();
    assert_eq!(
        properties(&keys.join("\n")).ignored(),
        keys.map(|line| line.split_once('=').unwrap().0).join(", ")
    );
    assert_eq!(config.settings().heartbeat, Settings::default().heartbeat);
    assert!(config.listeners().for_all("retry").is_none());
}
