//! The Helm program as a renderer: a bounded number of dry runs, given names and values as data.

mod in_cluster;
mod values;

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    thread::available_parallelism,
    time::Duration,
};

use async_trait::async_trait;
use tokio::{io::AsyncWriteExt, process::Command, sync::Semaphore};

use crate::{Error, Operation, Release, Renderer, Request};

/// Up to this size, Helm's heap is mostly what its start-up allocates.
const SMALL_CHART_BYTES: usize = 64 << 10;

/// Renders with `helm install|upgrade --dry-run=server`, so that `lookup` and `.Capabilities` see
/// the cluster.
///
/// Helm refuses kinds that the server does not serve, objects that exist and are not the release's,
/// and an upgrade of a release whose last revision is pending.
#[derive(Debug)]
pub struct Program {
    path: PathBuf,
    kubeconfig: Option<PathBuf>,
    timeout: Duration,
    turns: Semaphore,
}

impl Program {
    /// Runs the program at this path, or of this name on `PATH`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            kubeconfig: None,
            timeout: Duration::from_secs(300),
            turns: Semaphore::new(available_parallelism().map_or(1, |it| it.get().min(4))),
        }
    }

    /// Without one, Helm finds the cluster from this process's environment.
    pub fn kubeconfig(mut self, path: impl Into<PathBuf>) -> Self {
        self.kubeconfig = Some(path.into());
        self
    }

    /// The time after which a process is killed. The default is five minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How many processes may run at once. The default is one for each CPU, up to four: more
    /// would only add memory.
    pub fn max_processes(mut self, count: usize) -> Self {
        self.turns = Semaphore::new(count.clamp(1, Semaphore::MAX_PERMITS));
        self
    }

    /// The program's version, if it runs and is Helm 3.19 or later, or Helm 4.
    pub async fn version(&self) -> Result<String, Error> {
        let mut command = self.command();
        command.args(["version", "--template={{.Version}}"]);
        let output = self.run(command, &[]).await?;
        let version = String::from_utf8_lossy(&output).trim().to_owned();
        if is_supported(&version) {
            return Ok(version);
        }
        let path = self.path.display();
        Err(Error::new(format!(
            "{path} is version {version:?}, but Helm 3.19 or 4 is needed"
        )))
    }

    /// Without the variables that would send Helm to another cluster or storage than its caller
    /// reads, or make it print manifests.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        for (name, _) in std::env::vars_os() {
            let is_prefix = |prefix: &&str| name.to_string_lossy().starts_with(prefix);
            if ["HELM_KUBE", "HELM_DRIVER", "HELM_DEBUG"]
                .iter()
                .any(is_prefix)
            {
                command.env_remove(name);
            }
        }
        command
    }

    fn dry_run(&self, request: Request<'_>, folder: &Path) -> Result<Command, Error> {
        let mut command = self.command();
        command.args(match request.operation {
            Operation::Install => ["install", "--skip-crds"],
            _ => ["upgrade", "--reset-values"],
        });
        // Objects are validated when they are written, so fetching the schemas would only cost time.
        command.args([
            "--dry-run=server",
            "--output=json",
            "--disable-openapi-validation",
        ]);
        let kubeconfig = match (&self.kubeconfig, request.user) {
            (None, Some(_)) => in_cluster::kubeconfig_in(folder)?,
            (given, _) => given.clone(),
        };
        if let Some(path) = kubeconfig {
            command.arg("--kubeconfig").arg(path);
        }
        command.args(request.user.map(|user| format!("--kube-as-user={user}")));
        command
            .arg("--values=-")
            .args(values::integer_flags(request.public_values)?);
        let namespace = request.release.namespace().unwrap_or_default();
        command.args([
            &format!("--namespace={namespace}"),
            "--",
            request.release.name(),
        ]);
        command.arg(
            request
                .chart
                .complete_in(&folder.join("chart"), request.values)?,
        );

        // Helm 4 must be able to write to its cache, and the home folder may be read-only.
        command.env("HELM_CACHE_HOME", folder.join("cache"));
        command.env("HELM_PLUGINS", folder.join("plugins"));
        // Saves about a seventh of Helm's CPU, and lets its heap grow to five times what is live.
        if request.chart.bytes() <= SMALL_CHART_BYTES && std::env::var_os("GOGC").is_none() {
            command.env("GOGC", "400");
        }
        Ok(command)
    }

    /// Gives what it printed.
    async fn run(&self, mut command: Command, input: &[u8]) -> Result<Vec<u8>, Error> {
        let failure = || Error::during(format!("cannot run {}", self.path.display()));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().map_err(failure())?;
        let stdin = child.stdin.take();
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // If Helm ends without reading, its own error says more than a broken pipe.
                let _ = stdin.write_all(input).await;
            }
        };
        let finish = async { tokio::join!(feed, child.wait_with_output()).1 };
        let output = tokio::time::timeout(self.timeout, finish).await;
        let output = output
            .map_err(|_| Error::new(format!("Helm timed out after {:?}", self.timeout)))?
            .map_err(failure())?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(Error::new(error_in(&complaint).unwrap_or_else(|| {
            format!("Helm ended with {} {}", output.status, complaint.trim())
        })))
    }
}

#[async_trait]
impl Renderer for Program {
    async fn render(&self, request: Request<'_>) -> Result<Release, Error> {
        let _turn = self
            .turns
            .acquire()
            .await
            .map_err(Error::during("cannot run Helm"))?;
        let folder = tempfile::Builder::new().prefix("windlass-helm-").tempdir();
        let folder = folder.map_err(Error::during(
            "cannot make a folder for Helm; TMPDIR must be writable",
        ))?;
        let command = self.dry_run(request, folder.path())?;
        let output = self.run(command, &values::file(request.values)?).await?;
        Release::from_json(&output)
            .and_then(Release::trimmed)
            .map_err(Error::during("cannot read Helm's output"))
    }
}

fn is_supported(version: &str) -> bool {
    let mut numbers = version
        .trim_start_matches('v')
        .split('.')
        .map(str::parse::<u32>);
    matches!(
        (numbers.next(), numbers.next()),
        (Some(Ok(3)), Some(Ok(19..))) | (Some(Ok(4)), _)
    )
}

/// Helm's last word, without the log lines before it and the advice after it.
fn error_in(stderr: &str) -> Option<String> {
    let (_, error) = match stderr.strip_prefix("Error: ") {
        Some(error) => ("", error),
        None => stderr.split_once("\nError: ")?,
    };
    let error = error
        .trim_start_matches("INSTALLATION FAILED: ")
        .trim_start_matches("UPGRADE FAILED: ")
        .trim_end()
        .trim_end_matches("Use --debug flag to render out invalid YAML");
    Some(error.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_is_found_among_log_lines() {
        let stderr = "level=WARN msg=\"upgrade failed\"\nError: UPGRADE FAILED: a\nb\n";
        assert_eq!(error_in(stderr).unwrap(), "a\nb");
        assert_eq!(error_in("level=WARN"), None);
    }

    #[test]
    fn helm_3_19_and_helm_4_are_supported() {
        let versions = ["v3.18.6", "v3.19.0", "3.20", "v4.2.0", "v5.0.0", ""];
        assert_eq!(
            versions.map(is_supported),
            [false, true, true, true, false, false]
        );
    }
}
