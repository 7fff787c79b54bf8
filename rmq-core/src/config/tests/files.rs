//! Layers, file formats and their limits.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn each_layer_wins_over_the_last() {
    let name = |setup: &Setup| setup.load().settings().name.clone().unwrap();
    let setup = toml("rmq.name = 'toml'");
    assert_eq!(name(&setup), "toml");
    let setup = setup.file("application.yml", "rmq: {name: yaml}");
    assert_eq!(name(&setup), "yaml");
    let setup = setup.file("application.properties", "RMQ.Name=properties");
    assert_eq!(name(&setup), "properties");
    let setup = setup.file("application-dev.toml", "rmq.name = 'profile'");
    assert_eq!(name(&setup), "properties");
    let setup = setup.env(&[("RMQ_PROFILE", "dev")]);
    assert_eq!(name(&setup), "profile");
    let setup = setup.env(&[("RMQ_NAME", "variable")]);
    assert_eq!(name(&setup), "variable");
    let setup = setup.env(&[("SPRING_APPLICATION_JSON", r#"{"rmq":{"name":"json"}}"#)]);
    assert_eq!(name(&setup), "json");
    assert_eq!(name(&setup.code(&[("rmq.name", "code")])), "code");
}

#[test]
fn a_file_saved_by_any_editor_reads_like_a_clean_one() {
    for (file, clean) in [
        ("application.yml", "# 주문\nrmq:\n  name: 주문 # 이름\n"),
        ("application.yaml", "---\nrmq.name: 주문\n---\n"),
        ("application.toml", "# 주문\n[rmq]\nname = \"주문\"\n"),
        ("application.properties", "rmq.name = 주문  \n# 주문\n"),
    ] {
        let crlf = clean.replace('\n', "\r\n");
        for text in [clean, clean.trim_end(), &crlf, &format!("\u{feff}{crlf}")] {
            assert_eq!(name(&setup().file(file, text)).unwrap(), "주문", "{text:?}");
        }
    }
}

#[test]
fn empty_files_and_headings_set_nothing() {
    for text in [
        "",
        "# soon",
        "rmq:",
        "rmq:\n  listener:\n  listeners:\n  name:",
        "{}",
    ] {
        assert_eq!(name(&yaml(text)), None);
    }
    assert_eq!(name(&toml("[rmq.template]\n[rmq.listeners.ship]")), None);
}

#[test]
fn aliases_and_merges_are_expanded() {
    let text = "base: &base {prefetch: 5, concurrency: &two 2}\n\
        rmq.listener:\n  prefetch: 9\n  <<: [*base, {concurrency: 3}]\nrmq.name: *two";
    let config = yaml(text).load();
    assert_eq!(config.listeners().for_all("prefetch").unwrap().value, "9");
    assert_eq!(
        config.listeners().for_all("concurrency").unwrap().value,
        "2"
    );
    assert_eq!(config.settings().name.as_deref(), Some("2"));
}

#[test]
fn a_key_written_twice_is_refused() {
    let twice = yaml("rmq:\n  name: a\nrmq:\n  declare: no").error();
    assert_mentions(
        &twice,
        &["application.yml: line 3", "rmq is already on line 1"],
    );
    let respelt = toml("[rmq]\nvirtual-host = 'a'\nvirtualHost = 'b'").error();
    assert_mentions(
        &respelt,
        &["rmq.virtual-host", "rmq.virtualHost", "application.toml"],
    );
}

#[test]
fn a_syntax_error_names_the_line_and_not_the_password() {
    for setup in [
        toml("[rmq]\npassword = hunter2"),
        toml("[rmq]\npassword = \"hunter2"),
        yaml("rmq:\n  password: @hunter2"),
        yaml("rmq:\n  password: *hunter2"),
        yaml("rmq:\n  password: &hunter2"),
        yaml("rmq:\n  password: !hunter2"),
        yaml("rmq:\n  password: hunter2: x"),
        properties("a=b\nrmq.password=\\uhunter2"),
    ] {
        let error = setup.error();
        assert_mentions(&error, &["application.", ": line 2: "]);
        assert!(
            !error.contains("hunter2") && !error.contains('@'),
            "{error}"
        );
    }
}

#[test]
fn what_cannot_be_used_is_a_mistake_only_in_a_key_that_is_read() {
    let legacy = b"# \xc1\xd6\xb9\xae\ntitle=caf\xe9\nrmq.name=shop";
    let config = setup().file("application.properties", legacy).load();
    assert_eq!(config.settings().name.as_deref(), Some("shop"));
    let error = config.get::<String>("title").unwrap_err().to_string();
    assert_mentions(&error, &["title in application.properties", "not UTF-8"]);
    let error = setup()
        .file("application.yml", b"rmq.password: hunter2\xff")
        .error();
    assert_mentions(&error, &["rmq.password in application.yml", "not UTF-8"]);

    let maven = "info: {built: @timestamp@, by: [@user.name@]}\nv: @version@-SNAPSHOT\nrmq.name: ";
    assert_eq!(name(&yaml(&format!("{maven}shop"))).unwrap(), "shop");
    for setup in [
        yaml(&format!("{maven}@artifactId@")),
        yaml(&format!("{maven}${{v}}")),
        properties("rmq.name=@artifactId@"),
    ] {
        assert_mentions(&setup.error(), &["rmq.name in application.", "Maven"]);
    }
}

#[test]
fn a_file_in_utf_16_is_read() {
    let units = "\u{feff}rmq.name: 주문\r\n".encode_utf16();
    let bytes: Vec<u8> = units.flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        name(&setup().file("application.yml", bytes)).unwrap(),
        "주문"
    );
}

#[test]
fn brackets_and_quotes_may_go_on_at_any_indentation() {
    let text = "a:\n  b:\n    list: [x,\n  y,\n{z: 1}\n]\n    text: \"one\ntwo\"\n    next: 2";
    assert_eq!(
        yaml(text).load().get::<serde_json::Value>("a.b").unwrap(),
        serde_json::json!({"list": ["x", "y", {"z": 1}], "text": "one two", "next": 2})
    );
}

#[test]
fn an_empty_heading_leaves_an_earlier_files_section_alone() {
    let setup = yaml("rmq:\n  name: shop").file("application-default.yml", "rmq:\n# name: x");
    assert_eq!(name(&setup).unwrap(), "shop");
}

#[test]
fn a_password_that_yaml_takes_for_something_else_is_refused_unseen() {
    for line in [
        "password: {hunter2}",
        "password: [hunter2]",
        "password: #hunter2",
        "password:hunter2",
        "{password:hunter2}",
    ] {
        let error = yaml(&format!("rmq:\n  {line}")).error();
        assert_mentions(&error, &["rmq", "application.yml"]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_missing_space_does_not_turn_one_of_springs_sections_into_a_value() {
    for line in ["host:mq", "host:\u{a0}mq"] {
        let error = yaml(&format!("spring:\n  rabbitmq:\n    {line}")).error();
        assert_mentions(
            &error,
            &[
                "spring.rabbitmq in application.yml",
                "space after the colon",
            ],
        );
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let aliases: String = (1..12).map(level).collect();
    let nested = format!("{}{}", "[".repeat(40), "]".repeat(40));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(50));
    for (setup, limit) in [
        (yaml(&"# comment\n".repeat(110_000)), "1 MiB"),
        (yaml(&format!("a0: &a0 x\n{aliases}")), "10000 values"),
        (yaml(&long), "4 MiB"),
        (yaml(&format!("a: {nested}")), "32 levels"),
        (yaml("a: &a [*a]"), "refers to the node"),
        (yaml(&"a: b\n---\n".repeat(101)), "100 documents"),
        (toml(&format!("a = {nested}")), "32 levels"),
        (properties(&["a"; 40].join(".")), "32 levels"),
        (properties(&"a".repeat(2_000)), "1024 bytes"),
    ] {
        assert_mentions(&setup.error(), &["application.", limit]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_file_loads_or_is_refused_by_name_and_printably(
        text in "(rmq|listeners|url|a|0|<<|[.:=]|: |[ \n]|[\\[\\]{}'\"&*!$#,\\\\\u{1b}é-]){0,24}",
        extension in prop::sample::select(vec!["yml", "toml", "properties"]),
    ) {
        let file = format!("application.{extension}");
        let read = setup().file(&file, text).try_load().and_then(|c| c.get::<serde_json::Value>("a"));
        for problem in read.err().iter().flat_map(ConfigError::problems) {
            prop_assert!(problem.contains(&file) || problem.starts_with("a is not set"), "{problem}");
            prop_assert!(!problem.contains(char::is_control));
        }
    }
}
