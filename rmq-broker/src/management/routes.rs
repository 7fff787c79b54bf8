//! Which path and method lead to which endpoint.

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::map_response;
use axum::routing::{MethodFilter, on};

use super::api::{
    bindings, connections, exchanges, messages, node, queues, routing, users, vhosts,
};
use super::call::{Context, Endpoint, run};
use super::refusal::Refusal;
use super::{definitions, page};

const GET: MethodFilter = MethodFilter::GET;
const PUT: MethodFilter = MethodFilter::PUT;
const POST: MethodFilter = MethodFilter::POST;
const DELETE: MethodFilter = MethodFilter::DELETE;
const CHANGE: MethodFilter = PUT.or(DELETE);

#[rustfmt::skip]
const API: &[(MethodFilter, &str, Endpoint)] = &[
    (GET, "overview", node::overview),
    (GET, "nodes", node::list),
    (GET, "health/checks/alarms", node::alarms),
    (GET, "aliveness-test/{vhost}", node::aliveness),

    (GET, "vhosts", vhosts::list),
    (GET, "vhosts/{vhost}", vhosts::show),
    (PUT, "vhosts/{vhost}", vhosts::put),
    (DELETE, "vhosts/{vhost}", vhosts::delete),

    (GET, "exchanges", exchanges::list),
    (GET, "exchanges/{vhost}", exchanges::list),
    (GET, "exchanges/{vhost}/{name}", exchanges::show),
    (PUT, "exchanges/{vhost}/{name}", exchanges::put),
    (DELETE, "exchanges/{vhost}/{name}", exchanges::delete),
    (GET, "exchanges/{vhost}/{name}/bindings/source", bindings::from_exchange),
    (GET, "exchanges/{vhost}/{name}/bindings/destination", bindings::to_exchange),
    (POST, "exchanges/{vhost}/{name}/publish", messages::publish),
    (POST, "exchanges/{vhost}/{name}/route", routing::test),

    (GET, "queues", queues::list),
    (GET, "queues/{vhost}", queues::list),
    (GET, "queues/{vhost}/{name}", queues::show),
    (PUT, "queues/{vhost}/{name}", queues::put),
    (DELETE, "queues/{vhost}/{name}", queues::delete),
    (DELETE, "queues/{vhost}/{name}/contents", queues::purge),
    (GET, "queues/{vhost}/{name}/bindings", bindings::to_queue),
    (POST, "queues/{vhost}/{name}/get", messages::get),

    (GET, "bindings", bindings::list),
    (GET, "bindings/{vhost}", bindings::list),
    (GET, "bindings/{vhost}/e/{source}/{type}/{destination}", bindings::between),
    (POST, "bindings/{vhost}/e/{source}/{type}/{destination}", bindings::post),
    (GET, "bindings/{vhost}/e/{source}/{type}/{destination}/{key}", bindings::show),
    (DELETE, "bindings/{vhost}/e/{source}/{type}/{destination}/{key}", bindings::delete),

    (GET, "connections", connections::list),
    (GET, "vhosts/{vhost}/connections", connections::list),
    (GET, "connections/{name}", connections::show),
    (DELETE, "connections/{name}", connections::close),
    (GET, "channels", connections::channels),
    (GET, "vhosts/{vhost}/channels", connections::channels),
    (GET, "connections/{name}/channels", connections::channels),
    (GET, "channels/{name}", connections::channel),
    (GET, "consumers", connections::consumers),
    (GET, "consumers/{vhost}", connections::consumers),

    (GET, "definitions", definitions::get),
    (GET, "definitions/{vhost}", definitions::get),
    (POST, "definitions", definitions::post),
    (POST, "definitions/{vhost}", definitions::post),

    (GET, "whoami", users::whoami),
    (GET, "users", users::list),
    (GET, "permissions", users::permissions),
    (CHANGE, "users/{name}", users::change),
    (CHANGE, "permissions/{vhost}/{name}", users::change),

    (GET, "policies", node::no_policies),
    (GET, "policies/{vhost}", node::no_policies),
    (CHANGE, "policies/{vhost}/{name}", node::change_policy),
];

pub(super) fn router(context: Context) -> Router {
    let api = API
        .iter()
        .fold(Router::new(), |router, &(method, path, endpoint)| {
            let handler = move |State(context), request: Request| run(endpoint, context, request);
            router.route(&format!("/api/{path}"), on(method, handler))
        });
    api.with_state(context)
        .merge(page::routes())
        .fallback(async || Refusal::Missing)
        .layer(map_response(page::confine))
}
