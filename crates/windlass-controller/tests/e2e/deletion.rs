use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};
use windlass_testenv::Match;

use super::{
    manifests::*,
    world::{DELETION_POLICY, INTERVAL, PAUSED, World},
};

/// One child that the garbage collector can reach and one that it cannot, and their paths.
async fn with_cleanup() -> (World, [String; 2]) {
    let mut world = World::idle().await;
    world.has_cleanup = true;
    world.start();
    world
        .converge([plain("near"), cluster_role(&world.namespace)])
        .await;
    let role = format!("clusterroles/{}", world.namespace);
    (world, ["configmaps/near".to_owned(), role])
}

async fn assert_abandoned(world: &World, children: &[String]) {
    world.until_gone(&world.owner_path()).await;
    for child in children {
        let metadata = &world.get(child).await["metadata"];
        for mark in [
            "ownerReferences",
            "labels",
            "annotations",
            "deletionTimestamp",
        ] {
            assert_eq!(metadata[mark], Value::Null, "{child}");
        }
    }
    assert_eq!(world.calls.cleanups.load(SeqCst), 0);
}

#[tokio::test]
async fn children_that_the_collector_reaches_need_no_finalizer() {
    let mut world = World::with([plain("near")]).await;
    assert_eq!(world.owner().await["metadata"]["finalizers"], Value::Null);
    world.stop().await;
    world.delete(&world.owner_path()).await;
    world.until_gone("configmaps/near").await;
}

#[tokio::test]
async fn deletion_waits_for_the_cleanup_and_then_leaves_nothing() {
    let (mut world, children) = with_cleanup().await;
    world.annotate(INTERVAL, "0").await;
    world.calls.cleanup_fails.store(true, SeqCst);
    world.stop().await;
    world.delete(&world.owner_path()).await;
    world.start();
    assert_eq!(
        world.condition("Ready", "DeleteFailed").await,
        "the bucket is not empty"
    );
    world.get(&children[1]).await;
    world.calls.cleanup_fails.store(false, SeqCst);
    world.until_gone(&world.owner_path()).await;
    for child in &children {
        world.until_gone(child).await;
    }
    world.stop().await;
    let writes = world.proxy.requests(Match::writes().resource("bundles"));
    let [.., status, finalizer] = &writes[..] else {
        unreachable!()
    };
    assert_eq!(
        status.json()[0]["value"]["conditions"][0]["reason"],
        "Deleting"
    );
    assert_eq!(finalizer.json()["metadata"]["finalizers"], json!([]));
}

#[tokio::test]
async fn a_pause_holds_a_deletion() {
    let (world, children) = with_cleanup().await;
    world.annotate(PAUSED, "true").await;
    world.delete(&world.owner_path()).await;
    world.condition("Paused", "ObjectPaused").await;
    world.get(&children[1]).await;
    assert_eq!(world.calls.cleanups.load(SeqCst), 0);
    world.annotate(PAUSED, "false").await;
    world.until_gone(&world.owner_path()).await;
}

#[tokio::test]
async fn abandon_set_at_the_last_moment_releases_children_and_skips_the_cleanup() {
    let (mut world, children) = with_cleanup().await;
    world.stop().await;
    world.annotate(DELETION_POLICY, "abandon").await;
    world.delete(&world.owner_path()).await;
    world.start();
    assert_abandoned(&world, &children).await;
}

#[tokio::test]
async fn abandoned_children_outlive_a_foreground_deletion() {
    abandon_in_the_foreground("600").await;
}

#[tokio::test]
async fn abandoned_children_outlive_a_foreground_deletion_at_interval_zero() {
    abandon_in_the_foreground("0").await;
}

async fn abandon_in_the_foreground(interval: &str) {
    let world = World::with([plain("near")]).await;
    world.annotate(INTERVAL, interval).await;
    world.annotate(DELETION_POLICY, "abandon").await;
    world
        .until("configmaps/near", "/metadata/ownerReferences", Value::Null)
        .await;
    world.delete_owner("foreground").await;
    assert_abandoned(&world, &["configmaps/near".to_owned()]).await;
}

#[tokio::test]
async fn a_misspelt_deletion_policy_destroys_nothing() {
    let world = World::with([plain("near")]).await;
    world.annotate(DELETION_POLICY, "abandom").await;
    world.condition("Stalled", "InvalidAnnotation").await;
    assert_eq!(
        world.get("configmaps/near").await["metadata"]["ownerReferences"],
        Value::Null
    );
    world.delete(&world.owner_path()).await;
    let message = world.condition("Stalled", "InvalidAnnotation").await;
    assert!(
        message.contains("\"abandom\", expected delete or abandon"),
        "{message}"
    );
    world.annotate(DELETION_POLICY, "abandon").await;
    assert_abandoned(&world, &["configmaps/near".to_owned()]).await;
}

#[tokio::test]
async fn a_failed_lookup_is_retried_and_not_taken_for_absence() {
    let (world, children) = with_cleanup().await;
    let lists = Match::lists().resource("clusterroles");
    let failing = world.proxy.add(lists, windlass_testenv::Fault::fail(500));
    world.delete(&world.owner_path()).await;
    assert!(
        world
            .condition("Ready", "DeleteFailed")
            .await
            .contains("clusterroles")
    );
    failing.remove();
    world.until_gone(&world.owner_path()).await;
    assert_eq!(world.find(&children[1]).await, None);
}
