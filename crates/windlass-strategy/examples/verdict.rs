//! Says what the API server would do with writes of built-in kinds, one JSON request and reply a line.
//!
//! A request is `{"op": "create" | "update" | "status", "old": stored object, "object": as sent}`.
//! An object that names no kind is a DaemonSet.

use std::io::{BufRead, Write};

use anyhow::Context;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_object::{Gvk, split_api_version};
use windlass_strategy::{DaemonSet, Request, Strategy, built_in, create, update, update_status};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Operation {
    Create { object: Value },
    Update { object: Value, old: Option<Value> },
    Status { object: Value, old: Value },
}

fn main() -> anyhow::Result<()> {
    let mut output = std::io::stdout().lock();
    for (line, number) in std::io::stdin().lock().lines().zip(1..) {
        let line = line.with_context(|| format!("cannot read line {number}"))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            let operation = serde_json::from_str(line)
                .with_context(|| format!("line {number} is not a request"))?;
            let strategy = strategy_for(&operation).with_context(|| format!("line {number}"))?;
            writeln!(output, "{}", verdict(strategy, operation))?;
        }
    }
    Ok(())
}

fn strategy_for(operation: &Operation) -> anyhow::Result<&'static dyn Strategy> {
    let (Operation::Create { object }
    | Operation::Update { object, .. }
    | Operation::Status { object, .. }) = operation;
    let gvk = match object["kind"].as_str().unwrap_or("DaemonSet") {
        "DaemonSet" => DaemonSet::new().gvk(),
        kind => {
            let api_version = object["apiVersion"]
                .as_str()
                .context("the object has no apiVersion")?;
            let (group, version) = split_api_version(api_version)?;
            Gvk::new(group, version, kind)
        }
    };
    built_in(&gvk).with_context(|| format!("there are no rules for {gvk}"))
}

fn verdict(strategy: &dyn Strategy, operation: Operation) -> Value {
    let result = match operation {
        Operation::Create { object } => {
            // As kubectl does, send an object that names no namespace to `default`.
            let namespace = object["metadata"]["namespace"]
                .as_str()
                .filter(|name| !name.is_empty());
            let request = Request::new().with_namespace(namespace.unwrap_or("default"));
            create(strategy, &request, object)
        }
        Operation::Update { object, old } => {
            update(strategy, &Request::new(), object, old.as_ref())
        }
        Operation::Status { object, old } => update_status(strategy, &Request::new(), object, &old),
    };
    match result {
        Ok(accepted) => json!({
            "accepted": true,
            "causes": [],
            "warnings": accepted.warnings(),
            "generation": accepted.object()["metadata"]["generation"],
            "templateGeneration": DaemonSet::template_generation(accepted.object()),
        }),
        Err(rejection) => json!({
            "accepted": false,
            "causes": rejection.to_status()["details"].get("causes").unwrap_or(&json!([])),
            "message": rejection.to_string(),
            "warnings": [],
            "generation": null,
            "templateGeneration": null,
        }),
    }
}
