//! What the tours share.

use std::path::Path;

use serde_json::{Value, json};
use windlass_testenv::{Access, ControlPlane, Process, Proxy, eventually};

pub(crate) struct Tour {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) proxy: Proxy,
    pub(crate) namespace: String,
}

impl Tour {
    pub(crate) async fn begin() -> Self {
        println!("Starting a control plane");
        Self::on(ControlPlane::shared().await.unwrap()).await
    }

    pub(crate) async fn on(plane: &'static ControlPlane) -> Self {
        Self {
            plane,
            proxy: plane.proxy().unwrap(),
            namespace: plane.namespace().await.unwrap(),
        }
    }

    /// Starts an example that has a manager, and waits until it has installed its kind.
    pub(crate) async fn start(&self, program: &str, plural: &str, arguments: &[&str]) -> Process {
        println!("Starting {program}");
        let mut command = self.account_of(program).await.command(program);
        command.args(["--health-probe-bind-address=0", "--metrics-bind-address=0"]);
        let process = Process::spawn(command.args(arguments)).unwrap();
        let list = format!("/apis/example.com/v1/{plural}");
        eventually("its kind is served", || async {
            self.plane.get(&list).await.ok()?
        })
        .await;
        self.plane.refresh_garbage_collector().await.unwrap();
        process
    }

    /// A user with only the permissions in the example's manifest, to show that they suffice.
    async fn account_of(&self, program: &str) -> Access {
        let name = Path::new(program).file_name().unwrap();
        let manifests = Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests");
        let yaml = std::fs::read(manifests.join(name).with_extension("yaml")).unwrap();
        let objects = windlass_ownership::manifest::parse(&yaml).unwrap();
        let rules = objects
            .iter()
            .filter_map(|it| it["rules"].as_array())
            .flatten();
        let user = self.plane.user().await.unwrap();
        user.grant(None, rules).await.unwrap();
        self.proxy.as_user(&user).unwrap()
    }

    pub(crate) fn path(&self, api: &str, object: &str) -> String {
        format!("/{api}/namespaces/{}/{object}", self.namespace)
    }

    pub(crate) fn resource(&self, kind: &str, name: &str, spec: Value) -> Value {
        let metadata = json!({"namespace": self.namespace, "name": name});
        json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": metadata, "spec": spec})
    }

    pub(crate) async fn patch(&self, path: &str, patch: Value) {
        println!("Patching {path} with {patch}");
        self.plane.patch(path, patch).await.unwrap();
    }

    pub(crate) async fn delete(&self, path: &str) {
        println!("Deleting {path}");
        self.plane.delete(path).await.unwrap();
    }

    /// Waits until a field, given as a JSON pointer, has this value.
    pub(crate) async fn sees(&self, path: &str, pointer: &str, value: impl Into<Value>) {
        let value = value.into();
        let what = format!("{path} has {value} at {pointer}");
        eventually(&what, || async {
            let object = self.plane.get(path).await.unwrap().unwrap_or_default();
            (object.pointer(pointer) == Some(&value))
                .then_some(())
                .ok_or(object)
        })
        .await;
        println!("  {what}");
    }

    pub(crate) async fn sees_gone(&self, path: &str) {
        let what = format!("{path} is gone");
        eventually(&what, || async {
            self.plane.get(path).await.unwrap().is_none()
        })
        .await;
        println!("  {what}");
    }
}
