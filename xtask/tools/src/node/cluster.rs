//! A cluster of one node: the control plane, containerd and a kubelet.
//!
//! It has no DNS and no kube-proxy, and enforces no resource limits.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windlass_testenv::{Process, try_eventually};

use super::{requirements::Programs, sandbox::Sandbox, system};
use crate::image::{Image, Layer};

/// Has `sh`, `sleep`, `true` and `false`, and by default sleeps until SIGTERM.
pub(super) const BUSYBOX: &str = "localhost/busybox:1";
/// The node's, and the first of the Services'. So Pods reach the API server with no kube-proxy.
const ADDRESS: &str = "10.96.0.1";
const SERVICES: &str = "10.96.0.0/24";
const PODS: &str = "10.244.0.0/24";
/// Long enough for a heavily loaded machine.
const PATIENCE: Duration = Duration::from_secs(240);

pub(super) struct Cluster {
    servers: Vec<(String, Process)>,
    pub(super) programs: Programs,
    pub(super) folder: PathBuf,
}

impl Cluster {
    pub(super) async fn start(sandbox: &Sandbox, programs: Programs) -> Result<Self> {
        system("ip link set lo up").await?;
        system(&format!("ip address add {ADDRESS}/32 dev lo")).await?;
        let mut cluster = Self {
            servers: Vec::new(),
            programs,
            folder: sandbox.folder().to_owned(),
        };
        match cluster.start_servers().await {
            Ok(()) => Ok(cluster),
            Err(error) => Err(error.context(cluster.describe().await)),
        }
    }

    async fn start_servers(&mut self) -> Result<()> {
        self.write_credentials()?;
        self.write_node_settings()?;
        self.spawn(self.programs.etcd.clone(), "--data-dir=etcd --unsafe-no-fsync --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380")?;
        self.spawn("containerd".into(), "--config=containerd.toml")?;
        let flags = format!(
            "--etcd-servers=http://127.0.0.1:2379 --bind-address={ADDRESS} --advertise-address={ADDRESS} --secure-port=443
            --service-cluster-ip-range={SERVICES} --endpoint-reconciler-type=none --enable-aggregator-routing
            --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv --authorization-mode=RBAC
            --service-account-key-file=server.pub --service-account-signing-key-file=server.key --service-account-issuer=https://{ADDRESS}
            --kubelet-preferred-address-types=InternalIP --disable-admission-plugins=TaintNodesByCondition"
        );
        self.spawn(self.programs.api_server.clone(), &flags)?;
        self.until("the API server is ready", "get --raw /readyz", "ok")
            .await?;
        self.load(BUSYBOX, &self.busybox()?).await?;

        let client = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false";
        self.spawn(self.programs.scheduler.clone(), client)?;
        let flags = format!(
            "{client} --root-ca-file=server.crt --service-account-private-key-file=server.key --flex-volume-plugin-dir=/run/volumes
            --controllers=daemonset,deployment,garbagecollector,job,namespace,replicaset,root-ca-cert-publisher,serviceaccount"
        );
        self.spawn(self.programs.controller_manager.clone(), &flags)?;
        let flags = format!(
            "--config=kubelet.json --kubeconfig=kubeconfig --hostname-override=node --node-ip={ADDRESS}"
        );
        self.spawn(self.programs.kubelet.clone(), &flags)?;
        self.until_condition("node node", "Ready", "True").await
    }

    fn write_credentials(&self) -> Result<()> {
        let server = rcgen::generate_simple_self_signed([ADDRESS.to_owned()])?;
        let token = hex::encode(rcgen::KeyPair::generate()?.public_key_raw());
        self.write("server.crt", server.cert.pem())?;
        self.write("server.pub", server.signing_key.public_key_pem())?;
        self.write("server.key", server.signing_key.serialize_pem())?;
        self.write(
            "tokens.csv",
            format!("{token},admin,admin,system:masters\n"),
        )?;
        self.write("kubeconfig", json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "node",
            "clusters": [{"name": "node", "cluster": {"server": format!("https://{ADDRESS}"), "certificate-authority": "server.crt"}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "node", "context": {"cluster": "node", "user": "admin"}}],
        }))
    }

    fn write_node_settings(&self) -> Result<()> {
        let plugins = self.programs.cni_plugins.to_string_lossy();
        let containerd = include_str!("../../node/containerd.toml");
        self.write(
            "containerd.toml",
            containerd.replace("@CNI_PLUGINS@", &plugins),
        )?;
        fs::create_dir("/run/networks")?;
        let addresses =
            json!({"type": "host-local", "subnet": PODS, "routes": [{"dst": SERVICES}]});
        let bridge = json!({"type": "bridge", "isGateway": true, "ipam": addresses});
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
        self.write("/run/networks/pods.conflist", network)?;
        self.write("kubelet.json", json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "volumePluginDir": "/run/volumes",
            "resolvConf": "",
            // For `kubectl logs` and `exec`. Only this test can reach the address.
            "address": ADDRESS,
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            // The machine's kernel is not ours to tune.
            "featureGates": {"KubeletInUserNamespace": true},
            "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
            "makeIPTablesUtilChains": false, "oomScoreAdj": 0,
            // Nor is its swap or its full disk a reason to stop, or to delete an image that no registry has.
            "failSwapOn": false, "evictionHard": {"nodefs.available": "0%"}, "imageGCHighThresholdPercent": 100,
        }))
    }

    fn busybox(&self) -> Result<Image> {
        let (mut image, mut layer) = (Image::scratch(), Layer::default());
        layer.program("busybox", &self.programs.busybox)?;
        for name in ["sh", "sleep", "true", "false"] {
            layer.link(&format!("usr/local/bin/{name}"), "busybox");
        }
        image.add(&layer)?;
        let sleep = "trap exit TERM; sleep 86400 & wait";
        *image.settings() = json!({"Env": ["PATH=/usr/local/bin"], "Cmd": ["sh", "-c", sleep]});
        Ok(image)
    }

    fn write(&self, name: &str, content: impl ToString) -> Result<()> {
        Ok(fs::write(self.folder.join(name), content.to_string())?)
    }

    fn spawn(&mut self, program: PathBuf, flags: &str) -> Result<()> {
        let process = Process::spawn(self.command(&program).args(flags.split_whitespace()))?;
        self.servers.push((program.display().to_string(), process));
        Ok(())
    }

    /// A command that runs in the test's folder, and knows only this cluster.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .env("KUBECONFIG", self.folder.join("kubeconfig"));
        command
    }

    /// Gives the node an image, as there is no registry.
    pub(super) async fn load(&self, name: &str, image: &Image) -> Result<()> {
        image.write(name, &self.folder.join("load.tar"))?;
        let mut ctr = self.command(Path::new("ctr"));
        Process::run(ctr.args(["--namespace=k8s.io", "images", "import", "load.tar"])).await?;
        Ok(())
    }

    /// Runs kubectl with the words of `line`, and returns what it prints.
    pub(super) async fn kubectl(&self, line: &str) -> Result<String> {
        let mut kubectl = self.command(&self.programs.kubectl);
        let printed = Process::run(kubectl.args(line.split_whitespace())).await;
        Ok(printed
            .with_context(|| format!("kubectl {line}"))?
            .trim()
            .to_owned())
    }

    pub(super) async fn apply(&self, object: &Value) -> Result<()> {
        self.write("object.json", object)?;
        self.kubectl("apply --filename=object.json").await.map(drop)
    }

    /// Repeats `kubectl LINE` until it prints `wanted`.
    pub(super) async fn until(&self, what: &str, line: &str, wanted: &str) -> Result<()> {
        self.eventually(what, || async {
            let printed = self.kubectl(line).await?;
            anyhow::ensure!(
                printed == wanted,
                "kubectl {line} printed {printed:?}, not {wanted:?}"
            );
            Ok(())
        })
        .await
    }

    pub(super) async fn until_condition(
        &self,
        object: &str,
        kind: &str,
        status: &str,
    ) -> Result<()> {
        let line = format!(
            r#"get {object} -o jsonpath={{.status.conditions[?(@.type=="{kind}")].status}}"#
        );
        self.until(&format!("{object} has {kind}={status}"), &line, status)
            .await
    }

    /// Repeats `look` until it succeeds. Fails at once if a server has ended.
    pub(super) async fn eventually<T, F>(&self, what: &str, look: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let found = try_eventually(what, PATIENCE, || async {
            for (name, server) in &self.servers {
                if let Some(status) = server.exit_status()? {
                    return Ok(Err(anyhow::anyhow!("{name} ended with {status}")));
                }
            }
            let found = look().await;
            if found.is_err() {
                // Each look starts a kubectl, which would take the CPU from what it waits for.
                tokio::time::sleep(Duration::from_millis(700)).await;
            }
            found.map(Ok)
        });
        found.await?
    }

    /// What to show after a failure.
    pub(super) async fn describe(&self) -> String {
        let mut parts = Vec::new();
        let mut add = |title: &str, text: String| {
            let lines = Vec::from_iter(text.lines());
            let end = lines[lines.len().saturating_sub(20)..].join("\n");
            parts.push(format!("== {title}\n{end}\n"));
        };
        for (name, server) in &self.servers {
            add(name, server.logs());
        }
        let mut lines = vec![
            "get pods --all-namespaces".to_owned(),
            "events --all-namespaces --types=Warning".to_owned(),
        ];
        let columns = "custom-columns=:metadata.namespace,:metadata.name";
        let pods = self
            .kubectl(&format!("get pods --all-namespaces -o {columns}"))
            .await;
        lines.extend(
            pods.unwrap_or_default()
                .lines()
                .map(|pod| format!("logs -n {pod}")),
        );
        for line in lines {
            add(
                &line,
                self.kubectl(&line)
                    .await
                    .unwrap_or_else(|it| format!("{it:#}")),
            );
        }
        parts.join("\n")
    }
}
