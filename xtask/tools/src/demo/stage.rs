//! The control plane, the project that `init` writes, and the operator's process.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;
use windlass_ownership::yaml;
use windlass_testenv::{ControlPlane, Process, Proxy, free_port};

use super::kubelet;

/// The custom resource's namespace and name, and so the release's.
pub(crate) const NAMESPACE: &str = "demo";
pub(crate) const NAME: &str = "sample";
pub(crate) const RESOURCE_PATH: &str = "/apis/demo.windlass.dev/v1/namespaces/demo/apps/sample";

/// Fields drop in order: the operator stops before its control plane.
pub(crate) struct Stage {
    operator: Option<Process>,
    _kubelet: AbortOnDropHandle<()>,
    /// Only the operator and its Helm use it, so its log is all that they ask.
    pub(crate) proxy: Proxy,
    pub(crate) plane: ControlPlane,
    pub(crate) default_values: Value,
    pub(crate) metrics_address: String,
    program: PathBuf,
    project: TempDir,
}

impl Stage {
    pub(crate) async fn set(chart: &Path) -> Result<Self> {
        let program = std::env::current_exe()?.with_file_name("windlass-helm-operator");
        ensure!(
            program.exists(),
            "{} is not built; run `cargo xtask demo`",
            program.display()
        );
        println!("Starting etcd, kube-apiserver and the garbage collector on loopback.");
        let plane = ControlPlane::start().await?;

        println!(
            "Making an operator for {} with `windlass-helm-operator init`.",
            chart.display()
        );
        let project = TempDir::new()?;
        let mut init = plane.command(&program);
        init.args([
            "init",
            "--group=demo.windlass.dev",
            "--version=v1",
            "--kind=App",
            "--no-optional-features",
        ]);
        Process::run(
            init.arg("--chart")
                .arg(std::path::absolute(chart)?)
                .arg("--output")
                .arg(project.path()),
        )
        .await?;
        let read =
            |name| -> Result<Value> { Ok(yaml::document(&fs::read(project.path().join(name))?)?) };
        plane.install_crds([read("config/crd.yaml")?]).await?;
        plane.refresh_garbage_collector().await?;
        plane
            .apply(
                &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}),
            )
            .await?;

        Ok(Self {
            operator: None,
            _kubelet: AbortOnDropHandle::new(tokio::spawn(kubelet::finish_hooks((*plane).clone()))),
            proxy: plane.proxy()?,
            default_values: read("sample.yaml")?["spec"].take(),
            metrics_address: format!("127.0.0.1:{}", free_port()?),
            plane,
            program,
            project,
        })
    }

    /// Stops the operator if it runs, and starts it with this `--reconcile-period`.
    pub(crate) async fn start_operator(&mut self, period: &str) -> Result<()> {
        if let Some(operator) = &self.operator {
            operator.terminate()?;
            let status = operator.wait().await?;
            ensure!(
                status.success(),
                "after SIGTERM the operator ended with {status}"
            );
        }
        let mut command = self.proxy.command(&self.program);
        command
            .current_dir(self.project.path())
            .env_remove("WATCH_NAMESPACE");
        command.args([
            "run",
            "--zap-encoder=console",
            "--health-probe-bind-address=0",
        ]);
        command.args([
            "--reconcile-period",
            period,
            "--metrics-bind-address",
            &self.metrics_address,
        ]);
        Ok(self
            .operator
            .insert(Process::spawn(&mut command)?)
            .wait_for_log("serving")
            .await?)
    }

    /// Creates or changes the custom resource.
    pub(crate) async fn apply(&self, spec: &Value) -> Result<Value> {
        let metadata = json!({"namespace": NAMESPACE, "name": NAME});
        let resource = json!({"apiVersion": "demo.windlass.dev/v1", "kind": "App", "metadata": metadata, "spec": spec});
        Ok(self.plane.apply(&resource).await?)
    }

    pub(crate) async fn helm(&self, arguments: &[&str]) -> Result<String> {
        let mut helm = self.plane.command(self.plane.helm());
        Ok(Process::run(helm.args(arguments).args([NAME, "--namespace", NAMESPACE])).await?)
    }

    /// How many reconciles have ended since the operator started, by its own metrics.
    pub(crate) async fn reconciles(&self) -> Result<u64> {
        let client = kube::Client::try_from(kube::Config::new(
            format!("http://{}", self.metrics_address).parse()?,
        ))?;
        let metrics = client
            .request_text(http::Request::get("/metrics").body(Vec::new())?)
            .await?;
        let counters = metrics
            .lines()
            .filter(|line| line.starts_with("controller_runtime_reconcile_total"));
        counters
            .map(|line| {
                line.rsplit(' ')
                    .next()
                    .and_then(|count| count.parse::<u64>().ok())
            })
            .sum::<Option<_>>()
            .context("a counter is no number")
    }

    pub(crate) fn end_of_log(&self) -> String {
        let log = self
            .operator
            .as_ref()
            .map(Process::logs)
            .unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}
