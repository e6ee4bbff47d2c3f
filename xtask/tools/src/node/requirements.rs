//! What the test needs of the machine, and the programs that it installs itself.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use windlass_testenv::Program;

use super::system;
use crate::image::TINI;

/// Programs on `PATH`, each with the Debian package that has it.
const NEEDED: [(&str, &str); 7] = [
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
    ("busybox", "busybox-static"),
    ("unshare", "util-linux"),
    ("mount", "mount"),
    ("ip", "iproute2"),
];
const CNI_FOLDERS: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];
const CNI_PLUGINS: [&str; 3] = ["bridge", "host-local", "loopback"];

/// Found before the namespaces are entered, as there is no network in them.
#[derive(Serialize, Deserialize)]
pub(super) struct Programs {
    pub(super) etcd: PathBuf,
    pub(super) api_server: PathBuf,
    pub(super) controller_manager: PathBuf,
    pub(super) scheduler: PathBuf,
    pub(super) kubelet: PathBuf,
    pub(super) kubectl: PathBuf,
    pub(super) helm: PathBuf,
    pub(super) tini: PathBuf,
    pub(super) busybox: PathBuf,
    pub(super) cni_plugins: PathBuf,
}

impl Programs {
    /// Names everything that is missing at once.
    pub(super) async fn find() -> Result<Self> {
        let mut missing = Vec::new();
        if !cfg!(target_os = "linux") || !rustix::process::geteuid().is_root() {
            missing.push("root, on Linux".to_owned());
        } else if on_path("unshare").is_some()
            && let Err(error) = system("unshare --user --net --mount --pid --fork true").await
        {
            missing.push(format!(
                "the right to make namespaces: {}",
                error.to_string().trim()
            ));
        }
        for (program, package) in NEEDED.iter().filter(|it| on_path(it.0).is_none()) {
            missing.push(format!("{program} on PATH (Debian's package {package})"));
        }
        let has_plugins = |folder: &PathBuf| CNI_PLUGINS.iter().all(|it| folder.join(it).is_file());
        let cni_plugins = CNI_FOLDERS.into_iter().map(PathBuf::from).find(has_plugins);
        if cni_plugins.is_none() {
            missing.push(format!(
                "the CNI plugins in one of {CNI_FOLDERS:?} (Debian's package containernetworking-plugins)"
            ));
        }
        ensure!(
            missing.is_empty(),
            "the test on a node needs:\n  {}",
            missing.join("\n  ")
        );

        let server = |name| Program::kubernetes(name, "kubernetes-server").locate();
        Ok(Self {
            etcd: Program::ETCD.locate().await?,
            api_server: Program::API_SERVER.locate().await?,
            controller_manager: Program::CONTROLLER_MANAGER.locate().await?,
            scheduler: server("kube-scheduler").await?,
            kubelet: server("kubelet").await?,
            kubectl: Program::KUBECTL.locate().await?,
            helm: Program::HELM.locate().await?,
            tini: TINI.locate().await?,
            busybox: on_path("busybox").unwrap_or_default(),
            cni_plugins: cni_plugins.unwrap_or_default(),
        })
    }
}

fn on_path(program: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders)
        .map(|it| it.join(program))
        .find(|it| it.is_file())
}
