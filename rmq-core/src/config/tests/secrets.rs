//! Secrets from mounted files, and from a provider of the user's own.

use figment::providers::Serialized;

use super::*;

const ODD: [(&str, &str); 5] = [
    ("007\n", "007"),
    ("\u{feff} a${b}#c \r\n", " a${b}#c "),
    ("@x@", "@x@"),
    ("two\nlines\n", "two\nlines\n"),
    ("", ""),
];

#[test]
fn a_mounted_file_is_taken_as_written() {
    for (written, password) in ODD {
        let tree = || {
            properties("spring.config.import=configtree:run/")
                .file("run/..data/junk", [0xff, 0])
                .file("run/store.p12", [0xff, 0])
        };
        for setup in [
            tree().file("run/rmq.password", written),
            tree().file("run/spring/rabbitmq/password", written),
            tree()
                .file("run/mq", written)
                .code(&[("rmq.password", "${mq}")]),
            setup()
                .file("s", written)
                .env(&[("RMQ_PASSWORD_FILE", "s")]),
            yaml("rmq.password: ${MQ_SECRET}")
                .file("s", written)
                .env(&[("MQ_SECRET_FILE", "s")]),
        ] {
            assert_eq!(setup.password(), password);
            assert_eq!(setup.load().warnings(), [""; 0]);
        }
    }
}

#[test]
fn a_file_variable_that_is_missing_or_has_a_rival_is_refused() {
    let named = || setup().env(&[("RMQ_PASSWORD_FILE", "s")]);
    assert_mentions(&named().error(), &["RMQ_PASSWORD_FILE cannot be read"]);
    let both = named().file("s", "a").env(&[("RMQ_PASSWORD", "b")]);
    assert_mentions(&both.error(), &["RMQ_PASSWORD_FILE is set too"]);
    let others = yaml("log: debug").env(&[("LOG_FILE", "gone"), ("DB_PASSWORD_FILE", "gone")]);
    assert_eq!(others.load().get::<String>("log").unwrap(), "debug");
}

#[test]
fn a_provider_lies_between_the_files_and_the_environment() {
    let provided = |key: &str, value: serde_json::Value| {
        let mut setup = yaml("rmq: {password: file, name: shop}");
        setup
            .sources
            .providers
            .push(Figment::from(Serialized::default(key, value)));
        setup
    };
    for (_, password) in ODD {
        assert_eq!(
            provided("rmq.password", password.into()).password(),
            password
        );
    }
    assert_eq!(name(&provided("rmq.password", 7.into())).unwrap(), "shop");
    assert_eq!(provided("rmq.password", 7.into()).password(), "7");
    let over = provided("rmq.password", 7.into()).env(&[("RMQ_PASSWORD", "variable")]);
    assert_eq!(over.password(), "variable");
    assert_mentions(
        &provided("rmq.pasword", 7.into()).error(),
        &["rmq.pasword in serde_json", "unknown key"],
    );
}

#[test]
fn a_password_may_be_empty() {
    for text in [
        "spring.rabbitmq.password:",
        "rmq:\n  password: # none\n  name: x",
    ] {
        assert_eq!(yaml(text).password(), "");
    }
}

#[test]
fn what_only_looks_like_a_placeholder_is_not_quoted() {
    for (key, value) in [
        ("rmq.password", "Xy${hunter2}z"),
        ("rmq.password", "${MQ_PASSWORD-hunter2}"),
        ("rmq.url", "amqp://u:${hunter2}@h"),
    ] {
        let error = setup().code(&[(key, value)]).error();
        assert_mentions(&error, &[key, "a placeholder in it is not set"]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    let named = setup().code(&[("rmq.password", "${MQ_PASSWORD}")]);
    assert_mentions(&named.error(), &["${MQ_PASSWORD} is not set"]);
}
