//! TLS: our PEM files, and Spring's `ssl` keys.
//!
//! Whatever asks for TLS either gets it or is an error; nothing falls back to plaintext.

use std::path::PathBuf;

use super::reader::Reader;
use super::values;
use crate::config::key;
use crate::config::target::Address;

const SSL: &str = "spring.rabbitmq.ssl";

/// PEM files. `cert` and `key` are both set or both unset.
#[derive(Clone, Debug, Default)]
#[allow(dead_code, reason = "checked in every build")]
pub(crate) struct TlsFiles {
    pub(crate) ca: Option<PathBuf>,
    pub(crate) cert: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

pub(super) const PLAIN: &str =
    "asks for TLS, but the broker's address is plain amqp://; write amqps://, or remove this key";

/// The files under `prefix`, and where the first of them is named.
pub(super) fn files(reader: &mut Reader, prefix: &str) -> (TlsFiles, Option<String>) {
    let all = ["ca", "cert", "key"].map(|name| reader.text(&format!("{prefix}.{name}")));
    match &all {
        [_, Some(cert), None] => {
            reader.refuse(&cert.origin, &format!("needs {prefix}.key as well"))
        }
        [_, None, Some(key)] => reader.refuse(&key.origin, &format!("needs {prefix}.cert as well")),
        _ => {}
    }
    let origin = all.iter().flatten().next().map(|file| file.origin.clone());
    let [ca, cert, key] = all.map(|file| file.map(|file| file.value.into()));
    (TlsFiles { ca, cert, key }, origin)
}

/// Reads the files, and switches TLS on for the addresses without a scheme if Spring's keys say so.
pub(super) fn read(reader: &mut Reader, addresses: &mut [Address]) -> TlsFiles {
    let (files, named) = files(reader, "rmq.tls");
    let enabled = reader.get(&format!("{SSL}.enabled"), values::flag);
    let is_off = enabled.as_ref().is_some_and(|enabled| !enabled.value);
    let enabled = enabled.filter(|enabled| enabled.value);
    for address in addresses.iter_mut() {
        address.tls.get_or_insert(enabled.is_some());
    }

    let is_plain = |address: &Address| address.tls == Some(false);
    if let Some(origin) = enabled.map(|enabled| enabled.origin).or(named)
        && addresses.iter().any(is_plain)
    {
        reader.refuse(&origin, PLAIN);
    }
    if !(is_off && addresses.iter().all(is_plain)) {
        refuse_what_we_cannot_honour(reader, &files);
    }
    files
}

fn refuse_what_we_cannot_honour(reader: &mut Reader, files: &TlsFiles) {
    for check in ["validate-server-certificate", "verify-hostname"] {
        reader.get(&format!("{SSL}.{check}"), |text| {
            let problem = "this check cannot be switched off; \
                 to trust a private certificate authority, set rmq.tls.ca";
            values::flag(text)?.then_some(()).ok_or(problem.to_owned())
        });
    }
    reader.get(&format!("{SSL}.algorithm"), |text| {
        let is_offered = matches!(&*text.to_lowercase(), "tls" | "tlsv1.2" | "tlsv1.3");
        let problem = "only TLSv1.2 and TLSv1.3 are supported";
        is_offered.then_some(()).ok_or(problem.to_owned())
    });

    for member in Vec::from_iter(reader.unread(SSL)) {
        let name = key::squash(member.rest);
        // A store that a PEM file stands in for may stay, so that Spring can share the file.
        let problem = if member.entry.text.is_empty() {
            continue;
        } else if name.starts_with("truststore") {
            if files.ca.is_some() {
                continue;
            }
            "Java trust stores cannot be read; export the certificates as PEM and set rmq.tls.ca"
        } else if name.starts_with("keystore") {
            if files.cert.is_some() {
                continue;
            }
            "Java key stores cannot be read; export it as PEM and set rmq.tls.cert and rmq.tls.key"
        } else {
            "this security setting is not supported; use ssl.enabled and rmq.tls.ca, .cert and .key"
        };
        reader.refuse(&member.entry.origin(), problem);
    }
}
