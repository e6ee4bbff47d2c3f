//! The Helm rows: one life of an operator, from the first install to a restart and repairs.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};
use tokio::time::sleep;
use windlass::{
    cache::{Delete, Object, Query, Write},
    object::{Gvk, Selector},
};
use windlass_bench::meter::{cpu_of, family_megabytes, megabytes};
use windlass_testenv::{Process, free_port};

use crate::{
    Bench,
    cluster::{Cluster, PATIENCE, crd, custom, until},
    report::Samples,
    side::Side,
};

const IDLE: Duration = Duration::from_secs(120);
const REPAIRS: usize = 15;

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    if !bench.wants("helm") {
        return Ok(());
    }
    let mut cluster = Cluster::start().await?;
    cluster.plane.install_crds([crd("Web")]).await?;
    cluster.plane.refresh_garbage_collector().await?;
    write_project(&cluster).await?;
    let sides = bench.sides.helm_operators();
    // A life takes minutes, so there are half as many as other runs.
    let lives = sides.len() * usize::from(bench.options.runs.div_ceil(2));
    for side in bench.turns(&sides).into_iter().take(lives) {
        let mut life = Life {
            namespace: cluster.plane.namespace().await?,
            releases: bench.scaled(100),
            cluster: &mut cluster,
            bench,
            side,
        };
        let operator = life.install().await?;
        if life.bench.wants("helm-idle") || life.bench.wants("helm-memory") {
            life.idle(&operator).await?;
        }
        drop(operator);
        if life.bench.wants("helm-restart") || life.bench.wants("helm-repair") {
            let _operator = life.restart().await?;
            life.repair().await?;
        }
    }
    Ok(())
}

/// The chart of `helm create`, with its namespace named, as the Go operator needs to see a delete.
async fn write_project(cluster: &Cluster) -> Result<()> {
    let chart = cluster.folder.path().join("web");
    let mut create = cluster.plane.command(cluster.plane.helm());
    Process::run(create.arg("create").arg(&chart)).await?;
    for name in ["deployment", "service", "serviceaccount"] {
        let path = chart.join(format!("templates/{name}.yaml"));
        let template = fs::read_to_string(&path)?;
        if !template.contains(".Release.Namespace") {
            let named = "\nmetadata:\n  namespace: {{ .Release.Namespace }}\n";
            fs::write(path, template.replacen("\nmetadata:\n", named, 1))?;
        }
    }
    let watch =
        json!({"group": "bench.windlass.dev", "version": "v1", "kind": "Web", "chart": "web"});
    let watches = cluster.folder.path().join("watches.yaml");
    Ok(fs::write(watches, json!([watch]).to_string())?)
}

struct Life<'a> {
    bench: &'a mut Bench,
    cluster: &'a mut Cluster,
    side: Side,
    namespace: String,
    releases: usize,
}

impl Life<'_> {
    async fn install(&mut self) -> Result<Process> {
        let web = |number| custom("Web", &self.namespace, &format!("r{number}"), json!({}));
        let webs = (0..self.releases).map(web).map(Write::create);
        self.cluster.write_all(webs).await?;
        self.cluster.traffic()?;
        let webs = Query::new(Gvk::new("bench.windlass.dev", "v1", "Web"));
        let webs = self.cluster.cache.watch(webs.namespaces([&self.namespace]));

        let (operator, mut peak) = (self.start(free_port()?, &[])?, 0.0);
        let sample_memory = async {
            while operator.exit_status()?.is_none() {
                peak = family_megabytes(operator.id()).max(peak);
                sleep(Duration::from_millis(50)).await;
            }
            anyhow::bail!("{} ended:\n{}", self.side.name, operator.logs())
        };
        tokio::select! {
            deployed = until(&webs, self.releases, is_deployed) => deployed,
            ended = sample_memory => ended,
        }?;
        self.record("helm-install", cpu_of(operator.id())?, 1)?;
        (self.bench.report).record("helm-install-peak", &self.side, peak);
        Ok(operator)
    }

    async fn repair(&mut self) -> Result<()> {
        let services = Query::of::<Service>().namespaces([&self.namespace]);
        let services = self.cluster.cache.watch(services);
        services.synced().await?;
        let all = services.list(None, &Selector::everything());
        ensure!(all.len() == self.releases, "{} Services", all.len());
        self.cluster.quiet().await?;
        let mut millis = Samples::default();
        for old in &all[..REPAIRS] {
            let start = Instant::now();
            self.cluster.writer.delete(Delete::new(old.id())).await?;
            until(&services, 1, |new| {
                Ok(new.key() == old.key() && new.meta().uid() != old.meta().uid())
            })
            .await?;
            millis.add(start.elapsed().as_secs_f64() * 1e3);
            sleep(Duration::from_millis(500)).await;
        }
        self.record("helm-repair", millis.median(), REPAIRS)
    }

    async fn idle(&mut self, operator: &Process) -> Result<()> {
        self.cluster.quiet().await?;
        let before = cpu_of(operator.id())?;
        sleep(IDLE).await;
        self.record("helm-idle", cpu_of(operator.id())? - before, 1)?;
        let memory = megabytes(operator.id(), "VmRSS")?;
        self.bench.report.record("helm-memory", &self.side, memory);
        Ok(())
    }

    /// With a long period, so that no routine pass is counted here or delays a repair.
    async fn restart(&mut self) -> Result<Process> {
        self.cluster.traffic()?;
        let (port, start) = (free_port()?, Instant::now());
        let operator = self.start(port, &["--reconcile-period=1h"])?;
        let config = kube::Config::new(format!("http://127.0.0.1:{port}").parse()?);
        let client = kube::Client::try_from(config)?;
        loop {
            sleep(Duration::from_millis(250)).await;
            let request = http::Request::get("/metrics").body(Vec::new())?;
            let metrics = client.request_text(request).await.unwrap_or_default();
            if successful_reconciles(&metrics)? >= self.releases as f64 {
                self.record("helm-restart", cpu_of(operator.id())?, 1)?;
                return Ok(operator);
            }
            let is_alive = operator.exit_status()?.is_none() && start.elapsed() < PATIENCE;
            ensure!(is_alive, "not all were checked:\n{}", operator.logs());
        }
    }

    fn start(&self, metrics_port: u16, flags: &[&str]) -> Result<Process> {
        let mut command = self.cluster.user.command(&self.side.program);
        command
            .current_dir(self.cluster.folder.path())
            .env("WATCH_NAMESPACE", &self.namespace)
            .args(["run", "--health-probe-bind-address=127.0.0.1:0"])
            .args(flags)
            .arg(format!("--metrics-bind-address=127.0.0.1:{metrics_port}"));
        Ok(Process::spawn(&mut command)?)
    }

    fn record(&mut self, row: &str, value: f64, units: usize) -> Result<()> {
        let sent = self.cluster.traffic()?;
        self.bench.report.record(row, &self.side, value);
        (self.bench.report).record_traffic(row, &self.side, sent, units);
        Ok(())
    }
}

fn is_deployed(web: &Object) -> Result<bool> {
    let web: Value = web.decode()?;
    let mut conditions = web["status"]["conditions"].as_array().into_iter().flatten();
    Ok(conditions.any(|it| it["type"] == "Deployed" && it["status"] == "True"))
}

fn successful_reconciles(metrics: &str) -> Result<f64> {
    let lines = metrics.lines().filter(|line| {
        line.starts_with("controller_runtime_reconcile_total{") && !line.contains("\"error\"")
    });
    let count = |line: &str| {
        Ok(line
            .rsplit(' ')
            .next()
            .context("no value")?
            .parse::<f64>()?)
    };
    lines.map(count).sum()
}
