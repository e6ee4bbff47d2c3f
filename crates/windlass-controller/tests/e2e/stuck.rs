//! Owners that could be left waiting on their finalizer.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};
use windlass_cache::Detail;

use super::{manifests::*, world::SimulatedWorld};

async fn with_cleanup(selector: &str) -> SimulatedWorld {
    let mut world = SimulatedWorld::idle().await;
    (world.has_cleanup, world.selector) = (true, selector.parse().unwrap());
    world.start();
    world.converge([cluster_role(&world.namespace)]).await;
    world
}

async fn assert_deletable(world: &SimulatedWorld) {
    world.delete(&world.owner_path()).await;
    world.until_gone(&world.owner_path()).await;
    assert_eq!(
        world
            .find(&format!("clusterroles/{}", world.namespace))
            .await,
        None
    );
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_no_longer_decodes_can_be_deleted() {
    let world = with_cleanup("").await;
    world.declare(json!({"children": "none"})).await;
    assert!(
        world
            .condition("Ready", "UpdateFailed")
            .await
            .contains("spec.children")
    );
    assert_deletable(&world).await;
    assert_eq!(world.events("CleanupSkipped").await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_has_left_the_selector_is_finalized_by_its_last_manager() {
    let mut world = with_cleanup("!moved").await;
    world.stop().await;
    world
        .patch(
            &world.owner_path(),
            json!({"metadata": {"labels": {"moved": "yes"}}}),
        )
        .await;
    world.start();
    assert_deletable(&world).await;
    assert_eq!(world.calls.cleanups.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_watches_only_metadata_has_children_and_status() {
    let mut world = SimulatedWorld::idle().await;
    world.detail = Detail::Metadata;
    world.start();
    world.declare(json!({})).await;
    world.condition("Ready", "UpToDate").await;
    assert_ne!(
        world.get("configmaps/owner").await["metadata"]["ownerReferences"],
        Value::Null
    );
    world.assert_quiet().await;
}
