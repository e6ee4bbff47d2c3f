//! Children for the tests.

use serde_json::{Value, json};

pub(super) fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub(super) fn plain(name: &str) -> Value {
    config_map(name, json!({"key": "desired"}))
}

pub(super) fn secret(name: &str, texts: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": texts})
}

pub(super) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub(super) fn cluster_role(name: &str) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": name},
        "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}],
    })
}

pub(super) fn workload(kind: &str, name: &str, container: Value) -> Value {
    let mut main = json!({"name": "main", "image": "example.com/app:1"});
    (main.as_object_mut().unwrap()).extend(container.as_object().unwrap().clone());
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [main]}},
        },
    })
}

pub(super) fn deployment(name: &str) -> Value {
    workload("Deployment", name, json!({}))
}

pub(super) fn without_status(crd: Value) -> Value {
    with(crd, "/spec/versions/0/subresources", json!({}))
}

/// `object` with one field set. The path is a JSON pointer, and missing parents are made.
pub(super) fn with(mut object: Value, pointer: &str, value: impl Into<Value>) -> Value {
    let slot =
        pointer
            .split('/')
            .skip(1)
            .fold(&mut object, |at, step| match step.parse::<usize>() {
                Ok(index) => &mut at[index],
                Err(_) => &mut at[step],
            });
    *slot = value.into();
    object
}

pub(super) fn in_namespace(object: Value, namespace: &str) -> Value {
    with(object, "/metadata/namespace", namespace)
}

pub(super) fn kept(object: Value) -> Value {
    with(
        object,
        "/metadata/annotations",
        json!({"helm.sh/resource-policy": "keep"}),
    )
}

pub(super) fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    });
    with(object, "/metadata/ownerReferences", json!([reference]))
}
