use serde_json::{Value, json};
use windlass_actuation::{Actuator, DeletionPolicy, Policy};
use windlass_cache::{Cache, Write};
use windlass_testenv::{Fault, Match, schemaless_crd};

use super::{manifests::*, world::World};

fn inventory(world: &World, owner: &Value) -> Value {
    let key = format!("inventory.windlass.dev/{}", world.namespace);
    let text = owner["metadata"]["annotations"][key].as_str();
    text.map_or(Value::Null, |text| {
        serde_json::from_str::<Value>(text).unwrap()["kinds"].take()
    })
}

#[tokio::test]
async fn what_left_the_set_while_the_controller_was_down_is_pruned_in_any_place() {
    let mut world = World::new().await;
    let far = world.plane.namespace().await.unwrap();
    let children = [
        plain("stays"),
        plain("goes"),
        in_namespace(secret("goes", json!({})), &far),
        cluster_role(&far),
    ];
    world.converge(children).await;
    world.stop().await;
    world.declare(json!({"children": [plain("stays")]})).await;
    world.start();
    world.condition("Ready", "UpToDate").await;
    let secret = format!("/api/v1/namespaces/{far}/secrets/goes");
    for gone in ["configmaps/goes", &secret, &format!("clusterroles/{far}")] {
        assert_eq!(world.find(gone).await, None);
    }
    let deletes = world.proxy.requests(Match::writes().verb("delete"));
    assert_eq!(deletes.len(), 3);
    assert!(
        deletes
            .iter()
            .all(|it| it.json()["preconditions"]["uid"].is_string())
    );
    assert_eq!(
        inventory(&world, &world.owner().await),
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespaces": [world.namespace]}])
    );
    world.assert_quiet().await;
}

#[tokio::test]
async fn kept_and_foreign_objects_are_never_pruned() {
    let mut world = World::new().await;
    let far = format!("{}-far", world.namespace);
    let sheltered = in_namespace(kept(plain("sheltered")), &far);
    world
        .converge([
            kept(plain("kept")),
            plain("kept-by-hand"),
            namespace(&far),
            sheltered,
        ])
        .await;
    world
        .patch("configmaps/kept-by-hand", kept(json!({})))
        .await;
    let labels = world.get("configmaps/kept").await["metadata"]["labels"].clone();
    let copy = with(
        in_namespace(plain("copied-labels"), &world.namespace),
        "/metadata/labels",
        labels,
    );
    world.plane.apply(&copy).await.unwrap();

    world.converge(json!([])).await;
    world.assert_quiet().await;
    world.delete(&world.owner_path()).await;
    world.until_gone(&world.owner_path()).await;
    let namespace = format!("/api/v1/namespaces/{far}");
    let sheltered = format!("{namespace}/configmaps/sheltered");
    for name in [
        "configmaps/kept",
        "configmaps/kept-by-hand",
        "configmaps/copied-labels",
        &namespace,
        &sheltered,
    ] {
        let metadata = &world.get(name).await["metadata"];
        assert!(
            metadata["deletionTimestamp"].is_null() && metadata["ownerReferences"].is_null(),
            "{name}"
        );
    }
}

#[tokio::test]
async fn an_object_that_took_the_name_of_a_pruned_child_is_not_deleted() {
    let world = World::with([plain("reused")]).await;
    let hold = world
        .proxy
        .add(Match::writes().verb("delete"), Fault::hold());
    world.declare(json!({"children": []})).await;
    hold.wait_for_hits(1).await.unwrap();
    world.delete("configmaps/reused").await;
    let theirs = world
        .plane
        .apply(&in_namespace(plain("reused"), &world.namespace))
        .await
        .unwrap();
    hold.remove();
    world.condition("Ready", "UpToDate").await;
    assert_eq!(world.get("configmaps/reused").await, theirs);
}

#[tokio::test]
async fn a_dropped_definition_takes_its_kind_out_of_the_inventory() {
    let mut world = World::new().await;
    let group = format!("{}.example.com", world.namespace);
    let gadget =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": "g"}});
    world
        .converge([without_status(schemaless_crd(&group, "Gadget")), gadget])
        .await;
    world.converge(json!([])).await;
    world
        .until_gone(&format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.{group}"
        ))
        .await;
    windlass_testenv::eventually("the inventory is empty", || async {
        inventory(&world, &world.owner().await).is_null()
    })
    .await;
    world.assert_no_write_across_restart().await;
}

#[tokio::test]
async fn a_damaged_inventory_is_reported_and_a_lost_one_is_rebuilt() {
    let world = World::with([plain("stays"), secret("goes", json!({}))]).await;
    let key = format!("inventory.windlass.dev/{}", world.namespace);
    world.annotate(&key, "{oops").await;
    world.declare(json!({"children": [plain("stays")]})).await;
    assert!(
        world
            .condition("Ready", "InvalidAnnotation")
            .await
            .contains(&key)
    );
    world.get("secrets/goes").await;
    world.annotate(&key, Value::Null).await;
    world.condition("Ready", "UpToDate").await;
    assert_eq!(world.find("secrets/goes").await, None);
}

#[tokio::test]
async fn a_partial_set_prunes_nothing() {
    let world = World::with([plain("early"), plain("late")]).await;
    world
        .declare(json!({"children": [plain("early")], "partial": true}))
        .await;
    world.condition("Ready", "Updating").await;
    world.get("configmaps/late").await;
}

#[tokio::test]
async fn the_watch_on_a_dropped_kind_stops() {
    let world = World::with([plain("stays"), secret("goes", json!({}))]).await;
    world.converge([plain("stays")]).await;
    windlass_testenv::eventually("no watch on Secrets", || async {
        world.reconcile().await;
        world
            .proxy
            .open_watches(Match::watches().resource("secrets"))
            .is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_cluster_scoped_owner_leaves_the_namespace_of_a_kept_child() {
    let world = World::idle().await;
    let (cache, far) = (
        Cache::new(world.proxy.client()),
        format!("{}-far", world.namespace),
    );
    let owner = cache
        .writer("test")
        .write(Write::create(cluster_role(&far)))
        .await
        .unwrap();
    let actuator = Actuator::new(
        &cache,
        "test",
        owner.gvk().clone(),
        Policy::default().manual(),
        |_| {},
    );
    let subject = actuator.subject(cache.writer("test"), owner);
    let children = [namespace(&far), in_namespace(kept(plain("data")), &far)];
    subject.children().with_all(children).apply().await.unwrap();

    let owner = format!("clusterroles/{far}");
    world.delete(&owner).await;
    world.get(&owner).await;
    subject.finalize(DeletionPolicy::Delete).await.unwrap();
    assert_eq!(world.find(&owner).await, None);
    let metadata = &world.get(&format!("/api/v1/namespaces/{far}")).await["metadata"];
    assert!(metadata["deletionTimestamp"].is_null() && metadata["ownerReferences"].is_null());
}
