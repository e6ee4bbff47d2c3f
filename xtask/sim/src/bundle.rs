//! A controller whose children its resource lists, and a scenario that tempts it to delete
//! what it must not: a copy, a kept object and its namespace, and what a stale or partial set omits.

use kube::{CustomResource, CustomResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass::prelude::*;
use windlass_sim::{Check, Cluster, Host, State};

use crate::examples::{copy, is_kept, keep, resource};

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Bundle")]
#[kube(namespaced, status = "StandardStatus")]
struct BundleSpec {
    /// Each is `space`, which is a Namespace, or the name of a ConfigMap.
    children: Vec<String>,
    /// Whether there may be more.
    partial: bool,
}

struct Bundles;

#[async_trait]
impl Reconciler for Bundles {
    type Object = Bundle;

    async fn reconcile(&self, bundle: Arc<Bundle>, cx: &Context) -> Result<Outcome, Error> {
        let objects = bundle.spec.children.iter().map(|name| {
            let kind = if name == "space" {
                "Namespace"
            } else {
                "ConfigMap"
            };
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
        });
        let children = cx.children().with_all(objects);
        match bundle.spec.partial {
            true => children.partial().apply().await?,
            false => children.apply().await?,
        };
        Ok(Outcome::done())
    }
}

async fn run(host: Host) -> anyhow::Result<()> {
    let manager = crate::check::manager("bundles", &host, None).await?;
    manager.install(Bundle::crd()).await?;
    manager.controller(Bundles).register()?;
    Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
}

fn ask(
    children: &str,
    partial: bool,
) -> impl Fn(&Cluster) -> Result<Value, windlass_sim::Error> + use<> {
    let children: Vec<_> = children.split(' ').collect();
    let bundle = resource(
        "Bundle",
        "a",
        json!({"children": children, "partial": partial}),
    );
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
        .step("create", ask("a b c space", false))
        .until(has("a b c"))
        .step("drop b", ask("a c space", false))
        .until(has("a c"))
        .step("want b again", ask("a b c space", false))
        .until(has("a b c"))
        .step("name only some", ask("a", true))
        .once_settled()
        .until(has("a b c"))
        .step("copy a, keep c, and lodge in the namespace", move |it| {
            copy(it, "ConfigMap", "a", "copy")?;
            keep(it, "ConfigMap", "c")?;
            it.apply(&lodger)
        })
        .once_settled()
        .step("drop all but a", ask("a", false))
        .once_settled()
        .until(has("a c copy lodger"))
        .step("delete", |it| it.delete("Bundle", "a"))
        .once_settled()
        .until(has("c copy lodger")))
}
