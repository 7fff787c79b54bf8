//! `${key:default}`.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn placeholders_are_filled_from_every_layer() {
    let config = yaml("shop: {queue: 'q.${shop.stage}', stage: dev, keys: [a, b], which: stage}")
        .env(&[
            ("SHOP_STAGE", "prod"),
            ("DB_HOST", "db"),
            ("DB_HOST_2", "other"),
        ])
        .load();
    for (text, filled) in [
        ("${shop.queue}.dead", "q.prod.dead"),
        ("${DB_HOST}:${db.host}", "db:db"),
        ("${shop.keys}", "a, b"),
        ("${shop.${shop.which}}", "prod"),
        ("${a:${b:amqp://mq:1}}", "amqp://mq:1"),
        ("${a:}${a:{x}}", "{x}"),
        ("\\${a} $5 ${open", "${a} $5 ${open"),
    ] {
        assert_eq!(config.resolve(text).unwrap(), filled);
    }
}

#[test]
fn a_key_may_be_named_like_its_own_variable() {
    let port = |setup: Setup| setup.load().get::<u16>("port").unwrap();
    assert_eq!(port(yaml("port: ${PORT:80}")), 80);
    assert_eq!(port(yaml("port: ${PORT:80}").env(&[("PORT", "81")])), 81);
}

#[test]
fn a_placeholder_that_cannot_be_filled_is_refused() {
    let doubling = |n: usize| format!("d{n}=${{d{0}}}${{d{0}}}\n", n - 1);
    let doublings: String = (1..=20).map(doubling).collect();
    let big = "x".repeat(400_000);
    let config = properties(&format!("a=${{b}}\nb=${{a}}\nbig={big}\nd0=\n{doublings}")).load();
    for (text, cause) in [
        ("${gone}", "${gone} is not set"),
        ("${a}", "circle"),
        ("${d20}", "1000 placeholders"),
        ("${big}${big}${big}", "1 MiB"),
    ] {
        assert_mentions(&config.resolve(text).unwrap_err().to_string(), &[cause]);
    }
}

#[test]
fn a_random_name_differs_between_replicas_but_not_for_their_singletons() {
    let [one, other] =
        [(); 2].map(|()| yaml("spring.application.name: shop-${random.uuid}").load());
    assert_ne!(one.settings().name, other.settings().name);
    assert!(
        one.settings()
            .shared_name
            .as_ref()
            .unwrap()
            .starts_with("shop-")
    );
    assert_eq!(one.settings().shared_name, other.settings().shared_name);
    let drawn = (0..200).map(|_| one.resolve("${random.int[-1,2]}").unwrap());
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(drawn)),
        ["-1", "0", "1"]
    );
}

#[test]
fn a_spelling_that_spring_would_not_find_is_refused_where_it_would_change_the_value() {
    let config = yaml("max-size: 1\na: ${maxSize}\nb: ${maxSize:2}").load();
    assert_eq!(config.get::<u8>("a").unwrap(), 1);
    assert_eq!(config.resolve("${max_size:2}").unwrap(), "1");
    assert_mentions(
        &config.get::<u8>("b").unwrap_err().to_string(),
        &["${maxSize}", "max-size in application.yml"],
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn escaped_text_comes_through_unchanged(text in "(\\$\\{|[${}:aé]){0,16}") {
        let escaped = text.replace("${", "\\${");
        prop_assert_eq!(Expansion::new(&Section::root(&[])).text(&escaped, 0), Ok(text));
    }
}
