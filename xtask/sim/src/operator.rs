//! The Helm operator, with a renderer that needs no Helm.

use std::path::PathBuf;

use serde_json::{Value, json};
use windlass::object::Gvk;
use windlass::prelude::*;
use windlass_helm::{ChartSource, Release, Renderer, Request};
use windlass_helm_operator::{Settings, Watch};
use windlass_sim::{Check, Cluster, Host, State};

use crate::examples::{copy, is_kept, resource};

/// A chart with a ConfigMap for each key of its values, a ClusterRole, a Secret that is kept, and a
/// Job as a hook.
struct Chart;

#[async_trait]
impl Renderer for Chart {
    async fn render(&self, request: Request<'_>) -> Result<Release, windlass_helm::Error> {
        let object = |api_version: &str, kind: &str, name: &str, annotations: Value| {
            let metadata = json!({"name": name, "annotations": annotations});
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
        };
        let kept = json!({"helm.sh/resource-policy": "keep"});
        let hook = json!({"helm.sh/hook": "pre-install,pre-upgrade"});
        let mut job = object("batch/v1", "Job", "migrate", hook);
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a:1"}]});
        job["spec"] = json!({"template": {"spec": pod}});
        let maps = request.values.iter().map(|(name, text)| {
            let mut map = object("v1", "ConfigMap", name, json!({"from": "values"}));
            map["data"] = json!({"text": text});
            map
        });
        let rbac = "rbac.authorization.k8s.io/v1";
        let role = object(rbac, "ClusterRole", "site", json!({"from": "chart"}));
        let others = [object("v1", "Secret", "password", kept), role, job];
        Release::of_objects(request, maps.chain(others).collect())
    }
}

async fn run(host: Host, chart: PathBuf) -> anyhow::Result<()> {
    let manager = crate::check::manager("operator", &host, Some(1)).await?;
    let watch = Watch::new(
        Gvk::new("example.com", "v1", "Site"),
        ChartSource::open(&chart)?,
    );
    let renderer: Arc<dyn Renderer> = Arc::new(Chart);
    windlass_helm_operator::register(&manager, &Settings::default(), vec![watch], &renderer)?;
    Ok(manager.run_until(host.shutdown().cancelled()).await?)
}

fn define(cluster: &Cluster) -> Result<Value, windlass_sim::Error> {
    cluster.play_workloads();
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    cluster.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "sites.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Site", "plural": "sites"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
            }],
        },
    }))
}

/// Which revisions there are, and which hooks last ran, depends on which steps came early.
fn is_history(object: &Value) -> bool {
    object["type"] == "helm.sh/release.v1" || object["kind"] == "Job"
}

pub(crate) fn scenario() -> anyhow::Result<Check> {
    let folder = tempfile::tempdir()?;
    let metadata = "{apiVersion: v2, name: site, version: 1.0.0}\n";
    std::fs::write(folder.path().join("Chart.yaml"), metadata)?;
    let ask = |values| {
        let site = resource("Site", "a", values);
        move |cluster: &Cluster| cluster.apply(&site)
    };
    let has = |count, text| {
        move |it: &State| {
            it.all("ConfigMap").count() == count && it.get("ConfigMap", "a")["data"]["text"] == text
        }
    };
    Ok(Check::of(move |host| run(host, folder.path().to_owned()))
        .replicas(2)
        .given(define)
        .keeps(is_kept)
        .may_delete(is_history)
        .invariant("no ClusterRole outlives the resource", |state, _| {
            state.all("ClusterRole").count() <= state.all("Site").count()
        })
        .mask("/status/deployedRelease/digest")
        .mask("/status/deployedRelease/revision")
        .rewrite(|object| {
            if is_history(object) {
                object.take();
            }
            // A message tells of the last operation, and so does the reason of `Deployed`.
            let conditions = object
                .pointer_mut("/status/conditions")
                .and_then(Value::as_array_mut);
            for condition in conditions.into_iter().flatten() {
                condition["message"].take();
                if condition["type"] == "Deployed" {
                    condition["reason"].take();
                }
            }
        })
        .step("install", ask(json!({"a": "1", "b": "1"})))
        .until(has(2, "1"))
        .step("drop b", ask(json!({"a": "2"})))
        .until(has(1, "2"))
        .step("want b again", ask(json!({"a": "3", "b": "3"})))
        .until(has(2, "3"))
        .step("copy a", |it| copy(it, "ConfigMap", "a", "copy"))
        .once_settled()
        .step("uninstall", |it| it.delete("Site", "a"))
        .once_settled()
        .until(|it| {
            ["ConfigMap", "Secret", "ClusterRole", "Site"].map(|kind| it.all(kind).count())
                == [1, 1, 0, 0]
        }))
}
