//! `/metrics`: a Prometheus recorder for the `metrics` facade, unless the program has its own.

use std::sync::OnceLock;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

/// In seconds: from a confirm on loopback to a slow handler.
const BUCKETS: [f64; 16] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60.,
];
const UPKEEP: Duration = Duration::from_secs(1);

/// The facade has one recorder for the process. This is `None` if that one is not ours.
static RECORDER: OnceLock<Option<PrometheusHandle>> = OnceLock::new();

/// Call this before anything that owns a metric is made.
pub(crate) fn install_recorder() {
    RECORDER.get_or_init(|| {
        let ours = Matcher::Prefix("rmq_".into());
        let builder = PrometheusBuilder::new().set_buckets_for_metric(ours, &BUCKETS);
        let handle = builder.ok()?.install_recorder().ok()?;
        // A histogram keeps each sample until upkeep or a scrape. This is a thread because the
        // recorder outlives any one application and its runtime.
        let upkept = handle.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(UPKEEP);
                upkept.run_upkeep();
            }
        });
        Some(handle)
    });
}

pub(super) fn routes() -> Router {
    Router::new().route("/metrics", get(render))
}

async fn render() -> Response {
    const FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
    const ELSEWHERE: &str = "This program has its own metrics recorder, and rmq's go to that.\n";
    match RECORDER.get() {
        Some(Some(handle)) => ([(header::CONTENT_TYPE, FORMAT)], handle.render()).into_response(),
        _ => (StatusCode::NOT_FOUND, ELSEWHERE).into_response(),
    }
}

#[cfg(all(test, feature = "embedded"))]
mod tests {
    use super::*;
    use crate::{App, Listener};

    #[tokio::test]
    async fn a_programs_own_recorder_stays_and_gets_the_metrics() {
        let own = PrometheusBuilder::new().install_recorder().unwrap();
        let listener = Listener::new(|_: u64| async {}).queue("q.own");
        let app = App::new().set("rmq.url", "embedded").set("rmq.http", 0);
        let _app = app.register(listener).start().await.unwrap();
        assert!(own.render().contains("# HELP rmq_messages_handled_total"));
        assert_eq!(render().await.status(), StatusCode::NOT_FOUND);
    }
}
