//! Tests against the real control plane.

use serde_json::json;
use windlass_testenv::{ControlPlane, Fault, Match};

#[tokio::test]
async fn a_dropped_reply_is_still_carried_out() {
    let plane = ControlPlane::shared().await.unwrap();
    let namespace = plane.namespace().await.unwrap();
    let proxy = plane.proxy().unwrap();
    proxy.add(Match::writes().nth(1), Fault::drop_reply());
    let metadata = json!({"namespace": namespace, "name": "a"});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    assert!(proxy.apply(&map).await.is_err());
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/a");
    assert!(plane.get(&path).await.unwrap().is_some());
}
