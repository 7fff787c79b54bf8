//! The broker to connect to, and the URIs that name it.
//!
//! Credentials end at the last `@`, so a password needs no escaping. Since any part of a
//! malformed URI may be the password, errors repeat none of it.

use std::fmt;
use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

use crate::support::text::Printable;

const EXAMPLE: &str = "write amqp://user:password@host:5672/vhost (or amqps://)";

#[derive(Clone, Debug)]
pub(crate) enum Target {
    Embedded,
    /// The nodes of one cluster; never empty.
    Remote(Vec<Endpoint>),
}

impl Target {
    /// Reads `embedded`, or URIs separated by commas.
    pub(crate) fn parse(url: &str) -> Result<Target, String> {
        Ok(match Address::parse_url(url)? {
            None => Target::Embedded,
            Some(addresses) => Target::Remote(addresses.into_iter().map(Endpoint::from).collect()),
        })
    }
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) tls: bool,
    /// A name or an IP address, without brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) username: String,
    pub(crate) password: Secret,
    pub(crate) vhost: String,
}

impl From<Address> for Endpoint {
    fn from(address: Address) -> Endpoint {
        let tls = address.tls.unwrap_or(false);
        let or = |text: Option<String>, default: &str| text.unwrap_or_else(|| default.to_owned());
        Endpoint {
            tls,
            host: or(address.host, "localhost"),
            port: address.port.unwrap_or(if tls { 5671 } else { 5672 }),
            username: or(address.username, "guest"),
            password: Secret(or(address.password, "guest")),
            vhost: or(address.vhost.filter(|vhost| !vhost.is_empty()), "/"),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "amqps" } else { "amqp" };
        write!(f, "{scheme}://{}@", Printable(&self.username))?;
        if self.host.contains(':') {
            write!(f, "[{}]", self.host)?;
        } else {
            f.write_str(&self.host)?;
        }
        let vhost = Printable(&self.vhost).to_string().replace('/', "%2f");
        write!(f, ":{}/{vhost}", self.port)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that is never printed.
#[derive(Clone)]
pub(crate) struct Secret(pub(super) String);

impl Secret {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// As much of an endpoint as one URI, or one of Spring's addresses, states.
#[derive(Clone, Default)]
pub(super) struct Address {
    pub(super) tls: Option<bool>,
    pub(super) host: Option<String>,
    pub(super) port: Option<u16>,
    pub(super) username: Option<String>,
    pub(super) password: Option<String>,
    pub(super) vhost: Option<String>,
}

impl Address {
    /// Reads the value of `rmq.url`; `None` is the embedded broker.
    pub(super) fn parse_url(url: &str) -> Result<Option<Vec<Address>>, String> {
        if url.trim().eq_ignore_ascii_case("embedded") {
            return Ok(None);
        }
        let uris = split(url);
        if uris.is_empty() || uris.iter().any(|uri| strip_scheme(uri).is_none()) {
            return Err(format!(
                "not an AMQP URI; {EXAMPLE}, several of them with commas between, or `embedded`"
            ));
        }
        Address::parse_list(url).map(Some)
    }

    /// Reads addresses separated by commas, with or without a scheme.
    pub(super) fn parse_list(list: &str) -> Result<Vec<Address>, String> {
        let addresses = split(list).into_iter().map(Address::parse);
        addresses.collect()
    }

    fn parse(text: &str) -> Result<Address, String> {
        let (tls, rest) = strip_scheme(text).map_or((None, text), |(tls, rest)| (Some(tls), rest));
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (username, password) = split_off(credentials, ':');
        if username.contains(['/', '?']) {
            return Err("write an `@` that comes after the host as %40".to_owned());
        }
        let (rest, query) = split_off(rest, '?');
        let (authority, vhost) = split_off(rest, '/');
        let (host, port) = host_and_port(authority)?;
        refuse_parameters(query.unwrap_or_default())?;
        let decode_stated = |part: Option<&str>| part.filter(|p| !p.is_empty()).map(decode);
        Ok(Address {
            tls,
            host: Some(host),
            port,
            username: decode_stated(Some(username)).transpose()?,
            password: password.map(decode).transpose()?,
            vhost: decode_stated(vhost).transpose()?,
        })
    }

    /// Fills in from `other` what this does not state.
    pub(super) fn or(self, other: &Address) -> Address {
        let other = other.clone();
        Address {
            tls: self.tls.or(other.tls),
            host: self.host.or(other.host),
            port: self.port.or(other.port),
            username: self.username.or(other.username),
            password: self.password.or(other.password),
            vhost: self.vhost.or(other.vhost),
        }
    }
}

/// Splits a list at its commas, except those in the credentials of a URI.
fn split(list: &str) -> Vec<&str> {
    let before_scheme = |at: &usize| strip_scheme(list[at + 1..].trim_start()).is_some();
    let commas = list.match_indices(',').map(|(at, _)| at);
    let (mut parts, mut start) = (Vec::new(), 0);
    for end in commas.filter(before_scheme).chain([list.len()]) {
        let chunk = list[start..end].trim();
        let credentials = strip_scheme(chunk).and(chunk.rfind('@')).unwrap_or(0);
        let first = chunk[credentials..].find(',');
        let (first, others) = chunk.split_at(first.map_or(chunk.len(), |at| credentials + at));
        parts.extend([first].into_iter().chain(others.split(',')).map(str::trim));
        start = end + 1;
    }
    parts.retain(|part| !part.is_empty());
    parts
}

/// Whether the scheme is `amqps`, and what follows it.
fn strip_scheme(text: &str) -> Option<(bool, &str)> {
    let schemes = [(false, "amqp://"), (true, "amqps://")];
    schemes.into_iter().find_map(|(tls, scheme)| {
        let (start, rest) = text.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some((tls, rest))
    })
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    let halves = text.split_once(separator);
    halves.map_or((text, None), |(before, after)| (before, Some(after)))
}

fn host_and_port(authority: &str) -> Result<(String, Option<u16>), String> {
    let (name, number) = match authority.rsplit_once(':') {
        Some((name, number)) if !authority.ends_with(']') => (name, Some(number)),
        _ => (authority, None),
    };
    let explain = |problem| format!("{problem}; {EXAMPLE}");
    let port = number.map(port).transpose().map_err(explain)?;
    Ok((host(name).map_err(explain)?, port))
}

pub(super) fn host(text: &str) -> Result<String, String> {
    let text = text.trim();
    let bare = text.trim_start_matches('[').trim_end_matches(']');
    let in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    if bare.parse::<Ipv6Addr>().is_ok() {
        Ok(bare.to_owned())
    } else if !text.is_empty() && text.chars().all(in_name) {
        Ok(text.to_owned())
    } else {
        Err("the host is not a name or an IP address".to_owned())
    }
}

pub(super) fn port(text: &str) -> Result<u16, String> {
    let port = text.trim().parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| "the port is not a number from 1 to 65535".to_owned())
}

fn refuse_parameters(query: &str) -> Result<(), String> {
    let refusal = |parameter| {
        let (name, _) = split_off(parameter, '=');
        let remedy = match name {
            "heartbeat" => "set rmq.heartbeat",
            "connection_timeout" => "set rmq.connect-timeout",
            "cacertfile" => "set rmq.tls.ca",
            "certfile" => "set rmq.tls.cert",
            "keyfile" => "set rmq.tls.key",
            _ => "remove it",
        };
        format!("the URI parameter `{name}` is not supported: {remedy}")
    };
    let parameters = query.split('&').filter(|parameter| !parameter.is_empty());
    match parameters.map(refusal).collect::<Vec<_>>() {
        refusals if refusals.is_empty() => Ok(()),
        refusals => Err(refusals.join("; ")),
    }
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    let decoded = decoded.map_err(|_| "a %-escape is not UTF-8; write a percent sign as %25")?;
    Ok(decoded.into_owned())
}
