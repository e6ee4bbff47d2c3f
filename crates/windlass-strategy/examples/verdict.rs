//! Says what the API server would do with DaemonSet writes, one JSON request and reply a line.
//!
//! A request is `{"op": "create" | "update" | "status", "old": stored object, "object": as sent}`.

use std::io::{BufRead, Write};

use anyhow::Context;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_strategy::{DaemonSet, Request, create, update, update_status};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Operation {
    Create { object: Value },
    Update { object: Value, old: Option<Value> },
    Status { object: Value, old: Value },
}

fn main() -> anyhow::Result<()> {
    let strategy = DaemonSet::new();
    let mut output = std::io::stdout().lock();
    for (line, number) in std::io::stdin().lock().lines().zip(1..) {
        let line = line.with_context(|| format!("cannot read line {number}"))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            let operation = serde_json::from_str(line)
                .with_context(|| format!("line {number} is not a request"))?;
            writeln!(output, "{}", verdict(&strategy, operation))?;
        }
    }
    Ok(())
}

fn verdict(strategy: &DaemonSet, operation: Operation) -> Value {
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
