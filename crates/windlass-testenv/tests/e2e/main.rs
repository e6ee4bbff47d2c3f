//! Tests against the real control plane.
#![expect(clippy::unwrap_used, reason = "tests")]

mod clean_up;
mod convergence;
mod helpers;
mod proxy;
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

/// A namespaced kind of `example.com/v1` with the status subresource and no schema.
fn crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}
