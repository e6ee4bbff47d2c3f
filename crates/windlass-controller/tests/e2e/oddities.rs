//! Forms that a server-side apply cannot say, and the meaning of null and empty.

use serde_json::{Value, json};
use windlass_testenv::schemaless_crd;

use super::{manifests::*, world::World};

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn variables(pairs: &[(&str, &str)]) -> Value {
    pairs
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

fn web(container: Value) -> Value {
    workload("Deployment", "web", container)
}

async fn container(world: &World) -> Value {
    let web = world.get("deployments/web").await;
    web.pointer(CONTAINER).unwrap().clone()
}

async fn edit_container(world: &World, edit: impl FnOnce(&mut Value)) {
    let mut container = container(world).await;
    edit(&mut container);
    let patch = with(json!({}), "/spec/template/spec/containers", [container]);
    world.patch("deployments/web", patch).await;
}

/// Replaces the spec. The world's own way is an apply, which cannot empty a map.
async fn change_to(world: &World, child: Value) {
    let patch = json!([{"op": "replace", "path": "/spec/children", "value": [child]}]);
    let request = http::Request::patch(world.owner_path())
        .header("content-type", "application/json-patch+json");
    let request = request.body(patch.to_string().into_bytes()).unwrap();
    world.plane.client().request_text(request).await.unwrap();
    world.condition("Ready", "UpToDate").await;
}

#[tokio::test]
async fn repeated_keys_keep_their_order_through_repairs_and_changes() {
    let env = [("MODE", "a"), ("SEEN", "$(MODE)"), ("MODE", "b")];
    let mut world = World::with([web(json!({"env": variables(&env), "workingDir": "/a"}))]).await;
    assert_eq!(container(&world).await["env"], variables(&env));
    world.assert_quiet().await;

    // One edit is made while the controller runs, and one while it does not.
    let with_theirs = variables(&[env[0], env[1], ("THEIRS", "1"), env[2]]);
    let pointer = format!("{CONTAINER}/env");
    edit_container(&world, |it| {
        it["env"] = with(with_theirs.clone(), "/3/value", "edited")
    })
    .await;
    world
        .until("deployments/web", &pointer, with_theirs.clone())
        .await;
    world.stop().await;
    edit_container(&world, |it| drop(it["env"].as_array_mut().unwrap().pop())).await;
    world.start();
    let repaired = variables(&[env[0], env[1], ("THEIRS", "1"), env[2]]);
    world.until("deployments/web", &pointer, repaired).await;
    world.assert_quiet().await;

    // With the repetition gone, a field that the form drops still goes.
    world
        .converge([web(json!({"env": variables(&env[2..])}))])
        .await;
    let container = container(&world).await;
    assert_eq!(container["env"], variables(&[env[2], ("THEIRS", "1")]));
    assert_eq!(container["workingDir"], Value::Null);
    world.assert_quiet().await;
}

#[tokio::test]
async fn an_applied_child_may_gain_an_unknown_field_and_change_its_strategy() {
    let mut world = World::with([web(json!({"workingDir": "/a"}))]).await;
    let odd = with(
        web(json!({"colour": "red"})),
        "/spec/strategy/type",
        "Recreate",
    );
    world.converge([odd]).await;
    let spec = world.get("deployments/web").await["spec"].take();
    assert_eq!(spec["strategy"], json!({"type": "Recreate"}));
    assert_eq!(container(&world).await["workingDir"], Value::Null);
    world.assert_quiet().await;

    world.converge([web(json!({"colour": "red"}))]).await;
    let spec = world.get("deployments/web").await["spec"].take();
    assert_eq!(spec["strategy"]["type"], "RollingUpdate");

    world.delete("deployments/web").await;
    world.until("deployments/web", "/spec", spec).await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_value_of_the_wrong_type_is_refused_by_its_field_and_not_quoted() {
    let world = World::with([plain("settings")]).await;
    let child = config_map("settings", json!({"key": 987_654_321}));
    world.declare(json!({"children": [child]})).await;
    let message = world.condition("Ready", "UpdateFailed").await;
    assert!(
        message.contains("data") && !message.contains("987654321"),
        "{message}"
    );
}

#[tokio::test]
async fn a_custom_kind_stores_the_nulls_and_empty_maps_that_its_schema_allows() {
    let mut world = World::new().await;
    let group = format!("{}.example.com", world.namespace);
    let text = json!({"type": "string"});
    let spec = json!({"type": "object", "properties": {
        "word": text, "filled": text, "colour": {"type": "string", "default": "grey"},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    let definition = with(
        schemaless_crd(&group, "Widget"),
        "/spec/versions/0/schema/openAPIV3Schema",
        schema,
    );
    world.plane.install_crds([definition]).await.unwrap();
    let widget = |name, spec| json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": name}, "spec": spec});
    let collection = format!("/apis/{group}/v1/namespaces/{}/widgets", world.namespace);

    let nulls = json!({"word": null, "filled": null, "colour": null, "free": {"unset": null}});
    world.converge([widget("nulls", nulls)]).await;
    let path = format!("{collection}/nulls");
    world
        .patch(&path, json!({"spec": {"filled": "theirs"}}))
        .await;
    world.assert_quiet().await;
    let expected = json!({"filled": "theirs", "colour": "grey", "free": {"unset": null}});
    assert_eq!(world.get(&path).await["spec"], expected);

    change_to(
        &world,
        widget("emptied", json!({"free": {"parts": {"a": 1}}})),
    )
    .await;
    change_to(&world, widget("emptied", json!({"free": {"parts": {}}}))).await;
    let emptied = world.get(&format!("{collection}/emptied")).await;
    assert_eq!(emptied["spec"]["free"], json!({"parts": {}}));
    assert_eq!(emptied["metadata"]["generation"], 2);
    world.assert_quiet().await;
}

#[tokio::test]
async fn what_is_null_is_left_to_others_and_what_is_empty_is_enforced() {
    let form = web(json!({"workingDir": null, "args": [], "terminationMessagePath": null}));
    let mut world = World::with([form, config_map("blank", json!({"key": null}))]).await;
    edit_container(&world, |it| {
        (it["workingDir"], it["args"]) = ("/theirs".into(), json!(["theirs"]));
    })
    .await;
    world
        .until("deployments/web", &format!("{CONTAINER}/args"), Value::Null)
        .await;
    world.assert_quiet().await;
    assert_eq!(container(&world).await["workingDir"], "/theirs");
    assert_eq!(
        world.get("configmaps/blank").await["data"],
        json!({"key": ""})
    );
}

#[tokio::test]
async fn an_empty_field_that_the_cluster_has_filled_is_no_drift() {
    let spec = json!({"volumeName": "", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
    let mut world = World::with([claim.clone()]).await;
    let path = "persistentvolumeclaims/data";
    world
        .patch(path, json!({"spec": {"volumeName": "bound"}}))
        .await;
    world
        .converge([with(claim, "/metadata/labels/changed", "yes")])
        .await;
    world.assert_quiet().await;
    assert_eq!(world.get(path).await["spec"]["volumeName"], "bound");
}

#[tokio::test]
async fn a_value_that_was_held_is_repaired_when_its_rule_goes() {
    let world = World::with([config_map("settings", json!({"key": "old"}))]).await;
    world
        .annotate("windlass.dev/ignore-fields", "/data/key")
        .await;
    world.converge([plain("settings")]).await;
    assert_eq!(world.get("configmaps/settings").await["data"]["key"], "old");
    world
        .annotate("windlass.dev/ignore-fields", Value::Null)
        .await;
    world
        .until("configmaps/settings", "/data/key", "desired")
        .await;
}

#[tokio::test]
async fn replicas_return_with_the_change_that_drops_the_autoscaler() {
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"maxReplicas": 9, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
    });
    let world = World::with([deployment("web"), autoscaler]).await;
    // So that no later repair can make up for it.
    world.annotate("windlass.dev/drift-policy", "off").await;
    world
        .patch("deployments/web/scale", json!({"spec": {"replicas": 7}}))
        .await;
    world
        .converge([with(deployment("web"), "/spec/replicas", 2)])
        .await;
    assert_eq!(world.get("deployments/web").await["spec"]["replicas"], 2);
}
