//! The way from an owner to its key against a real control plane: the mapper gives the scope,
//! ownership writes the link, and a handler reads it from the server's events.

#![cfg(test)]

mod mapper;
mod ownership;
mod yaml;

use serde_json::{Value, json};

/// A namespaced kind with `(version, is served)` pairs. The first version is the stored one.
fn crd(group: &str, kind: &str, versions: &[(&str, bool)]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |&(name, served): &(&str, bool)| json!({"name": name, "served": served, "storage": name == versions[0].0, "schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": Vec::from_iter(versions.iter().map(version)),
        },
    })
}
