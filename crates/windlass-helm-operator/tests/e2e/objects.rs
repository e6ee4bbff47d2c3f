//! Objects for the test chart's `objects` value, and ways to read what the server holds.

use serde_json::{Value, json};

pub(crate) fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    rest["metadata"]["name"] = name.into();
    rest
}

pub(crate) fn config_map(name: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"key": "value"}}))
}

pub(crate) fn cluster_role(name: &str) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]);
    object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        name,
        json!({"rules": rules}),
    )
}

pub(crate) fn cluster_role_path(name: &str) -> String {
    format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}")
}

/// A Job that is waited for at `event`. Nothing ends it but the test.
pub(crate) fn hook(name: &str, event: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "hook", "image": "hook"}]});
    let job = object(
        "batch/v1",
        "Job",
        name,
        json!({"spec": {"template": {"spec": pod}}}),
    );
    annotated(job, "helm.sh/hook", event)
}

pub(crate) fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// A hook that the server refuses, so that its operation fails at `event`.
pub(crate) fn refused_hook(event: &str) -> Value {
    let service = object(
        "v1",
        "Service",
        "refused",
        json!({"spec": {"ports": [{"port": -1}]}}),
    );
    annotated(service, "helm.sh/hook", event)
}

pub(crate) fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = value.into();
    object
}

pub(crate) fn kept(object: Value) -> Value {
    annotated(object, "helm.sh/resource-policy", " Keep ")
}

pub(crate) fn in_namespace(mut object: Value, namespace: &str) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Null if there is none.
pub(crate) fn condition<'a>(resource: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = items(&resource["status"]["conditions"]).iter();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

pub(crate) fn message<'a>(resource: &'a Value, kind: &str) -> &'a str {
    condition(resource, kind)["message"]
        .as_str()
        .unwrap_or_default()
}

pub(crate) fn revision(resource: &Value) -> &Value {
    &resource["status"]["deployedRelease"]["revision"]
}

pub(crate) fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

pub(crate) fn image(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]["image"]
}

/// A merge patch for the test chart's Deployment.
pub(crate) fn set_image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": image}]}}}})
}
