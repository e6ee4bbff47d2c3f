//! Runs an example and the Helm operator on a control plane, and prints what only a running
//! program can tell: the metrics that it serves. It adds the server's own types, for the simulator.
//!
//! The output is one JSON object, for `cargo xtask codegen`.

mod metrics;
mod types;

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windlass_testenv::{Access, Certificate, ControlPlane, Process, eventually, free_port};

pub(crate) async fn run() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let (folder, certificate) = (tempfile::tempdir()?, Certificate::generate()?);
    let mut found = json!({"types": types::describe(&plane).await?});
    let (mut command, metrics_address) = command(&plane, "node-agent", &[])?;
    add_arguments(&mut command, &certificate)?;
    let _running = Process::spawn(&mut command)?;
    exercise_node_agent(&plane).await;
    found["metrics manager"] = metrics::table(&metrics_address, "").await?.into();
    let shared = found["metrics manager"].as_str().unwrap_or_default();
    found["metrics operator"] = operator_metrics(&plane, folder.path(), shared)
        .await?
        .into();
    Ok(serde_json::to_writer(std::io::stdout(), &found)?)
}

/// A program that was built beside this one, and the address of its metrics.
fn command(access: &Access, name: &str, first: &[&str]) -> Result<(Command, String)> {
    let address = format!("127.0.0.1:{}", free_port()?);
    let mut command = access.command(std::env::current_exe()?.with_file_name(name));
    command.args(first).arg("--health-probe-bind-address=0");
    command.arg(format!("--metrics-bind-address={address}"));
    Ok((command, address))
}

fn add_arguments(command: &mut Command, certificate: &Certificate) -> Result<()> {
    let address = format!("127.0.0.1:{}", free_port()?);
    command.arg("--certificates").arg(certificate.folder());
    command.arg(format!("--webhook-bind-address={address}"));
    command.arg(format!("--webhook-url=https://{address}"));
    command.args(["--leader-elect", "--leader-election-namespace=default"]);
    Ok(())
}

fn resource(kind: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "default", "name": "sample"});
    json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

/// A metric shows its labels only once it has a sample.
async fn exercise_node_agent(plane: &ControlPlane) {
    let agent = resource("NodeAgent", json!({"image": "example.com/agent:1"}));
    eventually("the NodeAgent is defaulted and reconciled", || async {
        let stored = plane.apply(&agent).await.ok()?;
        stored["spec"]
            .get("port")
            .and(stored.get("status"))
            .map(drop)
    })
    .await;
}

async fn operator_metrics(plane: &ControlPlane, folder: &Path, shared: &str) -> Result<String> {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
    });
    let names = json!({"kind": "Page", "plural": "pages"});
    plane.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "pages.example.com"},
        "spec": {"group": "example.com", "names": names, "scope": "Namespaced", "versions": [version]},
    })).await?;
    let mut page = resource("Page", json!({"text": ""}));
    page["metadata"]["annotations"] = json!({"windlass.dev/paused": "true"});
    eventually("Pages are served", || plane.apply(&page)).await;
    let chart = crate::demo::CHART;
    let watch = json!({"group": "example.com", "version": "v1", "kind": "Page", "chart": chart});
    let watches = folder.join("watches.yaml");
    fs::write(&watches, json!([watch]).to_string())?;
    let (mut command, address) = command(plane, "windlass-helm-operator", &["run"])?;
    let _running = Process::spawn(command.arg("--watches-file").arg(watches))?;
    let path = "/apis/example.com/v1/namespaces/default/pages/sample";
    eventually("the Page is reconciled", || async {
        plane.get(path).await.ok()??.get("status").map(drop)
    })
    .await;
    (metrics::table(&address, shared).await).context("cannot read the operator's metrics")
}
