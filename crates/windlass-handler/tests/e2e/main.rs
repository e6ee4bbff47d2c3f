//! The way from an owner to its key against a real control plane: the mapper gives the scope,
//! ownership writes the link, and a handler reads it from the server's events.

#![cfg(test)]

mod mapper;
mod ownership;
mod yaml;

use serde_json::{Value, json};
use windlass_testenv::schemaless_crd;

/// A namespaced kind with `(version, is served)` pairs. The first version is the stored one.
fn crd(group: &str, kind: &str, versions: &[(&str, bool)]) -> Value {
    let mut crd = schemaless_crd(group, kind);
    let schema = crd["spec"]["versions"][0]["schema"].take();
    let version = |&(name, served): &(&str, bool)| json!({"name": name, "served": served, "storage": name == versions[0].0, "schema": schema});
    crd["spec"]["versions"] = versions.iter().map(version).collect();
    crd
}
