//! The files that describe the application: its AsyncAPI document, and its definitions.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::Value;

use crate::error::Error;
use crate::service::Service;

/// The definitions are those on the broker at `index`.
pub(super) fn routes(services: &[Service], index: usize) -> Router {
    let own = services[index].contract.clone();
    let router = Router::new().route(
        "/definitions.json",
        get(async move || file(own.definitions())),
    );
    #[cfg(feature = "asyncapi")]
    let router = {
        let all = Vec::from_iter(services.iter().map(|service| service.contract.clone()));
        let document = async move || {
            file(crate::contract::asyncapi::document(&Vec::from_iter(
                all.iter().map(|each| &**each),
            )))
        };
        router.route("/asyncapi.json", get(document))
    };
    router
}

fn file(content: Result<Value, Error>) -> Response {
    match content {
        Ok(json) => (
            [(header::CONTENT_TYPE, "application/json")],
            format!("{json:#}\n"),
        )
            .into_response(),
        Err(error) => (StatusCode::CONFLICT, error.to_string()).into_response(),
    }
}
