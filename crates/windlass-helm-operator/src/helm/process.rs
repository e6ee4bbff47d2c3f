//! One Helm process, under a guard that kills it if the operator dies or falls silent.

use std::{
    ffi::OsStr,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    pin::pin,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixListener,
    process::{Child, ChildStdin, Command},
};
use tokio_util::task::AbortOnDropHandle;
use windlass::{cache::Fence, object::Key};

use super::{
    Helm,
    child::{END, GUARD, POST_RENDER, SOCKET},
    message,
};

const PROGRAM_VARIABLE: &str = "WINDLASS_HELM_OPERATOR";
const HEARTBEAT: Duration = Duration::from_millis(100);
const MAX_STDERR: u64 = 1 << 20;

pub(super) struct Run {
    command: Command,
    /// Private, and the process's working directory.
    folder: TempDir,
    fence: Fence,
    deadline: Duration,
}

impl Run {
    pub(super) fn new(helm: &Helm, fence: Fence) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("windlass-helm-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make a folder for Helm; TMPDIR must be writable")?;
        let settings = &helm.settings;
        let patience = settings.lease_margin.unwrap_or(Duration::MAX);
        let mut command = without_helm_settings(&helm.own_program);
        command
            .arg(GUARD)
            .arg(patience.as_secs_f64().to_string())
            .arg(folder.path())
            .arg(anchored(settings.helm.as_os_str())?)
            .current_dir(folder.path());
        for name in ["KUBECONFIG", "PATH"] {
            if let Some(list) = std::env::var_os(name) {
                let paths =
                    std::env::split_paths(&list).filter_map(|it| std::path::absolute(it).ok());
                command.env(name, std::env::join_paths(paths)?);
            }
        }
        command
            // Helm 4 must be able to write here, and the home folder may be read-only.
            .env("HELM_CACHE_HOME", folder.path().join("cache"))
            .env("HELM_PLUGINS", folder.path().join("plugins"))
            .env(PROGRAM_VARIABLE, &*helm.own_program)
            .process_group(0)
            .stdin(Stdio::piped())
            // It has the chart's notes, which often print passwords.
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        Ok(Self {
            command,
            folder,
            fence,
            deadline: helm.deadline(),
        })
    }

    pub(super) fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.command.args(args);
        self
    }

    /// Saves Helm about a seventh of its CPU, and lets its heap grow to five times what is live.
    pub(super) fn collect_garbage_rarely(&mut self) {
        if std::env::var_os("GOGC").is_none() {
            self.command.env("GOGC", "400");
        }
    }

    /// Ends the flags, and names the release.
    pub(super) fn release(&mut self, release: &Key) -> &mut Self {
        let namespace = release.namespace().unwrap_or_default();
        self.args([&format!("--namespace={namespace}"), "--", release.name()])
    }

    /// Writes a file for Helm, and returns the name by which Helm finds it.
    pub(super) fn write<'a>(&self, name: &'a str, bytes: &[u8]) -> Result<&'a str> {
        let path = self.folder.path().join(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, bytes))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(name)
    }

    /// Helm 4 takes a post-renderer only as a plugin. Ours passes the stream to this listener, so
    /// that the work is done where the caches are.
    pub(super) fn listen_for_post_renderer(&mut self) -> Result<UnixListener> {
        let command = json!({"command": format!("${{{PROGRAM_VARIABLE}}}"), "args": [POST_RENDER]});
        let plugin = json!({
            "apiVersion": "v1",
            "name": "windlass",
            "version": "1.0.0",
            "type": "postrenderer/v1",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [command]},
        });
        self.write(
            "plugins/windlass/plugin.yaml",
            plugin.to_string().as_bytes(),
        )?;
        self.args(["--post-renderer=windlass"]);
        let path = self.folder.path().join(SOCKET);
        UnixListener::bind(&path).with_context(|| format!("cannot listen on {}", path.display()))
    }

    pub(super) async fn finish_with<F: Future<Output = Result<String>>>(
        self,
        listener: UnixListener,
        post_render: impl FnOnce(Vec<u8>) -> F,
    ) -> Result<String> {
        let serve = async {
            let (mut stream, _) = listener.accept().await?;
            let mut rendered = Vec::new();
            stream.read_to_end(&mut rendered).await?;
            let reply = post_render(rendered).await? + END;
            anyhow::Ok(stream.write_all(reply.as_bytes()).await?)
        };
        let mut finish = pin!(self.finish());
        tokio::select! {
            biased;
            served = serve => served?,
            ended = &mut finish => return ended,
        }
        finish.await
    }

    /// Runs it to its end, and returns its warnings.
    pub(super) async fn finish(mut self) -> Result<String> {
        ensure!(self.fence.is_open(), "this replica may no longer write");
        let mut group = Group(self.command.spawn().context("cannot start Helm")?);
        let pipes = group.0.stdin.take().zip(group.0.stderr.take());
        let (stdin, mut stderr) = pipes.context("Helm has no pipes")?;
        let _heartbeat = AbortOnDropHandle::new(tokio::spawn(beat(stdin, self.fence.clone())));
        let wait = async {
            let mut text = Vec::new();
            (&mut stderr)
                .take(MAX_STDERR)
                .read_to_end(&mut text)
                .await?;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
            std::io::Result::Ok((group.0.wait().await?, text))
        };
        let (status, text) = tokio::time::timeout(self.deadline, wait)
            .await
            .map_err(|_| anyhow!("timed out: Helm was killed after {:?}", self.deadline))??;
        let text = String::from_utf8_lossy(&text);
        match message::error_in(&text) {
            _ if status.success() => Ok(text.trim().to_owned()),
            Some(error) => bail!("{error}"),
            None => bail!("Helm ended with {status} {}", text.trim()),
        }
    }
}

/// A command without the variables that would send Helm to another cluster or storage than the
/// operator reads, or make it print manifests.
pub(super) fn without_helm_settings(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let prefixes = ["HELM_KUBE", "HELM_DRIVER", "HELM_DEBUG"];
        if prefixes
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
}

/// Helm runs in another folder. A bare name is for `PATH`, and stays.
fn anchored(program: &OsStr) -> Result<PathBuf> {
    Ok(match program.as_encoded_bytes().contains(&b'/') {
        true => std::path::absolute(program)?,
        false => program.into(),
    })
}

/// Tells the guard that Helm may go on. Returning closes the pipe, which kills Helm.
async fn beat(mut guard: ChildStdin, fence: Fence) {
    while fence.is_open() && guard.write_all(b".").await.is_ok() {
        tokio::time::sleep(HEARTBEAT).await;
    }
}

/// The guard, which leads a process group with Helm and the post-renderer in it.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // There is an id only until the guard is reaped, so it cannot be someone else's.
        let id = self
            .0
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some(Err(error)) = id.map(|id| kill_process_group(id, Signal::KILL)) {
            tracing::warn!(%error, "cannot kill Helm");
        }
    }
}
