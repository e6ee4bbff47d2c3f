mod admission;
mod conversion;
mod keyring;
mod serving;
mod steps;

use serde_json::{Value, json};
use windlass_object::{Gvk, Scope};
use windlass_strategy::CustomResource;

fn quorums() -> CustomResource {
    CustomResource::new(Gvk::new("example.com", "v1", "Quorum"), Scope::Cluster)
}

fn question(operation: &str, object: Value, old: Value) -> Value {
    json!({
        "uid": "u1",
        "kind": {"group": "example.com", "version": "v1", "kind": "Quorum"},
        "operation": operation,
        "name": object["metadata"]["name"].as_str().unwrap_or_default(),
        "object": object,
        "oldObject": old,
    })
}
