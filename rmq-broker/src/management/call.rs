//! A request as an endpoint sees it, and the endpoint's answer. Reading, parsing and writing JSON
//! happen here, outside the engine's lock.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, RequestPartsExt};
use serde_json::Value;

use super::access::{self, Caller};
use super::fields::{Object, short};
use super::listing::{self, Parameters};
use super::refusal::{Refusal, Result, bad};
use crate::engine::Engine;
use crate::model::ids::VhostId;
use crate::server::Shared;

/// Room for the largest message in base64.
pub(super) const MAX_BODY: usize = 24 << 20;

#[derive(Clone)]
pub(super) struct Context {
    pub(super) shared: Arc<Shared>,
    pub(super) amqp: SocketAddr,
}

pub(super) type Endpoint = fn(&mut Engine, &Call) -> Result<Answer>;

pub(super) struct Call {
    pub(super) caller: Caller,
    /// Where the broker serves AMQP.
    pub(super) amqp: SocketAddr,
    request: Parts,
    path: HashMap<String, String>,
    pub(super) query: Parameters,
    body: serde_json::Result<Value>,
}

pub(super) enum Answer {
    One(Value),
    Many(Vec<Value>),
    /// A list to which the query has been applied.
    Page(Value),
    Created,
    CreatedAt(String),
    Done,
}

impl Answer {
    pub(super) fn declared(existed: bool) -> Self {
        if existed { Self::Done } else { Self::Created }
    }
}

/// Windows editors begin a file with a byte order mark.
pub(super) fn parse(json: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))
}

pub(super) async fn run(
    endpoint: Endpoint,
    context: Context,
    request: Request,
) -> Result<Response> {
    let (mut request, body) = request.into_parts();
    let caller = access::identify(&request, &context.shared)?;
    let Path(path) = request
        .extract()
        .await
        .map_err(|_| bad("the path is not UTF-8"))?;
    let Query(query) =
        Query::try_from_uri(&request.uri).map_err(|_| bad("the query is malformed"))?;
    let body = to_bytes(body, MAX_BODY).await.map_err(|_| {
        let reason = format!("the body is cut off, or larger than {} MiB", MAX_BODY >> 20);
        Refusal::Other(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", reason)
    })?;
    let body = parse(if body.is_empty() { b"{}" } else { &body });
    let call = Call {
        caller,
        amqp: context.amqp,
        request,
        path,
        query,
        body,
    };
    for (name, value) in call.path.iter().filter(|(name, _)| *name != "key") {
        short(name, value)?;
    }
    Ok(
        match context
            .shared
            .with(|state| endpoint(&mut state.engine, &call))?
        {
            Answer::One(value) => Json(listing::columns(value, &call.query)).into_response(),
            Answer::Many(items) => Json(listing::arrange(items, &call.query)?).into_response(),
            Answer::Page(page) => Json(page).into_response(),
            Answer::Created => StatusCode::CREATED.into_response(),
            Answer::CreatedAt(at) => {
                (StatusCode::CREATED, [(header::LOCATION, at)]).into_response()
            }
            Answer::Done => StatusCode::NO_CONTENT.into_response(),
        },
    )
}

impl Call {
    pub(super) fn has(&self, segment: &str) -> bool {
        self.path.contains_key(segment)
    }

    /// A named segment of the path.
    pub(super) fn segment(&self, name: &str) -> &str {
        self.path.get(name).map_or("", String::as_str)
    }

    /// A segment that names an exchange, where `amq.default` stands for the nameless one.
    pub(super) fn exchange(&self, segment: &str) -> &str {
        match self.segment(segment) {
            "amq.default" => "",
            name => name,
        }
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        access::header(&self.request, name)
    }

    pub(super) fn is_set(&self, parameter: &str) -> bool {
        listing::is_set(&self.query, parameter)
    }

    pub(super) fn body(&self) -> Result<Object<'_>> {
        let object = self.body.as_ref().ok().and_then(Value::as_object);
        object.map(Object).ok_or_else(|| bad("not_json"))
    }

    /// The virtual host of a thing that is read or deleted.
    pub(super) fn vhost(&self, engine: &Engine) -> Result<VhostId> {
        engine
            .find_vhost(self.segment("vhost"))
            .ok_or(Refusal::Missing)
    }

    /// The virtual host of a thing that is created or used.
    pub(super) fn target_vhost(&self, engine: &Engine) -> Result<VhostId> {
        self.vhost(engine)
            .map_err(|_| Refusal::NotFound("vhost_not_found"))
    }

    /// Tells which virtual hosts a list covers: the one in the path, or all.
    pub(super) fn scope(&self, engine: &Engine) -> Result<impl Fn(VhostId) -> bool + Copy + use<>> {
        let only = self.has("vhost").then(|| self.vhost(engine)).transpose()?;
        Ok(move |vhost| only.is_none_or(|only| only == vhost))
    }
}
