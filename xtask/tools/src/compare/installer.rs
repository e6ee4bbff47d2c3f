//! One life of a release, from its install to its uninstall.

use std::{fs, path::Path, sync::mpsc};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;
use windlass_testenv::{Process, try_eventually};

use super::{
    snapshot::{Camera, Snapshot},
    step_name,
};
use crate::{
    stage::{NAME, NAMESPACE, PATIENCE, RESOURCE_PATH, Stage, condition},
    text,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Installer {
    Helm,
    Operator,
}

/// A control plane on which one installer takes chart after chart.
pub(super) struct Site {
    installer: Installer,
    stage: Stage,
    camera: Camera,
    hooks: mpsc::Receiver<Value>,
}

impl Site {
    pub(super) async fn start(installer: Installer, operator: &Path) -> Result<Self> {
        let (sender, hooks) = mpsc::channel();
        let stage = Stage::start(operator.into(), move |hook| drop(sender.send(hook))).await?;
        if installer == Installer::Operator {
            stage.define_without_schema().await?;
        }
        let camera = Camera::new(stage.plane.client()).await?;
        Ok(Self {
            installer,
            stage,
            camera,
            hooks,
        })
    }

    /// Returns the cluster's state after each revision, and after the uninstall.
    pub(super) async fn run(&mut self, chart: &Path, values: &[Value]) -> Result<Vec<Snapshot>> {
        let (installer, stage) = (self.installer, &mut self.stage);
        self.camera.clear().await?;
        if installer == Installer::Operator {
            stage.watch(chart)?;
            // With a period this long, no timed repair can make up for a wrong step.
            stage.start_operator("1h").await?;
        }
        let mut snapshots = Vec::new();
        for step in 0..=values.len() {
            let outcome = match (installer, values.get(step)) {
                (Installer::Helm, Some(values)) => helm_upgrade(stage, chart, values).await,
                (Installer::Helm, None) => helm(stage, &["uninstall", NAME]).await,
                (Installer::Operator, Some(values)) => deploy(stage, values).await,
                (Installer::Operator, None) => delete(stage).await,
            };
            outcome.with_context(|| format!("{installer:?}'s {}", step_name(step, values)))?;
            snapshots.push(self.camera.take(self.hooks.try_iter().collect()).await?);
            if installer == Installer::Operator && step < values.len() {
                let quiet = ensure_quiet(stage).await;
                quiet.with_context(|| format!("after the {}", step_name(step, values)))?;
            }
        }
        stage.stop_operator().await?;
        Ok(snapshots)
    }
}

async fn helm_upgrade(stage: &Stage, chart: &Path, values: &Value) -> Result<()> {
    let file = NamedTempFile::new()?;
    fs::write(&file, format!("{values}\n"))?;
    let chart = std::path::absolute(chart)?;
    let [chart, file] = [&*chart, file.path()].map(Path::to_string_lossy);
    helm(
        stage,
        &[
            "upgrade",
            "--install",
            "--reset-values",
            // It changes no object, and costs the server seconds.
            "--disable-openapi-validation",
            NAME,
            &chart,
            "--values",
            &file,
        ],
    )
    .await
}

async fn helm(stage: &Stage, arguments: &[&str]) -> Result<()> {
    let mut helm = stage.plane.command(stage.plane.helm3().await?);
    Process::run(helm.args(arguments).args(["--namespace", NAMESPACE])).await?;
    Ok(())
}

async fn deploy(stage: &Stage, values: &Value) -> Result<()> {
    let generation = &stage.set_spec(values).await?["metadata"]["generation"];
    let outcome = try_eventually("the resource is ready", PATIENCE, || async {
        let resource = stage.resource().await?.unwrap_or_default();
        let holds = |name| condition(&resource, name)["status"] == "True";
        if let Some(name) = ["ReleaseFailed", "Irreconcilable"]
            .into_iter()
            .find(|it| holds(it))
        {
            return Ok(Err(anyhow!(
                "{}",
                text(&condition(&resource, name)["message"])
            )));
        }
        if resource["status"]["observedGeneration"] != *generation || !holds("Ready") {
            bail!("its conditions are {}", resource["status"]["conditions"]);
        }
        Ok(Ok(()))
    });
    outcome.await?
}

async fn delete(stage: &Stage) -> Result<()> {
    stage.plane.delete(RESOURCE_PATH).await?;
    let gone = try_eventually("the resource is gone", PATIENCE, || async {
        match stage.resource().await? {
            Some(resource) => bail!("its conditions are {}", resource["status"]["conditions"]),
            None => Ok(()),
        }
    });
    Ok(gone.await?)
}

/// An operator that remembers nothing must find nothing to repair.
async fn ensure_quiet(stage: &mut Stage) -> Result<()> {
    stage.stop_operator().await?;
    stage.proxy.clear_log();
    stage.start_operator("1h").await?;
    try_eventually("a reconcile", PATIENCE, || async {
        ensure!(stage.reconciles().await? > 0, "none has ended");
        Ok(())
    })
    .await?;
    let writes = stage.proxy.writes().into_iter();
    let paths: Vec<_> = writes
        .map(|it| format!("{} {}", it.verb, it.path))
        .collect();
    ensure!(paths.is_empty(), "a restart wrote: {}", paths.join(", "));
    Ok(())
}
