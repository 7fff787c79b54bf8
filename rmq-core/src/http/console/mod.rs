//! The console: a page with no data in it, and the guarded JSON routes that it polls.

mod counts;
mod desk;
mod overview;
mod page;
mod sample;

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

const LARGEST_REQUEST: usize = 16 << 10;
/// A listener that takes longer to pause or resume goes on trying, and the overview shows it.
const CONTROL_WAIT: Duration = Duration::from_secs(2);

struct Console {
    service: Arc<Service>,
    counts: Counts,
    /// By work queue. The console touches no other dead queue, whatever the account may.
    desks: BTreeMap<String, Desk>,
}

type Shared = State<Arc<Console>>;
type Refusal = (StatusCode, &'static str);

pub(super) fn routes(service: Arc<Service>, access: Access) -> Router {
    let lasting = service.containers.iter().filter(|c| !c.plan.private);
    let desks = lasting.map(|c| (c.plan.queue.name.clone(), Desk::new(&service, c)));
    let console = Console {
        desks: desks.collect(),
        counts: Counts::default(),
        service,
    };
    // Each POST takes JSON, which no form and no plain cross-site request can send.
    Router::new()
        .route("/console/api/overview", get(overview))
        .route("/console/api/listener", post(control))
        .route("/console/api/park", post(park))
        .route("/console/api/dead", get(dead))
        .route("/console/api/letters", get(letters))
        .route("/console/api/read", post(read))
        .route("/console/api/replay", post(replay))
        .route("/console/api/stop", post(stop))
        .route_layer(middleware::from_fn_with_state(access, access::guard))
        .route_layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .with_state(Arc::new(console))
        .merge(page::routes())
        .route_layer(middleware::map_response(page::confine))
}

impl Console {
    fn desk(&self, queue: &str) -> Result<&Desk, Refusal> {
        let unknown = (StatusCode::NOT_FOUND, "No listener here has that queue.");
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
    let unknown = |_| (StatusCode::NOT_FOUND, "No listener has that id.");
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
            "That message no longer blocks its key.",
        ));
    }
    tracing::info!(
        listener = blocker.id,
        "a message that blocked its key is parked from the console"
    );
    Ok(())
}

/// Names a dead queue by its work queue. Each route reads the other fields that it needs.
#[derive(Deserialize)]
struct About {
    queue: String,
    #[serde(default)]
    group: String,
    #[serde(default)]
    search: String,
}

async fn dead(State(console): Shared, Query(about): Query<About>) -> Result<Json<Value>, Refusal> {
    Ok(Json(console.desk(&about.queue)?.state()))
}

async fn letters(
    State(console): Shared,
    Query(about): Query<About>,
) -> Result<Json<Value>, Refusal> {
    Ok(Json(console.desk(&about.queue)?.letters(&about.group)))
}

async fn read(State(console): Shared, Json(about): Json<About>) -> Result<StatusCode, Refusal> {
    console.desk(&about.queue)?.read(about.search)?;
    Ok(StatusCode::ACCEPTED)
}

async fn replay(State(console): Shared, Json(order): Json<Order>) -> Result<StatusCode, Refusal> {
    console.desk(&order.queue)?.replay(order)?;
    Ok(StatusCode::ACCEPTED)
}

async fn stop(State(console): Shared, Json(about): Json<About>) -> Result<(), Refusal> {
    console.desk(&about.queue).map(Desk::stop)
}
