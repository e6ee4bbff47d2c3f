#![expect(missing_docs, reason = "the fields of a custom resource")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize, kube::CustomResource)]
#[kube(group = "bench.windlass.dev", version = "v1", kind = "Widget")]
#[kube(namespaced, status = "WidgetStatus", schema = "disabled")]
pub struct WidgetSpec {
    pub value: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WidgetStatus {
    pub observed_generation: Option<i64>,
    pub conditions: Vec<Condition>,
}

impl Widget {
    /// Whether a controller has finished with the present spec.
    pub fn is_reconciled(&self) -> bool {
        self.status.as_ref().is_some_and(|status| {
            let ready = |it: &Condition| it.type_ == "Ready" && it.status == "True";
            status.observed_generation == self.metadata.generation
                && status.conditions.iter().any(ready)
        })
    }
}
