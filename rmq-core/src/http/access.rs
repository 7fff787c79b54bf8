//! Decides who may use the console, and keeps other web sites out of it.

use std::fmt;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::error::Error;

/// Who may use the console. Health and metrics are open whichever this is.
#[derive(Clone)]
pub struct Access(Arc<Rule>);

enum Rule {
    Token(String),
    Hosts(Vec<String>),
    Nobody,
}

impl Access {
    /// Whoever has this token. The page asks for it; a script sends `Authorization: Bearer`.
    ///
    /// # Errors
    ///
    /// The token is empty, or has a character that a header cannot carry.
    pub fn token(token: impl Into<String>) -> Result<Self, Error> {
        let token = token.into();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let rule = "the console's token (rmq.http-token) must be one or more ASCII letters, \
                        digits or punctuation marks, with no spaces";
            return Err(Error::Setup(vec![rule.into()]));
        }
        Ok(Self(Arc::new(Rule::Token(token))))
    }

    /// Anyone who reaches the router: for use behind your own login, or on loopback.
    ///
    /// `hosts` are the names in the browser's address bar, without a port. Others are refused,
    /// which stops a web site that points its own name at your server (DNS rebinding). It does
    /// not stop a program that connects directly.
    pub fn open_at(hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let hosts = hosts.into_iter().map(Into::into).collect();
        Self(Arc::new(Rule::Hosts(hosts)))
    }

    /// Nobody: only health and metrics are served.
    pub fn nobody() -> Self {
        Self(Arc::new(Rule::Nobody))
    }

    fn check(&self, request: &Request) -> Result<(), (StatusCode, &'static str)> {
        let text = |name: &str| {
            let value = request.headers().get(name)?;
            Some(value.to_str().unwrap_or_default())
        };
        let host = text("host").or(request.uri().authority().map(Authority::as_str));
        // Browsers send the first only to HTTPS and loopback addresses.
        let is_foreign = match (text("sec-fetch-site"), text("origin")) {
            (Some(site), _) => !matches!(site, "same-origin" | "none"),
            (None, Some(origin)) => origin.split_once("://").is_none_or(|o| Some(o.1) != host),
            (None, None) => false,
        };
        let forbid = |why| Err((StatusCode::FORBIDDEN, why));
        if is_foreign {
            return forbid("The console does not answer other web sites.");
        }
        match &*self.0 {
            Rule::Token(token) => {
                let given = text("authorization").and_then(|text| text.split_once(' '));
                let is_right = given.is_some_and(|(scheme, given)| {
                    scheme.eq_ignore_ascii_case("bearer")
                        && given.as_bytes().ct_eq(token.as_bytes()).into()
                });
                let refusal = (StatusCode::UNAUTHORIZED, "The console needs its token.");
                is_right.then_some(()).ok_or(refusal)
            }
            Rule::Hosts(hosts) => match host.and_then(|host| host.parse::<Authority>().ok()) {
                Some(at) if hosts.iter().any(|h| h.eq_ignore_ascii_case(at.host())) => Ok(()),
                _ => forbid(
                    "The console is not open under this host name. Use localhost, or give it a \
                     token with rmq.http-token.",
                ),
            },
            Rule::Nobody => forbid(
                "The console is off. On any address but loopback it needs a token: set \
                 rmq.http-token.",
            ),
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Rule::Token(_) => f.write_str("Access::token(<hidden>)"),
            Rule::Hosts(hosts) => write!(f, "Access::open_at({hosts:?})"),
            Rule::Nobody => f.write_str("Access::nobody()"),
        }
    }
}

pub(super) async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    match access.check(&request) {
        Ok(()) => next.run(request).await,
        Err((status @ StatusCode::UNAUTHORIZED, why)) => {
            (status, [(header::WWW_AUTHENTICATE, "Bearer")], why).into_response()
        }
        Err(refusal) => refusal.into_response(),
    }
}
