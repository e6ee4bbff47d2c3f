//! The Helm program: a bounded number of supervised processes, given names and values as data.

mod child;
mod message;
mod process;
mod values;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use windlass::{cache::Fence, object::Key};
use windlass_helm::Chart;

use self::process::{Run, without_helm_settings};
pub(crate) use self::{child::run_as_child, message::Redactor};
use crate::settings::Settings;

/// The field manager under which Helm applies, and so the one under which drift is repaired.
pub(crate) const FIELD_MANAGER: &str = "helm";
/// Up to this size, Helm's heap is mostly what its start-up allocates.
const SMALL_CHART_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Helm {
    settings: Arc<Settings>,
    own_program: Arc<Path>,
    slots: Arc<Semaphore>,
}

/// The right to run one Helm process at a time. Dropping a call's future kills its process.
pub(crate) struct Slot {
    helm: Helm,
    fence: Fence,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Install,
    Upgrade,
}

/// How objects that exist are changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    Apply,
    Replace,
}

pub(crate) struct Deployment<'a> {
    pub(crate) action: Action,
    pub(crate) method: Method,
    pub(crate) release: &'a Key,
    pub(crate) chart: &'a Chart,
    pub(crate) values: &'a Map<String, Value>,
    /// For the release's record. Keys and values are valid as labels.
    pub(crate) labels: Vec<(&'static str, String)>,
}

impl Helm {
    /// Finds Helm and checks its version.
    pub(crate) async fn new(settings: &Settings) -> Result<Self> {
        let program = settings.helm.display();
        let output = without_helm_settings(&settings.helm)
            .args(["version", "--template={{.Version}}"])
            .kill_on_drop(true)
            .output();
        let output = tokio::time::timeout(Duration::from_secs(60), output)
            .await
            .with_context(|| format!("`{program} version` does not end"))?
            .with_context(|| {
                format!("cannot run {program}; put Helm 4 on PATH, or name it with --helm")
            })?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{program} version` failed: {}",
            complaint.trim()
        );
        let version = String::from_utf8_lossy(&output.stdout);
        let version = version.trim();
        ensure!(
            version.trim_start_matches('v').starts_with("4."),
            "{program} is version {version:?}, but Helm 4 is needed; name it with --helm"
        );
        tracing::info!(%program, version, "found Helm");
        let own_program: PathBuf =
            std::env::current_exe().context("cannot find this program, which Helm must run")?;
        Ok(Self {
            settings: Arc::new(settings.clone()),
            own_program: own_program.into(),
            slots: Arc::new(Semaphore::new(
                settings.max_helm_processes.min(Semaphore::MAX_PERMITS),
            )),
        })
    }

    /// Waits its turn. The slot's processes are killed when `fence` closes.
    pub(crate) async fn slot(&self, fence: Fence) -> Result<Slot> {
        Ok(Slot {
            _permit: Arc::clone(&self.slots).acquire_owned().await?,
            helm: self.clone(),
            fence,
        })
    }

    /// The longest life of a process. Helm's own timeout is for each wait, and it has several.
    pub(crate) fn deadline(&self) -> Duration {
        let waits = self.settings.helm_timeout.saturating_mul(3);
        waits.saturating_add(Duration::from_secs(60))
    }
}

impl Slot {
    /// Installs or upgrades. `post_render` gets the rendered objects, hooks included, before Helm
    /// writes anything, and its error stops the run. Returns Helm's warnings.
    pub(crate) async fn deploy<F: Future<Output = Result<String>>>(
        &self,
        deployment: Deployment<'_>,
        post_render: impl FnOnce(Vec<u8>) -> F,
    ) -> Result<String> {
        let mut run = match deployment.action {
            // `--replace` lets it follow a failed install.
            Action::Install => self.start(["install", "--replace", "--force-conflicts"])?,
            Action::Upgrade => {
                let mut run = self.start(["upgrade", "--reset-values"])?;
                add_update_flags(&mut run, deployment.method, self.helm.settings.max_history);
                run
            }
        };
        // The server validates strictly, so fetching its schemas would only cost time. Helm would
        // overwrite CRDs that exist.
        run.args(["--disable-openapi-validation", "--skip-crds"]);
        if deployment.chart.bytes() <= SMALL_CHART_BYTES {
            run.collect_garbage_rarely();
        }
        let labels = deployment.labels.iter();
        run.args(labels.map(|(key, value)| format!("--labels={key}={value}")));
        let file = run.write("values.yaml", &values::file(deployment.values)?)?;
        // By a relative name, since Helm splits this flag at commas.
        run.args([format!("--values={file}")]);
        run.args(values::integer_flags(deployment.values)?);
        let listener = run.listen_for_post_renderer()?;
        run.release(deployment.release)
            .args([deployment.chart.path()]);
        run.finish_with(listener, post_render).await
    }

    pub(crate) async fn roll_back(&self, release: &Key, to: u32, method: Method) -> Result<()> {
        let mut run = self.start(["rollback"])?;
        // Beside the deployed revision and the new one, the failed one must stay: it is what shows
        // an interrupted rollback to be ours.
        add_update_flags(&mut run, method, self.helm.settings.max_history.max(3));
        run.release(release).args([to.to_string()]);
        run.finish().await.map(drop)
    }

    pub(crate) async fn uninstall(&self, release: &Key) -> Result<()> {
        // No `--ignore-not-found`: with it, Helm takes a failed read for a missing release.
        let mut run = self.start(["uninstall"])?;
        run.release(release);
        run.finish().await.map(drop)
    }

    fn start(&self, command: impl IntoIterator<Item = &'static str>) -> Result<Run> {
        let settings = &self.helm.settings;
        let mut run = Run::new(&self.helm, self.fence.clone())?;
        run.args(command);
        run.args([format!("--timeout={}ms", settings.helm_timeout.as_millis())]);
        if let Some(path) = &settings.kubeconfig {
            run.args([OsString::from("--kubeconfig"), path.into()]);
        }
        Ok(run)
    }
}

fn add_update_flags(run: &mut Run, method: Method, max_history: u32) {
    run.args([format!("--history-max={max_history}")]);
    run.args(match method {
        Method::Apply => ["--server-side=true", "--force-conflicts"],
        Method::Replace => ["--server-side=false", "--force-replace"],
    });
}
