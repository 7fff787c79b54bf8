//! Works out the broker from `rmq.url`, our credential keys and Spring's connection keys.
//!
//! Spring's keys override the parts of a URL from an earlier layer, and otherwise only
//! fill in what it leaves out. `rmq.username` and its kin win over any URL.

use figment::value::Tag;

use super::reader::{Reader, Setting, latest};
use super::tls::{self, TlsFiles};
use crate::config::placeholder::Expansion;
use crate::config::target::{self, Address, Endpoint, Target};

const SPRING_KEYS: &str = "addresses host port username password virtual-host ssl";
pub(super) const OUR_KEYS: &str = "url username password virtual-host tls";

/// The target is `None` only after a problem was reported.
pub(super) fn read(reader: &mut Reader, broker_url: Option<&str>) -> (Option<Target>, TlsFiles) {
    if let Some(url) = broker_url {
        skip_all(reader);
        let target = Target::parse(url);
        let target = target.inspect_err(|problem| reader.refuse("the test broker's URL", problem));
        return (target.ok(), TlsFiles::default());
    }

    let url = reader.get("rmq.url", Address::parse_url);
    let url_layer = url.as_ref().and_then(|url| url.layer);
    let addresses = match url.map(|url| url.value) {
        Some(Some(addresses)) => addresses,
        // Keys for the real broker may hold placeholders that only production sets.
        Some(None) if !names_later_broker(reader, url_layer) => {
            skip_all(reader);
            return (Some(Target::Embedded), TlsFiles::default());
        }
        _ => vec![Address::default()],
    };

    let (mut over, mut under) = (Address::default(), Address::default());
    let mut addresses = with_spring_hosts(reader, addresses, url_layer);
    let place = |ours: Option<Setting<String>>, spring: Option<Setting<String>>| {
        let over_url = spring
            .clone()
            .filter(|spring| ours.is_some() || url_layer.is_some() && spring.layer > url_layer);
        let value = |setting: Setting<String>| setting.value;
        (latest(ours, over_url).map(value), spring.map(value))
    };
    (over.username, under.username) = place(
        reader.text("rmq.username"),
        reader.text("spring.rabbitmq.username"),
    );
    (over.password, under.password) = place(
        reader.secret("rmq.password"),
        reader.secret("spring.rabbitmq.password"),
    );
    (over.vhost, under.vhost) = place(
        reader.text("rmq.virtual-host"),
        reader.text("spring.rabbitmq.virtual-host"),
    );

    let files = tls::read(reader, &mut addresses);
    let endpoint = |address: Address| Endpoint::from(over.clone().or(&address).or(&under));
    let endpoints = addresses.into_iter().map(endpoint).collect();
    (Some(Target::Remote(endpoints)), files)
}

fn skip_all(reader: &mut Reader) {
    for (prefix, keys) in [("rmq", OUR_KEYS), ("spring.rabbitmq", SPRING_KEYS)] {
        keys.split(' ')
            .for_each(|key| reader.skip(&format!("{prefix}.{key}")));
    }
}

fn names_later_broker(reader: &Reader, url_layer: Option<Tag>) -> bool {
    ["addresses", "host", "port"].into_iter().any(|key| {
        let key = format!("spring.rabbitmq.{key}");
        let text = Expansion::new(reader.root).value(&reader.root.at(&key).value());
        is_later(reader, &key, url_layer)
            && !text.is_ok_and(|text| text.unwrap_or_default().trim().is_empty())
    })
}

fn is_later(reader: &Reader, key: &str, url_layer: Option<Tag>) -> bool {
    reader.root.at(key).value().layer() > url_layer
}

/// Lays Spring's `addresses`, or else `host` and `port`, over the URL's addresses.
fn with_spring_hosts(
    reader: &mut Reader,
    mut addresses: Vec<Address>,
    url_layer: Option<Tag>,
) -> Vec<Address> {
    let [list, host, port] = ["addresses", "host", "port"].map(|key| {
        let key = format!("spring.rabbitmq.{key}");
        is_later(reader, &key, url_layer).then_some(key)
    });

    let list = list.and_then(|key| reader.get(&key, Address::parse_list));
    if let Some(list) = list.map(|list| list.value)
        && let Some(first) = list.first()
    {
        // As in Spring, the first address has the credentials and virtual host for all.
        let shared = Address {
            port: None,
            ..first.clone().or(&addresses[0])
        };
        return list.into_iter().map(|one| one.or(&shared)).collect();
    }

    if let Some(host) = host.and_then(|key| reader.get(&key, target::host)) {
        addresses.truncate(1);
        addresses[0].host = Some(host.value);
    }
    if let Some(port) = port.and_then(|key| reader.get(&key, target::port)) {
        for address in &mut addresses {
            address.port = Some(port.value);
        }
    }
    addresses
}
