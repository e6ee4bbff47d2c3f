//! Starts each server of the control plane, and waits until it works.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use http::Method;
use serde_json::json;

use crate::access::Access;
use crate::credentials::{CERTIFICATE_FILE, KEY_FILE, PUBLIC_KEY_FILE, TOKEN_FILE};
use crate::error::{Error, Result};
use crate::process::Process;
use crate::rest::Rest;
use crate::wait::{PATIENCE, try_eventually};

/// A loopback port that is free now, and that this process has not handed out lately.
///
/// It lies below the range from which the kernel numbers outgoing connections, so only another
/// server that picks the very same number can take it first.
pub fn free_port() -> Result<u16> {
    const FIRST: u16 = 12_000;
    const COUNT: u32 = 20_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..COUNT).into());
    (0..COUNT)
        .map(|_| FIRST + (NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .ok_or_else(|| Error::new("no loopback port is free"))
}

/// Tries `start` three times. A server exits if it loses the race for its port, or if a starved
/// machine makes it miss one of its own start-up deadlines.
pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(start: impl Fn() -> F) -> Result<T> {
    for _ in 1..3 {
        if let Ok(started) = start().await {
            return Ok(started);
        }
    }
    start().await
}

/// Returns etcd and its client URL.
pub(crate) async fn etcd(program: &Path, folder: &Path) -> Result<(Process, String)> {
    let (port, peer_port) = (free_port()?, free_port()?);
    let (url, peer) = (
        format!("http://127.0.0.1:{port}"),
        format!("http://127.0.0.1:{peer_port}"),
    );
    let mut command = server(program, folder);
    let process = spawn(command.args([
        format!("--data-dir=etcd-{port}"),
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
        "--unsafe-no-fsync".to_owned(),
    ]))?;
    // Its own log, unlike an answer on the port, cannot come from someone else's etcd.
    process
        .wait_for_log("ready to serve client requests")
        .await?;
    Ok((process, url))
}

/// Starts kube-apiserver at the port of `admin`.
pub(crate) async fn api_server(program: &Path, admin: &Access, args: &[String]) -> Result<Process> {
    let mut command = server(program, admin.site.folder.path());
    command.args([
        format!("--secure-port={}", admin.port()),
        format!("--tls-cert-file={CERTIFICATE_FILE}"),
        format!("--tls-private-key-file={KEY_FILE}"),
        format!("--service-account-key-file={PUBLIC_KEY_FILE}"),
        format!("--service-account-signing-key-file={KEY_FILE}"),
        format!("--token-auth-file={TOKEN_FILE}"),
    ]);
    command.args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-account-issuer=https://127.0.0.1",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        // Both plugins wait for controllers that do not run here.
        "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
        // With these two, a webhook or APIService cannot make the server dial a cluster IP.
        "--service-cluster-ip-range=127.1.0.0/16",
        "--enable-aggregator-routing",
    ]);
    let process = spawn(command.args(args))?;

    let mut config = admin.config();
    config.default_retry = false;
    let rest = Rest::new(config)?;
    until_working(&process, || async {
        rest.send(Method::GET, "/readyz", "*/*", None).await?;
        // Readiness does not cover the namespaces that the server creates for itself.
        rest.get("/api/v1/namespaces/default").await?;
        rest.get("/api/v1/namespaces/kube-system").await.map(drop)
    })
    .await?;
    Ok(process)
}

/// Starts the garbage collector and the namespace controller.
pub(crate) async fn controller_manager(program: &Path, admin: &Access) -> Result<Process> {
    let mut command = server(program, admin.site.folder.path());
    command.arg("--kubeconfig").arg(admin.kubeconfig()).args([
        "--secure-port=0",
        "--leader-elect=false",
        "--controllers=garbagecollector,namespace",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
    ]);
    let process = spawn(&mut command)?;

    // The collector starts work once it has listed every kind, so a collected orphan proves that.
    let rest = admin.rest()?;
    let name = admin.site.unique_name("orphan");
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": name});
    let maps = "/api/v1/namespaces/kube-system/configmaps";
    rest.post(
        maps,
        &json!({"metadata": {"name": name, "ownerReferences": [owner]}}),
    )
    .await?;
    until_working(&process, || async {
        match rest.find(&format!("{maps}/{name}")).await? {
            Some(_) => Err(Error::new("the garbage collector is not collecting")),
            None => Ok(()),
        }
    })
    .await?;
    Ok(process)
}

fn server(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    // etcd refuses to start if an inherited variable repeats one of its flags.
    command.env_clear().current_dir(folder);
    // Go's collector otherwise takes a good part of the start-up time.
    command.env("GOGC", "200");
    command
}

fn spawn(command: &mut Command) -> Result<Process> {
    Process::spawn(command).map(Process::unreported)
}

async fn until_working<F>(process: &Process, probe: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let outcome = try_eventually("it works", PATIENCE * 2, || async {
        match process.ensure_running() {
            Ok(()) => probe().await.map(Ok),
            ended => Ok(ended),
        }
    });
    outcome
        .await
        .map_err(|error| process.failure(&format!("did not start: {error}")))?
}
