//! What the real garbage collector makes of the links that the injector writes.

#![cfg(test)]

use serde_json::{Value, json};
use windlass_object::{Gvk, Meta, Scope};
use windlass_ownership::{Dependent, Injector, KEEP_ANNOTATION, Owner};
use windlass_testenv::{ControlPlane, eventually};

fn config_map(metadata: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
}

fn path(map: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|it| map["metadata"][it].as_str().unwrap());
    format!("/api/v1/namespaces/{namespace}/configmaps/{name}")
}

/// A ConfigMap in a new namespace, as stored and as an owner.
async fn create_owner(plane: &ControlPlane) -> (Value, Owner) {
    let metadata = json!({"namespace": plane.namespace().await.unwrap(), "name": "owner"});
    let stored = plane.apply(&config_map(metadata)).await.unwrap();
    let meta: Meta = serde_json::from_value(stored["metadata"].clone()).unwrap();
    let owner = Owner::of(&Gvk::new("", "v1", "ConfigMap"), &meta).unwrap();
    (stored, owner)
}

async fn create_child(plane: &ControlPlane, owner: &Owner, metadata: Value) -> Value {
    let mut child = Dependent::new(config_map(metadata), Scope::Namespaced).unwrap();
    Injector::new(owner.clone()).inject(&mut child).unwrap();
    plane.apply(child.value()).await.unwrap()
}

async fn wait_until_collected(plane: &ControlPlane, map: &Value) {
    eventually(&format!("{} is collected", path(map)), || async {
        plane.get(&path(map)).await.unwrap().is_none()
    })
    .await;
}

#[tokio::test]
async fn a_child_with_no_namespace_is_collected_with_its_owner_unless_kept() {
    let plane = ControlPlane::shared().await.unwrap();
    let (stored, owner) = create_owner(plane).await;
    let keep = json!({"name": "kept", "annotations": {KEEP_ANNOTATION: "Keep"}});
    let kept = create_child(plane, &owner, keep).await;
    let child = create_child(plane, &owner, json!({"name": "child"})).await;
    let metadata = &child["metadata"];
    assert_eq!(metadata["namespace"], stored["metadata"]["namespace"]);
    assert_eq!(metadata["ownerReferences"], json!([owner.reference()]));

    plane.delete(&path(&stored)).await.unwrap();
    wait_until_collected(plane, &child).await;
    assert_eq!(plane.get(&path(&kept)).await.unwrap(), Some(kept));
}

#[tokio::test]
async fn a_child_in_another_namespace_survives_where_a_reference_is_fatal() {
    let plane = ControlPlane::shared().await.unwrap();
    let (_, owner) = create_owner(plane).await;
    let other = plane.namespace().await.unwrap();
    let child = create_child(plane, &owner, json!({"namespace": other, "name": "child"})).await;
    assert_eq!(child["metadata"].get("ownerReferences"), None);

    // The collector sees objects in order, so this one's end shows that it has seen the child.
    let references = [owner.reference()];
    let control = json!({"namespace": other, "name": "control", "ownerReferences": references});
    let control = plane.apply(&config_map(control)).await.unwrap();
    wait_until_collected(plane, &control).await;
    assert_eq!(plane.get(&path(&child)).await.unwrap(), Some(child));
}
