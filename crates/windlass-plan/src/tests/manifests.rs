use serde_json::{Value, json};
use windlass_object::ObjectId;
use windlass_ownership::KEEP_ANNOTATION;

/// The owner's namespace.
pub(super) const HOME: &str = "home";

pub(super) fn object(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if let Some(namespace) = namespace {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

pub(super) fn map(name: &str) -> Value {
    object("v1", "ConfigMap", Some(HOME), name)
}

pub(super) fn claim(namespace: &str, name: &str) -> Value {
    object("v1", "PersistentVolumeClaim", Some(namespace), name)
}

pub(super) fn role(name: &str) -> Value {
    object("rbac.authorization.k8s.io/v1", "ClusterRole", None, name)
}

pub(super) fn namespace(name: &str) -> Value {
    object("v1", "Namespace", None, name)
}

pub(super) fn job(name: &str) -> Value {
    object("batch/v1", "Job", Some(HOME), name)
}

pub(super) fn kept(mut object: Value) -> Value {
    object["metadata"]["annotations"][KEEP_ANNOTATION] = "keep".into();
    object
}

/// The toy cluster refuses a change of `spec.fixed` as immutable.
pub(super) fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object["spec"][field] = value.into();
    object
}

pub(super) fn id(object: &Value) -> ObjectId {
    ObjectId::of_manifest(object).unwrap()
}
