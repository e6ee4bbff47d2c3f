//! Releases of one program that install their definitions in turn.

use serde_json::{Value, json};
use windlass::Manager;
use windlass_testenv::{ControlPlane, Match, eventually, schemaless_crd};

const GROUP: &str = "install.windlass.dev";

fn definition(fields: &[&str]) -> Value {
    let fields = Value::from_iter(fields.iter().map(|name| (*name, json!({"type": "string"}))));
    let spec = json!({"type": "object", "properties": fields});
    let mut definition = schemaless_crd(GROUP, "Knot");
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": spec}});
    definition
}

#[tokio::test]
async fn an_older_release_erases_no_field_and_a_restart_writes_nothing() {
    let plane = ControlPlane::shared().await.unwrap();
    let proxy = plane.proxy().unwrap();
    let manager = Manager::builder("knots").client(proxy.client());
    let manager = manager.build().await.unwrap();
    let (older, newer) = (definition(&["size"]), definition(&["size", "team"]));
    let installs = tokio::join!(manager.install(&newer), manager.install(&older));
    installs.0.and(installs.1).unwrap();

    let metadata = json!({"namespace": plane.namespace().await.unwrap(), "name": "a"});
    let knot = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Knot", "metadata": metadata, "spec": {"team": "payments"}});
    let stored = eventually("the kind is served", || plane.apply(&knot)).await;
    assert_eq!(stored["spec"]["team"], "payments");

    proxy.clear_log();
    for release in [older, newer] {
        manager.install(release).await.unwrap();
    }
    let writes = proxy.requests(Match::writes());
    assert!(writes.is_empty(), "{writes:?}");
}
