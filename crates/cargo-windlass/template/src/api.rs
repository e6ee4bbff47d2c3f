//! The custom resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass::prelude::StandardStatus;

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Website")]
#[kube(plural = "websites", namespaced, status = "StandardStatus")]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Ready")].status"#
))]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebsiteSpec {
    /// The container image.
    pub(crate) image: String,
    /// How many Pods run. The default is one.
    pub(crate) replicas: Option<u16>,
}
