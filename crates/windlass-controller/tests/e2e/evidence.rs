//! What a deletion needs, against the real garbage collector.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};
use windlass_testenv::{Fault, Match, eventually};

use super::{
    manifests::*,
    world::{PAUSED, World},
};

const REFERENCES: &str = "/metadata/ownerReferences";

/// The collector has dealt with all that came before, once it has collected a child made after.
async fn await_collector(world: &World) {
    let owner = world
        .plane
        .apply(&in_namespace(plain("marker"), &world.namespace))
        .await
        .unwrap();
    let child = owned_by(in_namespace(plain("marked"), &world.namespace), &owner);
    world.plane.apply(&child).await.unwrap();
    world.delete("configmaps/marker").await;
    world.until_gone("configmaps/marked").await;
}

#[tokio::test]
async fn a_cache_that_lags_prunes_nothing_by_the_old_spec() {
    let world = World::with([plain("first")]).await;
    // A reconcile starts only once the cache shows the earlier writes, so none of them is held back.
    world.reconcile().await;
    let lag = world
        .proxy
        .add(Match::watches().resource("bundles"), Fault::hold_events());
    world
        .declare(json!({"children": [plain("first"), plain("second")]}))
        .await;
    // As the replica that was in charge of the new spec did.
    let subject = world.subject().await;
    subject
        .children()
        .with_all([plain("first"), plain("second")])
        .apply()
        .await
        .unwrap();
    let second = world.get("configmaps/second").await;
    world.proxy.clear_log();
    let confirmations = || Match::any().verb("get").resource("bundles");
    eventually("the owner is doubted twice", || async {
        world.proxy.requests(confirmations()).len() >= 2
    })
    .await;
    assert!(
        world.proxy.writes().is_empty(),
        "{:#?}",
        world.proxy.writes()
    );
    lag.remove();
    world.condition("Ready", "UpToDate").await;
    assert_eq!(world.get("configmaps/second").await, second);
}

#[tokio::test]
async fn keep_set_by_hand_holds_against_a_foreground_deletion() {
    let world = World::with([plain("data"), plain("other")]).await;
    world.patch("configmaps/data", kept(json!({}))).await;
    world
        .until("configmaps/data", REFERENCES, Value::Null)
        .await;
    world.delete_owner("foreground").await;
    world.until_gone(&world.owner_path()).await;
    assert_eq!(world.find("configmaps/other").await, None);
    world.get("configmaps/data").await;
}

#[tokio::test]
async fn a_pause_holds_a_foreground_deletion() {
    let world = World::with([plain("data")]).await;
    world.annotate(PAUSED, "true").await;
    world.condition("Paused", "ObjectPaused").await;
    world.delete_owner("foreground").await;
    let ours = format!("finalizer.windlass.dev/{}", world.namespace);
    world
        .until(&world.owner_path(), "/metadata/finalizers", json!([ours]))
        .await;
    world.get("configmaps/data").await;
    world.annotate(PAUSED, Value::Null).await;
    world.until_gone(&world.owner_path()).await;
    world.until_gone("configmaps/data").await;
}

#[tokio::test]
async fn an_orphan_deletion_orphans_whether_or_not_it_is_seen() {
    for is_seen in [true, false] {
        let mut world = World::idle().await;
        world.has_cleanup = true;
        world.start();
        let witness = (!is_seen).then(|| plain("near"));
        world
            .converge(Value::from_iter(
                witness.into_iter().chain([cluster_role(&world.namespace)]),
            ))
            .await;
        if !is_seen {
            world.stop().await;
        }
        world.delete_owner("orphan").await;
        if !is_seen {
            let ours = format!("finalizer.windlass.dev/{}", world.namespace);
            world
                .until(&world.owner_path(), "/metadata/finalizers", json!([ours]))
                .await;
            world.start();
        }
        world.until_gone(&world.owner_path()).await;
        world
            .get(&format!("clusterroles/{}", world.namespace))
            .await;
        assert_eq!(world.calls.cleanups.load(SeqCst), 0);
        assert!(world.calls.abandons.load(SeqCst) > 0);
    }
}

#[tokio::test]
async fn a_namespace_stays_around_what_a_person_keeps_in_it() {
    let mut world = World::new().await;
    let far = format!("{}-far", world.namespace);
    world.converge([namespace(&far)]).await;
    world
        .plane
        .apply(&in_namespace(kept(secret("theirs", json!({}))), &far))
        .await
        .unwrap();
    world.converge(json!([])).await;
    let events = world.events("Spared").await;
    assert!(
        events[0]["message"]
            .as_str()
            .unwrap()
            .contains("/theirs would go with it")
    );
    world.assert_quiet().await;
    assert_eq!(world.owner().await["metadata"]["finalizers"], Value::Null);
    let metadata = &world.get(&format!("/api/v1/namespaces/{far}")).await["metadata"];
    assert_eq!(metadata["deletionTimestamp"], Value::Null);
}

#[tokio::test]
async fn a_stateful_set_is_made_again_without_losing_its_claims() {
    let set = |policy| {
        with(
            workload("StatefulSet", "db", json!({})),
            "/spec/podManagementPolicy",
            policy,
        )
    };
    let world = World::with([set("Parallel")]).await;
    let before = world.get("statefulsets/db").await;
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": world.namespace},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    world.plane.apply(&owned_by(claim, &before)).await.unwrap();
    world
        .declare(json!({"children": [set("OrderedReady")], "recreate": true}))
        .await;
    world.condition("Ready", "UpToDate").await;
    assert_ne!(
        world.get("statefulsets/db").await["metadata"]["uid"],
        before["metadata"]["uid"]
    );
    await_collector(&world).await;
    assert_eq!(
        world.get("persistentvolumeclaims/data").await["metadata"]["deletionTimestamp"],
        Value::Null
    );
}

#[tokio::test]
async fn a_backup_is_restored_and_resumes() {
    let mut world = World::new().await;
    let role = format!("clusterroles/{}", world.namespace);
    world
        .converge([plain("data"), cluster_role(&world.namespace)])
        .await;
    let mut backup = Vec::new();
    for path in ["configmaps/data", &role, &world.owner_path()] {
        let mut object = world.get(path).await;
        let saved = ["name", "namespace", "labels", "annotations", "finalizers"];
        object["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|field, _| saved.contains(&field.as_str()));
        backup.push(object);
    }
    world.delete(&world.owner_path()).await;
    world.until_gone(&world.owner_path()).await;
    world.until_gone("configmaps/data").await;
    world.stop().await;
    for object in &backup {
        world.plane.apply(object).await.unwrap();
    }
    world.start();
    world.condition("Ready", "UpToDate").await;
    world.assert_quiet().await;
    world.delete(&world.owner_path()).await;
    world.until_gone(&role).await;
    world.until_gone("configmaps/data").await;
}

#[tokio::test]
async fn abandon_holds_though_the_set_cannot_be_applied() {
    let world = World::with([plain("data")]).await;
    world
        .declare(json!({"children": [plain("twin"), plain("twin")]}))
        .await;
    world.condition("Ready", "UpdateFailed").await;
    world
        .annotate("windlass.dev/deletion-policy", "abandon")
        .await;
    world
        .until("configmaps/data", REFERENCES, Value::Null)
        .await;
}
