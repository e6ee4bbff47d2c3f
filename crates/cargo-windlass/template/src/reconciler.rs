//! What each Website is made of.

use serde_json::json;
use windlass::prelude::*;

use crate::{NAME, api};

pub(crate) struct Operator;

#[async_trait]
impl Reconciler for Operator {
    type Object = api::Website;

    async fn reconcile(&self, owner: Arc<Self::Object>, cx: &Context) -> Result<Outcome, Error> {
        let (name, spec) = (cx.key().name(), &owner.spec);
        let labels =
            json!({"app.kubernetes.io/managed-by": NAME, "app.kubernetes.io/instance": name});
        let pod = json!({"containers": [{"name": "main", "image": spec.image}]});
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {
                "replicas": spec.replicas.unwrap_or(1),
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        });
        let children = cx.children().with(deployment);
        children.await_readiness().apply().await?;
        Ok(Outcome::done())
    }
}
