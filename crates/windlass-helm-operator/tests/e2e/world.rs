//! One test's namespace, copy of the chart, and operator behind a proxy.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;
use windlass_testenv::{
    Access, ControlPlane, JobOutcome, Process, Proxy, eventually, schemaless_crd,
};

use crate::objects::{condition, items, object};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_windlass-helm-operator");
pub(crate) const GROUP: &str = "test.windlass.dev";
pub(crate) const FINALIZER: &str = "helm.sdk.operatorframework.io/uninstall-release";

pub(crate) struct World {
    pub(crate) plane: &'static ControlPlane,
    /// Only the operator and its Helm go through it.
    pub(crate) proxy: Proxy,
    pub(crate) namespace: String,
    folder: TempDir,
}

/// A running operator.
pub(crate) struct Operator {
    pub(crate) process: Process,
    pub(crate) metrics_address: String,
}

impl World {
    /// Serves the kind `App` with the test chart.
    pub(crate) async fn new() -> Self {
        static KINDS: OnceCell<()> = OnceCell::const_new();
        let plane = ControlPlane::shared().await.unwrap();
        let install = || async {
            let mut crds = ["App", "ClusterApp"].map(|kind| schemaless_crd(GROUP, kind));
            crds[1]["spec"]["scope"] = "Cluster".into();
            plane.install_crds(crds).await.unwrap();
            plane.refresh_garbage_collector().await.unwrap();
        };
        KINDS.get_or_init(install).await;
        let world = Self {
            plane,
            proxy: plane.proxy().unwrap(),
            namespace: plane.namespace().await.unwrap(),
            folder: TempDir::new().unwrap(),
        };
        let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
        for entry in walkdir::WalkDir::new(tests.join("chart")) {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                world.write(path.strip_prefix(&tests).unwrap(), fs::read(&path).unwrap());
            }
        }
        world.watch(json!({}));
        world.render_with(plane.helm());
        world
    }

    /// Has the operator run this Helm, and logs each run.
    pub(crate) fn render_with(&self, helm: &Path) {
        let (log, helm) = (self.file("helm.log"), helm.display());
        let script = format!(
            "#!/bin/sh\necho \"$1\" >>'{}'\nexec '{helm}' \"$@\"\n",
            log.display()
        );
        self.write("helm", script);
        fs::set_permissions(self.file("helm"), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub(crate) fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file in one step, as the operator may be reading.
    pub(crate) fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let (draft, path) = (self.file("draft"), self.file(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, bytes).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Writes `watches.yaml`, with these fields over the usual ones.
    pub(crate) fn watch(&self, fields: Value) {
        let mut watch = json!({"group": GROUP, "version": "v1", "kind": "App", "chart": "chart"});
        watch
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        self.write("watches.yaml", json!([watch]).to_string());
    }

    /// With no period, so only an event can explain what it does. Later flags win.
    pub(crate) fn command(&self, access: &Access) -> Command {
        self.subcommand("run", access)
    }

    pub(crate) fn subcommand(&self, name: &str, access: &Access) -> Command {
        let mut command = access.command(PROGRAM);
        command
            .current_dir(self.folder.path())
            .env("WATCH_NAMESPACE", &self.namespace);
        command.args([
            name,
            "--helm=./helm",
            "--reconcile-period=0",
            "--zap-log-level=debug",
        ]);
        command.args([
            "--metrics-bind-address=127.0.0.1:0",
            "--health-probe-bind-address=0",
        ]);
        command
    }

    pub(crate) async fn start(&self, flags: &[&str]) -> Operator {
        Operator::start(self.command(&self.proxy).args(flags)).await
    }

    /// The subcommand of each Helm process so far, version checks aside.
    pub(crate) fn helm_runs(&self) -> Vec<String> {
        let log = fs::read_to_string(self.file("helm.log")).unwrap_or_default();
        log.lines()
            .filter(|command| *command != "version")
            .map(Into::into)
            .collect()
    }

    /// Runs Helm as a user would.
    pub(crate) async fn helm(&self, arguments: &[&str]) -> String {
        self.run(self.plane.helm(), arguments).await
    }

    pub(crate) async fn run(&self, program: &Path, arguments: &[&str]) -> String {
        let mut command = self.plane.command(program);
        command
            .current_dir(self.folder.path())
            .args(["--namespace", &self.namespace]);
        Process::run(command.args(arguments)).await.unwrap()
    }

    /// The path of an object in the test's namespace, or with no name, of a list.
    pub(crate) fn path(&self, plural: &str, name: &str) -> String {
        let prefix = match plural {
            "apps" => format!("/apis/{GROUP}/v1"),
            "deployments" => "/apis/apps/v1".into(),
            "jobs" => "/apis/batch/v1".into(),
            _ => "/api/v1".into(),
        };
        let path = format!("{prefix}/namespaces/{}/{plural}/{name}", self.namespace);
        path.trim_end_matches('/').into()
    }

    /// Null if there is nothing.
    pub(crate) async fn get(&self, plural: &str, name: &str) -> Value {
        self.at(&self.path(plural, name)).await
    }

    pub(crate) async fn at(&self, path: &str) -> Value {
        self.plane.get(path).await.unwrap().unwrap_or_default()
    }

    pub(crate) async fn patch(&self, plural: &str, name: &str, patch: Value) -> Value {
        self.plane
            .patch(&self.path(plural, name), patch)
            .await
            .unwrap()
    }

    pub(crate) async fn delete(&self, plural: &str, name: &str) {
        self.plane.delete(&self.path(plural, name)).await.unwrap();
    }

    /// Creates or changes an `App`. `fields` are its `spec` and any `metadata`.
    pub(crate) async fn apply(&self, name: &str, fields: Value) -> Value {
        let mut app = object(&format!("{GROUP}/v1"), "App", name, fields);
        app["metadata"]["namespace"] = self.namespace.as_str().into();
        self.plane.apply(&app).await.unwrap()
    }

    /// Sets the `spec` of `web`, and waits until it is deployed.
    pub(crate) async fn deploy(&self, spec: Value) -> Value {
        self.apply("web", json!({"spec": spec})).await;
        self.ready("web").await
    }

    pub(crate) async fn annotate(&self, name: &str, key: &str, value: impl Into<Value>) {
        self.patch(
            "apps",
            name,
            json!({"metadata": {"annotations": {key: value.into()}}}),
        )
        .await;
    }

    pub(crate) async fn ready(&self, name: &str) -> Value {
        self.reason(name, "Ready", "UpToDate").await
    }

    /// Waits until an `App` has this condition, for its present generation.
    pub(crate) async fn reason(&self, name: &str, kind: &str, reason: &str) -> Value {
        let has_it = |app: &Value| {
            let condition = condition(app, kind);
            condition["reason"] == reason
                && condition["observedGeneration"] == app["metadata"]["generation"]
        };
        self.until(&self.path("apps", name), has_it).await
    }

    /// Waits until `holds` accepts what is at `path`, which is null while there is nothing.
    pub(crate) async fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(path, || async {
            let live = self.at(path).await;
            if holds(&live) {
                Ok(live)
            } else {
                Err(live.to_string())
            }
        })
        .await
    }

    pub(crate) async fn exists(&self, path: &str) -> Value {
        self.until(path, Value::is_object).await
    }

    pub(crate) async fn gone(&self, path: &str) {
        self.until(path, Value::is_null).await;
    }

    /// Waits for a Job, and ends it.
    pub(crate) async fn finish(&self, job: &str, outcome: JobOutcome) {
        self.exists(&self.path("jobs", job)).await;
        self.plane
            .finish_job(&self.namespace, job, outcome)
            .await
            .unwrap();
    }

    /// Deletes an `App` with a propagation policy, and does not wait.
    pub(crate) async fn delete_with(&self, name: &str, policy: &str) {
        let path = format!("{}?propagationPolicy={policy}", self.path("apps", name));
        let request = http::Request::delete(path).body(Vec::new()).unwrap();
        self.plane.client().request_text(request).await.unwrap();
    }

    /// Deletes an `App`, and waits for its end.
    pub(crate) async fn remove(&self, name: &str) {
        self.delete("apps", name).await;
        self.gone(&self.path("apps", name)).await;
    }

    /// The status of each revision of a release, oldest first.
    pub(crate) async fn history(&self, name: &str) -> Vec<String> {
        let list = self
            .at(&format!(
                "{}?labelSelector=owner%3Dhelm,name%3D{name}",
                self.path("secrets", "")
            ))
            .await;
        let label = |secret: &Value, key: &str| {
            secret["metadata"]["labels"][key]
                .as_str()
                .unwrap()
                .to_owned()
        };
        let mut records = items(&list["items"]).to_vec();
        records.sort_by_key(|secret| label(secret, "version").parse::<u32>().unwrap());
        records
            .iter()
            .map(|secret| label(secret, "status"))
            .collect()
    }

    /// The messages of the namespace's Events with this reason.
    pub(crate) async fn events(&self, reason: &str) -> Vec<String> {
        let list = self.get("events", "").await;
        let events = items(&list["items"])
            .iter()
            .filter(|event| event["reason"] == reason);
        events
            .map(|event| event["message"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Waits until the garbage collector has caught up with the deletions so far.
    pub(crate) async fn collect_garbage(&self) {
        let metadata = json!({"namespace": self.namespace});
        let owner = object("v1", "ConfigMap", "gc-owner", json!({"metadata": metadata}));
        let owner = self.plane.apply(&owner).await.unwrap();
        let mut dependent = object(
            "v1",
            "ConfigMap",
            "gc-dependent",
            json!({"metadata": metadata}),
        );
        dependent["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gc-owner", "uid": owner["metadata"]["uid"]}]);
        self.plane.apply(&dependent).await.unwrap();
        self.delete("configmaps", "gc-owner").await;
        self.gone(&self.path("configmaps", "gc-dependent")).await;
    }

    /// Has the operator reconcile an `App` once more, by a change that means nothing to it.
    pub(crate) async fn poke(&self, operator: &Operator, name: &str) {
        let before = operator.reconciles().await;
        self.annotate(name, "poked", before.to_string()).await;
        eventually("a reconcile", || async {
            operator.reconciles().await > before
        })
        .await;
    }
}

impl Operator {
    pub(crate) async fn start(command: &mut Command) -> Self {
        let process = Process::spawn(command).unwrap();
        process.wait_for_log(r#""what":"metrics""#).await.unwrap();
        let metrics_address = eventually("the metrics address", || async {
            address(&process, "metrics")
        })
        .await;
        Self {
            process,
            metrics_address,
        }
    }

    pub(crate) async fn stop(self) {
        self.process.terminate().unwrap();
        assert!(
            self.process.wait().await.unwrap().success(),
            "{}",
            self.process.logs()
        );
    }

    pub(crate) async fn metrics(&self) -> String {
        fetch(&self.metrics_address, "/metrics").await.unwrap()
    }

    pub(crate) async fn reconciles(&self) -> u64 {
        let metrics = self.metrics().await;
        let counters = metrics
            .lines()
            .filter(|line| line.starts_with("controller_runtime_reconcile_total"));
        counters
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }

    /// Waits for this many more reconciles.
    pub(crate) async fn reconcile(&self, times: u64) {
        let goal = self.reconciles().await + times;
        eventually("reconciles", || async { self.reconciles().await >= goal }).await;
    }
}

/// Where the log says that `what` is served.
pub(crate) fn address(process: &Process, what: &str) -> Option<String> {
    process.logs().lines().find_map(|line| {
        let entry: Value = serde_json::from_str(line).ok()?;
        let fields = entry.get("fields").unwrap_or(&entry);
        (fields["what"] == what).then(|| fields["address"].as_str().map(Into::into))?
    })
}

pub(crate) async fn fetch(address: &str, path: &str) -> kube::Result<String> {
    let client = kube::Client::try_from(kube::Config::new(
        format!("http://{address}").parse().unwrap(),
    ))?;
    client
        .request_text(http::Request::get(path).body(Vec::new()).unwrap())
        .await
}
