//! The custom resource, and its rules.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass::{prelude::*, strategy};

const DEFAULT_PORT: u16 = 9100;
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "NodeAgent")]
#[kube(namespaced, status = "StandardStatus")]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeAgentSpec {
    /// The agent's container image.
    pub(crate) image: String,
    /// The port that it serves on every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) port: Option<u16>,
    /// A namespace that gets a ConfigMap with the port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) announce_in: Option<String>,
}

impl NodeAgentSpec {
    pub(crate) fn port(&self) -> u16 {
        self.port.unwrap_or(DEFAULT_PORT)
    }
}

pub(crate) fn strategy() -> strategy::CustomResource {
    NodeAgent::strategy()
        .with_defaults(|agent: &mut NodeAgent| agent.spec.port = Some(agent.spec.port()))
        .with_validation(|agent: &NodeAgent, _old| {
            let port = agent.spec.port();
            let error = FieldError::invalid("spec.port", port, "must be at least 1024");
            Vec::from_iter((port < FIRST_UNPRIVILEGED_PORT).then_some(error))
        })
        .with_warnings(|agent: &NodeAgent| {
            let warning = "spec.image: with :latest, nodes may run different versions";
            Vec::from_iter((agent.spec.image.ends_with(":latest")).then(|| warning.to_owned()))
        })
}
