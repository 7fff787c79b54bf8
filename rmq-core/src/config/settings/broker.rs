//! The connection keys of one of an application's further brokers: `rmq.brokers.<name>.*`.
//!
//! With no `url` of its own, it is another virtual host of the default broker. With one, it gets
//! none of that broker's credentials.

use super::connection::OUR_KEYS;
use super::reader::Reader;
use super::tls::{self, TlsFiles};
use crate::config::key;
use crate::config::target::{Secret, Target};

/// What the broker of the outer application is called.
pub(crate) const DEFAULT_BROKER: &str = "default";

/// The key that means for the broker `name` what `key` means for the default one.
pub(in crate::config) fn own_key(name: &str, key: &str) -> String {
    let path = key::parse(key);
    let is_connection = |word: &str| OUR_KEYS.split(' ').any(|ours| key::fold(ours) == word);
    match &path[..] {
        [rmq, first, ..] if rmq.folded == "rmq" && is_connection(&first.folded) => {
            format!("rmq.brokers.{name}.{}", key::join(&path[1..]))
        }
        _ => key.to_owned(),
    }
}

pub(super) fn skip(reader: &mut Reader, name: &str) {
    for key in OUR_KEYS.split(' ') {
        reader.skip(&format!("rmq.brokers.{name}.{key}"));
    }
}

/// `target` and `files` are the default broker's, and become this one's.
pub(super) fn read(reader: &mut Reader, name: &str, target: &mut Target, files: &mut TlsFiles) {
    let key = |key| format!("rmq.brokers.{name}.{key}");
    let has_url = reader.root.at(&key("url")).is_set();
    if let Some(url) = reader.get(&key("url"), Target::parse) {
        (*target, *files) = (url.value, TlsFiles::default());
    }
    let Target::Remote(endpoints) = target else {
        return skip(reader, name);
    };
    let username = reader.text(&key("username"));
    let password = reader.secret(&key("password"));
    let vhost = reader.text(&key("virtual-host"));
    if !has_url && vhost.is_none() {
        let problem = "needs a `url`, or a `virtual-host` of the default broker";
        reader.refuse(&format!("rmq.brokers.{name}"), problem);
    }
    if let (own, Some(origin)) = tls::files(reader, &key("tls")) {
        if endpoints.iter().any(|endpoint| !endpoint.tls) {
            reader.refuse(&origin, tls::PLAIN);
        }
        *files = own;
    }
    for endpoint in endpoints {
        if let Some(username) = &username {
            endpoint.username.clone_from(&username.value);
        }
        if let Some(password) = &password {
            endpoint.password = Secret(password.value.clone());
        }
        if let Some(vhost) = &vhost {
            endpoint.vhost.clone_from(&vhost.value);
        }
    }
}
