//! What a world runs on.

use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use windlass_sim::{Cluster, Request};
use windlass_testenv::{ControlPlane, Match, Proxy, schemaless_crd};

use super::manifests::{with, without_status};

pub(super) const GROUP: &str = "actuation.example.com";

pub(super) trait Server: Sized {
    /// A server that has the kinds, and a namespace for one test.
    async fn open() -> (Self, String);
    /// A client whose requests are logged.
    fn logged_client(&self) -> Client;
    async fn store(&self, object: &Value);
    async fn read(&self, path: &str) -> Option<Value>;
    async fn merge(&self, path: &str, patch: Value) -> Value;
    async fn remove(&self, path: &str);
    fn forget_requests(&self);
    /// Watches aside, each with whether it writes.
    fn logged_requests(&self) -> Vec<(bool, String)>;
}

fn kinds() -> [Value; 3] {
    let text = json!({"type": "string"});
    let condition = json!({"type": "object", "properties": {"type": text, "status": text}});
    let status =
        json!({"conditions": {"type": "array", "items": condition}, "count": {"type": "integer"}});
    let status = json!({"type": "object", "properties": status});
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let strict = json!({"type": "object", "properties": {"spec": spec, "status": status}});
    let schema = "/spec/versions/0/schema/openAPIV3Schema";
    [
        schemaless_crd(GROUP, "Bundle"),
        with(schemaless_crd(GROUP, "Strict"), schema, strict),
        without_status(schemaless_crd(GROUP, "Flat")),
    ]
}

pub(super) struct Real {
    pub(super) plane: &'static ControlPlane,
    pub(super) proxy: Proxy,
}

impl Server for Real {
    async fn open() -> (Self, String) {
        static KINDS: OnceCell<()> = OnceCell::const_new();
        let plane = ControlPlane::shared().await.unwrap();
        let install = async || {
            plane.install_crds(kinds()).await.unwrap();
            plane.refresh_garbage_collector().await.unwrap();
        };
        KINDS.get_or_init(install).await;
        let proxy = plane.proxy().unwrap();
        (Self { plane, proxy }, plane.namespace().await.unwrap())
    }

    fn logged_client(&self) -> Client {
        self.proxy.client()
    }

    async fn store(&self, object: &Value) {
        self.plane.apply(object).await.unwrap();
    }

    async fn read(&self, path: &str) -> Option<Value> {
        self.plane.get(path).await.unwrap()
    }

    async fn merge(&self, path: &str, patch: Value) -> Value {
        self.plane.patch(path, patch).await.unwrap()
    }

    async fn remove(&self, path: &str) {
        self.plane.delete(path).await.unwrap();
    }

    fn forget_requests(&self) {
        self.proxy.clear_log();
    }

    fn logged_requests(&self) -> Vec<(bool, String)> {
        let requests = (self.proxy).requests(Match::any().when(|it| it.verb != "watch"));
        (requests.iter().map(|it| (it.is_write(), format!("{it:?}")))).collect()
    }
}

/// Its tests need paused time.
pub(super) struct Simulated {
    pub(super) cluster: Cluster,
    /// The first client, which is the test's own.
    user: Client,
    log: Mutex<Vec<Request>>,
}

impl Simulated {
    async fn send(&self, method: &str, path: &str, body: Vec<u8>) -> kube::Result<Value> {
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", "application/merge-patch+json");
        self.user.request(request.body(body).unwrap()).await
    }
}

impl Server for Simulated {
    async fn open() -> (Self, String) {
        let cluster = Cluster::new(0);
        for kind in kinds() {
            cluster.apply(&kind).unwrap();
        }
        let (user, log) = (cluster.client(), Mutex::default());
        (Self { cluster, user, log }, "default".to_owned())
    }

    fn logged_client(&self) -> Client {
        self.cluster.client()
    }

    async fn store(&self, object: &Value) {
        self.cluster.apply(object).unwrap();
    }

    async fn read(&self, path: &str) -> Option<Value> {
        match self.send("GET", path, Vec::new()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            found => Some(found.unwrap()),
        }
    }

    async fn merge(&self, path: &str, patch: Value) -> Value {
        let patched = self.send("PATCH", path, patch.to_string().into());
        patched.await.unwrap()
    }

    async fn remove(&self, path: &str) {
        self.send("DELETE", path, Vec::new()).await.unwrap();
    }

    fn forget_requests(&self) {
        self.cluster.take_requests();
        self.log.lock().clear();
    }

    fn logged_requests(&self) -> Vec<(bool, String)> {
        let mut log = self.log.lock();
        log.extend(self.cluster.take_requests());
        log.retain(|it| it.client() != "client-0" && !it.uri().to_string().contains("watch=true"));
        (log.iter().map(|it| (it.is_write(), format!("{it:?}")))).collect()
    }
}
