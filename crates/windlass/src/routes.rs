//! What the probe port and the metrics port answer.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Path, State},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header::CONTENT_TYPE};
use serde_json::json;
use windlass_controller::Handle;
use windlass_object::Key;

use crate::readiness::Readiness;

type Controllers = Arc<[Handle]>;

pub(crate) fn probes(readiness: Arc<Readiness>, controllers: Controllers) -> Router {
    let ready = async move || match readiness.obstacles(&controllers).as_slice() {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        lines => (StatusCode::SERVICE_UNAVAILABLE, lines.join("\n") + "\n"),
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
}

#[cfg(feature = "metrics")]
pub(crate) fn metrics(metrics: crate::Metrics) -> Router {
    let headers = [(CONTENT_TYPE, crate::Metrics::CONTENT_TYPE)];
    Router::new().route("/metrics", get(async move || (headers, metrics.encode())))
}

pub(crate) fn debug(controllers: Controllers) -> Router {
    Router::new()
        .route("/debug/{controller}/{*key}", get(describe_key))
        .with_state(controllers)
}

async fn describe_key(
    State(controllers): State<Controllers>,
    Path((name, key)): Path<(String, String)>,
) -> Response {
    let not_found = |text: String| (StatusCode::NOT_FOUND, text + "\n").into_response();
    let Some(controller) = controllers.iter().find(|it| it.name() == name) else {
        let names: Vec<_> = controllers.iter().map(Handle::name).collect();
        return not_found(format!("no controller {name:?}; there are {names:?}"));
    };
    let key = match key.split_once('/') {
        Some((namespace, name)) => Key::namespaced(namespace, name),
        None => Key::cluster(&key),
    };
    let Some(report) = controller.inspect(&key) else {
        return not_found(format!(
            "{key} does not exist, is not selected, or is another replica's"
        ));
    };
    let body = json!({
        "controller": name,
        "key": key.to_string(),
        "lastWake": report.last_wake.map(|wake| wake.to_string()),
        "lastRunSecondsAgo": report.last_run.map(|start| start.elapsed().as_secs_f64()),
        "lastError": report.last_error,
        "failures": report.failures,
        "inProgress": report.in_progress,
        "nextRunInSeconds": report.next_run_in.map(|wait| wait.as_secs_f64()),
    });
    ([(CONTENT_TYPE, "application/json")], format!("{body:#}\n")).into_response()
}
