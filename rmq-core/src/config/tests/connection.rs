//! URLs, credentials, TLS, and Spring's keys for them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn a_password_arrives_unchanged_from_every_source() {
    for password in [
        "007",
        "1.50",
        "true",
        "p@ss/word",
        "1e3",
        "a,b",
        "a:b?c#d",
        "비밀",
    ] {
        let url = format!("amqp://app:{password}@host/vhost");
        for setup in [
            yaml(&format!("rmq:\n  password: {password}")),
            yaml(&format!("spring.rabbitmq.password: {password}")),
            yaml(&format!("rmq.url: {url}")),
            toml(&format!("rmq.password = '{password}'")),
            properties(&format!("spring.rabbitmq.password={password}")),
            properties(&format!("spring.rabbitmq.addresses={url}")),
            yaml("rmq.password: ${SECRET}").env(&[("SECRET", password)]),
            setup().env(&[("RMQ_PASSWORD", password)]),
            setup().env(&[("RMQ_URL", &url)]),
            setup().code(&[("rmq.password", password)]),
        ] {
            assert_eq!(setup.password(), password);
        }
    }
    assert_eq!(toml("rmq.password = 1.50").password(), "1.50");
    let odd = " a${b}c ";
    assert_eq!(setup().env(&[("RMQ_PASSWORD", odd)]).password(), odd);
}

#[test]
fn springs_connection_keys_combine_across_layers() {
    let setup = yaml("spring.rabbitmq: {host: mq, username: app, virtualHost: shop}")
        .env(&[("SPRING_RABBITMQ_PORT", "5673")]);
    assert_eq!(setup.url(), "amqp://app@mq:5673/shop");
}

fn with_url(url: &str) -> Setup {
    setup().env(&[("RMQ_URL", url)])
}

#[test]
fn a_url_gives_its_endpoints() {
    assert_eq!(setup().url(), "amqp://guest@localhost:5672/%2f");
    for (url, expected) in [
        ("amqp://mq", "amqp://guest@mq:5672/%2f"),
        (" AMQP://mq/ ", "amqp://guest@mq:5672/%2f"),
        ("amqps://a%40b:c@mq/%2F", "amqps://a@b@mq:5671/%2f"),
        ("amqp://[::1]:1/주문", "amqp://guest@[::1]:1/주문"),
        ("amqp://[::1]", "amqp://guest@[::1]:5672/%2f"),
        (
            "amqp://u:a,b@one/v, amqp://two,",
            "amqp://u@one:5672/v amqp://guest@two:5672/%2f",
        ),
    ] {
        assert_eq!(with_url(url).url(), expected);
    }
    assert!(matches!(Target::parse("Embedded"), Ok(Target::Embedded)));
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for (url, cause) in [
        ("", "not an AMQP URI"),
        ("http://u:hunter2@mq", "not an AMQP URI"),
        ("amqp://u:hunter2@one,two", "not an AMQP URI"),
        ("amqp://u:hunter2", "port"),
        ("amqp://u:hunter2@mq:70000", "port"),
        ("amqp://u:hunter2@", "host"),
        ("amqp://u:hunter2%ff@mq", "%25"),
        ("amqp://mq/v?password=hunter2", "`password`"),
        ("amqp://mq?password=a@hunter2", "%40"),
        ("amqp://u:hunter2@mq?heartbeat=5", "set rmq.heartbeat"),
    ] {
        let error = with_url(url).error();
        assert_mentions(&error, &["RMQ_URL", cause]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn debug_output_shows_no_secret() {
    let config = yaml("rmq: {url: 'amqp://u:hunter2@mq', http-token: hunter2}").load();
    let shown = format!("{config:?} {:?}", config.settings());
    assert!(
        shown.contains("mq:5672") && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[test]
fn our_credential_keys_win_over_any_url() {
    let setup = yaml("rmq: {username: app, password: 100%41, virtual-host: a/b}")
        .env(&[("RMQ_URL", "amqp://u:p@mq/v")]);
    assert_eq!(setup.url(), "amqp://app@mq:5672/a%2fb");
    assert_eq!(setup.password(), "100%41");
}

#[test]
fn springs_keys_override_only_a_url_from_an_earlier_layer() {
    let both = "rmq.url: amqps://u:p@ours/v\nspring.rabbitmq: {host: theirs, username: spring}";
    assert_eq!(yaml(both).url(), "amqps://u@ours:5671/v");
    assert_eq!(yaml(both).ignored(), "spring.rabbitmq.host");
    let later = yaml(both).env(&[
        ("SPRING_RABBITMQ_HOST", "late"),
        ("SPRING_RABBITMQ_VIRTUAL_HOST", "w"),
    ]);
    assert_eq!(later.url(), "amqps://u@late:5671/w");
    let bare = yaml(both).env(&[("RMQ_URL", "amqp://bare")]);
    assert_eq!(bare.url(), "amqp://spring@bare:5672/%2f");
}

#[test]
fn the_first_of_springs_addresses_has_the_credentials_for_all() {
    let list = "spring.rabbitmq: {host: unused, username: x, addresses: ['amqp://u:p@a:1/v', b]}";
    assert_eq!(yaml(list).url(), "amqp://u@a:1/v amqp://u@b:5672/v");
}

#[test]
fn springs_tls_flag_covers_addresses_without_a_scheme() {
    let enabled = "spring.rabbitmq.ssl.enabled=true\n";
    let list = properties(&format!("{enabled}spring.rabbitmq.addresses=a:5672,b"));
    assert_eq!(
        list.url(),
        "amqps://guest@a:5672/%2f amqps://guest@b:5671/%2f"
    );
    assert_eq!(
        properties(enabled).url(),
        "amqps://guest@localhost:5671/%2f"
    );
    let plain = properties(enabled).env(&[("RMQ_URL", "amqp://mq")]);
    assert_mentions(&plain.error(), &["spring.rabbitmq.ssl.enabled", "amqps://"]);
}

#[test]
fn tls_files_need_tls_and_come_in_pairs() {
    let tls = || with_url("amqps://mq").env(&[("RMQ_TLS_CERT", "c.pem")]);
    assert_mentions(&tls().error(), &["RMQ_TLS_CERT", "rmq.tls.key"]);
    let config = tls().env(&[("RMQ_TLS_KEY", "k.pem")]).load();
    assert_eq!(config.settings().tls.key, Some("k.pem".into()));
    let mixed = with_url("amqps://a,amqp://b").env(&[("RMQ_TLS_CA", "ca.pem")]);
    assert_mentions(&mixed.error(), &["RMQ_TLS_CA", "plain amqp://"]);
}

#[test]
fn a_security_key_that_we_cannot_honour_is_refused() {
    let ssl = |keys: &str| yaml(&format!("spring.rabbitmq.ssl: {{{keys}}}"));
    for key in [
        "key-store",
        "trustStore",
        "bundle",
        "algorithm",
        "verify-hostname",
        "validate-server-certificate",
        "ciphers",
    ] {
        let error = ssl(&format!("enabled: true, {key}: false")).error();
        assert_mentions(&error, &[&format!("ssl.{key} in application.yml")]);
    }
    assert_mentions(&ssl("bundle: mq").error(), &["ssl.bundle"]);
    for harmless in [
        ssl("enabled: false, trust-store: a.jks"),
        ssl("enabled: true, algorithm: TLSv1.2, trust-store: a.jks")
            .env(&[("RMQ_TLS_CA", "a.pem")]),
    ] {
        assert_eq!(harmless.ignored(), "spring.rabbitmq.ssl.trust-store");
    }
}

#[test]
fn a_test_or_embedded_broker_leaves_every_connection_key_unread() {
    let production = "rmq: {url: '${URL}', tls: {cert: c}}\n\
        spring.rabbitmq: {port: x, password: '${SECRET}', ssl: {bundle: b}}";
    let mut setup = yaml(production);
    setup.sources.broker_url = Some("amqp://127.0.0.1:1".to_owned());
    assert_eq!(setup.url(), "amqp://guest@127.0.0.1:1/%2f");
    assert!(setup.load().settings().tls.cert.is_none());
    let embedded = yaml(production).code(&[("rmq.url", "embedded")]).load();
    assert!(matches!(embedded.settings().target, Target::Embedded));
}

#[test]
fn a_later_host_or_port_replaces_the_embedded_broker_unless_it_is_empty() {
    let with = |variable| yaml("rmq.url: embedded").env(&[variable]);
    let port = with(("SPRING_RABBITMQ_PORT", "5673"));
    assert_eq!(port.url(), "amqp://guest@localhost:5673/%2f");
    let empty = with(("SPRING_RABBITMQ_HOST", "")).load();
    assert!(matches!(empty.settings().target, Target::Embedded));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_password_in_a_url_is_read_raw_or_encoded(password in "[ -$&-~é비]{0,16}") {
        let encoded = percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
        for written in [password.clone(), encoded.to_string()] {
            let target = Target::parse(&format!("amqp://u:{written}@a/v,amqp://u:{written}@b"));
            let Ok(Target::Remote(endpoints)) = target else {
                panic!("{target:?}");
            };
            let read: Vec<_> = endpoints.iter().map(|e| (&*e.host, e.password.expose())).collect();
            prop_assert_eq!(read, [("a", &*password), ("b", &*password)]);
        }
    }
}
