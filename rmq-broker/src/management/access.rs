//! Who is asking: Basic authentication, and the checks that keep other web sites from using a
//! visitor's browser against the API.

use std::net::{IpAddr, SocketAddr};

use axum::http::request::Parts;
use axum::http::uri::Authority;
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::refusal::{Refusal, Result};
use crate::engine::DEFAULT_USER;
use crate::server::Shared;

const MANAGEMENT_TAGS: [&str; 4] = ["management", "policymaker", "monitoring", "administrator"];

#[derive(Clone, Copy)]
pub(super) struct Peer(pub(super) SocketAddr);

pub(super) struct Caller {
    pub(super) name: String,
    pub(super) tags: Vec<String>,
}

impl Caller {
    pub(super) fn require_administrator(&self) -> Result<()> {
        match self.tags.iter().any(|tag| tag == "administrator") {
            true => Ok(()),
            false => Err(Refusal::Unauthorised("Not administrator user")),
        }
    }
}

pub(super) fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    let value = request.headers.get(name)?;
    Some(str::from_utf8(value.as_bytes()).unwrap_or_default())
}

pub(super) fn identify(request: &Parts, shared: &Shared) -> Result<Caller> {
    if is_cross_site(request) {
        return Err(Refusal::Forbidden(
            "The API does not answer other web sites.",
        ));
    }
    let (name, password) = credentials(request).ok_or(Refusal::NoCredentials)?;
    // Every site knows guest's password, and can point a name of its own at this machine.
    if name == DEFAULT_USER && !header(request, "host").is_none_or(cannot_be_rebound) {
        return Err(Refusal::Forbidden(
            "guest can log in only at localhost or an IP address, not under a host name.",
        ));
    }
    let peer = request.extensions.get::<Peer>();
    let is_local = peer.is_some_and(|peer| peer.0.ip().to_canonical().is_loopback());
    let tags = shared.with(|state| {
        let user = state.engine.authenticate(&name, &password, is_local);
        user.map(|user| user.rights.tags.clone())
    });
    let tags = tags.ok_or(Refusal::WrongCredentials)?;
    match tags
        .iter()
        .any(|tag| MANAGEMENT_TAGS.contains(&tag.as_str()))
    {
        true => Ok(Caller { name, tags }),
        false => Err(Refusal::Unauthorised("Not management user")),
    }
}

/// A browser adds the Basic credentials that it has cached to any site's request.
fn is_cross_site(request: &Parts) -> bool {
    match (header(request, "sec-fetch-site"), header(request, "origin")) {
        (Some(site), _) => site != "same-origin" && site != "none",
        (None, Some(origin)) => origin
            .split_once("://")
            .is_none_or(|(_, host)| Some(host) != header(request, "host")),
        (None, None) => false,
    }
}

fn cannot_be_rebound(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

fn credentials(request: &Parts) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = header(request, "authorization")?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let colon = decoded.iter().position(|byte| *byte == b':')?;
    let name = str::from_utf8(&decoded[..colon]).ok()?;
    scheme
        .eq_ignore_ascii_case("basic")
        .then(|| (name.to_owned(), decoded[colon + 1..].to_vec()))
}

#[cfg(test)]
mod tests {
    use axum::http::Request;
    use tokio::net::TcpListener;

    use super::*;
    use crate::engine::Config;
    use crate::model::user::User;

    #[tokio::test]
    async fn only_guest_is_confined_to_loopback() {
        let mut config = Config::default();
        config
            .users
            .insert("ada".into(), User::new("secret".into()));
        let shared = Shared::new(config, TcpListener::bind("127.0.0.1:0").await.unwrap());
        for (peer, login, admitted) in [
            ("192.0.2.1:1", "guest:guest", false),
            ("192.0.2.1:1", "ada:secret", true),
            ("[::ffff:127.0.0.1]:1", "guest:guest", true),
        ] {
            let request = Request::get("/api/whoami")
                .header(
                    "authorization",
                    format!("Basic {}", BASE64_STANDARD.encode(login)),
                )
                .extension(Peer(peer.parse().unwrap()));
            let (parts, ()) = request.body(()).unwrap().into_parts();
            assert_eq!(
                identify(&parts, &shared).is_ok(),
                admitted,
                "{login} from {peer}"
            );
        }
    }
}
