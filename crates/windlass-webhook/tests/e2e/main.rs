//! The real API server calls the webhook over loopback, and kubectl shows the result.
#![expect(clippy::unwrap_used, reason = "tests")]

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use windlass_object::{Gvk, Scope};
use windlass_strategy::{CustomResource, FieldError};
use windlass_testenv::{Certificate, ControlPlane, Process, eventually, schemaless_crd};
use windlass_webhook::{Configuration, Hook, Server};

#[derive(Deserialize, Serialize)]
struct Quorum {
    spec: Spec,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    size: Option<u32>,
}

fn strategy(group: &str) -> CustomResource {
    CustomResource::new(Gvk::new(group, "v1", "Quorum"), Scope::Namespaced)
        .with_defaults(|quorum: &mut Quorum| quorum.spec.size = quorum.spec.size.or(Some(3)))
        .with_warnings(|quorum: &Quorum| match quorum.spec.size {
            Some(1) => vec!["spec.size: one member survives no failure".to_owned()],
            _ => vec![],
        })
        .with_validation(|quorum: &Quorum, old| match quorum.spec.size.unwrap() {
            size if size % 2 == 0 => vec![FieldError::invalid("spec.size", size, "must be odd")],
            size if old.is_some_and(|old| old.spec.size > Some(size)) => {
                vec![FieldError::forbidden("spec.size", "cannot shrink")]
            }
            size => {
                assert_ne!(size, 13, "unlucky");
                vec![]
            }
        })
        .with_status_validation(|quorum: &Value, _| {
            let too_many = quorum["status"]["ready"].as_u64() > quorum["spec"]["size"].as_u64();
            Vec::from_iter(too_many.then(|| FieldError::forbidden("status.ready", "too many")))
        })
}

/// A kind of its own, with a webhook that the API server has begun to call.
struct Admitted {
    plane: &'static ControlPlane,
    group: String,
    namespace: String,
    folder: tempfile::TempDir,
    _certificate: Certificate,
}

impl Admitted {
    async fn new() -> Self {
        let plane = ControlPlane::shared().await.unwrap();
        let namespace = plane.namespace().await.unwrap();
        let group = format!("{namespace}.example.com");
        let crd = schemaless_crd(&group, "Quorum");
        plane.install_crds([crd]).await.unwrap();

        let certificate = Certificate::generate().unwrap();
        let hook = Hook::new(strategy(&group), "quorums");
        let server = Server::builder(certificate.file(), certificate.key_file()).hook(hook.clone());
        let server = server.bind("127.0.0.1:0".parse().unwrap()).await.unwrap();
        let url = format!("https://{}", server.local_addr());
        tokio::spawn(server.run(CancellationToken::new()));
        let configuration = Configuration::at_url(&group, &url).ca_bundle(certificate.ca_bundle());
        for object in configuration.objects([&hook]) {
            plane.apply(&object).await.unwrap();
        }

        let this = Self {
            plane,
            group,
            namespace,
            folder: tempfile::tempdir().unwrap(),
            _certificate: certificate,
        };
        eventually("both webhooks are called", || async {
            let probe = |size| this.quorum(json!({"generateName": "probe-"}), size);
            let defaulted = this.create(probe(json!({})), "--dry-run=server").await;
            let denied = this.create(probe(json!({"size": 2})), "--dry-run=server");
            defaulted.contains("size: 3") && denied.await.contains("must be odd")
        })
        .await;
        this
    }

    fn quorum(&self, metadata: Value, spec: Value) -> Value {
        let version = format!("{}/v1", self.group);
        json!({"apiVersion": version, "kind": "Quorum", "metadata": metadata, "spec": spec})
    }

    fn path(&self, rest: &str) -> String {
        let (group, namespace) = (&self.group, &self.namespace);
        format!("/apis/{group}/v1/namespaces/{namespace}/quorums/{rest}")
    }

    /// All that `kubectl create` prints.
    async fn create(&self, object: Value, dry_run: &str) -> String {
        let file = self.folder.path().join("object.json");
        std::fs::write(&file, object.to_string()).unwrap();
        let mut kubectl = self.plane.command(self.plane.kubectl());
        kubectl.args(["create", "--validate=false", "-o", "yaml", dry_run]);
        kubectl.args(["-n", &self.namespace, "-f"]).arg(file);
        let process = Process::spawn(&mut kubectl).unwrap();
        process.wait().await.unwrap();
        process.logs()
    }

    async fn create_named(&self, name: &str, spec: Value) -> String {
        let quorum = self.quorum(json!({"name": name}), spec);
        self.create(quorum, "--dry-run=none").await
    }

    /// The field and reason of the one cause for which a patch is refused.
    async fn refusal(&self, rest: &str, patch: Value) -> String {
        let error = self.plane.patch(&self.path(rest), patch).await.unwrap_err();
        let status = error.status().unwrap();
        assert_eq!(status.code, 422, "{status:?}");
        let cause = &status.details.as_ref().unwrap().causes[0];
        format!("{} {}", cause.field, cause.reason)
    }
}

#[tokio::test]
async fn kubectl_shows_a_default_a_warning_and_a_denial_that_names_the_field() {
    let kind = Admitted::new().await;
    let shown = kind.create_named("a", json!({"other": "kept"})).await;
    assert!(shown.contains("  other: kept\n  size: 3\n"), "{shown}");

    let shown = kind.create_named("b", json!({"size": 1})).await;
    let warning = "Warning: spec.size: one member survives no failure";
    assert!(shown.contains(warning), "{shown}");

    let shown = kind.create_named("c", json!({"size": 4})).await;
    let denial = r#"The Quorum "c" is invalid: spec.size: Invalid value: 4: must be odd"#;
    assert!(shown.contains(denial), "{shown}");

    let shown = kind.create_named("d", json!({"size": "many"})).await;
    assert!(shown.contains("spec.size: Invalid value"), "{shown}");

    let shown = kind.create_named("e", json!({"size": 13})).await;
    assert!(shown.contains("panicked"), "{shown}");

    let list = kind.plane.get(&kind.path("")).await.unwrap().unwrap();
    let stored = list["items"].as_array().unwrap().iter();
    let names: Vec<_> = stored.map(|item| &item["metadata"]["name"]).collect();
    assert_eq!(names, ["a", "b"], "dry runs and denials store nothing");
}

#[tokio::test]
async fn updates_and_status_writes_get_their_own_hooks() {
    let kind = Admitted::new().await;
    kind.create_named("a", json!({"size": 5})).await;
    assert_eq!(
        kind.refusal("a", json!({"spec": {"size": 3}})).await,
        "spec.size FieldValueForbidden"
    );
    assert_eq!(
        kind.refusal("a/status", json!({"status": {"ready": 6}}))
            .await,
        "status.ready FieldValueForbidden"
    );

    let (object, status) = (kind.path("a"), kind.path("a/status"));
    let before = kind.plane.get(&object).await.unwrap().unwrap();
    let both = json!({"spec": {"size": 4}, "status": {"ready": 5}});
    let after = kind.plane.patch(&status, both).await.unwrap();
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(after["status"]["ready"], 5);
    assert_eq!(after["metadata"]["generation"], 1);

    let version = &before["metadata"]["resourceVersion"];
    let stale = json!({"metadata": {"resourceVersion": version}, "status": {"ready": 1}});
    let error = kind.plane.patch(&status, stale).await.unwrap_err();
    assert_eq!(error.status().unwrap().code, 409);

    let unchanged = kind.plane.patch(&object, json!({})).await.unwrap();
    assert_eq!(unchanged, after, "admission adds no write of its own");
}
