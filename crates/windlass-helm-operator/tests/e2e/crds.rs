//! CRDs that charts bring.

use serde_json::{Value, json};
use windlass_testenv::schemaless_crd;

use crate::{objects::*, world::World};

/// A kind that no other test has: its CRD, the CRD's path, and the path of the object `one`.
fn widgets(world: &World, fields: &[&str]) -> (Value, String, String) {
    let group = format!("{}.example.com", world.namespace);
    let properties: Value = fields
        .iter()
        .map(|field| (*field, json!({"type": "string"})))
        .collect();
    let mut crd = schemaless_crd(&group, "Widget");
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": properties});
    (
        crd,
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}"),
        format!(
            "/apis/{group}/v1/namespaces/{}/widgets/one",
            world.namespace
        ),
    )
}

fn with_widget(world: &World, fields: Value) -> Value {
    json!({"objects": [object(&format!("{}.example.com/v1", world.namespace), "Widget", "one", fields)]})
}

#[tokio::test]
async fn crds_are_created_upgraded_only_on_request_and_never_deleted() {
    let world = World::new().await;
    let (first, crd_path, widget_path) = widgets(&world, &["size"]);
    world.write("chart/crds/widgets.yaml", first.to_string());
    let operator = world.start(&[]).await;
    world
        .deploy(with_widget(&world, json!({"size": "1"})))
        .await;

    world.write(
        "chart/crds/widgets.yaml",
        widgets(&world, &["size", "colour"]).0.to_string(),
    );
    world.write(
        "chart/crds/extra.yaml",
        config_map("beside-the-crds").to_string(),
    );
    world
        .deploy(with_widget(&world, json!({"colour": "red"})))
        .await;
    // As with Helm 3, the server drops a field that the definition lacks.
    assert_eq!(world.exists(&widget_path).await["colour"], Value::Null);
    assert_eq!(world.at(&crd_path).await["metadata"]["generation"], 1);
    operator.stop().await;

    world.watch(json!({"upgradeCRDs": true}));
    let _operator = world.start(&[]).await;
    world.until(&widget_path, |it| it["colour"] == "red").await;

    world.remove("web").await;
    assert_eq!(world.at(&widget_path).await, Value::Null);
    for shared in [
        world.at(&crd_path).await,
        world.get("configmaps", "beside-the-crds").await,
    ] {
        let metadata = &shared["metadata"];
        assert!(
            metadata.is_object()
                && metadata["ownerReferences"].is_null()
                && metadata["deletionTimestamp"].is_null()
        );
    }
}

#[tokio::test]
async fn a_crd_from_the_templates_outlives_the_release() {
    let world = World::new().await;
    let (definition, path, _) = widgets(&world, &["size"]);
    let _operator = world.start(&[]).await;
    world.deploy(json!({"objects": [definition]})).await;
    world.remove("web").await;
    let metadata = &world.at(&path).await["metadata"];
    assert!(metadata.is_object() && metadata["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn a_release_with_a_kind_that_is_no_longer_served_is_repaired_and_deleted() {
    let world = World::new().await;
    let (definition, path, _) = widgets(&world, &["size"]);
    world.plane.install_crds([definition]).await.unwrap();
    let operator = world.start(&[]).await;
    world.deploy(with_widget(&world, json!({}))).await;
    operator.stop().await;
    world.plane.delete(&path).await.unwrap();
    world.gone(&path).await;
    world.delete("configmaps", "web").await;
    let _operator = world.start(&[]).await;
    let app = world
        .reason("web", "Irreconcilable", "ReconcileError")
        .await;
    assert!(message(&app, "Irreconcilable").contains("Widget"), "{app}");
    world.exists(&world.path("configmaps", "web")).await;
    world.remove("web").await;
    assert_eq!(world.get("deployments", "web").await, Value::Null);
}

#[tokio::test]
async fn a_crd_that_the_first_upgrade_of_an_adopted_release_drops_stays() {
    let world = World::new().await;
    let (definition, path, _) = widgets(&world, &["size"]);
    world.write("values.json", json!({"objects": [definition]}).to_string());
    world
        .helm(&["install", "web", "chart", "--values=values.json"])
        .await;
    let _operator = world.start(&[]).await;
    world
        .apply(
            "web",
            json!({"metadata": {"annotations": {"windlass.dev/adopt-release": "true"}}}),
        )
        .await;
    world.ready("web").await;
    let metadata = &world.at(&path).await["metadata"];
    assert!(metadata.is_object() && metadata["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn a_crd_of_a_release_that_is_taken_as_it_stands_stays_with_repairs_off() {
    let world = World::new().await;
    let (definition, path, _) = widgets(&world, &["size"]);
    let spec = json!({"objects": [definition]});
    world.write("values.json", spec.to_string());
    world
        .helm(&["install", "web", "chart", "--values=values.json"])
        .await;
    let _operator = world.start(&[]).await;
    let annotations =
        json!({"windlass.dev/adopt-release": "true", "windlass.dev/drift-policy": "off"});
    world
        .apply(
            "web",
            json!({"metadata": {"annotations": annotations}, "spec": spec}),
        )
        .await;
    assert_eq!(revision(&world.ready("web").await), 1);
    world.remove("web").await;
    let metadata = &world.at(&path).await["metadata"];
    assert!(metadata.is_object() && metadata["deletionTimestamp"].is_null());
}
