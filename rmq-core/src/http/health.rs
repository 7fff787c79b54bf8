//! `/health/live`: the process answers. `/health/ready`: it is doing all that it should.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::Service;
use crate::config::duration;
use crate::listener::{Container, ListenerStatus};

pub(super) fn routes(services: Arc<[Service]>) -> Router {
    Router::new()
        .route("/health/live", get(live))
        .route("/health/ready", get(ready))
        .with_state(services)
}

async fn live(State(services): State<Arc<[Service]>>) -> (StatusCode, Json<Value>) {
    match services[0].failure.get() {
        None => (StatusCode::OK, Json(json!({ "live": true }))),
        Some(why) => (
            StatusCode::SERVICE_UNAVAILABLE,
            Json(json!({ "live": false, "problems": [why.to_string()] })),
        ),
    }
}

async fn ready(State(services): State<Arc<[Service]>>) -> (StatusCode, Json<Value>) {
    let mut problems = Vec::from_iter(services.iter().flat_map(problems));
    problems.dedup();
    let status = match problems.is_empty() {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    let mut body = json!({ "ready": problems.is_empty(), "problems": problems });
    let warnings = Vec::from_iter(services.iter().flat_map(warnings));
    if !warnings.is_empty() {
        body["warnings"] = warnings.into();
    }
    (status, Json(body))
}

/// These leave it ready: the process may serve an API, or the console that is to resume a listener.
fn warnings(service: &Service) -> Vec<String> {
    let warning = |container: &Arc<Container>| {
        let (plan, status) = (&container.plan, container.control.status());
        let is_paused = plan.auto_start && !container.control.should_run();
        (is_paused || matches!(status, ListenerStatus::Probing(_)))
            .then(|| format!("the listener {} is {status}", plan.id))
    };
    let mut warnings = service.services.rabbit.client().publisher.silent();
    warnings.extend(service.containers.iter().filter_map(warning));
    if let Some(backlog) = service.database.as_ref().map(|database| database.backlog()) {
        warnings.extend(
            backlog
                .down
                .map(|why| format!("cannot reach the database: {why}")),
        );
        let held = || {
            format!(
                "the outbox holds {} message(s) that it cannot send",
                backlog.held
            )
        };
        warnings.extend((backlog.held > 0).then(held));
    }
    about_broker(service, warnings)
}

/// Every reason why the application is not ready.
pub(super) fn problems(service: &Service) -> Vec<String> {
    if service.stopping.is_cancelled() {
        return vec!["draining: the application is shutting down".into()];
    }
    if let Some(why) = service.failure.get() {
        return vec![why.to_string()];
    }
    let client = service.services.rabbit.client();
    let publishing = client.publisher.connector.trouble();
    let consuming = (client.consuming.trouble()).filter(|_| !service.containers.is_empty());
    let mut problems = Vec::new();
    problems.extend(publishing.map(|why| format!("cannot publish: {why}")));
    problems.extend(consuming.map(|why| format!("cannot consume: {why}")));
    for container in &service.containers {
        let (plan, status) = (&container.plan, container.control.status());
        if !container.control.should_run() {
            continue;
        }
        if !container.control.is_subscribed() {
            problems.push(format!("the listener {} is {status}", plan.id));
        }
        if container.dispatch(|d, _| d.snapshot().stuck.len()) >= plan.rules.concurrency {
            let limit = duration::format(plan.rules.stuck_after);
            problems.push(format!(
                "the listener {} is stuck: every call has run for {limit}",
                plan.id
            ));
        }
    }
    about_broker(service, problems)
}

fn about_broker(service: &Service, texts: Vec<String>) -> Vec<String> {
    let settings = service.services.config.settings();
    texts
        .into_iter()
        .map(|text| settings.about_broker(text))
        .collect()
}
