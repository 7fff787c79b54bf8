//! A service's own serde types.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

#[derive(Debug, Deserialize, PartialEq)]
struct Shop {
    pin: String,
    max_size: u16,
    rate: f64,
    is_open: bool,
    payment_timeout: Duration,
    regions: Vec<String>,
    servers: Vec<Server>,
    mode: Mode,
    note: Option<String>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct Server {
    host: String,
    host_name: Option<String>,
    port: u16,
}

#[derive(Debug, Deserialize, PartialEq)]
enum Mode {
    DryRun,
    Live { limit: u8 },
}

fn server(host: &str, port: u16) -> Server {
    let host = host.to_owned();
    Server {
        host,
        port,
        host_name: None,
    }
}

fn error<T: DeserializeOwned + fmt::Debug>(setup: Setup, key: &str) -> String {
    setup.load().get::<T>(key).unwrap_err().to_string()
}

#[test]
fn a_section_reads_the_same_from_every_source() {
    let expected = Shop {
        pin: "007".to_owned(),
        max_size: 10,
        rate: 1.5,
        is_open: true,
        payment_timeout: Duration::from_secs(5),
        regions: vec!["kr".to_owned(), "no".to_owned()],
        servers: vec![server("a", 1)],
        mode: Mode::DryRun,
        note: None,
    };
    for setup in [
        yaml(
            "shop: {pin: 007, max-size: 10, rate: 1.50, isOpen: yes, payment-timeout: 5s,\n  \
            regions: [kr, no], servers: [{host: a, port: 1}], mode: dry-run, note: }",
        ),
        toml(
            "[shop]\npin = '007'\nmax_size = '10'\nrate = 1.5\nis_open = true\npayment_timeout = 5_000\n\
            regions = ['kr', 'no']\nmode = 'DryRun'\n[[shop.servers]]\nhost = 'a'\nport = 0x1",
        ),
        properties(
            "shop.pin=007\nshop.maxSize=${size:10} \nshop.rate=1.5\nshop.is-open=TRUE\n\
            shop.payment-timeout=PT5S\nshop.regions=kr, no\nshop.servers[0].host=a\n\
            shop.servers[0].port=1\nshop.mode=DRY_RUN\nshop.note=",
        ),
        setup().env(&[
            ("SHOP_PIN", "007"),
            ("SHOP_MAXSIZE", "10"),
            ("SHOP_RATE", "1.5"),
            ("SHOP_IS_OPEN", "1"),
            ("SHOP_PAYMENT_TIMEOUT", "5s"),
            ("SHOP_REGIONS_1", "no"),
            ("SHOP_REGIONS_0", "kr"),
            ("SHOP_SERVERS_0_HOST", "a"),
            ("SHOP_SERVERS_0_PORT", "1"),
            ("SHOP_MODE", "dryrun"),
        ]),
    ] {
        assert_eq!(setup.load().get::<Shop>("shop").unwrap(), expected);
    }
}

#[test]
fn sections_merge_and_lists_are_replaced() {
    let base = || yaml("db: {host: a, port: 1}\nlist: [1, 2, 3]");
    let list = |setup: Setup| setup.load().get::<Vec<u8>>("list").unwrap();
    let db = base().env(&[("DB_PORT", "2")]).load().get::<Server>("db");
    assert_eq!(db.unwrap(), server("a", 2));
    assert_eq!(
        list(base().file("application-default.yml", "list: [4]")),
        [4]
    );
    assert_eq!(
        list(base().file("application-default.yml", "list: []")),
        [0; 0]
    );
    assert_eq!(list(base().env(&[("LIST", "5,6")])), [5, 6]);
    assert_eq!(list(base().env(&[("LIST_0", "7")])), [7]);
    let over_variables = base().env(&[("LIST_0", "7"), ("LIST_1", "8")]);
    assert_eq!(list(over_variables.code(&[("list[0]", "9")])), [9]);
    let gap = error::<Vec<u8>>(base().env(&[("LIST_1", "7")]), "list");
    assert_mentions(&gap, &["LIST_1", "item 0 is missing"]);
}

#[test]
fn a_variable_goes_to_the_field_that_it_names_in_full() {
    let variables = [
        ("DB_HOST_NAME", "n"),
        ("DB_PORT_5432_TCP", "tcp://x"),
        ("DB_OTHER", "x"),
    ];
    let config = setup().env(&variables).load();
    let host_name = Some("n".to_owned());
    assert_eq!(
        config.get::<Server>("db").unwrap(),
        Server {
            host_name,
            ..Server::default()
        }
    );
    assert_eq!(config.get::<Option<u16>>("db.port").unwrap(), None);
    let config = setup().env(&[("DB_SERVICE_HOST", "10.0.0.1")]).load();
    assert_eq!(config.get::<Option<Server>>("db").unwrap(), None);
}

#[test]
fn map_keys_stay_as_written() {
    let expected = json!({"Order_ID": "1", "order": "2", "order.created": "3", ".csv": "4"});
    for setup in [
        yaml("routes: {Order_ID: 1, order: 2, order.created: 3, .csv: 4}"),
        toml("[routes]\nOrder_ID = 1\norder = 2\n'order.created' = 3\n'.csv' = 4"),
        properties("routes.Order_ID=1\nroutes.order=2\nroutes.order.created=0\nroutes[.csv]=4")
            .env(&[("ROUTES_ORDER_CREATED", "3"), ("ROUTES_ORDERID", "1")]),
    ] {
        let routes: BTreeMap<String, String> = setup.load().get("routes").unwrap();
        assert_eq!(json!(routes), expected);
    }
}

#[test]
fn a_map_holds_sections_or_has_typed_keys() {
    let config = yaml("dbs: {eu.West: {host: a}}\ncodes: {404: gone}")
        .env(&[("DBS_EU_WEST_PORT", "1"), ("DBS_ASIA_HOST", "b")])
        .load();
    let dbs = [
        ("asia".to_owned(), server("b", 0)),
        ("eu.West".to_owned(), server("a", 1)),
    ];
    assert_eq!(
        config.get::<BTreeMap<String, Server>>("dbs").unwrap(),
        dbs.into()
    );
    assert_eq!(
        config.get::<BTreeMap<u16, String>>("codes").unwrap()[&404],
        "gone"
    );
}

#[test]
fn an_enum_variant_may_carry_a_section() {
    let config = yaml("mode.live.limit: 3").load();
    assert_eq!(config.get::<Mode>("mode").unwrap(), Mode::Live { limit: 3 });
}

#[test]
fn an_untyped_value_keeps_text_that_a_number_would_change() {
    let config = yaml("any: {a: 7, b: 007, c: 1.5, d: 1.50, e: '7', f: [true, -1], g: ~}").load();
    let expected =
        json!({"a": 7, "b": "007", "c": 1.5, "d": "1.50", "e": "7", "f": [true, -1], "g": null});
    assert_eq!(config.get::<Value>("any").unwrap(), expected);
}

#[test]
fn an_absent_key_is_none_or_a_default_or_an_error_that_names_it() {
    let config = setup().load();
    assert_eq!(config.get::<Option<Shop>>("shop").unwrap(), None);
    assert_eq!(config.get::<Server>("db").unwrap(), Server::default());
    assert_mentions(
        &error::<u8>(setup(), "shop.max-size"),
        &["shop.max-size is not set", "SHOP_MAX_SIZE"],
    );
    assert_mentions(
        &error::<Shop>(yaml("shop.rate: 1"), "shop"),
        &["application.yml", "shop.pin is not set"],
    );
}

#[test]
fn an_error_names_key_and_source_but_not_the_value() {
    #[derive(Debug, Deserialize)]
    #[serde(try_from = "String")]
    struct Picky;

    impl TryFrom<String> for Picky {
        type Error = String;

        fn try_from(text: String) -> Result<Picky, String> {
            Err(format!("{text:?} is too short"))
        }
    }

    let secret = || yaml("db.port: ${SECRET}").env(&[("SECRET", "hunter2")]);
    for (error, cause) in [
        (error::<Server>(secret(), "db"), "from 0 to 65535"),
        (error::<Duration>(secret(), "db.port"), "\"500ms\""),
        (error::<Mode>(secret(), "db.port"), "one of DryRun, Live"),
        (error::<Server>(secret(), "db.port"), "expected a section"),
        (error::<char>(secret(), "db.port"), "a character"),
        (error::<Vec<bool>>(secret(), "db.port"), "true or false"),
        (error::<Picky>(secret(), "db.port"), "is too short"),
    ] {
        assert_mentions(&error, &["db.port in application.yml", cause]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert_mentions(
        &error::<Server>(yaml("db.prot: 1"), "db"),
        &["db.prot in application.yml", "the nearest is port"],
    );
    assert_mentions(
        &error::<String>(secret(), "db"),
        &["db in application.yml", "a single value"],
    );
}
