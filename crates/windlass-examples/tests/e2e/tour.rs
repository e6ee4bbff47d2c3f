//! What the tours share.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use serde_json::{Value, json};
use windlass::{Manifests, RoleCheck};
use windlass_testenv::{Access, ControlPlane, Match, Process, Proxy, allow, eventually};

pub(crate) struct Tour {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) proxy: Proxy,
    pub(crate) namespace: String,
    role: OnceLock<RoleCheck>,
}

impl Tour {
    pub(crate) async fn begin() -> Self {
        println!("Starting a control plane");
        Self::on(ControlPlane::shared().await.unwrap()).await
    }

    /// On a control plane apart from the other tours, whose controllers act in every namespace.
    pub(crate) async fn apart() -> Self {
        static PLANE: tokio::sync::OnceCell<ControlPlane> = tokio::sync::OnceCell::const_new();
        Self::on(PLANE.get_or_try_init(ControlPlane::start).await.unwrap()).await
    }

    pub(crate) async fn on(plane: &'static ControlPlane) -> Self {
        Self {
            plane,
            proxy: plane.proxy().unwrap(),
            namespace: plane.namespace().await.unwrap(),
            role: OnceLock::new(),
        }
    }

    /// Starts an example that has a manager, and waits until its kind is served.
    ///
    /// It runs under only the role that it prints. The tour's namespace is its own.
    pub(crate) async fn start(&self, program: &str, plural: &str, arguments: &[&str]) -> Process {
        println!("Starting {program}");
        let printed = self.manifests_of(program).await;
        let mut command = self.account_with(&printed).await.command(program);
        let _ = self.role.set(RoleCheck::new(printed, role_file(program)));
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

    /// Fails unless the printed role is just what the example's requests call for.
    pub(crate) fn check_role(&self) {
        let role = self.role.get().unwrap();
        for request in self.proxy.requests(Match::any()) {
            let method = match request.verb {
                "create" => "POST",
                "update" => "PUT",
                "patch" => "PATCH",
                "delete" | "deletecollection" => "DELETE",
                _ => "GET",
            };
            let uri = format!("{}?{}", request.path, request.query);
            let (method, uri) = (method.parse().unwrap(), uri.parse().unwrap());
            role.record(&method, &uri, &request.body);
        }
        role.finish_exactly().unwrap();
    }

    async fn manifests_of(&self, program: &str) -> Vec<Value> {
        // It is kept to what a first controller needs, so it has no `manifests` command.
        if program.ends_with("smallest") {
            let role = fs::read_to_string(role_file(program)).unwrap();
            let manifests = Manifests::new("pages").namespace(&self.namespace);
            return manifests.role(role).objects().unwrap();
        }
        let mut command = Command::new(program);
        command.args(["manifests", "--namespace", &self.namespace]);
        let yaml = Process::run(&mut command).await.unwrap();
        windlass::manifest::parse(yaml.as_bytes()).unwrap()
    }

    async fn account_with(&self, printed: &[Value]) -> Access {
        let user = self.plane.user().await.unwrap();
        if env::var_os("WINDLASS_ROLE").is_some() {
            let everything = allow(&["*"], "*", &["*"]);
            user.grant(None, [&everything]).await.unwrap();
        }
        for role in printed {
            if let Some(rules) = role["rules"].as_array().filter(|it| !it.is_empty()) {
                let namespace = role["metadata"]["namespace"].as_str();
                user.grant(namespace, rules).await.unwrap();
            }
        }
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

/// `NAME/role.yaml`, or `NAME.role.yaml` for an example of one file.
fn role_file(program: &str) -> PathBuf {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin");
    let example = examples.join(Path::new(program).file_name().unwrap());
    match example.is_dir() {
        true => example.join("role.yaml"),
        false => example.with_extension("role.yaml"),
    }
}
