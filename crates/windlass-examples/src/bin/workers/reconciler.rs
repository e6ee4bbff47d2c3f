//! What a Worker is made of.

use serde_json::json;
use windlass::prelude::*;

use crate::api::Worker;

pub(crate) struct Workers {
    pub(crate) secrets: View,
}

#[async_trait]
impl Reconciler for Workers {
    type Object = Worker;

    async fn reconcile(&self, worker: Arc<Worker>, cx: &Context) -> Result<Outcome, Error> {
        let (namespace, name) = (cx.key().namespace().unwrap_or_default(), cx.key().name());
        let secret_name = &worker.spec.secret_name;
        // Terminal, because the Secret's arrival wakes the Worker and a retry would not help.
        let missing = || Error::terminal(format!("the Secret {secret_name} does not exist"));
        let secret = self.secrets.get(&Key::namespaced(namespace, secret_name));
        let secret = secret.ok_or_else(missing)?;

        let class_name = format!("worker.{namespace}.{name}");
        let class = json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
            "metadata": {"name": class_name}, "value": 1000,
        });
        let labels = json!({"example.com/worker": name});
        // A new value here replaces the Pods.
        let annotations = json!({"example.com/secret-version": secret.meta().resource_version()});
        let container = json!({
            "name": "worker", "image": worker.spec.image,
            "envFrom": [{"secretRef": {"name": secret_name}}],
        });
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": name},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels, "annotations": annotations},
                    "spec": {"priorityClassName": class_name, "containers": [container]},
                },
            },
        });

        cx.children().with(class).with(deployment).apply().await?;
        cx.status().set_field("priorityClass", class_name);
        Ok(Outcome::done())
    }
}
