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

pub(super) fn routes(service: Arc<Service>) -> Router {
    Router::new()
        .route("/health/live", get(async || Json(json!({ "live": true }))))
        .route("/health/ready", get(ready))
        .with_state(service)
}

async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, Json<Value>) {
    let problems = problems(&service);
    let status = match problems.is_empty() {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    let mut body = json!({ "ready": problems.is_empty(), "problems": problems });
    // The same process may serve an API, which an open breaker must not take out of service.
    let warning = |container: &Arc<Container>| match container.control.status() {
        status @ ListenerStatus::Probing(_) => {
            Some(format!("the listener {} is {status}", container.plan.id))
        }
        _ => None,
    };
    let mut warnings = service.services.rabbit.client().publisher.silent();
    warnings.extend(service.containers.iter().filter_map(warning));
    if !warnings.is_empty() {
        body["warnings"] = warnings.into();
    }
    (status, Json(body))
}

/// Every reason why the application is not ready.
pub(super) fn problems(service: &Service) -> Vec<String> {
    if service.stopping.is_cancelled() {
        return vec!["draining: the application is shutting down".into()];
    }
    let client = service.services.rabbit.client();
    let publishing = client.publisher.connector.trouble();
    let consuming = (client.consuming.trouble()).filter(|_| !service.containers.is_empty());
    let mut problems = Vec::new();
    problems.extend(publishing.map(|why| format!("cannot publish: {why}")));
    problems.extend(consuming.map(|why| format!("cannot consume: {why}")));
    for container in &service.containers {
        let (plan, status) = (&container.plan, container.control.status());
        // Otherwise an application with such a listener would never be ready.
        let is_meant_to_rest = !plan.auto_start && !container.control.should_run();
        if !container.control.is_subscribed() && !is_meant_to_rest {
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
    problems
}
