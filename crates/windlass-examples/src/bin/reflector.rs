//! Reads other objects: each `Reflection` copies one Secret into the namespaces that have its labels.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass::prelude::*;

/// It has no namespace, so that only those who run the cluster can have Secrets copied.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Reflection")]
#[kube(status = "StandardStatus")]
#[serde(rename_all = "camelCase")]
struct ReflectionSpec {
    /// The Secret's namespace.
    namespace: String,
    /// The Secret's name, which its copies have too.
    name: String,
    /// The labels of the namespaces that get a copy.
    namespace_labels: BTreeMap<String, String>,
}

struct Reflector;

#[async_trait]
impl Reconciler for Reflector {
    type Object = Reflection;

    async fn reconcile(&self, reflection: Arc<Reflection>, cx: &Context) -> Result<Outcome, Error> {
        let spec = &reflection.spec;
        let labels = serde_json::from_value(json!({"matchLabels": spec.namespace_labels}))
            .map_err(Error::terminal)?;
        // While it is missing, the copies stay as they are.
        let secret = cx
            .get::<Secret>(&Key::namespaced(&spec.namespace, &spec.name))
            .await?;
        let mut namespaces = cx.list::<Namespace>(&labels).await?;
        namespaces.retain(|it| {
            it.name_any() != spec.namespace && it.metadata.deletion_timestamp.is_none()
        });

        let copy = |namespace: &Namespace| {
            let metadata = json!({"namespace": namespace.name_any(), "name": spec.name});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": secret.type_, "data": secret.data})
        };
        let copies = cx.children().with_all(namespaces.iter().map(copy));
        // A Secret's type cannot be changed.
        copies.recreate_if(|_| true).apply().await?;
        Ok(Outcome::done())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let flags = Manifests::new("reflector")
        .definition(Reflection::crd())
        .role(include_str!("reflector.role.yaml"))
        .parse_or_print();
    let manager = Manager::builder("reflector").flags(flags).build().await?;
    manager.install(Reflection::crd()).await?;
    manager.controller(Reflector).register()?;
    Ok(manager.run().await?)
}
