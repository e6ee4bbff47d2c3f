//! A complete controller: each `Page` has a ConfigMap with its text.

use kube::{CustomResource, CustomResourceExt};
use serde::{Deserialize, Serialize};
use windlass::prelude::*;

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Page")]
#[kube(namespaced, status = "StandardStatus")]
struct PageSpec {
    text: String,
}

struct Pages;

#[async_trait]
impl Reconciler for Pages {
    type Object = Page;

    async fn reconcile(&self, page: Arc<Page>, cx: &Context) -> Result<Outcome, Error> {
        let map = serde_json::json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": cx.key().name()}, "data": {"index.html": page.spec.text},
        });
        cx.children().with(map).apply().await?;
        Ok(Outcome::done())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let builder = Manager::builder("pages").flags(Flags::parse());
    let manager = builder.build().await?;
    manager.install(Page::crd()).await?;
    manager.controller(Pages).register()?;
    Ok(manager.run().await?)
}
