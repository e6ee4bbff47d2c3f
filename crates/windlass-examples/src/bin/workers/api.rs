//! The custom resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass::prelude::StandardStatus;

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Worker")]
#[kube(namespaced, status = "WorkerStatus")]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkerSpec {
    /// The container image.
    pub(crate) image: String,
    /// The Secret that becomes its environment.
    pub(crate) secret_name: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkerStatus {
    #[serde(flatten)]
    standard: StandardStatus,
    /// The name of the Worker's PriorityClass.
    priority_class: Option<String>,
}
