//! The console: a page with no data in it, and the guarded JSON routes that it polls.

mod contract;
mod counts;
mod desk;
mod overview;
mod page;
mod sample;
mod task;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Deserialize;
use serde_json::Value;

use counts::Counts;
use desk::{Desk, Order};

use super::{Access, Service, access};
use crate::admin::named::Key;

/// Room for an edited payload.
const LARGEST_REQUEST: usize = 256 << 10;
/// A listener that takes longer to pause or resume goes on trying, and the overview shows it.
const CONTROL_WAIT: Duration = Duration::from_secs(2);

struct Console {
    service: Arc<Service>,
    /// The names of all the application's brokers, each of which has routes of its own.
    brokers: Vec<String>,
    counts: Counts,
    /// By work queue. The console touches no other dead queue, whatever the account may.
    desks: BTreeMap<String, Arc<Desk>>,
}

type Shared = State<Arc<Console>>;
type Refusal = (StatusCode, Cow<'static, str>);

pub(super) fn routes(services: &[Service], access: Access) -> Router {
    let name = |service: &Service| service.services.config.settings().broker_name().to_owned();
    let brokers = Vec::from_iter(services.iter().map(name));
    let mut router = Router::new();
    for (index, service) in services.iter().enumerate() {
        let prefix = match index {
            0 => "/console/api".into(),
            _ => format!("/console/api/brokers/{}", brokers[index]),
        };
        let api = api(Arc::new(service.clone()), brokers.clone());
        router = router.nest(&prefix, api.merge(contract::routes(services, index)));
    }
    router
        .route_layer(middleware::from_fn_with_state(access, access::guard))
        .route_layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .merge(page::routes())
        .route_layer(middleware::map_response(page::confine))
}

fn api(service: Arc<Service>, brokers: Vec<String>) -> Router {
    let lasting = service.containers.iter().filter(|c| !c.plan.private);
    let desks = lasting.map(|c| (c.plan.queue.name.clone(), Desk::new(&service, c)));
    let console = Console {
        desks: desks.collect(),
        counts: Counts::default(),
        service,
        brokers,
    };
    // Each POST takes JSON, which no form and no plain cross-site request can send.
    Router::new()
        .route("/overview", get(overview))
        .route("/listener", post(control))
        .route("/park", post(park))
        .route("/task", get(task))
        .route("/letters", get(letters))
        .route("/read", post(read))
        .route("/check", post(check))
        .route("/act", post(act))
        .route("/stop", post(stop))
        .with_state(Arc::new(console))
}

impl Console {
    fn desk(&self, queue: &str) -> Result<&Arc<Desk>, Refusal> {
        let unknown = (
            StatusCode::NOT_FOUND,
            "No listener here has that queue.".into(),
        );
        self.desks.get(queue).ok_or(unknown)
    }
}

async fn overview(State(console): Shared) -> Json<Value> {
    Json(overview::of(&console).await)
}

#[derive(Deserialize)]
struct Control {
    id: String,
    run: bool,
}

async fn control(State(console): Shared, Json(wish): Json<Control>) -> Result<(), Refusal> {
    let (listeners, id) = (&console.service.listeners, &wish.id);
    let unknown = |_| (StatusCode::NOT_FOUND, "No listener has that id.".into());
    listeners.status(id).map_err(unknown)?;
    let verb = if wish.run { "resumed" } else { "paused" };
    tracing::info!(listener = id, "{verb} from the console");
    let change = async {
        match wish.run {
            true => listeners.start(id).await,
            false => listeners.stop(id).await,
        }
    };
    let changed = tokio::time::timeout(CONTROL_WAIT, change).await;
    changed.unwrap_or(Ok(())).map_err(unknown)
}

/// Names the message that blocks a key, as the overview did.
#[derive(Deserialize)]
struct Blocker {
    id: String,
    number: u64,
}

async fn park(State(console): Shared, Json(blocker): Json<Blocker>) -> Result<(), Refusal> {
    let mut containers = console.service.containers.iter();
    let container = containers.find(|container| container.plan.id == blocker.id);
    if !container.is_some_and(|c| c.dispatch(|d, now| d.park(blocker.number, now))) {
        return Err((
            StatusCode::CONFLICT,
            "That message no longer blocks its key.".into(),
        ));
    }
    tracing::info!(
        listener = blocker.id,
        "a message that blocked its key is parked from the console"
    );
    Ok(())
}

/// Names a dead queue by its work queue. Each route reads the other fields that it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct About {
    queue: String,
    /// Of a reading or an action.
    id: String,
    group: String,
    search: String,
    letter: Option<Key>,
    payload: String,
}

type Answer = Result<Json<Value>, Refusal>;

async fn task(State(console): Shared, Query(about): Query<About>) -> Answer {
    Ok(Json(
        console.desk(&about.queue)?.task(&about.id)?.describe(),
    ))
}

async fn letters(State(console): Shared, Query(about): Query<About>) -> Answer {
    let reading = console.desk(&about.queue)?.task(&about.id)?;
    Ok(Json(reading.letters(&about.group, about.letter)))
}

async fn read(State(console): Shared, Json(about): Json<About>) -> Answer {
    Ok(Json(console.desk(&about.queue)?.read(about.search)?.into()))
}

async fn check(State(console): Shared, Json(about): Json<About>) -> Result<(), Refusal> {
    let letter = about
        .letter
        .ok_or((StatusCode::BAD_REQUEST, "Name a letter.".into()))?;
    console.desk(&about.queue)?.check(letter, &about.payload)
}

async fn act(State(console): Shared, Json(order): Json<Order>) -> Answer {
    Ok(Json(console.desk(&order.queue)?.act(order)?.into()))
}

async fn stop(State(console): Shared, Json(about): Json<About>) -> Result<(), Refusal> {
    console
        .desk(&about.queue)?
        .task(&about.id)
        .map(|task| task.stop())
}
