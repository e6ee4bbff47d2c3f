//! What a `NodeAgent` is made of. Children can be JSON or API types.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use windlass::object::Key;

use crate::api::NodeAgentSpec;

pub(crate) fn daemon_set(agent: &Key, spec: &NodeAgentSpec) -> Value {
    let labels = json!({"example.com/agent": agent.name()});
    let port = json!({"containerPort": spec.port(), "hostPort": spec.port()});
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {"name": agent.name()},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": agent.name(),
                    "containers": [{"name": "agent", "image": spec.image, "ports": [port]}],
                },
            },
        },
    })
}

pub(crate) fn permissions(agent: &Key) -> [Value; 3] {
    let role = global_name(agent);
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": agent.name()}});
    let may_read_nodes = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": role},
        "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}],
    });
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
        "metadata": {"name": role},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": agent.namespace(), "name": agent.name()}],
    });
    [account, may_read_nodes, binding]
}

pub(crate) fn announcement(agent: &Key, spec: &NodeAgentSpec) -> Option<ConfigMap> {
    Some(ConfigMap {
        metadata: ObjectMeta {
            namespace: Some(spec.announce_in.clone()?),
            name: Some(global_name(agent)),
            ..ObjectMeta::default()
        },
        data: Some([("port".to_owned(), spec.port().to_string())].into()),
        ..ConfigMap::default()
    })
}

/// A namespace has no dot in its name, so no two agents get the same.
fn global_name(agent: &Key) -> String {
    let namespace = agent.namespace().unwrap_or_default();
    format!("node-agent.{namespace}.{}", agent.name())
}
