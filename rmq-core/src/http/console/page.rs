//! Serves the console's files from inside the program, and tells the browser to confine them.

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::response::{Html, Redirect, Response};
use axum::routing::get;

macro_rules! assets {
    ($($kind:literal: $($name:literal),*;)*) => {
        &[$($((
            concat!("/console/", $name),
            concat!($kind, "; charset=utf-8"),
            include_str!(concat!("assets/", $name)),
        )),*),*]
    };
}

/// Path, content type and text. The page names them relatively, so it works under any prefix.
const ASSETS: &[(&str, &str, &str)] = assets! {
    "text/css": "base.css", "flow.css", "dead.css";
    "text/javascript": "main.js", "api.js", "dom.js", "format.js", "rates.js", "flow.js",
        "jobs.js", "keys.js", "dead.js", "groups.js", "letter.js", "editor.js", "view.js", "outbox.js",
        "brokers.js", "contract.js";
    "image/svg+xml": "icon.svg";
};

/// Only its own files run, no string can become markup, and no other page can frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(super) fn routes() -> Router {
    let page = Router::new()
        .route("/console", get(Html(include_str!("assets/index.html"))))
        .route("/console/", get(Redirect::temporary("../console")));
    ASSETS.iter().fold(page, |router, &(path, kind, text)| {
        router.route(path, get(([(header::CONTENT_TYPE, kind)], text)))
    })
}

pub(super) async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}
