//! The web page's files, embedded in the program, and the headers that confine every response.

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::response::{Html, Response};
use axum::routing::get;

macro_rules! embed {
    ($name:literal, $kind:literal) => {
        (
            concat!("/", $name),
            concat!($kind, "; charset=utf-8"),
            include_str!($name),
        )
    };
}

const FILES: &[(&str, &str, &str)] = &[
    embed!("icon.svg", "image/svg+xml"),
    embed!("base.css", "text/css"),
    embed!("views.css", "text/css"),
    embed!("api.js", "text/javascript"),
    embed!("bindings.js", "text/javascript"),
    embed!("connections.js", "text/javascript"),
    embed!("definitions.js", "text/javascript"),
    embed!("dom.js", "text/javascript"),
    embed!("exchanges.js", "text/javascript"),
    embed!("explain.js", "text/javascript"),
    embed!("forms.js", "text/javascript"),
    embed!("main.js", "text/javascript"),
    embed!("messages.js", "text/javascript"),
    embed!("queues.js", "text/javascript"),
    embed!("routing.js", "text/javascript"),
    embed!("store.js", "text/javascript"),
];

/// The page loads and calls nothing but this server, cannot turn a string into markup, and cannot
/// be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(super) fn routes() -> Router {
    let mut router = Router::new().route("/", get(Html(include_str!("index.html"))));
    for &(path, kind, text) in FILES {
        router = router.route(path, get(([(header::CONTENT_TYPE, kind)], text)));
    }
    router
}

pub(super) async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
