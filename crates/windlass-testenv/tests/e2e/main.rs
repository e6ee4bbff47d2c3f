//! Tests against the real control plane.
#![expect(clippy::unwrap_used, reason = "tests")]

mod clean_up;
mod convergence;
mod helpers;
mod proxy;
mod servers;
mod sites;

use serde_json::{Value, json};
use windlass_testenv::ControlPlane;

async fn shared() -> (&'static ControlPlane, String) {
    let plane = ControlPlane::shared().await.unwrap();
    (plane, plane.namespace().await.unwrap())
}

fn config_map(namespace: &str, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
}

fn config_maps(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}
