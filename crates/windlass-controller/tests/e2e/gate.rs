use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use serde_json::{Value, json};
use windlass_actuation::{Gate, Pause, Policy};
use windlass_testenv::eventually;

use super::{
    manifests::*,
    world::{INTERVAL, PAUSED, SimulatedWorld},
};

const SETTINGS: &str = "configmaps/settings";

async fn cause_drift(world: &SimulatedWorld) {
    world
        .patch(SETTINGS, json!({"data": {"key": "edited"}}))
        .await;
}

async fn assert_drift_stays(world: &mut SimulatedWorld) {
    world.assert_no_write_across_restart().await;
    assert_eq!(world.get(SETTINGS).await["data"]["key"], "edited");
}

async fn with_interval_zero(policy: Policy) -> SimulatedWorld {
    let mut world = SimulatedWorld::idle().await;
    world.policy = policy;
    world
        .declare(json!({"children": [plain("settings")]}))
        .await;
    world.annotate(INTERVAL, "0").await;
    world.start();
    world.condition("Ready", "UpToDate").await;
    world
}

#[tokio::test(start_paused = true)]
async fn interval_zero_repairs_nothing_across_a_restart_until_the_spec_changes() {
    let mut world = with_interval_zero(Policy::default()).await;
    cause_drift(&world).await;
    assert_drift_stays(&mut world).await;
    assert_eq!(world.next_run_in(), None);
    world.converge([plain("settings"), plain("more")]).await;
    assert_eq!(world.get(SETTINGS).await["data"]["key"], "desired");
    world.get("configmaps/more").await;
}

#[tokio::test(start_paused = true)]
async fn raising_the_interval_from_zero_resumes_repair() {
    let mut world = with_interval_zero(Policy::default()).await;
    cause_drift(&world).await;
    assert_drift_stays(&mut world).await;
    world.annotate(INTERVAL, "5").await;
    world.until(SETTINGS, "/data/key", "desired").await;
}

#[tokio::test(start_paused = true)]
async fn the_interval_sets_a_timer() {
    let world = SimulatedWorld::with([plain("settings")]).await;
    let due = eventually("a timer", || async {
        world.next_run_in().filter(|it| !it.is_zero())
    });
    assert!(due.await < Duration::from_secs(900));
    world.annotate(INTERVAL, "1").await;
    let runs = || world.calls.reconciles.load(SeqCst);
    let before = runs();
    eventually("runs with no event", || async { runs() >= before + 3 }).await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_interval_is_shown_changes_nothing_and_never_blocks_deletion() {
    let mut world = SimulatedWorld::new().await;
    let role = format!("clusterroles/{}", world.namespace);
    world
        .converge([plain("settings"), cluster_role(&world.namespace)])
        .await;
    world.annotate(INTERVAL, "10m").await;
    let message = world.condition("Stalled", "InvalidAnnotation").await;
    assert!(
        message.contains(INTERVAL) && message.contains("\"10m\""),
        "{message}"
    );
    cause_drift(&world).await;
    assert_drift_stays(&mut world).await;
    world.delete(&world.owner_path()).await;
    world.until_gone(&world.owner_path()).await;
    assert_eq!(world.find(&role).await, None);
}

#[tokio::test(start_paused = true)]
async fn each_sort_of_pause_shows_in_status_and_its_end_wakes_the_object() {
    let switch = Pause::default();
    let mut world = SimulatedWorld::idle().await;
    world.policy = Policy::default().pause(switch.clone());
    world.start();
    world.converge([plain("settings")]).await;
    let namespace = format!("/api/v1/namespaces/{}", world.namespace);
    for reason in ["ObjectPaused", "NamespacePaused", "ControllerPaused"] {
        let set = async |world: &SimulatedWorld, on: bool| {
            let value = on.then_some("true");
            match reason {
                "ObjectPaused" => world.annotate(PAUSED, value).await,
                "NamespacePaused" => {
                    let patch = json!({"metadata": {"annotations": {PAUSED: value}}});
                    world.patch(&namespace, patch).await;
                }
                _ => switch.set(on),
            }
        };
        set(&world, true).await;
        world.condition("Paused", reason).await;
        cause_drift(&world).await;
        assert_drift_stays(&mut world).await;
        set(&world, false).await;
        world.until(SETTINGS, "/data/key", "desired").await;
        world.no_condition("Paused").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_spec_edit_made_during_a_pause_applies_at_its_end_with_interval_zero() {
    let switch = Pause::default();
    let world = with_interval_zero(Policy::default().pause(switch.clone())).await;
    switch.set(true);
    world.declare(json!({"children": [plain("later")]})).await;
    world.condition("Paused", "ControllerPaused").await;
    assert_eq!(world.find("configmaps/later").await, None);
    assert_eq!(world.owner().await["status"]["observedGeneration"], 1);
    switch.set(false);
    world.condition("Ready", "UpToDate").await;
    world.get("configmaps/later").await;
}

#[tokio::test(start_paused = true)]
async fn a_controller_may_name_its_own_annotations() {
    let mut world = SimulatedWorld::idle().await;
    world.policy = Policy::default().gate(Gate::default().pause_key("example.com/hold"));
    world
        .declare(json!({"children": [plain("settings")]}))
        .await;
    world.annotate(PAUSED, "true").await;
    world.start();
    world.condition("Ready", "UpToDate").await;
    world.annotate("example.com/hold", "yes").await;
    assert!(
        world
            .condition("Stalled", "InvalidAnnotation")
            .await
            .contains("true or false")
    );
    world.annotate("example.com/hold", "true").await;
    world.condition("Paused", "ObjectPaused").await;
    world.annotate("example.com/hold", Value::Null).await;
    world.no_condition("Paused").await;
    world.no_condition("Stalled").await;
}
