//! A controller whose children its resource lists, and a scenario that tempts it to delete
//! what it must not: a copy, a kept object and its namespace, and what a stale or unfinished set omits.

use kube::{CustomResource, CustomResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass::object::{Gvk, ObjectId};
use windlass::prelude::*;
use windlass_sim::{Check, Cluster, Host, State};

use crate::examples::{copy, is_kept, keep, resource};

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Bundle")]
#[kube(namespaced, status = "StandardStatus")]
struct BundleSpec {
    /// The names of ConfigMaps, but for three words. `space` is a Namespace, `job` is a stage that
    /// never ends, and `more` says that the set is partial.
    children: Vec<String>,
}

struct Bundles;

#[async_trait]
impl Reconciler for Bundles {
    type Object = Bundle;

    async fn reconcile(&self, bundle: Arc<Bundle>, cx: &Context) -> Result<Outcome, Error> {
        let object = |api_version: &str, kind: &str, name: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        // It is never ours, so it must stay.
        let copy = Key::new(cx.key().namespace(), "copy");
        let mut set = (cx.children()).retire(ObjectId::new(Gvk::new("", "v1", "ConfigMap"), copy));
        for name in &bundle.spec.children {
            set = match name.as_str() {
                "more" => set.partial(),
                "space" => set.with(object("v1", "Namespace", name)),
                "job" => {
                    let containers = json!([{"name": "a", "image": "a:1"}]);
                    let pod = json!({"restartPolicy": "Never", "containers": containers});
                    let mut job = object("batch/v1", "Job", name);
                    job["spec"] = json!({"template": {"spec": pod}});
                    set.then(job)
                }
                _ => set.with(object("v1", "ConfigMap", name)),
            };
        }
        set.apply().await?;
        Ok(Outcome::done())
    }
}

async fn run(host: Host) -> anyhow::Result<()> {
    let manager = crate::check::manager("bundles", &host, None).await?;
    manager.install(Bundle::crd()).await?;
    manager.controller(Bundles).register()?;
    Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
}

fn ask(children: &str) -> impl Fn(&Cluster) -> Result<Value, windlass_sim::Error> + use<> {
    let children: Vec<_> = children.split(' ').collect();
    let bundle = resource("Bundle", "a", json!({"children": children}));
    move |cluster| cluster.apply(&bundle)
}

fn has(maps: &'static str) -> impl Fn(&State) -> bool {
    move |state| {
        let names = state
            .all("ConfigMap")
            .map(|it| it["metadata"]["name"].as_str());
        names.eq(maps.split(' ').map(Some))
    }
}

pub(crate) fn scenario() -> anyhow::Result<Check> {
    let annotations = json!({"helm.sh/resource-policy": "keep"});
    let metadata = json!({"namespace": "space", "name": "lodger", "annotations": annotations});
    let lodger = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    Ok(Check::of(run)
        .keeps(is_kept)
        .step("create", ask("a b c space"))
        .until(has("a b c"))
        .step("drop b", ask("a c space"))
        .until(has("a c"))
        .step("want b again", ask("a b c space"))
        .until(has("a b c"))
        .step("drop b behind a Job", ask("a c space job"))
        .once_settled()
        .until(has("a b c"))
        .step("name only some", ask("a more"))
        .once_settled()
        .until(has("a b c"))
        .step("copy a, keep c, and lodge in the namespace", move |it| {
            copy(it, "ConfigMap", "a", "copy")?;
            keep(it, "ConfigMap", "c")?;
            it.apply(&lodger)
        })
        .once_settled()
        .step("drop all but a", ask("a"))
        .once_settled()
        .until(has("a c copy lodger"))
        .step("delete", |it| it.delete("Bundle", "a"))
        .once_settled()
        .until(has("c copy lodger")))
}
