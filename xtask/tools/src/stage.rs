//! The control plane, the operator's project, and the operator's process.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;
use windlass_manifest::yaml;
use windlass_testenv::{ControlPlane, Process, Proxy, free_port, schemaless_crd};

use crate::kubelet;

/// The custom resource's namespace and name, and so the release's.
pub(crate) const NAMESPACE: &str = "demo";
pub(crate) const NAME: &str = "sample";
pub(crate) const RESOURCE_PATH: &str = "/apis/demo.windlass.dev/v1/namespaces/demo/apps/sample";

pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

const GROUP: &str = "demo.windlass.dev";
const COLLECTION_PATH: &str = "/apis/demo.windlass.dev/v1/namespaces/demo/apps";

/// Fields drop in order: the operator stops before its control plane.
pub(crate) struct Stage {
    operator: Option<Process>,
    _kubelet: AbortOnDropHandle<()>,
    /// Only the operator and its Helm use it, so its log is all that they ask.
    pub(crate) proxy: Proxy,
    pub(crate) plane: ControlPlane,
    pub(crate) metrics_address: String,
    /// Keeps its connection, which spares each poll a handshake.
    client: kube::Client,
    program: PathBuf,
    project: TempDir,
}

impl Stage {
    /// `on_hook` is given each hook Job or Pod, just before it is marked as done.
    pub(crate) async fn start(
        program: PathBuf,
        on_hook: impl Fn(Value) + Send + 'static,
    ) -> Result<Self> {
        let plane = ControlPlane::start().await?;
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        plane.apply(&namespace).await?;
        let kubelet = kubelet::finish_hooks((*plane).clone(), on_hook);
        Ok(Self {
            operator: None,
            _kubelet: AbortOnDropHandle::new(tokio::spawn(kubelet)),
            proxy: plane.proxy()?,
            metrics_address: format!("127.0.0.1:{}", free_port()?),
            client: plane.client(),
            plane,
            program,
            project: TempDir::new()?,
        })
    }

    /// Makes the project with the operator's `init`, and returns the chart's default values.
    pub(crate) async fn init(&self, chart: &Path) -> Result<Value> {
        let mut init = self.plane.command(&self.program);
        init.args([
            "init",
            "--group",
            GROUP,
            "--version=v1",
            "--kind=App",
            "--no-optional-features",
        ]);
        init.arg("--chart").arg(std::path::absolute(chart)?);
        Process::run(init.arg("--output").arg(self.project.path())).await?;
        let read = |name| -> Result<Value> {
            Ok(yaml::document(&fs::read(self.project.path().join(name))?)?)
        };
        self.define(read("config/crd.yaml")?).await?;
        Ok(read("sample.yaml")?["spec"].take())
    }

    /// Makes the project by hand, for a chart that may not render with its default values.
    pub(crate) fn watch(&self, chart: &Path) -> Result<()> {
        let chart = std::path::absolute(chart)?;
        let chart = chart.to_str().context("the chart's path is not UTF-8")?;
        let watches = json!([{"group": GROUP, "version": "v1", "kind": "App", "chart": chart}]);
        fs::write(
            self.project.path().join("watches.yaml"),
            watches.to_string(),
        )?;
        Ok(())
    }

    pub(crate) async fn define_without_schema(&self) -> Result<()> {
        self.define(schemaless_crd(GROUP, "App")).await
    }

    async fn define(&self, definition: Value) -> Result<()> {
        self.plane.install_crds([definition]).await?;
        Ok(self.plane.refresh_garbage_collector().await?)
    }

    pub(crate) async fn stop_operator(&mut self) -> Result<()> {
        if let Some(operator) = self.operator.take() {
            operator.terminate()?;
            let status = operator.wait().await?;
            ensure!(
                status.success(),
                "after SIGTERM the operator ended with {status}"
            );
        }
        Ok(())
    }

    /// Stops the operator if it runs, and starts it with this `--reconcile-period`.
    pub(crate) async fn start_operator(&mut self, period: &str) -> Result<()> {
        self.stop_operator().await?;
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

    pub(crate) async fn resource(&self) -> Result<Option<Value>> {
        let request = http::Request::get(RESOURCE_PATH).body(Vec::new())?;
        match self.client.request(request).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Creates the custom resource, or replaces its `spec`. An apply would turn `{}` into null.
    pub(crate) async fn set_spec(&self, spec: &Value) -> Result<Value> {
        let (request, body) = if self.resource().await?.is_some() {
            let request = http::Request::patch(RESOURCE_PATH)
                .header(CONTENT_TYPE, "application/json-patch+json");
            (
                request,
                json!([{"op": "add", "path": "/spec", "value": spec}]),
            )
        } else {
            let resource = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "App", "metadata": {"name": NAME}, "spec": spec});
            (http::Request::post(COLLECTION_PATH), resource)
        };
        let request = request.body(serde_json::to_vec(&body)?)?;
        Ok(self.client.request(request).await?)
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

/// The operator that was built together with this program.
pub(crate) fn built_operator() -> Result<PathBuf> {
    let program = std::env::current_exe()?.with_file_name("windlass-helm-operator");
    ensure!(
        program.exists(),
        "{} is not built; start this with `cargo xtask`",
        program.display()
    );
    Ok(program)
}

/// Values that differ from an empty `spec`, and that the chart's schema, if it has one, accepts.
pub(crate) fn other_values(defaults: &Value) -> Value {
    let mut scalars = defaults
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| value.is_string() || value.is_boolean());
    if let Some(count) = defaults["replicaCount"].as_u64() {
        json!({"replicaCount": count.saturating_add(1)})
    } else if defaults["podAnnotations"].is_object() {
        json!({"podAnnotations": {"demo": "upgraded"}})
    } else if let Some((key, value)) = scalars.next() {
        json!({key: value})
    } else {
        json!({"global": {"demo": "upgraded"}})
    }
}

pub(crate) fn condition<'a>(resource: &'a Value, name: &str) -> &'a Value {
    let mut conditions = resource["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}
