//! Starts `replica` processes over one namespace, and reads their logs.

use std::{net::SocketAddr, path::PathBuf};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use windlass_testenv::{Access, ControlPlane, Process, eventually};

pub(crate) struct Fleet {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) namespace: String,
}

pub(crate) struct Replica(pub(crate) Process);

/// One reconcile. It has no end while it runs, or if its process was killed.
#[derive(Debug)]
pub(crate) struct Turn {
    pub(crate) name: String,
    pub(crate) start: Timestamp,
    pub(crate) end: Option<Timestamp>,
}

impl Fleet {
    pub(crate) async fn new() -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        let namespace = plane.namespace().await.unwrap();
        Self { plane, namespace }
    }

    pub(crate) fn start(&self, access: &Access, flags: &str) -> Replica {
        let mut command = access.command(program());
        command.args(["--leader-elect", "--log-format=json", "--log-level=info"]);
        for port in ["health-probe", "metrics"] {
            command.arg(format!("--{port}-bind-address=127.0.0.1:0"));
        }
        for flag in ["watch-namespace", "leader-election-namespace"] {
            command.arg(format!("--{flag}={}", self.namespace));
        }
        command.arg("--kubeconfig").arg(access.kubeconfig());
        Replica(Process::spawn(command.args(flags.split_whitespace())).unwrap())
    }

    pub(crate) async fn want(&self, name: &str, want: &str) {
        let metadata = json!({"namespace": self.namespace, "name": name});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"want": want}});
        self.plane.apply(&map).await.unwrap();
    }

    /// Creates many ConfigMaps that want `1`, over connections that stay open.
    pub(crate) async fn populate(&self, count: usize) {
        let api = Api::<ConfigMap>::namespaced(self.plane.client(), &self.namespace);
        let each = (0..count).map(async |number| {
            let map = json!({"metadata": {"name": format!("map-{number}")}, "data": {"want": "1"}});
            let map = serde_json::from_value(map).unwrap();
            api.create(&PostParams::default(), &map).await.unwrap();
        });
        futures::stream::iter(each)
            .buffer_unordered(16)
            .count()
            .await;
    }
}

pub(crate) fn program() -> PathBuf {
    let deps = std::env::current_exe().unwrap();
    let path = deps
        .parent()
        .unwrap()
        .with_file_name("examples")
        .join("replica");
    assert!(
        path.exists(),
        "first run `cargo build -p windlass --example replica`"
    );
    path
}

impl Replica {
    pub(crate) fn lines(&self) -> Vec<Value> {
        let logs = self.0.logs();
        logs.lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    pub(crate) fn turns(&self) -> Vec<Turn> {
        let mut turns = Vec::<Turn>::new();
        for line in self.lines() {
            let (Some(name), Some(time)) = (line["name"].as_str(), line["timestamp"].as_str())
            else {
                continue;
            };
            let (name, time) = (name.to_owned(), time.parse().unwrap());
            if line["message"] == "start" {
                turns.push(Turn {
                    name,
                    start: time,
                    end: None,
                });
            } else {
                turns
                    .iter_mut()
                    .rfind(|turn| turn.name == name)
                    .unwrap()
                    .end = Some(time);
            }
        }
        turns
    }

    /// Waits for its first reconcile.
    pub(crate) async fn works(&self) -> Turn {
        eventually("a reconcile", || async { self.turns().into_iter().next() }).await
    }

    /// The status and body of its answer on the `probes` or the `metrics` port.
    pub(crate) async fn get(&self, port: &str, path: &str) -> (u16, String) {
        crate::http::get(self.address(port).await, path).await
    }

    pub(crate) async fn address(&self, port: &str) -> SocketAddr {
        eventually("the port", || async {
            let logs = self.0.logs();
            let line = logs
                .lines()
                .find(|it| it.contains(&format!(r#""what":"{port}""#)))?;
            serde_json::from_str::<Value>(line).ok()?["address"]
                .as_str()?
                .parse()
                .ok()
        })
        .await
    }

    pub(crate) async fn ready(&self) {
        eventually("readiness", || async {
            self.get("probes", "/readyz").await.0 == 200
        })
        .await;
    }

    pub(crate) async fn holds(&self, shards: u32) {
        let wanted = format!("windlass_shards_held{{name=\"replica\"}} {shards}\n");
        eventually(&wanted, || async {
            self.get("metrics", "/metrics").await.1.contains(&wanted)
        })
        .await;
    }
}
